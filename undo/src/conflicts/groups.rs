//! A repository's state, a regenerable folder and a cache each go back whole or not at all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use policy::Place;
use policy::paths::is_within;
use record::replay::Tree;
use rustc_hash::FxHashSet;

use super::dependencies::Dependents;
use super::repositories::{self, Reviews};
use super::{git_settings, refs};
use crate::inspect::Inspector;
use crate::reason::{Cause, Reason};
use crate::select::{GroupId, Selection};
use crate::steps::{Placement, Status, Step, StepId, Task};

/// A skipped step can skip its group, and that can skip further steps, so both are repeated until nothing changes.
/// Gives one finding for each skipped group, which stands for all its steps.
pub(super) fn skip_dependents_and_groups(
    selection: &Selection,
    inspector: &mut Inspector,
    placement: &Placement,
    steps: &mut [Step],
    reviews: &mut Reviews,
) -> Vec<(PathBuf, Reason)> {
    let mut groups: BTreeMap<GroupId, Vec<StepId>> = reviews.keys().map(|&id| (id, Vec::new())).collect();
    for (id, step) in steps.iter().enumerate() {
        if let Some((group, _)) = selection.membership(step.slot) {
            groups.entry(group).or_default().push(id);
        }
    }
    let work_trees =
        repositories::new_work_trees(selection, &inspector.disk.folders, placement, steps, groups.keys().copied());
    let settings = git_settings::tied_to_state(selection, inspector.git.as_ref(), steps);
    let (dependents, mut findings) = (Dependents::of(steps), Vec::new());
    loop {
        dependents.spread_skips(steps);
        let count = groups.len();
        groups.retain(|&id, members| {
            let group = selection.group(id);
            let to_skip = if group.is_repository {
                let work_trees = work_trees.get(&id).map_or(&[][..], Vec::as_slice);
                reviews.get(&id).and_then(|review| {
                    repositories::steps_to_skip(selection, steps, group, review, members, work_trees, &settings)
                })
            } else {
                let is_related = |folder: &Path| is_within(folder, &group.path) || is_within(&group.path, folder);
                let may_lack_lines = selection.replayed.buffered.iter().any(|folder| is_related(folder.as_path()));
                disposable_steps_to_skip(selection.tree, steps, members, may_lack_lines)
            };
            let Some((mut to_skip, reason)) = to_skip else { return true };
            if reviews.remove(&id).is_some() {
                let independent = refs::steps_on_deleted_folders(selection, inspector, placement, steps, id);
                to_skip.retain(|id| !independent.contains(id));
            }
            if to_skip.is_empty() && group.is_repository
                || !to_skip.iter().all(|&id| removes_temp_file(selection.tree, &steps[id]))
            {
                findings.push((group.path.clone(), reason));
            }
            for id in to_skip {
                // Settings and a lost backup are still reported by themselves.
                if settings.contains(&id) {
                    steps[id].skip(Reason::NeededByRepository);
                } else if !matches!(steps[id].reason().map(Reason::cause), Some(Cause::Damaged | Cause::NotKept)) {
                    steps[id].status = Status::Skipped(None);
                }
            }
            false
        });
        if groups.len() == count {
            return findings;
        }
    }
}

/// The `members` of a regenerable folder or cache, if one lacks its backup or its line, or was changed later. What is worth having even so, such as a
/// secret, is left out, with the folders that it needs.
fn disposable_steps_to_skip(
    tree: &Tree,
    steps: &[Step],
    members: &[StepId],
    may_lack_lines: bool,
) -> Option<(Vec<StepId>, Reason)> {
    let reason = members.iter().find_map(|&id| match steps[id].reason()? {
        Reason::Disposable(_) => Some(Reason::FolderPartlyKept),
        Reason::ChangedLater => Some(Reason::FolderChangedLater),
        _ => None,
    });
    let reason = may_lack_lines.then_some(Reason::FolderPartlyKept).or(reason)?;
    let is_precious =
        |&id: &StepId| !matches!(tree.slot(steps[id].slot).place, None | Some(Place::Regenerable | Place::Cache));
    let (mut spared, mut queue) = (FxHashSet::default(), Vec::from_iter(members.iter().copied().filter(is_precious)));
    while let Some(id) = queue.pop() {
        if spared.insert(id) {
            queue.extend(steps[id].prerequisites());
        }
    }
    Some((members.iter().copied().filter(|id| !spared.contains(id)).collect(), reason))
}

/// Whether `step` only removes what the run made in a temp folder.
pub(super) fn removes_temp_file(tree: &Tree, step: &Step) -> bool {
    matches!(step.task, Task::Remove { successor: None, .. }) && tree.slot(step.slot).place == Some(Place::Temp)
}
