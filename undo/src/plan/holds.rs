//! Ties the steps to each other, and holds back all that depends on one that is held.

use std::collections::{BTreeMap, BTreeSet};

use policy::Place;
use rustc_hash::FxHashSet;

use super::sight::{changed, unreadable};
use super::{Planner, Source, Status, Step, StepId, Task};
use crate::disk::{Folder, Spot};
use crate::layout::GroupId;
use crate::outcome::{Cause, Remark};

impl Planner<'_, '_> {
    pub(super) fn plan_holds(&mut self) {
        let mut found_folders = FxHashSet::default();
        for step in 0..self.plan.steps.len() {
            if let Task::Put { at, .. } = &self.plan.steps[step].task {
                self.claim(step, &at.clone(), &mut found_folders);
            }
        }
        self.tie_databases();
        let mut dependents = vec![Vec::new(); self.plan.steps.len()];
        let mut groups: BTreeMap<GroupId, Vec<StepId>> = BTreeMap::new();
        for (id, step) in self.plan.steps.iter().enumerate() {
            step.prerequisites().for_each(|needed| dependents[needed].push(id));
            if let Some((group, _)) = self.layout.membership(step.slot) {
                groups.entry(group).or_default().push(id);
            }
        }
        let work_trees = self.new_work_trees(groups.keys().copied());
        loop {
            self.spread(&dependents);
            let unheld = groups.len();
            groups.retain(|&group, steps| {
                !self.hold_group(group, steps, work_trees.get(&group).map_or(&[], Vec::as_slice))
            });
            if groups.len() == unheld {
                break;
            }
        }
        self.hush();
        self.tell_of_lost_intrusions();
    }

    /// Makes a put depend on its folder being there, and on its name being free.
    fn claim(&mut self, step: StepId, at: &Spot, found_folders: &mut FxHashSet<Folder>) {
        if let Some(&maker) = self.makers.get(&at.folder) {
            return self.plan.steps[step].needs.push(maker);
        }
        if !found_folders.contains(&at.folder) && matches!(self.hands.look_at_folder(at.folder), Ok(None)) {
            return self.hold(step, Some(changed("someone else has moved or deleted its folder since")));
        }
        found_folders.insert(at.folder);
        let occupant = self.occupant(at).filter(|slot| !self.returned.contains(slot));
        let is_taken = match self.look(at) {
            Ok(found) => found.is_some(),
            Err(error) if self.excuses(&error, at) => occupant.is_some(),
            Err(error) => return self.hold(step, Some(unreadable(&error))),
        };
        let is_new_folder = matches!(self.plan.steps[step].task, Task::Put { source: Source::NewFolder(_), .. });
        match (is_taken, occupant.map(|slot| self.vacating.get(&slot).copied())) {
            (false, None) => {}
            (false, Some(_)) if is_new_folder || self.is_asked_back(self.plan.steps[step].slot, at) => {}
            (false, Some(_)) => self.hold(step, Some(changed("someone else has moved or deleted it since"))),
            (true, None) => self.hold(step, Some(changed("someone else has put something there since"))),
            (true, Some(None)) => self.hold(step, Some(changed("its name is taken by something that stays"))),
            (true, Some(Some(vacating))) => {
                self.plan.steps[step].needs.push(vacating);
                if let Task::Put { occupant, .. } = &mut self.plan.steps[step].task {
                    *occupant = Some(vacating);
                }
                if let Task::Clear { successor, .. } = &mut self.plan.steps[vacating].task {
                    *successor = Some(step);
                }
            }
        }
    }

    fn spread(&mut self, dependents: &[Vec<StepId>]) {
        let steps = &mut self.plan.steps;
        let mut held: Vec<_> = (0..steps.len()).filter(|&step| steps[step].is_held()).collect();
        while let Some(cause) = held.pop() {
            for &step in &dependents[cause] {
                if !steps[step].is_due() {
                    continue;
                }
                let is_told =
                    matches!(steps[cause], Step { task: Task::Clear { .. }, status: Status::Held(Some(_)), .. });
                // A move is told of all the same, since its remark says where the file is.
                let is_blocked = matches!(steps[step].task, Task::Put { occupant: Some(_), .. })
                    && (!is_told || steps[step].vacated().is_some());
                steps[step].status =
                    Status::Held(is_blocked.then(|| changed("its name is taken by something that stays")));
                held.push(step);
            }
        }
    }

