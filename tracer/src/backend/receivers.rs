//! The threads that take calls from the listener.
//!
//! The kernel wakes every waiting receiver for each call, so a spare one slows them all. There is one at first. Another
//! starts when all are stuck, or when callers work in parallel and their calls queue up, and ends once it is not needed.
//!
//! A lone caller hands its core to the receiver and back, which halves the cost of a call. That would draw parallel
//! callers onto one core, so it is switched off for them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Sink;
use super::contention::Contention;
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
    contention: Contention,
    count: AtomicUsize,
    failure: Mutex<Option<io::Error>>,
}

/// Returns when the last descendant has been reaped.
pub(crate) fn run(listener: Arc<Listener>, reaper: Arc<dyn Reaper>, sink: Arc<dyn Sink>) -> io::Result<()> {
    let (standby, contention, count, failure) = Default::default();
    let receivers =
        Arc::new(Receivers { listener, reaper, sink: Arc::downgrade(&sink), standby, contention, count, failure });
    receivers.start_one()?;
    let watched = Arc::clone(&receivers);
    let mut most_busy = None;
    receivers.standby.watch(LOOK_EVERY, move |is_stuck| {
        let count = watched.count.load(SeqCst);
        let is_needed = match is_stuck {
            true => count < MOST_RECEIVERS,
            false => watched.contention.is_parallel() && count < *most_busy.get_or_insert_with(most_busy_receivers),
        };
        // If it cannot start, the next look tries again.
        if is_needed {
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

/// The callers need half of the cores, but leave theirs idle while they wait.
fn most_busy_receivers() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).max(cores.get().min(2)))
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

    fn has_other_calls(&self) -> bool {
        self.count.load(SeqCst) > self.standby.idle_count() + 1 || self.listener.has_calls()
    }

    fn receive_while_needed(&self) -> io::Result<()> {
        let mut spare_calls = 0;
        while spare_calls < SPARE_CALLS {
            match self.standby.idle(|| self.listener.receive())? {
                Some(trap) => {
                    let Some(sink) = self.sink.upgrade() else { break };
                    self.reaper.on_receipt(&trap);
                    if let Some(is_parallel) = self.contention.note_call(trap.thread, || self.has_other_calls()) {
                        self.listener.wake_synchronously(!is_parallel);
                    }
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
