//! Tells whether callers are working in parallel, from how often a call finds another thread's call in hand or waiting.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

/// A call that meets another adds this to the score, and any other takes 1 away. So one in five holds it level.
const MEETING: u32 = 4;
const PARALLEL: u32 = 64;

/// Receivers may lose each other's updates, which only delays a change.
#[derive(Default)]
pub(super) struct Contention {
    last_thread: AtomicI32,
    score: AtomicU32,
    is_parallel: AtomicBool,
}

impl Contention {
    /// `meets_another` may cost a system call. Returns whether the callers are now parallel, if that has changed.
    pub fn note_call(&self, thread: i32, meets_another: impl FnOnce() -> bool) -> Option<bool> {
        let has_met = self.last_thread.swap(thread, Relaxed) != thread && meets_another();
        let score = self.score.load(Relaxed);
        let score = if has_met { (score + MEETING).min(PARALLEL) } else { score.saturating_sub(1) };
        self.score.store(score, Relaxed);
        let is_parallel = if self.is_parallel() { score > 0 } else { score == PARALLEL };
        (is_parallel != self.is_parallel() && self.is_parallel.swap(is_parallel, Relaxed) != is_parallel)
            .then_some(is_parallel)
    }

    pub fn is_parallel(&self) -> bool {
        self.is_parallel.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_parallel_while_their_calls_meet_and_not_when_they_take_turns() {
        let contention = Contention::default();
        let changes = |threads: i32, meet: bool| -> Vec<bool> {
            (0..200).filter_map(|call| contention.note_call(1 + call % threads, || meet)).collect()
        };
        assert_eq!(changes(4, false), [false; 0]);
        assert_eq!(changes(2, true), [true]);
        assert_eq!(changes(1, true), [false]);
    }
}
