//! Which question is told next, and the programs that are telling one. Nothing here waits.

use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use guard::Pending;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::throttle::Throttle;

const BURST: u32 = 5;
const INTERVAL: Duration = Duration::from_secs(10);
/// A program may run for this long, and beyond that while its question waits: it may be about to answer.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const CHECK: Duration = Duration::from_millis(100);

pub struct Dispatch {
    /// Each with whether it has been told.
    waiting: Vec<(Arc<Pending>, bool)>,
    throttle: Throttle,
    running: Vec<Running>,
}

struct Running {
    child: Child,
    question: String,
    since: Instant,
}

impl Dispatch {
    pub fn new() -> Self {
        Self { waiting: Vec::new(), throttle: Throttle::new(BURST, INTERVAL), running: Vec::new() }
    }

    pub fn update(&mut self, waiting: impl IntoIterator<Item = Arc<Pending>>) {
        let before = std::mem::take(&mut self.waiting);
        for pending in waiting {
            let is_told = before.iter().any(|(earlier, is_told)| *is_told && earlier.id == pending.id);
            self.waiting.push((pending, is_told));
        }
    }

    /// The oldest question that is yet to be told. In a flood it has to wait its turn.
    pub fn next(&mut self, now: Instant) -> Option<Arc<Pending>> {
        let (pending, is_told) = self.waiting.iter_mut().find(|(_, is_told)| !is_told)?;
        *is_told = self.throttle.admits(now);
        is_told.then(|| pending.clone())
    }

    /// `child` leads a process group.
    pub fn track(&mut self, child: Child, pending: &Pending, now: Instant) {
        self.running.push(Running { child, question: pending.id.clone(), since: now });
    }

    pub fn tracks(&self, pid: i32) -> bool {
        self.running.iter().any(|running| running.child.id().cast_signed() == pid)
    }

    /// Reaps the programs that have ended, kills those that are overdue, and says how each one failed.
    pub fn reap(&mut self, now: Instant) -> Vec<String> {
        let mut failures = Vec::new();
        self.running.retain_mut(|Running { child, question, since }| match child.try_wait() {
            Ok(None) => {
                if now > *since + TIME_LIMIT && self.waiting.iter().all(|(pending, _)| pending.id != *question) {
                    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
                    let _ = child.kill();
                    failures.push(format!("it was still running after {} s", TIME_LIMIT.as_secs()));
                }
                true
            }
            Ok(Some(status)) => {
                failures.extend((!status.success()).then(|| format!("it ended with {status}")));
                false
            }
            // With `SIGCHLD` ignored, the kernel has reaped it.
            Err(_) => false,
        });
        failures
    }

    /// When to come back. `None` if there is nothing to tell or to reap.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        (!self.running.is_empty() || self.waiting.iter().any(|(_, is_told)| !is_told)).then(|| now + CHECK)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use jiff::Timestamp;

    use super::*;

    fn question(number: u32) -> Arc<Pending> {
        let (asked, expires) = (Timestamp::MIN, Timestamp::MAX);
        Arc::new(Pending { id: number.to_string(), run: String::new(), asked, expires, question: Default::default() })
    }

    #[test]
    fn in_a_flood_a_question_is_told_late_and_only_if_it_still_waits() {
        let (mut dispatch, now) = (Dispatch::new(), Instant::now());
        dispatch.update((0..9).map(question));
        assert_eq!(std::iter::from_fn(|| dispatch.next(now)).count(), 5);
        dispatch.update([4, 7, 8].map(question));
        assert_eq!(dispatch.next(now), None);
        assert_eq!(dispatch.next(now + INTERVAL), Some(question(7)));
        assert_eq!(dispatch.next(now + INTERVAL), None);
    }

    #[test]
    fn a_slow_program_is_killed_once_its_question_has_gone() {
        let (mut dispatch, now) = (Dispatch::new(), Instant::now());
        dispatch.update([question(1)]);
        dispatch.track(Command::new("sleep").arg("600").process_group(0).spawn().unwrap(), &question(1), now);
        assert!(dispatch.reap(now + 2 * TIME_LIMIT).is_empty());
        dispatch.update([]);
        assert!(dispatch.reap(now).is_empty());
        assert_eq!(dispatch.reap(now + 2 * TIME_LIMIT), ["it was still running after 30 s"]);
        fixture::wait_until("it is reaped", || dispatch.reap(now).is_empty() && dispatch.deadline(now).is_none());
    }
}
