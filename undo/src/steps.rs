//! The data that passes from planning to conflicts, and on to apply.

use std::path::PathBuf;

use record::State;
use record::replay::{NodeId, SlotId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::disk::{Folder, FolderEntry};
use crate::original::Original;
use crate::reason::Reason;
use crate::select::GroupId;

pub(crate) type StepId = usize;

/// The steps, each judged alone. Some may still depend on one that is skipped.
#[derive(Default)]
pub(crate) struct Draft {
    /// Folders to put, from the top; files to put and repair; names to remove, from the bottom.
    pub steps: Vec<Step>,
    /// For each old file that is on the disk, a name through which it can be linked to and repaired.
    pub inodes: FxHashMap<NodeId, FolderEntry>,
}

/// What planning has decided about the folders and names on the disk.
#[derive(Default)]
pub(crate) struct Placement {
    /// The folder on the disk that stands for each wanted one.
    pub folders: FxHashMap<NodeId, Folder>,
    /// The step that makes each folder that is not there yet.
    pub made_by: FxHashMap<Folder, StepId>,
    /// The step that takes each present name away.
    pub vacated_by: FxHashMap<SlotId, StepId>,
    /// Present names whose file someone has already moved back.
    pub moved_back: FxHashSet<SlotId>,
}

/// A draft in which no step that is due depends on one that is skipped.
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// As in [`Draft::inodes`].
    pub inodes: FxHashMap<NodeId, FolderEntry>,
    pub times: Vec<FolderTime>,
    /// In the order in which to change them, after the steps.
    pub ref_files: Vec<RefFile>,
    /// What must be reported, and belongs to no one step.
    pub findings: Vec<(PathBuf, Reason)>,
    /// Removals of what the run made, which are safe only once the old files are back.
    pub last_removals: FxHashSet<StepId>,
}

/// A file of refs that git has written anew, since the earlier one no longer fits the repository.
pub(crate) struct RefFile {
    pub group: GroupId,
    pub at: FolderEntry,
    pub path: PathBuf,
    pub seen: Option<State>,
    /// `None` if it is to go.
    pub content: Option<Original>,
}

pub(crate) struct FolderTime {
    pub folder: Folder,
    pub mtime: (i64, u32),
    /// It differs even before any step is taken.
    pub differs: bool,
}

pub(crate) struct Step {
    /// The name that is put or repaired, in the wanted tree; or the one that is removed, in the tree as left.
    pub slot: SlotId,
    pub node: NodeId,
    pub task: Task,
    /// Steps without which this one cannot or must not be done.
    pub needs: Vec<StepId>,
    pub status: Status,
    /// What the user should know if it is done.
    pub caveat: Option<Box<Reason>>,
}

pub(crate) enum Task {
    /// Gives `node` a name. `occupant` is the step that takes away what has that name now.
    Put { at: FolderEntry, source: Source, occupant: Option<StepId> },
    /// Gives `node` back its attributes, and its content if that is set. A file is found in [`Plan::inodes`].
    Repair { folder: Option<Folder>, seen: Option<Box<State>>, content: bool },
    /// Takes a name away. `successor` is the step that then takes it.
    Remove { name: Name, successor: Option<StepId> },
}

pub(crate) enum Source {
    Move(Name),
    NewFolder(Folder),
    /// A link to the file's inode, or a copy from the store while it has none.
    LinkOrCopy,
}

/// A name on the disk, and what was seen under it.
pub(crate) struct Name {
    pub slot: SlotId,
    pub at: FolderEntry,
    pub seen: Option<Box<State>>,
}

pub(crate) enum Status {
    Due,
    Done,
    /// With the reason, unless that is obvious or is reported for another step.
    Skipped(Option<Box<Reason>>),
}

impl Status {
    pub fn skipped_for(reason: Reason) -> Self {
        Self::Skipped(Some(Box::new(reason)))
    }
}

impl Plan {
    pub fn has_problems(&self) -> bool {
        let of_steps =
            self.steps.iter().filter_map(|it| if it.is_skipped() { it.reason() } else { it.caveat.as_deref() });
        of_steps.chain(self.findings.iter().map(|(_, reason)| reason)).any(|reason| reason.cause().is_problem())
    }
}

impl Step {
    pub fn is_due(&self) -> bool {
        matches!(self.status, Status::Due)
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self.status, Status::Skipped(_))
    }

    /// A step that is already skipped keeps its first reason.
    pub fn skip(&mut self, reason: Reason) {
        if self.is_due() {
            self.status = Status::skipped_for(reason);
        }
    }

    /// As [`Self::skip`], with nothing to report.
    pub fn skip_quietly(&mut self) {
        if self.is_due() {
            self.status = Status::Skipped(None);
        }
    }

    /// A name's successor is among them, since what cannot be replaced is not removed either.
    pub fn prerequisites(&self) -> impl Iterator<Item = StepId> {
        let successor = if let Task::Remove { successor, .. } = self.task { successor } else { None };
        self.needs.iter().copied().chain(successor)
    }

    pub fn reason(&self) -> Option<&Reason> {
        match &self.status {
            Status::Skipped(reason) => reason.as_deref(),
            _ => None,
        }
    }

    /// The name that this step takes away.
    pub fn vacated(&self) -> Option<&Name> {
        match &self.task {
            Task::Remove { name, .. } | Task::Put { source: Source::Move(name), .. } => Some(name),
            _ => None,
        }
    }

    pub fn vacated_mut(&mut self) -> Option<&mut Name> {
        match &mut self.task {
            Task::Remove { name, .. } | Task::Put { source: Source::Move(name), .. } => Some(name),
            _ => None,
        }
    }
}
