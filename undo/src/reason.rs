//! Why a step is skipped, or needs a word of warning. This is data: `result` has the sentences.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use serde::Serialize;

/// The class of a reason, as `--json` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Someone else, or later work, has changed the path.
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    ChangedSince,
    /// With the record that found their version, if `--to` can give it.
    ChangedDuringRun(Option<u64>),
    /// Someone else wrote the file during the run, and this record destroyed it.
    WrittenThenDestroyed(u64),
    /// By calls of the run that are not taken back.
    ChangedLater,
    GoneSince,
    FolderGoneSince,
    NameTakenSince,
    /// What the run left under the name is not taken away.
    NameNotVacated,
    /// A new folder holds this entry of someone else's.
    NotEmpty(OsString),
    OpenForWriting,
    /// A socket, FIFO or working directory of a process that the run left running.
    InUse,
    /// Of a database server that the run left running.
    ServerData,
    DatabaseInUse,
    /// It is in use, and stopping the program will not be enough.
    DatabaseInUseAndChanged,
    DatabaseLogWritten(OsString),
    /// Of a log.
    DatabaseChanged,
    RefChanged(PathBuf),
    /// git has rewritten this file, and the journal does not say what it held.
    RefsRepacked(PathBuf),
    /// With git's words.
    ObjectsGone(String),
    /// git could not read the refs, objects or index that stay without this file as it is.
    NeededByRepository,
    GitNotAsked(String),
    DanglingRef {
        name: PathBuf,
        target: String,
    },
    /// A repository's state stays as it is, because of `reason`. That is about `path`, unless it is empty.
    RepositorySkipped {
        existed: bool,
        path: PathBuf,
        reason: Box<Reason>,
    },

    NotKept,
    DeviceFile,
    OnlyEarlierVersionKept,
    /// The run made it, and an old file cannot come back.
    MayBeOnlyCopy,
    BackupFailed(String),
    BackupDamaged(String),
    /// With what became of its backup, if it had one.
    Disposable(Option<String>),
    FolderPartlyKept,
    FolderChangedLater,

    Unreadable(String),
    Failed(String),
    /// The run changed the file, and it has hard links that undo cannot reach.
    OtherNamesNotFound,
    /// The name comes back, but as a file of its own.
    NotRejoined,
    RepositoryPartlyRestored,
    /// It had this name, and could not be given it back.
    LeftAside(OsString),

    HiddenFromPreview,
    OpenUntilEnd,
    OpenAtThatPoint,
}

impl Reason {
    pub fn unreadable(error: &io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }

    pub fn failed(error: &io::Error) -> Self {
        Self::Failed(error.to_string())
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::ChangedSince
            | Self::ChangedDuringRun(_)
            | Self::WrittenThenDestroyed(_)
            | Self::ChangedLater
            | Self::GoneSince
            | Self::FolderGoneSince
            | Self::NameTakenSince
            | Self::NameNotVacated
            | Self::NotEmpty(_)
            | Self::OpenForWriting
            | Self::InUse
            | Self::ServerData
            | Self::DatabaseInUse
            | Self::DatabaseInUseAndChanged
            | Self::DatabaseLogWritten(_)
            | Self::DatabaseChanged
            | Self::RefChanged(_)
            | Self::RefsRepacked(_)
            | Self::ObjectsGone(_)
            | Self::NeededByRepository
            | Self::DanglingRef { .. } => Cause::Conflict,
            Self::RepositorySkipped { reason, .. } => reason.cause(),
            Self::NotKept | Self::DeviceFile | Self::OnlyEarlierVersionKept | Self::BackupFailed(_) => Cause::NotKept,
            Self::MayBeOnlyCopy => Cause::NotKept,
            Self::BackupDamaged(_) => Cause::Damaged,
            Self::GitNotAsked(_) => Cause::Failed,
            Self::Disposable(_) | Self::FolderPartlyKept | Self::FolderChangedLater => Cause::Disposable,
            Self::Unreadable(_) | Self::Failed(_) | Self::RepositoryPartlyRestored | Self::LeftAside(_) => {
                Cause::Failed
            }
            Self::OtherNamesNotFound | Self::NotRejoined => Cause::Failed,
            Self::HiddenFromPreview | Self::OpenUntilEnd => Cause::Unsure,
            Self::OpenAtThatPoint => Cause::WasOpen,
        }
    }
}
