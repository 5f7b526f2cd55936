//! Nothing may come back that points to what has been deleted since. git would call the repository corrupt.

use std::io;
use std::path::{Path, PathBuf};

use git::layout::{self, Role};
use git::{Git, Refs, Scratch, Target};

use super::folder::{GitFolder, Question, Wanted};
use crate::reason::Reason;
use crate::select::Selection;
use crate::steps::{Step, Task};

/// A folder's refs as they are, and as they will be.
pub(super) struct Change {
    pub present: Refs,
    pub wanted: Refs,
}

/// Checks the refs that the earlier files hold. `None` if those cannot come back whole: a reftable holds its logs too.
pub(super) fn check_whole_files(question: &Question) -> Result<Option<(Scratch, Change)>, Reason> {
    let scratch = question.scratch()?;
    question.put_wanted(&scratch, Role::stores_refs)?;
    let wanted = scratch.refs()?;
    // The run may have ruined them.
    let present = question.present().and_then(|present| present.refs()).unwrap_or_default();
    let change = Change { present, wanted };
    check_objects(question, &scratch, &change)?;
    let is_restored = question.folder.steps.iter().any(|(_, name)| Role::of(name) == Role::RefTable);
    Ok((!(scratch.is_reftable() && is_restored && scratch.has_stale_logs()?)).then_some((scratch, change)))
}

/// All that the refs, `HEAD`, a merge in progress and the index would newly lead to must be there.
pub(super) fn check_objects(question: &Question, scratch: &Scratch, change: &Change) -> Result<(), Reason> {
    let has_step = |name: &Path| question.folder.steps_on(name).next().is_some();
    let moved = change.wanted.iter().filter(|(name, target)| change.present.get(*name) != Some(target));
    let mut needed: Vec<_> = moved.filter_map(|(name, target)| Some((name, target.object()?.to_owned()))).collect();
    for (name, file) in &question.wanted {
        let is_head = Role::of(name) == Role::Head || name.to_str().is_some_and(|name| name.ends_with("_HEAD"));
        if is_head && has_step(name) {
            needed.extend(layout::objects_in(&file.text(question.selection)).map(|id| (name, id.to_owned())));
        }
    }
    // git checks a remote's refs, but not its own hints.
    needed.retain(|(name, _)| name.starts_with("refs") || !layout::is_incidental(name));
    let has_index = has_step(Path::new("index"));
    if needed.is_empty() && !has_index {
        return Ok(());
    }
    let mut whole: Vec<_> = change.present.values().filter_map(Target::object).collect();
    let tips: Vec<_> = needed.iter().map(|(_, id)| id.as_str()).collect();
    let missing = scratch.missing(tips.iter().chain(&whole).copied())?;
    if let Some((name, target)) = needed.iter().find(|(_, id)| missing.contains(id)) {
        return Err(Reason::DanglingRef { name: PathBuf::clone(name), target: target.clone() });
    }
    whole.retain(|id| !missing.contains(*id));
    question.put_wanted(scratch, |role| has_index && matches!(role, Role::Index | Role::SharedIndex))?;
    match scratch.check_connected(&tips, &whole) {
        Err(error) if error.kind() == io::ErrorKind::Other => Err(Reason::ObjectsGone(error.to_string())),
        // With no ref left, the walk is of all history, which can take minutes. Its tips are there.
        Err(error) if error.kind() == io::ErrorKind::TimedOut && whole.is_empty() => Ok(()),
        walked => Ok(walked?),
    }
}

