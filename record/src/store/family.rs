//! A run, its undos and their redos need each other's kept files, so pruning treats them as one.

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{RunInfo, RunState};

/// Each run's family, named after the run that began it.
pub(super) struct Families {
    founder: FxHashMap<String, String>,
    last_active: FxHashMap<String, Timestamp>,
    spared: FxHashSet<String>,
}

impl Families {
    pub fn of(oldest_first: &[RunInfo]) -> Self {
        let mut families =
            Self { founder: FxHashMap::default(), last_active: FxHashMap::default(), spared: FxHashSet::default() };
        for run in oldest_first {
            let undone = run.start.undoes.as_ref().map(|undone| families.founder.get(undone).unwrap_or(undone));
            let founder = undone.unwrap_or(&run.id).clone();
            let active = if run.state == RunState::Live { Timestamp::MAX } else { run.ended.unwrap_or(run.start.time) };
            let latest = families.last_active.entry(founder.clone()).or_insert(active);
            *latest = active.max(*latest);
            families.founder.insert(run.id.clone(), founder);
        }
        let live = oldest_first.iter().filter(|run| run.state == RunState::Live);
        let latest = oldest_first.iter().rfind(|run| run.start.undoes.is_none());
        let spared = live.chain(latest).chain(oldest_first.last());
        families.spared = spared.filter_map(|run| families.founder.get(&run.id).cloned()).collect();
        families
    }

    pub fn last_active(&self, run: &RunInfo) -> Timestamp {
        self.founder.get(&run.id).and_then(|founder| self.last_active.get(founder)).copied().unwrap_or(Timestamp::MAX)
    }

    pub fn is_spared(&self, run: &RunInfo) -> bool {
        self.founder.get(&run.id).is_none_or(|founder| self.spared.contains(founder))
    }
}
