//! Whether a repository's refs can go back, and how.
//!
//! While the files that hold the refs are as the run left them, they go back like any others. Once git has repacked
//! them, the refs that the run moved are set one by one. Either way git first checks what they would point to.

mod by_name;
mod dangling;
mod deleted;
mod folder;
mod tags;
mod work;

use std::path::Path;

use git::layout::{self, Role};

pub(super) use self::deleted::steps_on_deleted_folders;
use self::folder::{GitFolder, Question};
use crate::disk::Folder;
use crate::inspect::Inspector;
use crate::reason::{Cause, Reason};
use crate::select::{GroupId, Selection};
use crate::steps::{Placement, RefFile, Status, Step, Task};

/// Drops the steps that git's housekeeping has overtaken, and gives the files to write in their stead. An error says
/// why all of the repository's state must stay. The repository is now the folder `root`, at `path`.
pub(super) fn review(
    selection: &Selection,
    inspector: &mut Inspector,
    placement: &Placement,
    steps: &mut [Step],
    group: GroupId,
    (root, path): (Folder, &Path),
) -> Result<Vec<RefFile>, Reason> {
    let repacked = work::repacked_folders(selection.replayed, inspector.git.as_ref(), path, root.node())?;
    let folders = GitFolder::all_of(selection, inspector, placement, steps, group);
    let (mut files, mut wanted) = (Vec::new(), Vec::new());
    for folder in &folders {
        let is_repacked = repacked.contains(&folder.path);
        if folder.first.is_none() {
            // It is to go whole, and nothing says that its new files hold nothing new.
            match is_repacked {
                true => return Err(Reason::RefChanged(folder.path.strip_prefix(path).unwrap_or(path).to_owned())),
                false => continue,
            }
        }
        if !folder.is_changed && selection.replayed.git_files.under(&folder.path).all(|(it, _)| !is_ref_table(it)) {
            continue;
        }
        let git =
            inspector.git.clone().ok_or_else(|| Reason::GitNotAsked("no git that is safe to run is on PATH".into()))?;
        drop_overtaken_steps(folder, steps);
        let question = Question::new(selection, &git, &folders, folder, steps);
        let whole_files = match is_repacked || was_repacked(selection, folder, steps) {
            true => None,
            false => dangling::check_whole_files(&question)?,
        };
        let (scratch, refs) = match whole_files {
            Some(checked) => checked,
            None => {
                let (scratch, refs, written) = by_name::set_refs(&question, inspector.disk, group)?;
                files.extend(written);
                drop_steps_on_refs(selection, folder, steps);
                (scratch, refs)
            }
        };
        dangling::leave_shallow(&question, &scratch, &refs, steps)?;
        dangling::leave_stale_logs(selection, folder, &scratch, steps)?;
        wanted.push((folder, refs));
    }
    if let Some(git) = &inspector.git {
        dangling::check_heads(selection, git, path, &folders, &wanted)?;
    }
    Ok(files)
}

fn is_ref_table(name: &Path) -> bool {
    Role::of(name) == Role::RefTable
}

fn is_conflict(step: &Step) -> bool {
    step.reason().is_some_and(|reason| reason.cause() == Cause::Conflict)
}

/// What a fetch or `git gc` has changed since stays as it is, and so does a folder of logs that a fetch has added to.
fn drop_overtaken_steps(folder: &GitFolder, steps: &mut [Step]) {
    let is_overtaken = |name: &Path, step: &Step| {
        is_conflict(step)
            && (layout::is_incidental(name)
                || name == Path::new(layout::SHALLOW)
                || (Role::of(name) == Role::Log && matches!(step.reason(), Some(Reason::NotEmpty(_)))))
    };
    let overtaken: Vec<_> = folder.steps.iter().filter(|(id, name)| is_overtaken(name, &steps[*id])).collect();
    overtaken.into_iter().for_each(|(_, name)| folder.leave(name, steps));
}

/// A folder that the run made for its refs still goes, if it is empty.
fn drop_steps_on_refs(selection: &Selection, folder: &GitFolder, steps: &mut [Step]) {
    for (id, _) in folder.steps.iter().filter(|(_, name)| Role::of(name).stores_refs()) {
        let step = &mut steps[*id];
        let is_due_folder = step.is_due() && selection.is_folder(step.node);
        match &mut step.task {
            Task::Remove { successor, .. } if is_due_folder => *successor = None,
            _ => step.status = Status::Skipped(None),
        }
    }
}

/// Whether the journals show that the refs have left the files in which the run had them: such a file is gone or
/// changed, or an earlier undo has written one that the run never did.
fn was_repacked(selection: &Selection, folder: &GitFolder, steps: &[Step]) -> bool {
    let mut on_refs = folder.steps.iter().filter(|(_, name)| Role::of(name).stores_refs());
    on_refs.any(|(id, name)| {
        let step = &steps[*id];
        let by_run = selection.replayed.git_files.get(&folder.path.join(name)).is_some_and(|file| file.is_changed);
        let by_undo = selection.replayed.runs.len() > 1 && folder.is_in_place && !by_run && is_ref_table(name);
        is_conflict(step) || (by_undo && !crate::disk::is_temporary_name(selection.tree.name(step.slot)))
    })
}
