//! A map that forgets all but its latest entries, so that its memory does not grow with a journal.

use rustc_hash::FxHashMap;

/// At least this many are remembered: more than the calls that a supervisor passes in a window's gap.
const REMEMBERED: usize = 57_000;

/// The newer half comes first.
pub struct Recent<V>([FxHashMap<u64, V>; 2]);

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<V> Recent<V> {
    pub fn insert(&mut self, key: u64, value: V) {
        if self.0[0].len() == REMEMBERED {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(key, value);
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        self.0.iter().find_map(|half| half.get(&key))
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        let [newer, older] = self.0.each_mut().map(|half| half.remove(&key));
        newer.or(older)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_entries_stay_and_the_oldest_go() {
        let (mut recent, end) = (Recent::default(), 3 * REMEMBERED as u64 + 1);
        (0..end).for_each(|key| recent.insert(key, key));
        assert!((end - REMEMBERED as u64..end).all(|key| recent.get(key) == Some(&key)));
        assert_eq!(recent.get(0), None);
        recent.insert(end - 2, 0);
        assert_eq!([recent.remove(end - 2), recent.remove(end - 2)], [Some(0), None]);
    }
}
