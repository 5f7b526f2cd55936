//! Gives folders their modes and times, once all is in them.

use std::cmp::Reverse;
use std::io;

use record::State;
use rustc_hash::FxHashMap;

use super::Applier;
use crate::disk::attributes::{self, Attribute};
use crate::disk::{Folder, FolderEntry};
use crate::reason::Reason;
use crate::steps::{Source, Status, StepId, Task};

#[derive(Clone, Copy, Default)]
struct Finishing {
    mtime: Option<(i64, u32)>,
    /// The step that made the folder, or that is to repair it.
    step: Option<StepId>,
}

impl Applier<'_, '_> {
    pub(super) fn finish_folders(&mut self) {
        let mut finishing: FxHashMap<Folder, Finishing> =
            self.disk.granted_folders().map(|folder| (folder, Finishing::default())).collect();
        for (&folder, &mtime) in self.disk.touched.iter().filter(|(folder, _)| !self.rearranged.contains(folder)) {
            finishing.entry(folder).or_default().mtime = Some(mtime);
        }
        for time in &self.plan.times {
            finishing.entry(time.folder).or_default().mtime = Some(time.mtime);
        }
        for (id, step) in self.plan.steps.iter().enumerate() {
            match (&step.task, &step.status) {
                (Task::Repair { folder: Some(folder), .. }, Status::Due)
                | (Task::Put { source: Source::NewFolder(folder), .. }, Status::Done) => {
                    finishing.entry(*folder).or_default().step = Some(id);
                }
                _ => {}
            }
        }
        let folders = &self.disk.folders;
        let mut finishing: Vec<_> =
            finishing.into_iter().filter_map(|(folder, what)| Some((folder, folders.entry(folder)?, what))).collect();
        finishing.sort_by_cached_key(|(_, at, _)| Reverse(folders.upward(at).count()));
        for (folder, at, what) in finishing {
            if let Err(error) = self.finish_folder(folder, &at, what) {
                self.plan.findings.push((self.disk.path(&at), Reason::failed(&error)));
            }
        }
        // Reaching those may have opened yet other folders above them.
        let mut rest: Vec<_> = self.disk.granted_folders().collect();
        rest.sort_by_cached_key(|&folder| Reverse(self.disk.folders.folder_path(folder).components().count()));
        for folder in rest {
            if let Err(error) = self.disk.revoke(folder) {
                let path = self.disk.folders.folder_path(folder);
                self.plan.findings.push((path, Reason::failed(&error)));
            }
        }
    }

    fn finish_folder(&mut self, folder: Folder, at: &FolderEntry, what: Finishing) -> io::Result<()> {
        self.disk.context = (None, false);
        self.disk.revoke(folder)?;
        if let Some((mtime, found)) = what.mtime.zip(self.disk.look(at)?)
            && found.mtime != mtime
            && attributes::is_ours(&found)
        {
            self.disk.set(at, Attribute::Time, &State { mtime, ..found })?;
        }
        match what.step {
            Some(step) if self.plan.steps[step].is_due() => self.attempt(step),
            Some(step) => {
                if let Some(first) = self.selection.tree.first_state(self.plan.steps[step].node) {
                    self.disk.set_attributes(at, &first)?;
                }
            }
            None => {}
        }
        Ok(())
    }
}
