//! The apply stage: carries a plan out.
//!
//! What must simply go, goes first, unless it could be the only copy of a file that is yet to come back.
//! Then folders are put in place from the top, so that none is ever moved into itself,
//! and then files, each made whole before it gets its name. Whatever still has a wanted name is moved aside,
//! which breaks any cycle of renames. Folders get their modes and times last, from the bottom.

mod ahead;
mod files;
mod folders;
mod order;
#[cfg(test)]
mod tests;

use std::io;

use record::State;
use record::replay::NodeId;
use rustc_hash::{FxHashMap, FxHashSet};

use self::order::Phase;
use crate::conflicts::{keep_what_the_run_made, restores_content};
use crate::disk::{Disk, Folder, FolderEntry, UnnamedFile};
use crate::progress::{Progress, Stage};
use crate::reason::Reason;
use crate::select::{GroupId, Selection};
use crate::steps::{Plan, Source, Status, Step, StepId, Task};

struct Applier<'a, 'd> {
    selection: &'a Selection<'a>,
    plan: &'a mut Plan,
    disk: &'a mut Disk<'d>,
    /// Steps whose name has been moved aside, and where it was.
    aside: Vec<(StepId, FolderEntry)>,
    /// Folders that have gained or lost a name for good.
    rearranged: FxHashSet<Folder>,
    /// Repositories in which a step has failed.
    broken: FxHashSet<GroupId>,
    made_ahead: FxHashMap<StepId, UnnamedFile>,
    /// How many steps have been taken, and whom to tell that.
    taken: u64,
    tell: &'a dyn Fn(u64),
}

pub(crate) fn carry_out(selection: &Selection, disk: &mut Disk, plan: &mut Plan, progress: Progress) {
    let phases = order::phases(selection, plan);
    let mut due: Vec<_> = (0..plan.steps.len()).filter(|&step| plan.steps[step].is_due()).collect();
    due.retain(|&step| phases[step] != Phase::Finish);
    due.sort_by_key(|&step| phases[step]);
    let (aside, rearranged, broken, made_ahead, taken) = Default::default();
    let tell = &|taken| progress(Stage::Restoring, taken, due.len() as u64);
    let mut applier = Applier { selection, plan, disk, aside, rearranged, broken, made_ahead, taken, tell };
    for steps in due.chunk_by(|&one, &other| phases[one] == phases[other]) {
        match phases[steps[0]] {
            Phase::PutObjects | Phase::PutFiles => applier.take_with_files_made_ahead(steps),
            _ => steps.iter().for_each(|&step| applier.take(step)),
        }
    }
    applier.write_ref_files();
    applier.bring_back_what_is_aside();
    applier.finish_folders();
}

impl Applier<'_, '_> {
    fn take(&mut self, step: StepId) {
        (self.tell)(self.taken);
        self.taken += 1;
        self.attempt(step);
        if self.plan.steps[step].is_skipped() && restores_content(self.selection, &self.plan.steps[step]) {
            keep_what_the_run_made(self.selection, self.plan);
        }
    }

    fn attempt(&mut self, id: StepId) {
        let step = &self.plan.steps[id];
        if !step.is_due() {
            return;
        }
        let repository = order::repository(self.selection, step);
        let is_unsafe =
            repository.is_some_and(|group| self.broken.contains(&group)) && !self.selection.is_object(step.slot);
        if is_unsafe || step.prerequisites().any(|needed| self.plan.steps[needed].is_skipped()) {
            self.plan.steps[id].status = Status::Skipped(None);
            return;
        }
        let slot = self.selection.tree.slot(step.slot);
        self.disk.context = (slot.place, slot.by_git && slot.named);
        let result = match step.task {
            Task::Put { .. } => self.put(id),
            Task::Repair { .. } => self.repair(id),
            Task::Remove { .. } => self.remove(id),
        };
        self.plan.steps[id].status = match result {
            Ok(()) => Status::Done,
            Err(error) => {
                if let Some(group) = repository.filter(|&group| self.broken.insert(group)) {
                    self.plan
                        .findings
                        .push((self.selection.group(group).path.clone(), Reason::RepositoryPartlyRestored));
                }
                Status::skipped_for(Reason::failed(&error))
            }
        };
    }

    fn folder_of(&self, node: NodeId) -> Option<Folder> {
        self.selection.is_folder(node).then_some(Folder::Known(node))
    }

    /// The name that `step` takes away, and what the plan saw under it.
    fn vacated(&self, step: StepId) -> io::Result<(FolderEntry, State)> {
        let name = self.plan.steps[step].vacated().ok_or(io::ErrorKind::NotFound)?;
        Ok((name.at.clone(), State::clone(name.seen.as_ref().ok_or(io::ErrorKind::NotFound)?)))
    }

    fn remove(&mut self, step: StepId) -> io::Result<()> {
        let (at, seen) = self.vacated(step)?;
        self.rearranged.insert(at.folder);
        self.disk.remove(&at, &seen, self.folder_of(self.plan.steps[step].node))
    }

    fn put(&mut self, id: StepId) -> io::Result<()> {
        let Step { node, task: Task::Put { at, occupant, .. }, .. } = &self.plan.steps[id] else { return Ok(()) };
        let (node, at, mut occupant) = (*node, at.clone(), occupant.filter(|&step| self.plan.steps[step].is_due()));
        self.rearranged.insert(at.folder);
        let is_file = |node| !self.selection.is_folder(node);
        let can_replace = |step: &Step| matches!(step.task, Task::Remove { .. }) && is_file(step.node) && is_file(node);
        if let Some(in_the_way) = occupant.take_if(|step| !can_replace(&self.plan.steps[*step])) {
            let beside = Disk::temporary(at.folder);
            self.move_name(in_the_way, beside, None)?;
            self.aside.push((in_the_way, at.clone()));
        }
        let over = occupant.map(|step| self.vacated(step)).transpose()?.map(|(_, seen)| seen);
        match self.plan.steps[id].task {
            Task::Put { source: Source::Move(_), .. } => self.move_name(id, at, over.as_ref())?,
            // Private until it is full, if its mode is known.
            Task::Put { source: Source::NewFolder(_), .. } => {
                self.disk
                    .make_folder(&at, if self.selection.tree.first_state(node).is_some() { 0o700 } else { 0o777 })?;
            }
            _ => self.put_file(id, at, over.as_ref())?,
        }
        if let Some(replaced) = occupant {
            self.plan.steps[replaced].status = Status::Done;
        }
        Ok(())
    }

    /// Renames what `step` is to take away, and keeps track of it.
    fn move_name(&mut self, step: StepId, to: FolderEntry, over: Option<&State>) -> io::Result<()> {
        let ((from, seen), node) = (self.vacated(step)?, self.plan.steps[step].node);
        self.disk.confirm(&from, &seen)?;
        self.rearranged.insert(from.folder);
        self.disk.rename(&from, &to, self.folder_of(node), over)?;
        if let Some(inode) = self.plan.inodes.get_mut(&node).filter(|inode| **inode == from) {
            inode.clone_from(&to);
        }
        if let Some(name) = self.plan.steps[step].vacated_mut() {
            name.at = to;
        }
        Ok(())
    }

    /// Only after a failure is anything still aside.
    fn bring_back_what_is_aside(&mut self) {
        for (step, home) in std::mem::take(&mut self.aside) {
            if self.plan.steps[step].is_skipped()
                && self.move_name(step, home.clone(), None).is_err()
                && let Ok((at, _)) = self.vacated(step)
            {
                self.plan.findings.push((self.disk.path(&at), Reason::LeftAside(home.name)));
            }
        }
    }
}
