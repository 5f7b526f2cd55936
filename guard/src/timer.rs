//! When the timer thread wakes. It does the work that no call prompts.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::lock;

/// How often a call that waits for an earlier one is looked at.
const POLL: Duration = Duration::from_micros(100);
/// How often outcomes are confirmed, and open files checked for having been closed.
const TICK: Duration = Duration::from_millis(15);
/// How often the store's disk is checked: a build can fill it through a file that is already open.
const PRUNE_CHECK: Duration = Duration::from_secs(2);

/// How closely the timer has to watch, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Idle,
    /// Calls are unconfirmed, files are open, or questions wait.
    Ticking,
    /// A call waits for an earlier one on its path.
    Polling,
}

pub struct Timer {
    /// The pace that the thread knows of. Each call reads it, with no lock.
    pace: AtomicU8,
    schedule: Mutex<Schedule>,
    hurried: Condvar,
}

pub struct Due {
    pub tick: bool,
    pub prune_check: bool,
}

impl Timer {
    pub fn new() -> Self {
        Self { pace: 0.into(), schedule: Schedule::new(Instant::now()).into(), hurried: Condvar::new() }
    }

    pub fn is_slower_than(&self, pace: Pace) -> bool {
        self.pace.load(SeqCst) < pace as u8
    }

    pub fn hurry(&self, pace: Pace) {
        if self.pace.fetch_max(pace as u8, SeqCst) < pace as u8 {
            let _schedule = lock(&self.schedule);
            self.hurried.notify_one();
        }
    }

    /// Sleeps for as long as the `needed` pace allows.
    pub fn wait(&self, needed: impl FnOnce() -> Pace) -> Due {
        // Work that is added after this is either seen by `needed`, or hurries the thread.
        self.pace.store(Pace::Idle as u8, SeqCst);
        let pace = needed();
        let mut schedule = lock(&self.schedule);
        if self.pace.fetch_max(pace as u8, SeqCst) <= pace as u8 {
            let pause = schedule.pause(pace, Instant::now());
            schedule = self.hurried.wait_timeout(schedule, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
        let now = Instant::now();
        Due { tick: schedule.take_tick(now), prune_check: schedule.take_prune_check(now) }
    }
}

struct Schedule {
    next_tick: Option<Instant>,
    next_prune_check: Instant,
}

impl Schedule {
    fn new(now: Instant) -> Self {
        Self { next_tick: None, next_prune_check: now + PRUNE_CHECK }
    }

    /// How long to sleep.
    fn pause(&mut self, pace: Pace, now: Instant) -> Duration {
        if pace > Pace::Idle {
            self.next_tick.get_or_insert(now + TICK);
        }
        let poll = (pace == Pace::Polling).then(|| now + POLL);
        let wake = self.next_tick.into_iter().chain(poll).fold(self.next_prune_check, Instant::min);
        wake.saturating_duration_since(now)
    }

    fn take_tick(&mut self, now: Instant) -> bool {
        self.next_tick.take_if(|tick| *tick <= now).is_some()
    }

    fn take_prune_check(&mut self, now: Instant) -> bool {
        let is_due = self.next_prune_check <= now;
        if is_due {
            self.next_prune_check = now + PRUNE_CHECK;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polling_does_not_put_off_the_tick_and_an_idle_run_has_none() {
        let start = Instant::now();
        let mut schedule = Schedule::new(start);
        assert_eq!(schedule.pause(Pace::Idle, start), PRUNE_CHECK);
        assert_eq!(schedule.pause(Pace::Polling, start), POLL);
        assert!(!schedule.take_tick(start + POLL));
        assert_eq!(schedule.pause(Pace::Ticking, start + POLL), TICK - POLL);
        assert!(schedule.take_tick(start + TICK));
        assert!(!schedule.take_tick(start + PRUNE_CHECK));
        assert!(schedule.take_prune_check(start + PRUNE_CHECK));
        assert!(!schedule.take_prune_check(start + PRUNE_CHECK));
    }
}
