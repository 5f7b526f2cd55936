//! Sums a run up while it goes on, so that the prompt does not wait for a long journal to be read.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use record::{Run, Store};
use report::Summary;

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Follower = JoinHandle<report::Result<Option<Summary>>>;

pub struct Summing {
    store: Store,
    id: String,
    /// Else nobody will read the summary.
    is_wanted: bool,
    follower: Option<Follower>,
    /// Dropping it says that the command has ended.
    running: Option<Sender<()>>,
}

impl Summing {
    pub fn new(store: Store, id: String, is_wanted: bool) -> Self {
        Self { store, id, is_wanted, follower: None, running: None }
    }

    /// The journal exists now. Where no thread can be had, `finish` does all the reading.
    pub fn start(&mut self) {
        let (store, id, is_wanted) = (self.store.clone(), self.id.clone(), self.is_wanted);
        let (running, ended) = mpsc::channel();
        let follow = move || sum_up(&store.run(&id)?, is_wanted, pacing(ended));
        self.follower = std::thread::Builder::new().name("summing".into()).spawn(follow).ok();
        self.running = Some(running);
    }

    /// The journal has the command's exit, so the rest can be read while the supervisor ends.
    pub fn read_rest(&mut self) {
        self.running = None;
    }

    pub fn finish(mut self) -> Result<Option<Summary>> {
        self.read_rest();
        let Some(follower) = self.follower else {
            return Ok(sum_up(&self.store.run(&self.id)?, self.is_wanted, || false)?);
        };
        Ok(follower.join().map_err(|_| anyhow!("an internal error"))??)
    }
}

fn sum_up(run: &Run, is_wanted: bool, more_may_come: impl FnMut() -> bool) -> report::Result<Option<Summary>> {
    match is_wanted {
        true => report::summary(run, more_may_come).map(Some),
        false => report::note_rewrites(run, more_may_come).map(|()| None),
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
