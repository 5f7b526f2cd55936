//! What an undo did or would do, as `--json` gives it.

use std::path::PathBuf;

use policy::{Kind, Place};
use record::Text;
use serde::Serialize;

use crate::content::kept_path;
use crate::layout::Layout;
use crate::plan::{Plan, Source, Status, Step, Task};

#[derive(Debug, Serialize)]
pub struct Outcome {
    /// The run that is taken back: for a redo, the undo.
    pub run: String,
    /// False for a preview.
    pub applied: bool,
    /// The run under which the changes are on record, if there were any.
    pub recorded_as: Option<String>,
    /// By path.
    pub actions: Vec<Action>,
    /// Folders whose modification time is put back.
    pub folder_times: u64,
    /// What is not taken back, and why. Any of these makes the exit status 1.
    pub problems: Vec<Remark>,
    pub notes: Vec<Remark>,
    /// Changed paths in caches and agent state, which only `--path` takes back.
    pub left_alone: u64,
}

#[derive(Debug, Serialize)]
pub struct Action {
    pub action: Verb,
    pub path: Text,
    /// For `move`: where it is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Text>,
    pub kind: Kind,
    /// The size of what comes back or goes.
    pub bytes: u64,
    /// The repository, regenerable folder or cache that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part_of: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// It comes back where nothing stands.
    Restore,
    /// Its earlier content replaces what stands there.
    Revert,
    Move,
    /// Only its mode, owner, time or extended attributes go back.
    Reset,
    Remove,
}

#[derive(Debug, Serialize)]
pub struct Remark {
    pub path: Text,
    pub cause: Cause,
    /// Safe to print.
    pub why: String,
    /// The version that was not put back, in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Someone else has changed the path.
    Conflict,
    NotKept,
    /// A copy or a journal is missing or damaged.
    Damaged,
    Failed,
    /// A cache or regenerable file that was not kept, or has been pruned.
    Disposable,
    /// There is no telling whether someone else has changed the path.
    Unsure,
    /// The file was open for writing at the moment to go back to.
    WasOpen,
    /// `--path` found nothing, but may have meant a file that went along with this folder.
    Moved,
}

impl Cause {
    pub fn is_problem(self) -> bool {
        matches!(self, Self::Conflict | Self::NotKept | Self::Damaged | Self::Failed)
    }
}

const UNSURE: &str =
    "cannot tell whether someone else wrote to it, as the run had it open to the last; it is kept for redo";
const WAS_OPEN: &str = "it may have been open for writing at that point, and comes back as it was next kept";

impl Remark {
    pub(crate) fn new(path: impl Into<PathBuf>, cause: Cause, why: impl Into<String>) -> Self {
        Self { path: path.into().into(), cause, why: why.into(), kept: None }
    }
}

impl Outcome {
    pub(crate) fn of(layout: &Layout, plan: Plan, applied: bool) -> Self {
        let replayed = layout.replayed;
        let (mut actions, mut remarks) = (Vec::new(), plan.remarks);
        for step in &plan.steps {
            if let Status::Held(reason) = &step.status {
                remarks.extend(reason.clone().map(|(cause, why)| held(layout, &plan.steps, step, cause, why)));
                continue;
            }
            actions.extend(action(layout, &plan.steps, step));
            let why = |cause| if cause == Cause::Unsure { UNSURE } else { WAS_OPEN };
            remarks.extend(step.caveat.map(|cause| Remark::new(path(layout, step), cause, why(cause))));
        }
        remarks.extend(replayed.were_open.iter().map(|path| Remark::new(path.as_path(), Cause::WasOpen, WAS_OPEN)));
        for damage in &replayed.damage {
            let why = format!("what a damaged line recorded cannot be taken back: {damage}");
            remarks.push(Remark::new(replayed.runs[0].folder(), Cause::Damaged, why));
        }
        if layout.is_by_path() && actions.is_empty() && remarks.is_empty() {
            remarks.extend(moved_folders(layout));
        }
        actions.sort_by(|a, b| (a.path.as_path(), a.action).cmp(&(b.path.as_path(), b.action)));
        remarks.sort_by(|a, b| (a.path.as_path(), a.cause).cmp(&(b.path.as_path(), b.cause)));
        remarks.dedup_by(|a, b| (&a.path, &a.why) == (&b.path, &b.why));
        let (problems, notes) = remarks.into_iter().partition(|remark| remark.cause.is_problem());
        let is_scratch = |slot| matches!(layout.tree.slot(slot).place, Some(Place::Cache | Place::AgentState));
        let left_alone =
            layout.slots.iter().filter(|&&slot| is_scratch(slot) && layout.differs(slot) && !layout.is_chosen(slot));
        Self {
            run: replayed.runs[0].id().to_owned(),
            applied,
            recorded_as: None,
            actions,
            folder_times: plan.times.iter().filter(|time| time.differs).count() as u64,
            problems,
            notes,
            left_alone: left_alone.count() as u64,
        }
    }

