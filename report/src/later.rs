//! What later runs tell about an earlier one: which of its changes went back, and the versions that they kept.

use std::fs::File;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;

use policy::Kind;
use record::replay::ChangeKind;
use record::{Detail, Entry, Run, State, Text};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::row::Row;
use crate::words::ancestors;

/// Oldest first. Ids sort by time, so no earlier run is opened.
fn later_runs(run: &Run) -> Vec<Run> {
    let store = run.store();
    let folders = std::fs::read_dir(store.runs_folder()).into_iter().flatten().flatten();
    let ids = folders.filter_map(|folder| folder.file_name().into_string().ok());
    let mut later: Vec<_> = ids.filter(|id| id.as_str() > run.id()).filter_map(|id| store.run(&id).ok()).collect();
    later.sort_by(|one, other| one.id().cmp(other.id()));
    later
}

fn released_calls(run: &Run) -> impl Iterator<Item = Box<record::Call>> + use<> {
    run.all_entries().into_iter().flatten().filter_map(|entry| match entry {
        Ok(Entry::Call(call)) if call.is_released_change() => Some(call),
        _ => None,
    })
}

/// Hashes of the paths that a run's undos touched.
pub struct Undone(FxHashSet<u64>);

impl Undone {
    pub fn of(run: &Run) -> Self {
        let undos = later_runs(run).into_iter().filter(|later| later.start().undoes.as_deref() == Some(run.id()));
        let calls = undos.flat_map(|undo| released_calls(&undo)).filter(|call| call.detail != Some(Detail::Times));
        let paths = calls.flat_map(|call| [Some(call.path), call.to]).flatten();
        Self(paths.map(|path| FxBuildHasher.hash_one(path.as_bytes())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The disk has the last word, since a redo or the run itself may have made the change again.
    pub fn mark(&self, row: Row) -> Row {
        let is_touched =
            |path: &Text| ancestors(path.as_bytes()).any(|path| self.0.contains(&FxBuildHasher.hash_one(path)));
        Row { taken_back: row.paths().any(is_touched) && is_back(&row), ..row }
    }
}

/// Whether the disk no longer shows this change.
pub fn is_back(row: &Row) -> bool {
    let found = row.from.as_ref().unwrap_or(&row.path).as_path().symlink_metadata();
    let (Ok(found), Some(before)) = (&found, &row.states.0) else {
        return row.change == ChangeKind::Created && found.is_err();
    };
    match row.change {
        ChangeKind::Deleted => found.is_dir() == row.is_folder(),
        ChangeKind::Mode => (found.mode() & 0o7777, found.uid(), found.gid()) == (before.mode, before.uid, before.gid),
        _ if before.kind != Kind::File => row.change == ChangeKind::Renamed || found.size() == before.size,
        _ => (found.size(), found.mtime(), found.mtime_nsec()) == (before.size, before.mtime.0, before.mtime.1.into()),
    }
}

/// A file's inode, size and modification time.
type Version = (u64, u64, (i64, u32));

fn version(state: &State) -> Version {
    (state.id.1, state.size, state.mtime)
}

/// The versions that a run and those after it kept. Journals are read only as far as a search needs.
pub struct KeptVersions {
    largest: u64,
    runs: Vec<Run>,
    runs_read: usize,
    kept: FxHashMap<Version, Vec<(usize, State)>>,
}

impl KeptVersions {
    pub fn since(run: &Run, largest: u64) -> Self {
        let runs = [run.clone()].into_iter().chain(later_runs(run)).collect();
        Self { largest, runs, runs_read: 0, kept: FxHashMap::default() }
    }

    pub fn open(&mut self, wanted: &State) -> Option<File> {
        loop {
            let mut copies = self.kept.get(&version(wanted)).into_iter().flatten();
            if let Some(file) = copies.find_map(|(run, state)| self.runs[*run].open_kept(state).ok()) {
                return Some(file);
            }
            let states = released_calls(self.runs.get(self.runs_read)?).flat_map(|call| [call.before, call.replaced]);
            for state in states.flatten().filter(|state| state.kept.is_some() && state.size <= self.largest) {
                self.kept.entry(version(&state)).or_default().push((self.runs_read, state));
            }
            self.runs_read += 1;
        }
    }
}
