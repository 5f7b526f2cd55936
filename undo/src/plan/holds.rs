//! Ties the steps to each other, and holds back all that depends on one that is held.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use policy::Place;
use record::text::printable;
use rustc_hash::FxHashSet;

use super::sight::{changed, unreadable};
use super::{Planner, Source, Status, Step, StepId, Task};
use crate::disk::{Folder, Spot};
use crate::git::{self, Part};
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
        loop {
            self.spread(&dependents);
            let unheld = groups.len();
            groups.retain(|&group, steps| !self.hold_group(group, steps));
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
            (false, Some(_)) if is_new_folder => {}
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
                let is_blocked = matches!(steps[step].task, Task::Put { occupant: Some(_), .. }) && !is_told;
                steps[step].status =
                    Status::Held(is_blocked.then(|| changed("its name is taken by something that stays")));
                held.push(step);
            }
        }
    }

    /// Holds a whole repository or regenerable folder, if it has to be. One remark then stands for all its steps.
    fn hold_group(&mut self, id: GroupId, steps: &[StepId]) -> bool {
        let group = self.layout.group(id);
        let lacks_copy = |&step: &StepId| matches!(self.plan.steps[step].reason(), Some((Cause::Disposable, _)));
        let held = if group.is_repository {
            self.repository_to_hold(id, steps)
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

    /// The steps on a repository's state, if someone has worked in it or one of them cannot be taken.
    fn repository_to_hold(&mut self, id: GroupId, steps: &[StepId]) -> Option<(Vec<StepId>, Remark)> {
        let (layout, group) = (self.layout, self.layout.group(id));
        let part = |step: &Step| layout.membership(step.slot).map(|(_, part)| part);
        let is_state = |step: &Step| matches!(part(step), Some(Part::State | Part::Top));
        let mut bound: Vec<_> = steps.iter().copied().filter(|&step| is_state(&self.plan.steps[step])).collect();
        let (folder, path) = self.standing_repository(id).filter(|_| !bound.is_empty())?;
        let inside = |path: &Path, top: &Path| printable(path.strip_prefix(top).unwrap_or(path));
        let obstacle = |&step: &StepId| {
            let step = &self.plan.steps[step];
            let (cause, why) = step.reason()?;
            let lacks_object = part(step) == Some(Part::Objects) && *cause != Cause::Conflict;
            let name = inside(&layout.first_path(step.slot), &group.path);
            (is_state(step) || lacks_object).then(|| (*cause, format!("{name}: {why}")))
        };
        let (cause, why) = git::foreign_ref(self.tree, &path, folder.node(), layout.replayed.since)
            .map(|found| changed(&format!("someone else has changed {}", inside(&found, &path))))
            .or_else(|| steps.iter().find_map(obstacle))?;
        if !group.existed {
            bound.extend(self.steps_in_new_work_tree(folder));
        }
        let effect = if group.existed { "its refs, logs and index stay as they are" } else { "it stays whole" };
        Some((bound, Remark::new(&group.path, cause, format!("{effect}; {why}"))))
    }

    /// The repository as it is on the disk. One that is gone has nothing left to break.
    fn standing_repository(&mut self, id: GroupId) -> Option<(Folder, PathBuf)> {
        self.layout.group(id).roots.iter().find_map(|&root| {
            let folder = self.stand_ins.get(&root).copied().unwrap_or(Folder::Known(root));
            let has_head = matches!(self.look(&Spot { folder, name: "HEAD".into() }), Ok(Some(_)));
            has_head.then(|| (folder, self.hands.folders.folder_path(folder)))
        })
    }

    /// Of a clone that the run made, the checked-out files stay with the repository.
    fn steps_in_new_work_tree(&self, repository: Folder) -> Vec<StepId> {
        let folders = &self.hands.folders;
        let is_new = |folder: &Folder| folder.node().is_some_and(|node| !self.tree.node(node).old);
        let Some(top) = folders.spot(repository).filter(|at| at.name == ".git").map(|at| at.folder).filter(is_new)
        else {
            return Vec::new();
        };
        let is_inside =
            |step: &Step| step.vacated().is_some_and(|name| folders.upward(&name.at).any(|at| at.folder == top));
        (0..self.plan.steps.len()).filter(|&step| is_inside(&self.plan.steps[step])).collect()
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
