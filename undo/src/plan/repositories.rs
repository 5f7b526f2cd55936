//! When a repository's refs, logs and index must all stay as they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use policy::Kind;
use record::text::printable;
use rustc_hash::FxHashMap;

use super::sight::changed;
use super::{Planner, Step, StepId, Task};
use crate::disk::{Folder, Spot};
use crate::git::{self, Part};
use crate::layout::GroupId;
use crate::outcome::{Cause, Remark};

impl Planner<'_, '_> {
    /// The steps on a repository's state and its new `work_trees`, if someone has worked there or one cannot be taken.
    pub(super) fn repository_to_hold(
        &mut self,
        id: GroupId,
        steps: &[StepId],
        work_trees: &[StepId],
    ) -> Option<(Vec<StepId>, Remark)> {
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
            (is_state(step) || lacks_object)
                .then(|| (*cause, if name.is_empty() { why.clone() } else { format!("{name}: {why}") }))
        };
        let work_in_progress = |&step: &StepId| {
            let step = &self.plan.steps[step];
            let (cause, why) = step.reason()?;
            Some((*cause, format!("{}: {why}", printable(layout.now_path(step.slot)))))
        };
        let (cause, why) = git::foreign_ref(self.tree, &path, folder.node(), layout.replayed.since)
            .map(|found| changed(&format!("someone else has changed {}", inside(&found, &path))))
            .or_else(|| steps.iter().find_map(obstacle))
            .or_else(|| work_trees.iter().find_map(work_in_progress))
            .or_else(|| self.dangling_pointer(steps).map(|why| changed(&why)))?;
        bound.extend(work_trees);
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

    /// For each of `groups`, the steps that remove a clone, worktree or submodule of it that the run checked out.
    pub(super) fn new_work_trees(&self, groups: impl Iterator<Item = GroupId>) -> BTreeMap<GroupId, Vec<StepId>> {
        let (layout, folders) = (self.layout, &self.hands.folders);
        let repositories: FxHashMap<_, _> = groups
            .filter(|&id| layout.group(id).is_repository)
            .map(|id| (layout.group(id).path.as_path(), id))
            .collect();
        let removals = self.plan.steps.iter().enumerate().filter_map(|(id, step)| match &step.task {
            Task::Clear { name, .. } => Some((id, step.node, &name.at)),
            _ => None,
        });
        let repository_of = |(_, node, at): (StepId, _, &Spot)| {
            let top = at.folder.node().filter(|_| at.name == ".git")?;
            self.vacating.get(&layout.positions.now(top)?).filter(|_| !self.tree.node(top).old)?;
            let path = folders.path(at);
            let path = if self.tree.node(node).kind == Kind::File { git::linked_repository(&path)? } else { path };
            Some((at.folder, *path.ancestors().find_map(|folder| repositories.get(folder))?))
        };
        let tops: FxHashMap<_, _> = removals.clone().filter_map(repository_of).collect();
        let mut work_trees: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, node, at) in removals.filter(|_| !tops.is_empty()) {
            let upward = std::iter::once(Folder::Known(node)).chain(folders.upward(at).map(|at| at.folder));
            for &group in upward.filter_map(|folder| tops.get(&folder)) {
                work_trees.entry(group).or_default().push(id);
            }
        }
        work_trees
    }
}
