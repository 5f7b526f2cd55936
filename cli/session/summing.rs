//! Sums a run up while it goes on, so that the prompt does not wait for a long journal to be read.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use record::Store;
use report::Summary;

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Summing {
    store: Store,
    id: String,
    /// Dropping the sender says that the command has ended.
    follower: Option<(Sender<()>, JoinHandle<report::Result<Summary>>)>,
}

impl Summing {
    pub fn new(store: Store, id: String) -> Self {
        Self { store, id, follower: None }
    }

    /// The journal exists now. Where no thread can be had, `finish` does all the reading.
    pub fn start(&mut self) {
        let (store, id) = (self.store.clone(), self.id.clone());
        let (running, ended) = mpsc::channel();
        let follow = move || report::summary(&store.run(&id)?, pacing(ended));
        self.follower = std::thread::Builder::new().name("summing".into()).spawn(follow).ok().map(|it| (running, it));
    }

    pub fn finish(self) -> Result<Summary> {
        let Some((running, follower)) = self.follower else {
            return Ok(report::summary(&self.store.run(&self.id)?, || false)?);
        };
        drop(running);
        Ok(follower.join().map_err(|_| anyhow!("an internal error"))??)
    }
}

/// Waits between reads, the longer the older the run. After the command's end it asks for one more.
fn pacing(ended: Receiver<()>) -> impl FnMut() -> bool {
    let (started, mut is_running) = (Instant::now(), true);
    move || {
        let was_running = is_running;
        let pause = (started.elapsed() / 128).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        is_running = ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        was_running
    }
}
