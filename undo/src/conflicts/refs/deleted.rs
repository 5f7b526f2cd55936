//! The git folder of a submodule or worktree that is wholly gone can come back although the repository's refs stay.

use std::path::{Path, PathBuf};

use git::Target;
use git::layout;
use rustc_hash::FxHashSet;

use super::dangling;
use super::folder::{GitFolder, Question};
use crate::inspect::Inspector;
use crate::reason::Reason;
use crate::select::{GroupId, Selection};
use crate::steps::{Placement, Step, StepId};

/// The steps that bring such folders back.
pub(in crate::conflicts) fn steps_on_deleted_folders(
    selection: &Selection,
    inspector: &Inspector,
    placement: &Placement,
    steps: &mut [Step],
    group: GroupId,
) -> FxHashSet<StepId> {
    let (folders, mut found) = (GitFolder::all_of(selection, inspector, placement, steps, group), FxHashSet::default());
    for folder in folders.iter().filter(|folder| folder.is_deleted(selection)) {
        let is_whole = folder.steps.iter().all(|(id, _)| steps[*id].is_due());
        if !is_whole || !fits(selection, inspector, &folders, folder, steps).unwrap_or(false) {
            continue;
        }
        found.extend(folder.steps.iter().map(|(id, _)| *id));
        // The folder itself, and `modules` or `worktrees` if that is gone too.
        let mut above = Vec::from_iter(folder.on_disk.and_then(|it| placement.made_by.get(&it).copied()));
        while let Some(id) = above.pop() {
            found.insert(id);
            above.extend(steps[id].needs.iter().filter(|&&id| !selection.is_git_folder(steps[id].slot)));
        }
    }
    found
}

/// A submodule has all that it needs. A worktree needs its branch and its objects.
fn fits(
    selection: &Selection,
    inspector: &Inspector,
    all: &[GitFolder],
    folder: &GitFolder,
    steps: &mut [Step],
) -> Result<bool, Reason> {
    let common = folder.common(selection, all);
    if std::ptr::eq(common, folder) || common.is_deleted(selection) {
        return Ok(true);
    }
    let Some(git) = &inspector.git else { return Ok(false) };
    let question = Question::new(selection, git, all, folder, steps);
    let Some((scratch, refs)) = dangling::check_whole_files(&question)? else { return Ok(false) };
    let branch = match refs.wanted.get(Path::new("HEAD")) {
        Some(Target::Symbolic(branch)) => Some(branch.clone()),
        Some(_) => None,
        None => {
            let text = question.wanted.get(Path::new("HEAD")).map(|head| head.text(selection)).unwrap_or_default();
            layout::symbolic_target(&text).map(PathBuf::from)
        }
    };
    let branches = Question::new(selection, git, all, common, steps).present()?.refs()?;
    dangling::leave_stale_logs(selection, folder, &scratch, steps)?;
    Ok(branch.is_none_or(|branch| branches.contains_key(&branch)))
}
