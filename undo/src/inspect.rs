//! The inspect stage: whether the disk is as the run left it.
//!
//! Planning and conflicts ask on demand, since where to look depends on the folders that have been planned so far.

use std::io;
use std::path::{Path, PathBuf};

use git::layout::Role;
use git::{Git, Staged};
use policy::{Kind, Place};
use record::State;
use record::replay::{NodeId, SlotId, Tree};
use rustc_hash::FxHashSet;

use crate::disk::{Disk, Folder, FolderEntry};
use crate::original::Original;
use crate::reason::Reason;
use crate::replay::as_mtime;
use crate::select::Selection;

#[derive(Debug)]
pub(crate) enum DiskState {
    /// `None` where a preview cannot look.
    AsLeft(Option<State>),
    /// The run had it open for writing until it ended, so its changes cannot be told from another's.
    Unsure(State),
    Missing,
    Changed(Option<State>, Reason),
}

impl DiskState {
    /// Whether it counts as the run's own work, which undo may change.
    pub fn is_by_run(&self) -> bool {
        matches!(self, Self::AsLeft(_) | Self::Unsure(_))
    }

    pub fn found(&self) -> Option<&State> {
        match self {
            Self::AsLeft(found) | Self::Changed(found, _) => found.as_ref(),
            Self::Unsure(found) => Some(found),
            Self::Missing => None,
        }
    }

    /// What a step checks for once more, just before it acts.
    pub fn seen(&self) -> Option<Box<State>> {
        self.found().cloned().map(Box::new)
    }
}

/// A power cut can lose what the run wrote last, although the journal tells of it. The file is then empty or has its old
/// size again, and its time shows that nobody has written to it since.
fn lost_last_write(first: Option<State>, last: &State, found: &State) -> bool {
    let is_cut_back = found.size < last.size && (found.size == 0 || first.is_some_and(|it| it.size == found.size));
    found.kind == Kind::File && last.id.is_same_inode(found.id) && is_cut_back && found.mtime <= last.mtime
}

pub(crate) struct Inspector<'a, 'd> {
    pub disk: &'a mut Disk<'d>,
    pub git: Option<Git>,
    selection: &'a Selection<'a>,
    /// Folders that a step is yet to make.
    future_folders: FxHashSet<Folder>,
    /// The first path that permissions hid from a preview.
    first_hidden: Option<PathBuf>,
}

impl<'a, 'd> Inspector<'a, 'd> {
    pub fn new(selection: &'a Selection<'a>, disk: &'a mut Disk<'d>, git: Option<Git>) -> Self {
        Self { disk, git, selection, future_folders: FxHashSet::default(), first_hidden: None }
    }

    /// Compares a name that the run left with the disk.
    pub fn inspect(&mut self, slot: SlotId, node: NodeId) -> DiskState {
        let (selection, tree) = (self.selection, self.selection.tree);
        let at = FolderEntry::of(tree, slot);
        let found = match self.look(&at) {
            Ok(Some(found)) => found,
            Ok(None) => return DiskState::Missing,
            Err(error) if self.is_hidden_from_preview(&error, &at) => return DiskState::AsLeft(None),
            Err(error) => return DiskState::Changed(None, Reason::unreadable(&error)),
        };
        let last = tree.last_state(node);
        let is_as_left = last.as_ref().map_or(found.kind == tree.node(node).kind, |last| last.looks_like(&found));
        if last.as_ref().is_some_and(|last| lost_last_write(tree.first_state(node), last, &found))
            && foreign_change(tree, slot, node).is_none()
        {
            return DiskState::AsLeft(Some(found));
        }
        let open = last.filter(|last| last.open && last.kind == Kind::File && last.leads_to(&found));
        // The guard does not see such a file closed, so only the time of an edit can tell whose it is.
        let is_unwatched =
            !tree.node(node).old && matches!(tree.slot(slot).place, Some(Place::Regenerable | Place::Cache));
        let is_late = match &open {
            Some(last) if is_unwatched => selection.replayed.is_written_later(last, &found),
            // Nothing of the run can write once it has ended.
            _ => selection.replayed.ended.is_some_and(|ended| found.mtime > as_mtime(ended)),
        };
        let was_open = open.is_some();
        let is_by_command = open.is_some_and(|last| !selection.replayed.is_written_after_exit(&last, &found));
        let reason = match foreign_change(tree, slot, node) {
            Some(reason) => reason,
            None if is_by_command && !is_late && is_unwatched => return DiskState::AsLeft(Some(found)),
            None if was_open && !is_late => return DiskState::Unsure(found),
            None if is_as_left && self.has_content_as_left(node, &at) => return DiskState::AsLeft(Some(found)),
            None => Reason::ChangedSince,
        };
        match self.is_housekeeping(slot, node, &found) {
            true => DiskState::AsLeft(Some(found)),
            false => DiskState::Changed(Some(found), reason),
        }
    }

