//! When each step is taken.

use git::layout::Part;

use crate::select::{GroupId, Selection};
use crate::steps::{Plan, Step, Task};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    RemoveEarly,
    PutFolders,
    /// Before the refs that lead to them.
    PutObjects,
    PutFiles,
    RepairFiles,
    RemoveLate,
    Finish,
}

/// By step.
pub(super) fn phases(selection: &Selection, plan: &Plan) -> Vec<Phase> {
    let mut phases = Vec::new();
    for step in &plan.steps {
        let is_folder = selection.is_folder(step.node);
        phases.push(match step.task {
            Task::Put { .. } if is_folder => Phase::PutFolders,
            Task::Put { .. } | Task::Repair { folder: None, .. } if selection.is_object(step.slot) => Phase::PutObjects,
            Task::Put { .. } => Phase::PutFiles,
            Task::Repair { folder: None, .. } => Phase::RepairFiles,
            Task::Repair { .. } => Phase::Finish,
            Task::Remove { successor, .. } => {
                let is_empty_early = step.needs.iter().all(|&needed| phases.get(needed) == Some(&Phase::RemoveEarly));
                let is_replaced =
                    !is_folder && successor.is_some_and(|next| !selection.is_folder(plan.steps[next].node));
                let is_early = is_empty_early && !is_replaced && repository(selection, step).is_none();
                let is_early = is_early && !plan.last_removals.contains(&phases.len());
                if is_early { Phase::RemoveEarly } else { Phase::RemoveLate }
            }
        });
    }
    phases
}

/// The repository whose integrity depends on `step`.
pub(super) fn repository(selection: &Selection, step: &Step) -> Option<GroupId> {
    let (group, part) = selection.membership(step.slot)?;
    (selection.group(group).is_repository && part != Part::Settings).then_some(group)
}
