//! Puts a plan, applied or not, into the form and the words in which the user gets it.

mod reasons;
mod text;
mod types;

use std::cmp::Ordering;
use std::path::PathBuf;

use policy::{Kind, Place};
use record::Text;
pub use types::{Action, Remark, UndoResult, Verb};

use crate::original::kept_path;
use crate::reason::{Cause, Reason};
use crate::select::Selection;
use crate::sqlite;
use crate::steps::{Plan, RefFile, Source, Step, Task};

impl Remark {
    fn new(path: impl Into<PathBuf>, cause: Cause, why: String) -> Self {
        Self { path: path.into().into(), cause, why, kept: None, can_be_asked_back: false }
    }

    fn of(path: impl Into<PathBuf>, reason: &Reason) -> Self {
        Self::new(path, reason.cause(), reason.to_string())
    }
}

pub(crate) fn describe(selection: &Selection, plan: Plan, applied: bool, recorded_as: Option<String>) -> UndoResult {
    let replayed = selection.replayed;
    let mut actions = Vec::new();
    let mut remarks: Vec<_> = plan.findings.into_iter().map(|(path, reason)| Remark::of(path, &reason)).collect();
    for step in &plan.steps {
        if step.is_skipped() {
            remarks.extend(step.reason().map(|reason| skipped(selection, &plan.steps, step, reason)));
            continue;
        }
        actions.extend(action(selection, &plan.steps, step));
        remarks.extend(step.caveat.as_ref().map(|caveat| Remark::of(path(selection, step), caveat)));
    }
    actions.extend(plan.ref_files.iter().map(|file| ref_file_action(selection, file)));
    remarks.extend(replayed.were_open.iter().map(|path| Remark::of(path.as_path(), &Reason::OpenAtThatPoint)));
    for damage in &replayed.damage {
        let why = format!("what a damaged line recorded cannot be taken back: {damage}");
        remarks.push(Remark::new(replayed.runs[0].folder(), Cause::Damaged, why));
    }
    if selection.is_by_path() && actions.is_empty() && remarks.is_empty() {
        remarks.extend(moved_folders(selection));
    }
    actions.sort_by(|a, b| by_components(&a.path, &b.path).then(a.action.cmp(&b.action)));
    remarks.sort_by(|a, b| (a.path.as_path(), a.cause).cmp(&(b.path.as_path(), b.cause)));
    remarks.dedup_by(|a, b| (&a.path, &a.why) == (&b.path, &b.why));
    let (problems, notes) = remarks.into_iter().partition(|remark| remark.cause.is_problem());
    let is_scratch = |slot| matches!(selection.tree.slot(slot).place, Some(Place::Cache | Place::AgentState));
    let left_alone = selection
        .slots
        .iter()
        .filter(|&&slot| is_scratch(slot) && selection.differs(slot) && !selection.is_chosen(slot));
    UndoResult {
        run: replayed.runs[0].id().to_owned(),
        applied,
        recorded_as,
        actions,
        folder_times: plan.times.iter().filter(|time| time.differs).count() as u64,
        problems,
        notes,
        outside: replayed.outside.clone(),
        left_alone: left_alone.count() as u64,
    }
}

/// The order of `Path`, for paths with no dots or doubled slashes, without taking them apart.
fn by_components(one: &Text, other: &Text) -> Ordering {
    let (one, other) = (one.as_bytes(), other.as_bytes());
    let shared = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    let next = |path: &[u8]| path.get(shared).map(|&byte| (byte != b'/', byte));
    next(one).cmp(&next(other))
}

/// No record names the files in a folder that was only renamed, so no pattern can find them.
fn moved_folders(selection: &Selection) -> impl Iterator<Item = Remark> {
    selection.slots.iter().filter(|&&slot| selection.membership(slot).is_none()).filter_map(|&slot| {
        let folder = selection.tree.slot(slot).first.filter(|&node| selection.is_folder(node))?;
        let to = Text::from(selection.now_path(selection.positions.now(folder).filter(|&now| now != slot)?));
        let why = format!("the run moved this folder to {to}; name it with --path to get back what is in it");
        Some(Remark::new(selection.first_path(slot), Cause::Moved, why))
    })
}

