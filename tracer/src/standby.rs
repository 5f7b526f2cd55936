//! Notices when every thread that serves some work is busy, so that one which is stuck on a hung mount stalls no other work.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

#[derive(Default)]
pub struct Standby {
    idle: AtomicUsize,
    /// How often a thread has taken up work.
    started: AtomicU64,
    is_asleep: AtomicBool,
    is_dismissed: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Standby {
    /// Starts a thread that looks once in each `period`, for as long as there is work, and calls `relieve` when no thread is
    /// idle. Its argument says that none has got any further since the last look.
    pub fn watch(self: &Arc<Self>, period: Duration, mut relieve: impl FnMut(bool) + Send + 'static) -> io::Result<()> {
        let this = Arc::clone(self);
        let watch = move || {
            this.thread.get_or_init(std::thread::current);
            let mut seen = this.started.load(SeqCst);
            while !this.is_dismissed.load(SeqCst) {
                std::thread::sleep(period);
                let started = this.started.load(SeqCst);
                let is_unchanged = std::mem::replace(&mut seen, started) == started;
                if !this.has_idle() {
                    relieve(is_unchanged);
                } else if is_unchanged {
                    this.sleep_until_work(seen);
                }
            }
        };
        std::thread::Builder::new().name("standby".into()).spawn(watch).map(drop)
    }

    /// Counts the calling thread as idle while it waits for work.
    pub fn idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.idle.fetch_add(1, SeqCst);
        let work = wait();
        self.idle.fetch_sub(1, SeqCst);
        self.started.fetch_add(1, SeqCst);
        if self.is_asleep.load(SeqCst) {
            self.wake();
        }
        work
    }

    pub fn has_idle(&self) -> bool {
        self.idle_count() > 0
    }

    pub fn idle_count(&self) -> usize {
        self.idle.load(SeqCst)
    }

    /// Ends the watch.
    pub fn dismiss(&self) {
        self.is_dismissed.store(true, SeqCst);
        self.wake();
    }

    fn sleep_until_work(&self, seen: u64) {
        self.is_asleep.store(true, SeqCst);
        while self.started.load(SeqCst) == seen && !self.is_dismissed.load(SeqCst) {
            std::thread::park();
        }
        self.is_asleep.store(false, SeqCst);
    }

    fn wake(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError, channel};

    use super::*;

    #[test]
    fn a_thread_is_relieved_once_it_is_stuck_and_not_while_it_waits() {
        let (standby, (tell, told)) = (Arc::new(Standby::default()), channel());
        standby.idle(|| {
            standby.watch(Duration::from_millis(1), move |is_stuck| _ = tell.send(is_stuck)).unwrap();
            assert_eq!(told.recv_timeout(Duration::from_millis(30)), Err(RecvTimeoutError::Timeout));
        });
        assert!(told.iter().any(|is_stuck| is_stuck));
        standby.dismiss();
    }
}