/// A later fetch may have built on a commit whose parents the run did not fetch. The list of such commits then stays.
pub(super) fn leave_shallow(
    question: &Question,
    scratch: &Scratch,
    change: &Change,
    steps: &mut [Step],
) -> Result<(), Reason> {
    let (folder, name) = (question.folder, Path::new(layout::SHALLOW));
    if !folder.steps_on(name).any(|id| steps[id].is_due()) || !folder.path.join(name).exists() {
        return Ok(());
    }
    // A remote's ref that has been fetched again keeps its present target.
    let is_overtaken = |name: &Path| folder.steps_on(name).any(|id| steps[id].is_skipped());
    let staying = || change.wanted.values().chain(change.present.iter().filter(|it| is_overtaken(it.0)).map(|it| it.1));
    if scratch.has_history(staying().filter_map(Target::object)) {
        return Ok(());
    }
    scratch.copy(&folder.path, name)?;
    if !scratch.has_history(staying().filter_map(Target::object)) {
        return Err(Reason::ObjectsGone("commits that a shallow fetch left out".into()));
    }
    folder.steps_on(name).for_each(|id| steps[id].skip(Reason::NeededByRepository));
    Ok(())
}

/// A log that git has expired, and whose commits it has pruned, stays as it is. The list of stashes is more than a log.
pub(super) fn leave_stale_logs(
    selection: &Selection,
    folder: &GitFolder,
    scratch: &Scratch,
    steps: &mut [Step],
) -> Result<(), Reason> {
    let is_restored = |step: &Step| step.is_due() && !matches!(step.task, Task::Remove { .. });
    let logs = folder.steps.iter().filter(|(id, name)| Role::of(name) == Role::Log && is_restored(&steps[*id]));
    let logs: Vec<_> = logs.map(|(id, name)| (name, Wanted::Recorded(steps[*id].node).text(selection))).collect();
    let missing = scratch.missing(logs.iter().flat_map(|(_, text)| layout::objects_in(text)))?;
    for (log, text) in &logs {
        match layout::objects_in(text).find(|id| missing.contains(*id)) {
            Some(id) if log.ends_with("logs/refs/stash") => {
                return Err(Reason::DanglingRef { name: "refs/stash".into(), target: id.into() });
            }
            Some(_) => folder.leave(log, steps),
            None => {}
        }
    }
    Ok(())
}

/// No `HEAD` may come to name a branch that is gone, unless it did so before its first commit.
pub(super) fn check_heads(
    selection: &Selection,
    git: &Git,
    repository: &Path,
    folders: &[GitFolder],
    changes: &[(&GitFolder, Change)],
) -> Result<(), Reason> {
    let change_at = |path: &Path| changes.iter().find(|(folder, _)| folder.path == path).map(|(_, change)| change);
    for path in layout::git_folders(repository) {
        let (common, known) = (layout::common_folder(&path), folders.iter().find(|folder| folder.path == path));
        let Some(branches) = change_at(common) else { continue };
        let is_switched_later = selection.replayed.authors.changed_later.contains(&path.join("HEAD"));
        let gone = match known.filter(|folder| folder.is_changed && !is_switched_later) {
            Some(folder) => restored_head(selection, folder),
            // A later turn, or someone in a worktree, may have checked the new branch out.
            None if is_switched_later || common != path => {
                git.branch(&path)?.filter(|branch| branches.present.contains_key(branch))
            }
            None => None,
        };
        if let Some(branch) = gone.filter(|branch| !branches.wanted.contains_key(branch)) {
            let name = path.strip_prefix(repository).unwrap_or(&path).join("HEAD");
            if is_switched_later {
                return Err(Reason::RefChanged(name));
            }
            return Err(Reason::DanglingRef { name, target: branch.to_string_lossy().into() });
        }
    }
    Ok(())
}

/// The branch that a `HEAD` file goes back to. Before its first commit it has no log, and is left out.
fn restored_head(selection: &Selection, folder: &GitFolder) -> Option<PathBuf> {
    let first = |folder, name: &str| selection.tree.slot(selection.tree.child(folder, name.as_ref())?).first;
    first(first(folder.first?, "logs")?, "HEAD")?;
    folder.steps_on("HEAD".as_ref()).next()?;
    let text = Wanted::Recorded(first(folder.first?, "HEAD")?).text(selection);
    layout::symbolic_target(&text).filter(|name| !name.contains(char::REPLACEMENT_CHARACTER)).map(PathBuf::from)
}
