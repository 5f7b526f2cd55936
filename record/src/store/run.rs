//! A stored run: its journal, and the files that it kept.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{JOURNAL, Retention, backup_folder};
use crate::error::Result;
use crate::journal::read_ahead;
use crate::text::count;
use crate::{Damage, Entries, Entry, Kept, KeptHow, Start, State, content};

#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
    pub(crate) start: Start,
}

/// Why kept content cannot be given back.
#[derive(Debug, thiserror::Error)]
pub enum KeptFault {
    #[error("its content was not kept")]
    NotKept,
    #[error("its kept copy was pruned to make room in the store")]
    Pruned,
    #[error("its kept copy is gone: versions that the run made in between were removed to make room in the store")]
    InBetween,
    #[error("the run did not change it, so no copy of it was kept")]
    Unchanged,
    #[error("its kept copy is missing from the store")]
    Missing,
    /// A link is no snapshot: another name or an open descriptor can still write to it.
    #[error("its kept copy has been written to since it was kept")]
    Changed,
    #[error("its kept copy is damaged")]
    Damaged,
    #[error("its kept copy cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

impl Kept {
    /// Whether it is the link to a cache or a regenerable file, which pruning takes first.
    pub fn is_disposable(&self) -> bool {
        self.file.split_once('/').is_some_and(|(folder, _)| folder == Retention::Disposable.folder())
    }
}

impl Run {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn start(&self) -> &Start {
        &self.start
    }

    /// Whether the journal's writer still holds its lock.
    pub fn is_live(&self) -> bool {
        is_live(&self.folder)
    }

    /// Whether it is live only because of processes that its command left running.
    pub fn has_left_processes(&self) -> bool {
        let exit = |mut entries: Entries| entries.next_where(|line| line.starts_with(b"{\"exit\""));
        self.is_live() && matches!(self.entries().ok().and_then(exit), Some(Ok(Entry::Exit(_))))
    }

    /// Differs once the journal has been written to or replaced.
    pub fn journal_stamp(&self) -> Option<String> {
        let file = self.folder.join(JOURNAL).metadata().ok()?;
        Some(format!("{} {} {}.{:09}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }

    /// Every entry, from the `start` line on.
    pub fn entries(&self) -> Result<Entries> {
        Entries::open(&self.folder.join(JOURNAL))
    }

    /// The same, faster, for one pass that does not follow a live run.
    pub fn all_entries(&self) -> Result<impl Iterator<Item = Result<Entry, Damage>> + use<>> {
        read_ahead(&self.folder.join(JOURNAL))
    }

    /// Opens the content kept for `state`, having checked a copy's CRC, or a link's size and modification time.
    pub fn open_kept(&self, state: &State) -> Result<File, KeptFault> {
        let kept = state.kept.as_ref().ok_or(KeptFault::NotKept)?;
        let file = self.open_kept_unchecked(&kept.file)?;
        let found = file.metadata()?;
        let same_mtime = (found.mtime(), found.mtime_nsec()) == (state.mtime.0, state.mtime.1.into());
        match (kept.crc32, kept.how) {
            (Some(crc), _) if content::checksum(&file, &found)? == crc => Ok(file),
            (None, KeptHow::Link) if found.len() == state.size && same_mtime => Ok(file),
            (None, KeptHow::Link) => Err(KeptFault::Changed),
            (None, _) if found.len() == state.size => Ok(file),
            _ => Err(KeptFault::Damaged),
        }
    }

    /// Opens a kept file or anchor as it is now, whatever its mode.
    pub fn open_kept_unchecked(&self, kept_file: &str) -> Result<File, KeptFault> {
        let (retention, name) = Retention::locate(kept_file).ok_or(KeptFault::Damaged)?;
        let opened =
            backup_folder::open(&self.folder, retention).and_then(|folder| content::open(folder.as_fd(), name));
        match opened {
            Ok((file, _)) => Ok(file),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.was_pruned(retention) => Err(KeptFault::Pruned),
            Err(_) if backup_folder::was_unchanged(&self.folder, kept_file) => Err(KeptFault::Unchanged),
            Err(_) if backup_folder::versions_removed(&self.folder).is_some() => Err(KeptFault::InBetween),
            Err(_) => Err(KeptFault::Missing),
        }
    }

    /// Where a kept file or anchor lies, unless it has been pruned. `None` for a name that points out of the run.
    pub fn kept_path(&self, kept_file: &str) -> Option<PathBuf> {
        Retention::locate(kept_file).map(|(retention, name)| self.folder.join(retention.folder()).join(name))
    }

    /// What its reports must say if versions that it made in between are gone.
    pub fn removed_versions(&self) -> Option<String> {
        let versions = count(backup_folder::versions_removed(&self.folder)?, "version");
        Some(format!(
            "the store had no room for {versions} that the run made in between; undo can still take back the whole \
             run, but perhaps not a part of it"
        ))
    }

    /// The number and size of the kept files that are left, if versions are gone that its journal still names.
    pub fn kept_after_thinning(&self) -> Option<(u64, u64)> {
        backup_folder::versions_removed(&self.folder).map(|_| backup_folder::measure(&self.folder, Retention::Precious))
    }

    /// Whether anything but caches and regenerable files has been kept.
    pub fn has_kept(&self) -> bool {
        self.folder.join(Retention::Precious.folder()).exists()
    }

    /// Whether kept files of this retention were removed before their time.
    pub fn was_pruned(&self, retention: Retention) -> bool {
        backup_folder::was_pruned(&self.folder, retention)
    }
}

pub(crate) fn is_live(folder: &Path) -> bool {
    File::open(folder.join(JOURNAL))
        .is_ok_and(|journal| matches!(journal.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
