//! What a crash has cost a run.

use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashSet;

use super::index::journal_bytes;
use super::{JOURNAL, Retention, Run, RunInfo, RunState, Store, Usage};
use crate::text::{count, printable};
use crate::{Entry, FORMAT_VERSION, Mode, Start, Text, id};

impl Run {
    /// For a run with no `end` line: the signs that its journal has lost lines which undo needs. Reads the journal.
    pub fn losses(&self) -> Vec<String> {
        if self.is_live() {
            return Vec::new();
        }
        let journal = printable(self.folder.join(JOURNAL));
        let empty = (journal_bytes(&self.folder) == 0).then(|| format!("{journal} is empty"));
        let unnamed = Some(self.unnamed_files()).filter(|&files| files > 0).map(|files| {
            let (files, folder) = (count(files, "deleted file"), self.folder.join(Retention::Precious.folder()));
            format!("{journal} has lost the name of {files}, whose content is still in {}", printable(folder))
        });
        empty.into_iter().chain(unnamed).collect()
    }

    /// Counts the files from before the run whose only name is in the store, and which no line mentions.
    fn unnamed_files(&self) -> u64 {
        let folder = Retention::Precious.folder();
        let launch = std::time::SystemTime::from(self.start.time);
        // File times lag the clock by up to a tick, so a copy made at once could pass for older than the run.
        let is_old = |time: std::time::SystemTime| time + std::time::Duration::from_millis(20) < launch;
        let entries = std::fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        let last_names = entries.filter(|entry| {
            entry.metadata().is_ok_and(|it| it.nlink() == 1 && it.created().or(it.modified()).is_ok_and(is_old))
        });
        let mut unnamed: FxHashSet<_> = last_names.map(|it| format!("{folder}/{}", it.file_name().display())).collect();
        let mut entries = self.entries().into_iter().flatten().flatten();
        while !unnamed.is_empty()
            && let Some(entry) = entries.next()
        {
            let Entry::Call(call) = entry else { continue };
            for kept in call.before.into_iter().chain(call.replaced).filter_map(|state| state.kept) {
                kept.anchor.into_iter().chain([kept.file]).for_each(|name| _ = unnamed.remove(&name));
            }
        }
        unnamed.len() as u64
    }
}

impl Store {
    /// The little that is known of a run whose journal has no first line: its time and its size.
    pub fn describe_unreadable(&self, id: &str) -> RunInfo {
        let start = Start {
            version: FORMAT_VERSION,
            id: id.to_owned(),
            time: id::time_of(id),
            argv: Vec::new(),
            cwd: Text::default(),
            home: Text::default(),
            project: None,
            other_projects: Vec::new(),
            mode: Mode::Enforce,
            profile: String::new(),
            backend: String::new(),
            blind_spots: Vec::new(),
            only: Vec::new(),
            undoes: None,
            pid: 0,
        };
        let usage = Usage::measure(&self.run_folder(id));
        RunInfo {
            id: id.to_owned(),
            start,
            state: RunState::Damaged,
            status: None,
            ended: None,
            usage,
            pruned: false,
            has_no_versions: true,
        }
    }
}