    /// What stands at `entry`. Nothing does in a folder that is yet to be made.
    pub fn look(&mut self, entry: &FolderEntry) -> io::Result<Option<State>> {
        if self.is_future(entry.folder) { Ok(None) } else { self.disk.look(entry) }
    }

    /// Registers a folder that a step will make at `entry`.
    pub fn add_future_folder(&mut self, entry: FolderEntry) -> Folder {
        let folder = self.disk.folders.add(entry);
        self.future_folders.insert(folder);
        folder
    }

    pub fn is_future(&self, folder: Folder) -> bool {
        self.future_folders.contains(&folder)
    }

    /// Whether `error` arose only because a preview grants no permissions. The first such path is remembered.
    pub fn is_hidden_from_preview(&mut self, error: &io::Error, entry: &FolderEntry) -> bool {
        let is_hidden = self.disk.is_preview() && error.kind() == io::ErrorKind::PermissionDenied;
        if is_hidden && self.first_hidden.is_none() {
            self.first_hidden = Some(self.disk.path(entry));
        }
        is_hidden
    }

    pub fn first_hidden(&self) -> Option<&Path> {
        self.first_hidden.as_deref()
    }

    /// `--path` names it and nothing stands there: the user has moved their version aside, to get the earlier one.
    pub fn is_asked_back(&mut self, slot: SlotId, at: &FolderEntry) -> bool {
        self.selection.is_by_path() && self.selection.stands_alone(slot) && matches!(self.look(at), Ok(None))
    }

    /// What stands at `wanted`, if it is the very file or folder that has gone from where the run left it.
    pub fn moved_back(&mut self, node: NodeId, where_left: &DiskState, wanted: &FolderEntry) -> Option<State> {
        let last = self.selection.tree.last_state(node).filter(|_| matches!(where_left, DiskState::Missing))?;
        self.look(wanted).ok()?.filter(|found| found.id.is_same_inode(last.id) && last.looks_like(found))
    }

    /// An edit can keep a file's size and time. A file that cannot be read is judged by those alone.
    fn has_content_as_left(&mut self, node: NodeId, at: &FolderEntry) -> bool {
        let Some(left) = self.selection.tree.last_checksum(node) else { return true };
        let file = self.disk.open_to_read(at).ok();
        file.and_then(|file| record::small_checksum(&file, file.metadata().ok()?.len())).is_none_or(|now| now == left)
    }

    /// Whether git has rewritten this file of its own accord, as `git status` and `git gc` do, and it holds nothing new.
    fn is_housekeeping(&mut self, slot: SlotId, node: NodeId, found: &State) -> bool {
        let (selection, tree) = (self.selection, self.selection.tree);
        let came_between = tree.foreign_change(slot).is_some_and(|change| change.journal == 0);
        match selection.role(slot) {
            Role::Index => self.has_no_new_work(slot, came_between),
            Role::SharedIndex => true,
            Role::Log => {
                let path = selection.now_path(slot);
                let size = found.size.saturating_sub(git::layout::log_padding(&path));
                let has_grown = tree.last_state(node).is_none_or(|last| size > last.size);
                !came_between && !has_grown && !selection.replayed.has_later_entry(&path)
            }
            _ => false,
        }
    }