    pub fn changes_nothing(&self) -> bool {
        self.actions.is_empty() && self.folder_times == 0
    }
}

/// No record names the files in a folder that was only renamed, so no pattern can find them.
fn moved_folders(layout: &Layout) -> impl Iterator<Item = Remark> {
    layout.slots.iter().filter(|&&slot| layout.membership(slot).is_none()).filter_map(|&slot| {
        let folder = layout.tree.slot(slot).first.filter(|&node| layout.is_folder(node))?;
        let to = Text::from(layout.now_path(layout.positions.now(folder).filter(|&now| now != slot)?));
        let why = format!("the run moved this folder to {to}; name it with --path to get back what is in it");
        Some(Remark::new(layout.first_path(slot), Cause::Moved, why))
    })
}

fn path(layout: &Layout, step: &Step) -> PathBuf {
    match step.task {
        Task::Clear { .. } => layout.now_path(step.slot),
        _ => layout.first_path(step.slot),
    }
}

fn held(layout: &Layout, steps: &[Step], step: &Step, cause: Cause, why: String) -> Remark {
    let wanted = match step.task {
        Task::Clear { successor, .. } => successor.map(|successor| steps[successor].node),
        _ => Some(step.node),
    };
    let kept = wanted.and_then(|node| kept_path(layout.replayed, node)).map(Text::from);
    let why = match &step.task {
        Task::Put { source: Source::Move(name), .. } => {
            format!("{why} (the run moved it to {})", Text::from(layout.now_path(name.slot)))
        }
        _ => why,
    };
    Remark { kept, ..Remark::new(path(layout, step), cause, why) }
}

fn action(layout: &Layout, steps: &[Step], step: &Step) -> Option<Action> {
    let is_like = |other: usize| layout.is_folder(steps[other].node) == layout.is_folder(step.node);
    let is_cleared = |other: usize| matches!(steps[other].task, Task::Clear { .. }) && is_like(other);
    let is_copied = |other: usize| matches!(steps[other].task, Task::Put { source: Source::LinkOrCopy, .. });
    let first_size = || layout.tree.first_state(step.node).map_or(0, |first| first.size);
    let (action, from, bytes) = match &step.task {
        Task::Put { source: Source::Move(name), .. } => (Verb::Move, Some(layout.now_path(name.slot).into()), 0),
        Task::Put { occupant, .. } if occupant.is_some_and(is_cleared) => (Verb::Revert, None, first_size()),
        Task::Put { .. } => (Verb::Restore, None, first_size()),
        Task::Mend { content: true, .. } => (Verb::Revert, None, first_size()),
        Task::Mend { .. } => (Verb::Reset, None, 0),
        Task::Clear { successor, .. } if successor.is_some_and(|next| is_copied(next) && is_like(next)) => return None,
        Task::Clear { name, .. } => (Verb::Remove, None, name.seen.as_ref().map_or(0, |seen| seen.size)),
    };
    let kind = layout.tree.node(step.node).kind;
    Some(Action {
        action,
        path: path(layout, step).into(),
        from,
        kind,
        bytes: if kind == Kind::File { bytes } else { 0 },
        part_of: layout.membership(step.slot).map(|(group, _)| layout.group(group).path.clone().into()),
    })
}