    /// Holds a whole repository or regenerable folder, if it has to be. One remark then stands for all its steps.
    fn hold_group(&mut self, id: GroupId, steps: &[StepId], work_trees: &[StepId]) -> bool {
        let group = self.layout.group(id);
        let lacks_copy = |&step: &StepId| matches!(self.plan.steps[step].reason(), Some((Cause::Disposable, _)));
        let held = if group.is_repository {
            self.repository_to_hold(id, steps, work_trees)
        } else {
            let why = "left as it is, since not all of it was kept; build or install it again";
            steps
                .iter()
                .any(lacks_copy)
                .then(|| (self.disposable_among(steps), Remark::new(&group.path, Cause::Disposable, why)))
        };
        let Some((bound, remark)) = held else { return false };
        if bound.iter().any(|&step| !self.is_temporary(step)) {
            self.plan.remarks.push(remark);
        }
        for step in bound {
            if !matches!(self.plan.steps[step].reason(), Some((Cause::Damaged | Cause::NotKept, _))) {
                self.plan.steps[step].status = Status::Held(None);
            }
        }
        true
    }

    /// Leaves out what is worth having even in a regenerable folder, such as a secret, and the folders that it needs.
    fn disposable_among(&self, steps: &[StepId]) -> Vec<StepId> {
        let place = |step: StepId| self.tree.slot(self.plan.steps[step].slot).place;
        let is_precious = |&step: &StepId| !matches!(place(step), None | Some(Place::Regenerable | Place::Cache));
        let (mut spared, mut queue) = (FxHashSet::default(), Vec::from_iter(steps.iter().copied().filter(is_precious)));
        while let Some(step) = queue.pop() {
            if spared.insert(step) {
                queue.extend(self.plan.steps[step].prerequisites());
            }
        }
        steps.iter().copied().filter(|step| !spared.contains(step)).collect()
    }

    /// What the run made in a temp folder.
    fn is_temporary(&self, step: StepId) -> bool {
        let step = &self.plan.steps[step];
        matches!(step.task, Task::Clear { successor: None, .. }) && self.tree.slot(step.slot).place == Some(Place::Temp)
    }

    /// Drops the conflicts that cost the user nothing. An object has the same content whoever wrote it.
    fn hush(&mut self) {
        for id in 0..self.plan.steps.len() {
            let step = &self.plan.steps[id];
            let is_conflict = matches!(step.status, Status::Held(Some((Cause::Conflict, _))));
            if is_conflict && (self.is_temporary(id) || self.layout.is_object(step.slot)) {
                self.plan.steps[id].status = Status::Held(None);
            }
        }
    }

    /// Someone else's file that the run went on to delete is in neither tree, and so has no step.
    fn tell_of_lost_intrusions(&mut self) {
        let layout = self.layout;
        let with_steps: FxHashSet<_> = self.plan.steps.iter().map(|step| step.slot).collect();
        let mut lost = BTreeSet::new();
        for (slot, intrusion) in self.tree.intrusions() {
            let is_lost = |node| !layout.is_folder(node) && layout.positions.now(node).is_none();
            let is_scratch = matches!(self.tree.slot(slot).place, Some(Place::Temp | Place::Regenerable | Place::Git));
            if intrusion.journal == 0
                && intrusion.found.is_some_and(is_lost)
                && layout.is_in_scope(slot, intrusion.path.as_path())
                && !is_scratch
                && !with_steps.contains(&slot)
            {
                lost.insert((&intrusion.path, intrusion.seq));
            }
        }
        self.plan.remarks.extend(lost.into_iter().map(|(path, seq)| {
            let why = format!("someone else wrote it during the run; --to {seq} with --path gives their version");
            Remark::new(path.as_path(), Cause::Conflict, why)
        }));
    }
}