fn path(selection: &Selection, step: &Step) -> PathBuf {
    match step.task {
        Task::Remove { .. } => selection.now_path(step.slot),
        _ => selection.first_path(step.slot),
    }
}

fn skipped(selection: &Selection, steps: &[Step], step: &Step, reason: &Reason) -> Remark {
    let wanted = match step.task {
        Task::Remove { successor, .. } => successor.map(|successor| steps[successor].node),
        _ => Some(step.node),
    };
    let kept = wanted.and_then(|node| kept_path(selection.replayed, node)).map(Text::from);
    let why = match &step.task {
        Task::Put { source: Source::Move(name), .. } => {
            format!("{reason} (the run moved it to {})", Text::from(selection.now_path(name.slot)))
        }
        _ => reason.to_string(),
    };
    let is_about_the_name = reason.cause() == Cause::Conflict
        && !matches!(reason, Reason::FolderGoneSince | Reason::DatabaseInUse | Reason::NeededByRepository);
    // A log comes back only with its database.
    let is_log = *reason == Reason::DatabaseChanged || sqlite::is_log(selection.tree, step.slot);
    let can_be_asked_back = kept.is_some() && is_about_the_name && !is_log && selection.stands_alone(step.slot);
    Remark { kept, can_be_asked_back, ..Remark::new(path(selection, step), reason.cause(), why) }
}

fn ref_file_action(selection: &Selection, file: &RefFile) -> Action {
    let (action, state) = match (&file.content, &file.seen) {
        (Some(content), Some(_)) => (Verb::Revert, Some(&content.state)),
        (Some(content), None) => (Verb::Restore, Some(&content.state)),
        (None, seen) => (Verb::Remove, seen.as_ref()),
    };
    let (bytes, part_of) = (state.map_or(0, |it| it.size), Some(selection.group(file.group).path.clone().into()));
    Action { action, path: file.path.clone().into(), from: None, kind: Kind::File, bytes, part_of, is_temp: false }
}

fn action(selection: &Selection, steps: &[Step], step: &Step) -> Option<Action> {
    let is_like = |other: usize| selection.is_folder(steps[other].node) == selection.is_folder(step.node);
    let is_removed = |other: usize| matches!(steps[other].task, Task::Remove { .. }) && is_like(other);
    let is_copied = |other: usize| matches!(steps[other].task, Task::Put { source: Source::LinkOrCopy, .. });
    let first_size = || selection.tree.first_state(step.node).map_or(0, |first| first.size);
    let (action, from, bytes) = match &step.task {
        Task::Put { source: Source::Move(name), .. } => (Verb::Move, Some(selection.now_path(name.slot).into()), 0),
        Task::Put { occupant, .. } if occupant.is_some_and(is_removed) => (Verb::Revert, None, first_size()),
        Task::Put { .. } => (Verb::Restore, None, first_size()),
        Task::Repair { content: true, .. } => (Verb::Revert, None, first_size()),
        Task::Repair { .. } => (Verb::Reset, None, 0),
        Task::Remove { successor, .. } if successor.is_some_and(|next| is_copied(next) && is_like(next)) => {
            return None;
        }
        Task::Remove { name, .. } => (Verb::Remove, None, name.seen.as_ref().map_or(0, |seen| seen.size)),
    };
    let is_merged = action == Verb::Revert && selection.replayed.merged.contains_key(&step.node);
    let kind = selection.tree.node(step.node).kind;
    Some(Action {
        action: if is_merged { Verb::Merge } else { action },
        path: path(selection, step).into(),
        from,
        kind,
        bytes: if kind == Kind::File { bytes } else { 0 },
        is_temp: !selection.is_by_path() && selection.tree.slot(step.slot).place == Some(Place::Temp),
        part_of: selection.membership(step.slot).map(|(group, _)| selection.group(group).path.clone().into()),
    })
}
