//! Gives a file its content: as a new file, as a link to one that has it, or in place.

use std::io;
use std::os::fd::AsFd;

use record::State;
use record::replay::NodeId;

use super::Applier;
use crate::disk::{Disk, FolderEntry, attributes};
use crate::original::Original;
use crate::reason::Reason;
use crate::steps::{Step, StepId, Task};

impl Applier<'_, '_> {
    pub(super) fn put_file(&mut self, step: StepId, at: FolderEntry, over: Option<&State>) -> io::Result<()> {
        let (node, made) = (self.plan.steps[step].node, self.made_ahead.remove(&step));
        match self.plan.inodes.get(&node).cloned() {
            Some(inode) => self.by_way_of_temporary(&at, over, |disk, temporary| disk.link(&inode, temporary))?,
            None if made.is_some_and(|file| self.disk.give_name(&file, &at).is_ok()) => {}
            None => self.copy(&self.original(node)?, &at, over)?,
        }
        // From now on the file is reached through a name of the user's, not through the store's anchor.
        if self.plan.inodes.get(&node).is_none_or(FolderEntry::is_anchor) {
            self.plan.inodes.insert(node, at);
        }
        Ok(())
    }

    fn original(&self, node: NodeId) -> io::Result<Original> {
        Original::open(self.selection.replayed, node).map_err(|reason| io::Error::other(reason.to_string()))
    }

    fn copy(&mut self, original: &Original, at: &FolderEntry, over: Option<&State>) -> io::Result<()> {
        let copy = |disk: &mut Disk, temporary: &FolderEntry| disk.make(temporary, original);
        let Some(link) = original.link.clone().map(FolderEntry::of_anchor) else {
            return self.by_way_of_temporary(at, over, copy);
        };
        if original.has_room_for_a_copy() {
            match self.by_way_of_temporary(at, over, copy) {
                Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {}
                copied => return copied,
            }
        }
        // The file itself comes back, and shares its inode with the store until that is pruned.
        self.by_way_of_temporary(at, over, |disk, temporary| {
            disk.link(&link, temporary)?;
            disk.set_attributes(temporary, &original.state)
        })
    }

    fn by_way_of_temporary(
        &mut self,
        at: &FolderEntry,
        over: Option<&State>,
        make: impl FnOnce(&mut Disk, &FolderEntry) -> io::Result<()>,
    ) -> io::Result<()> {
        let temporary = Disk::temporary(at.folder);
        let made = make(self.disk, &temporary);
        let is_ours = !made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists);
        let placed = made.and_then(|()| self.disk.rename(&temporary, at, None, over));
        if placed.is_err() && is_ours {
            // If this fails too, the temporary file is on record, and the next undo removes it.
            let _ = self.disk.discard(&temporary);
        }
        placed
    }

    pub(super) fn repair(&mut self, id: StepId) -> io::Result<()> {
        let Step { node, task: Task::Repair { folder, seen, content }, .. } = &self.plan.steps[id] else {
            return Ok(());
        };
        let at = folder.map_or_else(|| self.plan.inodes.get(node).cloned(), |folder| self.disk.folders.entry(folder));
        let (at, seen) = at.zip(seen.clone()).ok_or(io::ErrorKind::NotFound)?;
        let (node, content, found) = (*node, *content, self.disk.confirm(&at, &seen)?);
        let first = self.selection.tree.first_state(node).ok_or(io::ErrorKind::NotFound)?;
        if !content {
            return self.disk.set_attributes(&at, &first);
        }
        let original = self.original(node)?;
        // A new file would not reach its other names, could not have its owner, or could not take its place.
        let parent = self.disk.look_at_folder(at.folder)?;
        let can_replace = parent.is_some_and(|parent| attributes::is_ours(&parent) && parent.id.0 == found.id.0);
        if found.links == 1 && attributes::is_ours(&found) && can_replace && !self.is_followed(&at, &found) {
            match self.copy(&original, &at, Some(&seen)) {
                // It is a mount point.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                replaced => return replaced,
            }
        }
        self.disk.rewrite(&at, &original)?;
        if attributes::is_ours(&found) { self.disk.set_attributes(&at, &original.state) } else { Ok(()) }
    }

    /// Leaves in the plan those that were written.
    pub(super) fn write_ref_files(&mut self) {
        for file in std::mem::take(&mut self.plan.ref_files) {
            self.disk.context = (Some(policy::Place::Git), true);
            let written = match (&file.content, &file.seen) {
                _ if self.broken.contains(&file.group) => continue,
                (Some(content), seen) => self.copy(content, &file.at, seen.as_ref()),
                (None, Some(seen)) => self.disk.remove(&file.at, seen, None),
                (None, None) => continue,
            };
            match written {
                Ok(()) => self.plan.ref_files.push(file),
                Err(error) => {
                    self.broken.insert(file.group);
                    let repository = self.selection.group(file.group).path.clone();
                    self.plan.findings.push((repository, Reason::RepositoryPartlyRestored));
                    self.plan.findings.push((file.path, Reason::failed(&error)));
                }
            }
        }
    }

    /// Whether a program has the file open, and would not see one that took its place. A program that is running, or
    /// a script, is better left with the file that it has.
    fn is_followed(&mut self, at: &FolderEntry, found: &State) -> bool {
        let file = (found.mode & 0o111 == 0).then(|| self.disk.open_to_read(at).ok()).flatten();
        file.is_some_and(|file| tracer::is_open_elsewhere(file.as_fd()).unwrap_or(false))
    }
}
