//! When a repository's refs, logs and index must all stay as they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use git::layout::{self, Part};
use policy::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::refs;
use crate::disk::{Folder, FolderEntry, Folders};
use crate::inspect::Inspector;
use crate::reason::{Cause, Reason};
use crate::select::{Group, GroupId, Selection};
use crate::steps::{Placement, RefFile, Step, StepId, Task};

/// For each repository that is on the disk and whose state is to change: the files of refs to write besides the steps,
/// or why its state must stay.
pub(super) type Reviews = BTreeMap<GroupId, Result<Vec<RefFile>, Reason>>;

pub(super) fn review(
    selection: &Selection,
    inspector: &mut Inspector,
    placement: &Placement,
    steps: &mut [Step],
) -> Reviews {
    let review = |group| {
        let (folder, path) = find_on_disk(inspector, placement, selection.group(group))?;
        Some((group, refs::review(selection, inspector, placement, steps, group, (folder, &path))))
    };
    selection.changed_repositories().into_iter().filter_map(review).collect()
}

/// Those `members` that change the repository's state, and the steps that remove its new `work_trees`, if someone has
/// worked there or one of the steps is skipped. The steps in `settings` count as state.
pub(super) fn steps_to_skip(
    selection: &Selection,
    steps: &[Step],
    repository: &Group,
    review: &Result<Vec<RefFile>, Reason>,
    members: &[StepId],
    work_trees: &[StepId],
    settings: &FxHashSet<StepId>,
) -> Option<(Vec<StepId>, Reason)> {
    let part = |step: &Step| selection.membership(step.slot).map(|(_, part)| part);
    let is_setting = |step: &Step| settings.iter().any(|&id| steps[id].slot == step.slot);
    let is_state = |step: &Step| matches!(part(step), Some(Part::State | Part::Top)) || is_setting(step);
    let mut to_skip: Vec<_> = members.iter().copied().filter(|&id| is_state(&steps[id])).collect();
    let has_only_refs_left = match review {
        Ok(ref_files) => !ref_files.is_empty(),
        Err(_) => selection.replayed.runs.len() == 1 && repository.existed,
    };
    if to_skip.is_empty() && !has_only_refs_left {
        return None;
    }

    let members = || members.iter().map(|&id| &steps[id]);
    let skipped_member = |step: &Step| {
        let reason = step.reason().filter(|reason| **reason != Reason::NeededByRepository)?;
        let lacks_object = part(step) == Some(Part::Objects) && reason.cause() != Cause::Conflict;
        let path = selection.first_path(step.slot);
        let name = path.strip_prefix(&repository.path).unwrap_or(&path);
        (is_state(step) || lacks_object).then(|| (name.to_owned(), reason.clone()))
    };
    let work_in_progress = |&id: &StepId| steps[id].reason().map(|it| (selection.now_path(steps[id].slot), it.clone()));
    let objection = review.as_ref().err().map(|reason| (PathBuf::new(), reason.clone()));
    let (path, reason) = (objection.clone().filter(|(_, reason)| matches!(reason, Reason::RefChanged(_))))
        .or_else(|| {
            members()
                .filter(|step| step.reason().is_some_and(|it| it.cause() != Cause::Conflict))
                .find_map(skipped_member)
        })
        .or(objection)
        .or_else(|| members().find_map(skipped_member))
        .or_else(|| work_trees.iter().find_map(work_in_progress))?;
    to_skip.extend(work_trees);
    Some((to_skip, Reason::RepositorySkipped { existed: repository.existed, path, reason: reason.into() }))
}

/// `None` if the repository is gone, and then undo cannot damage it.
fn find_on_disk(inspector: &mut Inspector, placement: &Placement, repository: &Group) -> Option<(Folder, PathBuf)> {
    repository.roots.iter().find_map(|&root| {
        let folder = placement.folders.get(&root).copied().unwrap_or(Folder::Known(root));
        let has_head = matches!(inspector.look(&FolderEntry { folder, name: "HEAD".into() }), Ok(Some(_)));
        has_head.then(|| (folder, inspector.disk.folders.folder_path(folder)))
    })
}

/// For each of `groups`, the steps that remove a clone, worktree or submodule of it that the run checked out.
pub(super) fn new_work_trees(
    selection: &Selection,
    folders: &Folders,
    placement: &Placement,
    steps: &[Step],
    groups: impl Iterator<Item = GroupId>,
) -> BTreeMap<GroupId, Vec<StepId>> {
    let tree = selection.tree;
    let repositories: FxHashMap<&Path, _> = groups
        .filter(|&id| selection.group(id).is_repository)
        .map(|id| (selection.group(id).path.as_path(), id))
        .collect();
    let removals = steps.iter().enumerate().filter_map(|(id, step)| match &step.task {
        Task::Remove { successor: Some(_), .. } if !selection.is_folder(step.node) => None,
        Task::Remove { name, .. } => Some((id, step.node, &name.at)),
        _ => None,
    });
    let repository_of = |(_, node, at): (StepId, _, &FolderEntry)| {
        let top = at.folder.node().filter(|_| at.name == ".git")?;
        let (path, is_link) = (folders.path(at), tree.node(node).kind == Kind::File);
        // A submodule is checked out into a folder that is there already.
        if !is_link {
            placement.vacated_by.get(&selection.positions.now(top)?).filter(|_| !tree.node(top).old)?;
        }
        let path = if is_link { layout::linked_repository(&path)? } else { path };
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
