//! The backup work that is too slow for the receiving thread.

use std::path::PathBuf;
use std::sync::Arc;

use record::{BackupError, BackupWriter, State};
use tracer::Stat;

use super::untouched::Untouched;
use crate::disk::{self, Inode, inode};

pub struct BackupJob {
    pub(super) writer: Arc<BackupWriter>,
    pub(super) untouched: Arc<Untouched>,
    pub(super) file: Inode,
    pub(super) task: Task,
}

/// What a call puts at stake, which decides what may give way to its backup.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Worth {
    Content,
    /// An old file is opened for writing, and neither emptied nor appended to.
    MayStayUnchanged,
    /// A name that the run gave to a file which has others. Like its own versions, only a partial undo needs it.
    SpareName,
}

pub(super) enum Task {
    Copy {
        path: PathBuf,
        state: Box<State>,
        worth: Worth,
    },
    /// Swaps these links in the store for copies.
    Detach {
        links: Vec<String>,
        size: u64,
    },
    /// Lists the store's links to the file.
    FindLinks,
    /// Removes in-between versions, as the disk is short.
    Thin {
        size: u64,
    },
    /// Makes room for a link. The worker makes no link itself, which would pass for another name of the file.
    Prune {
        state: Box<State>,
        worth: Worth,
    },
}

pub struct BackupDone {
    pub(super) file: Inode,
    pub(super) result: TaskResult,
}

pub(super) enum TaskResult {
    /// The state that was copied, with its copy.
    Copied(Box<State>),
    /// Another file has taken the name meanwhile.
    Replaced,
    Detached(Vec<String>),
    FoundLinks(Vec<String>),
    Thinned,
    Pruned {
        is_own_version: bool,
    },
    /// The run itself made this content, and there is no room for it.
    NoRoomForVersion,
    Failed(String),
}

impl BackupJob {
    /// Adds to `notes` what must be announced of any pruning.
    pub fn run(self, notes: &mut Vec<String>) -> BackupDone {
        let Self { writer, untouched, file, task } = self;
        let make_room = |bytes, is_own_version| {
            untouched.exempt(&writer, 0);
            if is_own_version { writer.make_room_for_version(bytes) } else { writer.make_room(bytes) }
        };
        let result = match task {
            Task::Copy { path, mut state, worth } => {
                let copy = || disk::with_at(&path, |(folder, name)| writer.copy(folder, name, &state));
                let copy = || match copy() {
                    Err(BackupError::NoRoom(_)) if worth == Worth::MayStayUnchanged => {
                        untouched.exempt(&writer, state.size);
                        copy().inspect_err(|_| untouched.exempt(&writer, 0))
                    }
                    copied => copied,
                };
                let mut is_own_version = false;
                if writer.is_short(state.size) {
                    notes.extend(writer.make_room_for_version(state.size).unwrap_or_default());
                }
                let copied = with_room(notes, copy, || {
                    is_own_version = worth == Worth::SpareName || writer.is_own_version(&state);
                    make_room(state.size, is_own_version)
                });
                match copied {
                    _ if Stat::of(&path).ok().flatten().is_none_or(|now| inode(&now) != file) => {
                        copied.iter().for_each(|kept| writer.discard(kept));
                        TaskResult::Replaced
                    }
                    Ok(kept) => {
                        state.kept = Some(kept);
                        TaskResult::Copied(state)
                    }
                    Err(BackupError::NoRoom(_)) if is_own_version => TaskResult::NoRoomForVersion,
                    Err(error) => TaskResult::Failed(error.to_string()),
                }
            }
            Task::Detach { links, size } => {
                match links
                    .iter()
                    .try_for_each(|link| with_room(notes, || writer.detach(link), || make_room(size, false)))
                {
                    Ok(()) => TaskResult::Detached(links),
                    Err(error) => TaskResult::Failed(error.to_string()),
                }
            }
            Task::FindLinks => TaskResult::FoundLinks(writer.links_to(file.0, file.1)),
            Task::Thin { size } => {
                notes.extend(writer.make_room_for_version(size).unwrap_or_default());
                TaskResult::Thinned
            }
            Task::Prune { state, worth } => {
                let is_own_version = worth == Worth::SpareName || writer.is_own_version(&state);
                // If this fails, so does the link, and says why.
                notes.extend(make_room(state.size, is_own_version).unwrap_or_default());
                TaskResult::Pruned { is_own_version }
            }
        };
        BackupDone { file, result }
    }
}

/// Tries `attempt`, and once more after pruning if the store had no room.
fn with_room<T>(
    notes: &mut Vec<String>,
    attempt: impl Fn() -> Result<T, BackupError>,
    prune: impl FnOnce() -> Result<Vec<String>, BackupError>,
) -> Result<T, BackupError> {
    match attempt() {
        Err(BackupError::NoRoom(_)) => {
            notes.extend(prune()?);
            attempt()
        }
        other => other,
    }
}
