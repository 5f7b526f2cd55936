//! An undo chain is a run with its undos and their redos. They need each other's kept files, so undo replays them
//! together and pruning treats them as one.

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Retention, Run, RunInfo, RunState, Store, backup_folder};
use crate::error::Result;

impl Run {
    /// The earliest undo that took this run back. Reads the first line of later runs only.
    pub(crate) fn first_undo(&self) -> Option<Run> {
        let store = self.store();
        let later = store.ids_in(super::RUNS).ok()?.into_iter().rev().filter(|id| *id > self.id);
        later.filter_map(|id| store.load(&id).ok()).find(|run| run.start.undoes.as_ref() == Some(&self.id))
    }

    /// By inode number, how many of a file's several names are in the folders of this run and of later ones. Slow.
    pub fn links_kept_since(&self) -> FxHashMap<u64, u32> {
        let (store, mut counts) = (self.store(), FxHashMap::default());
        for id in store.ids_in(super::RUNS).unwrap_or_default().iter().filter(|id| **id >= self.id) {
            for retention in [Retention::Precious, Retention::Disposable] {
                backup_folder::count_links(&store.run_folder(id), retention, &mut counts);
            }
        }
        counts
    }
}

impl Store {
    /// The run that is no undo, and from which `run` descends. An error if a run on the way there is gone.
    pub fn original_run(&self, run: &Run) -> Result<Run> {
        let mut run = run.clone();
        // Ids grow with time, so that this ends whatever a damaged journal says.
        while let Some(undone) = run.start().undoes.as_deref().filter(|&undone| undone < run.id()) {
            run = self.run(undone)?;
        }
        Ok(run)
    }

    /// The undos and redos that descend from `run`, oldest first.
    pub fn undos_of(&self, run: &Run) -> Result<Vec<RunInfo>> {
        let mut members = FxHashSet::from_iter([run.id().to_owned()]);
        let mut runs = self.runs()?;
        runs.reverse();
        runs.retain(|run| {
            run.start.undoes.as_ref().is_some_and(|undone| members.contains(undone)) && members.insert(run.id.clone())
        });
        Ok(runs)
    }
}

/// Each run's chain, named after its original run.
pub(super) struct UndoChains {
    original: FxHashMap<String, String>,
    last_active: FxHashMap<String, Timestamp>,
    spared: FxHashSet<String>,
}

impl UndoChains {
    pub fn of(oldest_first: &[RunInfo]) -> Self {
        let mut chains =
            Self { original: FxHashMap::default(), last_active: FxHashMap::default(), spared: FxHashSet::default() };
        for run in oldest_first {
            let undone = run.start.undoes.as_ref().map(|undone| chains.original.get(undone).unwrap_or(undone));
            let original = undone.unwrap_or(&run.id).clone();
            let active = if run.state == RunState::Live { Timestamp::MAX } else { run.ended.unwrap_or(run.start.time) };
            let latest = chains.last_active.entry(original.clone()).or_insert(active);
            *latest = active.max(*latest);
            chains.original.insert(run.id.clone(), original);
        }
        let live = oldest_first.iter().filter(|run| run.state == RunState::Live);
        let latest = oldest_first.iter().rfind(|run| run.start.undoes.is_none());
        let spared = live.chain(latest).chain(oldest_first.last());
        chains.spared = spared.filter_map(|run| chains.original.get(&run.id).cloned()).collect();
        chains
    }

    pub fn last_active(&self, run: &RunInfo) -> Timestamp {
        self.original
            .get(&run.id)
            .and_then(|original| self.last_active.get(original))
            .copied()
            .unwrap_or(Timestamp::MAX)
    }

    pub fn is_spared(&self, run: &RunInfo) -> bool {
        self.original.get(&run.id).is_none_or(|original| self.spared.contains(original))
    }
}
