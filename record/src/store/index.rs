//! The list of runs.
//!
//! The folders in `runs/` say which runs there are. The index only saves opening the finished ones, so a line that is
//! missing or damaged costs time and nothing else.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::ledger::{Ledger, Locked};
use super::limits::Space;
use super::run::is_live;
use super::{JOURNAL, RUNS, Retention, Run, Store, backup_folder, private_file};
use crate::error::{Doing, Error, Result};
use crate::journal::append_line;
use crate::{Entry, Start};

const INDEX: &str = "index.jsonl";
/// How long a listing waits for a run that may be in the making.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) type Index = FxHashMap<String, RunInfo>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub id: String,
    pub start: Start,
    pub state: RunState,
    /// The command's exit status, once it has one.
    pub status: Option<i32>,
    /// When the last process ended.
    pub ended: Option<Timestamp>,
    pub usage: Usage,
    /// What it kept for undo was removed early.
    pub pruned: bool,
    /// A prune has found no in-between version left, so the next need not read the journal.
    #[serde(default)]
    pub(crate) has_no_versions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    Live,
    Ended,
    /// Its writer went away without an `end` line.
    Died,
    /// Lines of its journal are lost or cannot be read. A listing does not read enough of a journal to tell.
    Damaged,
}

/// What a run takes up in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub journal_bytes: u64,
    pub kept_files: u64,
    pub kept_bytes: u64,
    pub disposable_files: u64,
    pub disposable_bytes: u64,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.journal_bytes.saturating_add(self.kept_bytes).saturating_add(self.disposable_bytes)
    }

    /// With the inodes of the run's folder and journal.
    pub(super) fn space(&self) -> Space {
        Space { bytes: self.total(), inodes: self.kept_files.saturating_add(self.disposable_files).saturating_add(2) }
    }

    pub(super) fn files_and_bytes(&mut self, retention: Retention) -> (&mut u64, &mut u64) {
        match retention {
            Retention::Precious => (&mut self.kept_files, &mut self.kept_bytes),
            Retention::Disposable => (&mut self.disposable_files, &mut self.disposable_bytes),
        }
    }

    pub(super) fn measure(run_folder: &Path) -> Self {
        let (kept_files, kept_bytes) = backup_folder::measure(run_folder, Retention::Precious);
        let (disposable_files, disposable_bytes) = backup_folder::measure(run_folder, Retention::Disposable);
        Self { journal_bytes: journal_bytes(run_folder), kept_files, kept_bytes, disposable_files, disposable_bytes }
    }
}

pub(super) fn journal_bytes(run_folder: &Path) -> u64 {
    run_folder.join(JOURNAL).metadata().map_or(0, |journal| journal.len())
}

#[derive(Debug, Default)]
pub struct Listing {
    /// Newest first.
    pub runs: Vec<RunInfo>,
    /// The ids of runs whose journal cannot be read, newest first, and why.
    pub unreadable: Vec<(String, Error)>,
}

impl Store {
    /// A run of a listing, without reading its journal again.
    pub fn listed_run(&self, run: &RunInfo) -> Run {
        Run { id: run.id.clone(), folder: self.run_folder(&run.id), start: run.start.clone() }
    }

    /// The runs that can be read, newest first.
    pub fn runs(&self) -> Result<Vec<RunInfo>> {
        Ok(self.list()?.runs)
    }

    pub fn list(&self) -> Result<Listing> {
        self.list_from(self.read_index())
    }

    /// Runs that `index` lacks, or whose journal has changed since, are read from their folders.
    pub(super) fn list_from(&self, mut index: Index) -> Result<Listing> {
        let mut listing = Listing::default();
        for id in self.ids_in(RUNS)? {
            let cached =
                index.remove(&id).filter(|run| run.usage.journal_bytes == journal_bytes(&self.run_folder(&id)));
            match cached.or_else(|| self.inspect(&id).ok()).map(Ok).or_else(|| self.inspect_at_rest(&id)) {
                Some(Ok(run)) => listing.runs.push(run),
                Some(Err(error)) => listing.unreadable.push((id, error)),
                None => {}
            }
        }
        listing.runs.sort_by_key(|run| std::cmp::Reverse(run.start.time));
        Ok(listing)
    }

    /// Held while a run's folder is being made or removed, when it would look damaged.
    pub(crate) fn mark_in_flux(&self) -> Option<Locked> {
        File::open(self.runs_folder()).ok().filter(|runs| runs.lock_shared().is_ok()).map(Locked)
    }

    /// Looks again at a run that could not be read, once no run is being made or removed. `None` if it is gone.
    fn inspect_at_rest(&self, id: &str) -> Option<Result<RunInfo>> {
        let (since, folder) = (Instant::now(), self.run_folder(id));
        if let Ok(runs) = File::open(self.runs_folder()).map(Locked) {
            while matches!(runs.0.try_lock(), Err(TryLockError::WouldBlock)) && since.elapsed() < PATIENCE {
                if journal_bytes(&folder) > 0 && is_live(&folder) {
                    break;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Some(self.inspect(id)).filter(|_| folder.exists())
    }

    fn inspect(&self, id: &str) -> Result<RunInfo> {
        let run = self.load(id)?;
        // Asked first: a run that ends during the scan must not look as if it had died.
        let is_live = run.is_live();
        let (mut status, mut ended) = (None, None);
        let mut entries = run.entries()?;
        while let Some(entry) = entries.next_where(|line| line.starts_with(b"{\"e")) {
            match entry {
                Ok(Entry::Exit(exit)) => status = Some(exit.status),
                Ok(Entry::End(end)) => ended = Some(end.time),
                _ => {}
            }
        }
        let state = match (is_live, ended) {
            (true, _) => RunState::Live,
            (false, Some(_)) => RunState::Ended,
            (false, None) => RunState::Died,
        };
        let (usage, pruned) = (Usage::measure(&run.folder), run.was_pruned(Retention::Precious));
        Ok(RunInfo { id: run.id, start: run.start, state, status, ended, usage, pruned, has_no_versions: false })
    }

    pub(super) fn read_index(&self) -> Index {
        let text = fs::read(self.root.join(INDEX)).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let runs = text.lines().filter_map(|line| serde_json::from_str::<RunInfo>(line).ok());
        runs.map(|run| (run.id.clone(), run)).collect()
    }

    pub(super) fn append_to_index(&self, _locked: &Ledger, run: &RunInfo) -> Result<()> {
        let path = self.root.join(INDEX);
        let mut line = Vec::new();
        append_line(&mut line, run);
        private_file()
            .append(true)
            .create(true)
            .open(&path)
            .and_then(|mut file| file.write_all(&line))
            .doing("write", &path)
    }

    pub(super) fn replace_index(&self, _locked: &Ledger, index: &Index) -> Result<()> {
        let (path, draft) = (self.root.join(INDEX), self.root.join("index.new"));
        let mut lines = Vec::new();
        for run in index.values() {
            append_line(&mut lines, run);
        }
        let write = || private_file().create(true).truncate(true).open(&draft)?.write_all(&lines);
        if self.with_ballast(write).and_then(|()| fs::rename(&draft, &path)).is_ok() {
            return Ok(());
        }
        // No index is better than a stale one.
        let _ = fs::remove_file(&draft);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.doing("replace", &path),
        }
    }
}
