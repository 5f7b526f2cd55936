//! The threads that take calls from the listener.
//!
//! The kernel wakes every waiting receiver for each call, so a spare one slows them all. There is one at first. Another
//! starts when all are stuck, or when calls queue up and there are cores to spare, and ends once it is not needed.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Sink;
use super::notify::{Listener, Reaper};
use crate::standby::Standby;
use crate::{lock, proc, process};

/// One call holds up the others for at most twice this.
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// Each thread of the tree that is stuck on a hung mount has one.
const MOST_RECEIVERS: usize = 1024;
/// A receiver ends after this many calls in a row during which another had nothing to do.
const SPARE_CALLS: u32 = 32;
/// How long the run's end waits for the calls in hand, whose callers have all gone.
const LAST_CALLS: Duration = Duration::from_secs(2);

struct Receivers {
    listener: Arc<Listener>,
    reaper: Arc<dyn Reaper>,
    /// Dead once the run has ended, which some kernels do not tell a thread that waits on the listener.
    sink: Weak<dyn Sink>,
    standby: Arc<Standby>,
    count: AtomicUsize,
    failure: Mutex<Option<io::Error>>,
}

/// Returns when the last descendant has been reaped.
pub(crate) fn run(listener: Arc<Listener>, reaper: Arc<dyn Reaper>, sink: Arc<dyn Sink>) -> io::Result<()> {
    let (standby, count, failure) = Default::default();
    let receivers = Arc::new(Receivers { listener, reaper, sink: Arc::downgrade(&sink), standby, count, failure });
    receivers.start_one()?;
    let watched = Arc::clone(&receivers);
    let mut most_busy = None;
    receivers.standby.watch(LOOK_EVERY, move |is_stuck| {
        let count = watched.count.load(SeqCst);
        // The callers need the other half.
        let half_the_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
        let has_room = count < if is_stuck { MOST_RECEIVERS } else { *most_busy.get_or_insert_with(half_the_cores) };
        // If it cannot start, the next look tries again.
        if has_room && (is_stuck || watched.listener.has_calls()) {
            let _ = watched.start_one();
        }
    })?;
    let reaped = receivers.reaper.reap_all(&|event| sink.command(event));
    receivers.standby.dismiss();
    drop(sink);
    let ended = Instant::now();
    while receivers.sink.strong_count() > 0 && ended.elapsed() < LAST_CALLS {
        std::thread::sleep(Duration::from_micros(100));
    }
    lock(&receivers.failure).take().map_or(reaped, Err)
}

impl Receivers {
    fn start_one(self: &Arc<Self>) -> io::Result<()> {
        let this = Arc::clone(self);
        std::thread::Builder::new().name("receiver".into()).spawn(move || {
            this.count.fetch_add(1, SeqCst);
            let outcome = catch_unwind(AssertUnwindSafe(|| this.receive_while_needed()));
            this.count.fetch_sub(1, SeqCst);
            if let Err(error) = outcome.unwrap_or_else(|_| Err(io::Error::other("the handler of held calls panicked")))
            {
                *lock(&this.failure) = Some(error);
                // The tree's calls may go unanswered from here on.
                process::kill_descendants(proc::own_pid());
            }
        })?;
        Ok(())
    }

    fn receive_while_needed(&self) -> io::Result<()> {
        let mut spare_calls = 0;
        while spare_calls < SPARE_CALLS {
            match self.standby.idle(|| self.listener.receive())? {
                Some(trap) => {
                    let Some(sink) = self.sink.upgrade() else { break };
                    self.reaper.on_receipt(&trap);
                    sink.trap(trap);
                    spare_calls = if self.standby.has_idle() { spare_calls + 1 } else { 0 };
                }
                None if self.listener.is_deserted() => break,
                None => {}
            }
        }
        Ok(())
    }
}
