//! The calls that wait, by what they wait for.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use rustc_hash::FxHashMap;

use crate::call::Key;
use crate::lock;

const MOST_WAKES_REMEMBERED: usize = 1024;

pub struct Parking<T> {
    state: Mutex<State<T>>,
    /// These two are written under the lock, and read without it for each call.
    wakes: AtomicU64,
    has_turns: AtomicBool,
}

struct State<T> {
    /// In order of arrival.
    waiting: FxHashMap<Key, Vec<T>>,
    /// The keys of the latest wakes, but for turns, which are polled and so cannot be missed.
    woken: VecDeque<Key>,
}

/// Stands for all the wakes up to a moment.
#[derive(Clone, Copy)]
pub struct Mark(u64);

impl<T> Parking<T> {
    pub fn new() -> Self {
        let state = State { waiting: FxHashMap::default(), woken: VecDeque::new() };
        Self { state: state.into(), wakes: 0.into(), has_turns: false.into() }
    }

    pub fn mark(&self) -> Mark {
        Mark(self.wakes.load(SeqCst))
    }

    /// Returns whether it is the first under `key`, and so must start the job.
    pub fn park(&self, key: &Key, item: Option<T>) -> bool {
        self.add(&mut lock(&self.state), key, item)
    }

    /// The same, but gives `item` back if the wait has ended since `mark`, before it could be parked.
    pub fn park_unless_woken(&self, key: &Key, item: T, Mark(wakes): Mark) -> Result<bool, T> {
        let mut state = lock(&self.state);
        let since = (self.wakes.load(SeqCst) - wakes) as usize;
        if since > state.woken.len() || state.woken.iter().take(since).any(|woken| woken == key) {
            return Err(item);
        }
        Ok(self.add(&mut state, key, Some(item)))
    }

    /// Ends a wait. What it was for must be in place already.
    pub fn take(&self, key: &Key) -> Vec<T> {
        let mut state = lock(&self.state);
        let waiting = state.waiting.remove(key).unwrap_or_default();
        if let Key::Turn(_) = key {
            self.has_turns.store(state.waiting.keys().any(|key| matches!(key, Key::Turn(_))), SeqCst);
        } else {
            state.woken.truncate(MOST_WAKES_REMEMBERED - 1);
            state.woken.push_front(key.clone());
            self.wakes.fetch_add(1, SeqCst);
        }
        waiting
    }

    pub fn has_turns(&self) -> bool {
        self.has_turns.load(SeqCst)
    }

    /// The numbers of the calls that others wait for.
    pub fn turns(&self) -> Vec<u64> {
        let number = |key: &Key| if let Key::Turn(number) = key { Some(*number) } else { None };
        if self.has_turns() { lock(&self.state).waiting.keys().filter_map(number).collect() } else { Vec::new() }
    }

    pub fn any(&self, test: impl Fn(&Key, &[T]) -> bool) -> bool {
        lock(&self.state).waiting.iter().any(|(key, waiting)| test(key, waiting))
    }

    fn add(&self, state: &mut State<T>, key: &Key, item: Option<T>) -> bool {
        let is_first = !state.waiting.contains_key(key);
        state.waiting.entry(key.clone()).or_default().extend(item);
        self.has_turns.fetch_or(matches!(key, Key::Turn(_)), SeqCst);
        is_first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_missed_its_wake_is_given_back_and_any_other_is_parked() {
        let parking = Parking::new();
        let mark = parking.mark();
        assert!(parking.take(&Key::Question(1)).is_empty());
        assert_eq!(parking.park_unless_woken(&Key::Question(1), "late", mark), Err("late"));
        assert_eq!(parking.park_unless_woken(&Key::Question(2), "first", mark), Ok(true));
        assert_eq!(parking.park_unless_woken(&Key::Question(2), "second", mark), Ok(false));
        assert_eq!(parking.take(&Key::Question(2)), ["first", "second"]);
    }
}
