//! The sentence for each reason. It is safe to print.

use std::fmt;

use record::KeptFault;
use record::text::printable;

use crate::reason::Reason;

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ChangedSince => write!(f, "someone else has changed it since"),
            Self::ChangedDuringRun(None) => write!(f, "someone else changed it during the run"),
            Self::ChangedDuringRun(Some(seq)) => {
                write!(f, "someone else changed it during the run; --to {seq} with --path gives their version")
            }
            Self::WrittenThenDestroyed(seq) => {
                write!(f, "someone else wrote it during the run; --to {seq} with --path gives their version")
            }
            Self::GoneSince => write!(f, "someone else has moved or deleted it since"),
            Self::FolderGoneSince => {
                write!(f, "someone else has moved or deleted its folder since; make the folder again, and undo again")
            }
            Self::NameTakenSince => write!(f, "someone else has put something there since"),
            Self::NameNotVacated => write!(f, "its name is taken by something that stays"),
            Self::NotEmpty(name) => write!(f, "it holds {}, which someone else put there", printable(name)),
            Self::InUse => write!(f, "a program that the run left running uses it; stop that, and undo again"),
            Self::ServerData => write!(f, "a database server is running on this data; stop it, and undo again"),
            Self::OpenForWriting => write!(f, "a program has it open for writing; stop it, and undo again"),
            Self::OtherNamesNotFound => {
                write!(f, "its other hard links were not found as the run left them, and keep what the run changed")
            }
            Self::NotRejoined => {
                write!(
                    f,
                    "it comes back as a separate file, since its other hard links were not found as the run left them"
                )
            }
            Self::DatabaseInUse => write!(f, "a program has this database open; stop it, and undo again"),
            Self::DatabaseInUseAndChanged => {
                write!(f, "a program has this database open, and may have changed it since; stop it first")
            }
            Self::MayBeOnlyCopy => {
                write!(f, "it may be the only copy of a file that cannot come back; to remove it, name it with --path")
            }
            Self::ChangedLater => {
                write!(f, "later work in the run changed it too, and the two cannot be merged; take that back first")
            }
            Self::FolderChangedLater => write!(f, "left as it is, since later work in the run changed it too"),
            Self::DatabaseLogWritten(log) => {
                write!(f, "its log, {}, has been written to since; move the two only together", printable(log))
            }
            Self::DatabaseChanged => write!(f, "its database has changed since, and this log would corrupt it"),
            Self::RefChanged(name) => write!(f, "someone else has changed {}", printable(name)),
            Self::RefsRepacked(name) => {
                write!(f, "{} has been rewritten since, and what it held was not kept", printable(name))
            }
            Self::ObjectsGone(why) => write!(f, "they would need something that is gone ({})", printable(why)),
            Self::NeededByRepository => write!(f, "git needs it as it is, to read what stays in the repository"),
            Self::GitNotAsked(why) => write!(f, "git could not be asked about them: {}", printable(why)),
            Self::DanglingRef { name, target } => {
                write!(f, "{} would point to {}, which is gone", printable(name), printable(target))
            }
            Self::RepositorySkipped { existed, path, reason } => {
                let effect = if *existed { "its refs, logs and index stay as they are" } else { "it stays whole" };
                match path.as_os_str().is_empty() {
                    true => write!(f, "{effect}; {reason}"),
                    false => write!(f, "{effect}; {}: {reason}", printable(path)),
                }
            }
            Self::NotKept => write!(f, "{}", KeptFault::NotKept),
            Self::DeviceFile => write!(f, "a device file cannot be made again"),
            Self::OnlyEarlierVersionKept => {
                write!(f, "this version, which the run made, was not kept; a lower --to gives an earlier one")
            }
            Self::BackupFailed(why) => write!(f, "it could not be kept: {}", printable(why)),
            Self::BackupDamaged(why) | Self::Disposable(Some(why)) | Self::Failed(why) => write!(f, "{why}"),
            Self::Disposable(None) => write!(f, "it was not kept"),
            Self::FolderPartlyKept => {
                write!(f, "left as it is, since not all of it was kept; build or install it again")
            }
            Self::Unreadable(error) => write!(f, "it cannot be looked at: {error}"),
            Self::RepositoryPartlyRestored => {
                write!(f, "it is not yet restored in full; run the same command again before you use git there")
            }
            Self::LeftAside(name) => write!(f, "it was {}, and is set aside here", printable(name)),
            Self::HiddenFromPreview => write!(f, "a preview cannot check what permissions hide; --apply will"),
            Self::OpenUntilEnd => write!(
                f,
                "cannot tell whether someone else wrote to it, as the run had it open to the last; it is kept for redo"
            ),
            Self::OpenAtThatPoint => {
                write!(f, "it may have been open for writing at that point, and comes back as it was next kept")
            }
        }
    }
}