    /// Whether all that is staged in `index` was staged before the run, or by it. The file itself does not tell,
    /// since every `git status` may rewrite it.
    fn has_no_new_work(&mut self, index: SlotId, came_between: bool) -> bool {
        let (replayed, slot) = (self.selection.replayed, self.selection.tree.slot(index));
        let repository = self.disk.folders.folder_path(Folder::Known(slot.folder));
        let Some(git) = self.git.clone() else { return false };
        let Ok(mut staged) = git.staged(&repository, None) else { return false };
        let as_left = replayed.git_files.get(&repository.join("index")).and_then(|it| it.last.open(&replayed.runs[0]));
        if let Some(as_left) = as_left.filter(|_| !came_between)
            && git.staged(&repository, Some(as_left)).is_ok_and(|as_left| as_left == staged)
        {
            return true;
        }
        let work_tree = git.work_tree(&repository);
        staged.retain(|entry| !self.was_staged_by_run(&repository, work_tree.as_deref(), entry));
        let at_first = || git.staged(&repository, Some(Original::open(replayed, slot.first?).ok()?.content?)).ok();
        staged.is_empty() || at_first().is_some_and(|at_first| staged.is_subset(&at_first))
    }

    /// The run stored the content, or its git put the file in the work tree as it is now.
    fn was_staged_by_run(&mut self, repository: &Path, work_tree: Option<&Path>, entry: &Staged) -> bool {
        let (selection, tree) = (self.selection, self.selection.tree);
        let common = git::layout::common_folder(repository);
        if git::layout::loose_object_path(&entry.object).and_then(|it| recorded(tree, &common.join(it))).is_some() {
            return true;
        }
        let file = work_tree.and_then(|top| recorded(tree, &top.join(&entry.path)));
        file.filter(|&file| !selection.is_index(file)).is_some_and(|file| match tree.slot(file).now {
            Some(node) => !entry.is_deletion && tree.slot(file).by_git && self.inspect(file, node).is_by_run(),
            None => entry.is_deletion,
        })
    }
}

/// Set if someone else changed the name or the file between two recorded calls.
pub(crate) fn foreign_change(tree: &Tree, slot: SlotId, node: NodeId) -> Option<Reason> {
    match tree.foreign_change(slot) {
        Some(foreign_change) => {
            let has_their_version = foreign_change.journal == 0 && foreign_change.found.is_some();
            Some(Reason::ChangedDuringRun(has_their_version.then_some(foreign_change.seq)))
        }
        None => tree.node(node).foreign.then_some(Reason::ChangedDuringRun(None)),
    }
}

/// The name at the absolute `path`, if a recorded call named it.
fn recorded(tree: &Tree, path: &Path) -> Option<SlotId> {
    let descend = |folder, name| {
        let slot = tree.slot(tree.child(folder, name)?);
        slot.now.or(slot.first)
    };
    let folder = path.parent()?.iter().skip(1).try_fold(NodeId::ROOT, descend)?;
    tree.child(folder, path.file_name()?).filter(|&slot| tree.slot(slot).named)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::FakeRun;

    fn inspect(run: &mut FakeRun, name: &str) -> DiskState {
        run.preview(|_, Selection { tree, .. }, inspector| {
            let slot = tree.slot_ids().find(|&slot| tree.name(slot) == name).unwrap();
            inspector.inspect(slot, tree.slot(slot).now.unwrap())
        })
    }

    #[test]
    fn a_file_is_as_left_until_someone_changes_or_removes_it() {
        let mut run = FakeRun::new(&[]);
        run.write("a", "run");
        assert!(matches!(inspect(&mut run, "a"), DiskState::AsLeft(Some(_))));
        fs::write(run.path("a"), "someone else").unwrap();
        assert!(matches!(inspect(&mut run, "a"), DiskState::Changed(Some(_), Reason::ChangedSince)));
        fs::remove_file(run.path("a")).unwrap();
        assert!(matches!(inspect(&mut run, "a"), DiskState::Missing));
    }

    #[test]
    fn a_change_between_two_calls_counts_although_the_run_wrote_last() {
        let mut run = FakeRun::new(&[]);
        run.write("a", "run");
        fs::write(run.path("a"), "someone else").unwrap();
        let seq = run.write("a", "run again");
        assert!(
            matches!(inspect(&mut run, "a"), DiskState::Changed(_, Reason::ChangedDuringRun(Some(it))) if it == seq)
        );
    }
}
