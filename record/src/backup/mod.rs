//! Keeps what a call is about to destroy: by a hard link where the inode survives the call, else by reflink or copy.

mod identical;
mod link_or_copy;
mod room;

use std::fs::{DirBuilder, File, FileTimes, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use rustix::fs::{self, AtFlags, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

use self::identical::{Identical, Key};
pub use self::link_or_copy::{LinkOrCopy, NotBackedUp, SMALL_FILE};
use self::room::Room;
use crate::disk::raw_xattrs;
use crate::error::{is_full, unreadable, unwritable};
use crate::journal::Storage;
use crate::store::account::Account;
use crate::store::backup_folder;
use crate::{BackupError, Kept, KeptHow, Retention, State, Syncer, content};

/// By default the kernel writes a file out within 35 seconds of a change.
const WRITEBACK_SECONDS: i64 = 35;

pub struct BackupWriter {
    account: Arc<Account>,
    /// By `Retention`. Made on first use, since most launches keep nothing.
    folders: [OnceLock<OwnedFd>; 2],
    last_number: AtomicU64,
    /// Devices from which a reflink has failed for good.
    no_reflinks: Mutex<Vec<u64>>,
    identical: Identical,
    /// By inode number, how many precious links there are to a file that had several names. It is charged once.
    links: Mutex<FxHashMap<u64, u32>>,
    room: Room,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl BackupWriter {
    pub(crate) fn new(account: Arc<Account>) -> Self {
        Self {
            account,
            folders: Default::default(),
            last_number: AtomicU64::new(0),
            no_reflinks: Mutex::default(),
            identical: Identical::default(),
            links: Mutex::default(),
            room: Room::default(),
        }
    }

    /// Keeps `name` in `dir` by a hard link. Normally one system call.
    pub fn link(&self, dir: BorrowedFd, name: &Path, state: &State, retention: Retention) -> Result<Kept, BackupError> {
        let is_precious = retention == Retention::Precious;
        let is_charged = is_precious && lock(&self.links).contains_key(&state.id.1);
        let bytes = match state.size {
            _ if is_charged => 0,
            ..=backup_folder::SMALL => backup_folder::charge(state.size, 0),
            _ => backup_folder::charge_at(dir, name).map_err(|error| unreadable(error.into()))?,
        };
        let (folder, kept_name) = (self.backup_folder(retention)?, self.new_name());
        self.charged(retention, bytes, false, || {
            let link = || Ok(fs::linkat(dir, name, folder, &kept_name, AtFlags::empty())?);
            let linked = if is_precious { self.account.store.with_ballast(link) } else { link() };
            linked.map_err(|error| match Errno::from_io_error(&error) {
                Some(Errno::XDEV | Errno::PERM | Errno::MLINK | Errno::NOTSUP | Errno::NOSYS) => {
                    BackupError::CannotLink(error)
                }
                Some(Errno::NOENT) if backup_folder::charge_at(dir, name).is_err() => unreadable(error),
                _ => unwritable(error),
            })
        })?;
        if is_charged || (is_precious && state.links > 1) {
            *lock(&self.links).entry(state.id.1).or_default() += 1;
        }
        let launch = self.account.start.time.as_second();
        let was_just_saved = (launch - WRITEBACK_SECONDS..=launch).contains(&state.mtime.0);
        self.account.syncer.kept(retention, &kept_name, was_just_saved && is_precious);
        Ok(Kept { file: [retention.folder(), "/", &kept_name].concat(), how: KeptHow::Link, crc32: None, anchor: None })
    }

    /// Keeps the content of `name` in `dir` by a link to an identical copy, else a reflink, else a copy. Slow for a large file.
    pub fn copy(&self, dir: BorrowedFd, name: &Path, state: &State) -> Result<Kept, BackupError> {
        let (source, found) = content::open(dir, name).map_err(unreadable)?;
        let key = Key::of(&source, found.len());
        let (kept_name, how, crc32) = match key.and_then(|key| self.share(key, &source, &found)) {
            Some((kept_name, crc32)) => (kept_name, KeptHow::Copy, Some(crc32)),
            None => self.copy_anew(&source, &found, state)?,
        };
        key.into_iter().for_each(|key| self.identical.remember(&self.account, key, &kept_name));
        self.account.syncer.kept(Retention::Precious, &kept_name, true);
        Ok(Kept { file: [Retention::Precious.folder(), "/", &kept_name].concat(), how, crc32, anchor: None })
    }

    fn share(&self, key: Key, source: &File, found: &Metadata) -> Option<(String, u32)> {
        let (earlier, crc32) = self.identical.find(&self.account, key, source, found)?;
        let (folder, name) = (self.backup_folder(Retention::Precious).ok()?, self.new_name());
        fs::linkat(fs::CWD, &earlier, folder, &name, AtFlags::empty()).ok()?;
        // Nothing is reserved for no bytes, so this cannot fail.
        self.account.spend(Retention::Precious, 0, false).ok()?;
        Some((name, crc32))
    }

    fn copy_anew(
        &self,
        source: &File,
        found: &Metadata,
        state: &State,
    ) -> Result<(String, KeptHow, Option<u32>), BackupError> {
        let (kept_name, copy, mut crc32) = self.duplicate(Retention::Precious, source, found)?;
        let how = if crc32.is_some() { KeptHow::Copy } else { KeptHow::Reflink };
        // A reflink is checked by its size, unless a writer has made that differ from the one on record.
        if how == KeptHow::Reflink
            && let Ok(cloned) = copy.metadata()
            && cloned.len() != state.size
        {
            crc32 = content::checksum(&copy, &cloned).ok();
        }
        Ok((kept_name, how, crc32))
    }

    /// Swaps a kept link for a copy with the same name, mode, times and extended attributes, so that the inode can be
    /// written to. A link that has been pruned needs nothing.
    pub fn detach(&self, kept_file: &str) -> Result<(), BackupError> {
        let (retention, name) =
            Retention::locate(kept_file).ok_or_else(|| unreadable(io::ErrorKind::InvalidFilename.into()))?;
        let folder = self.backup_folder(retention)?;
        let (source, found) = match content::open(folder, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(unreadable)?,
        };
        // The copy takes over the link's place in the accounts.
        let is_last = retention != Retention::Precious || lock(&self.links).get(&found.ino()).is_none_or(|&n| n == 1);
        let bytes = if is_last { backup_folder::charge(found.len(), found.blocks()) } else { 0 };
        let (copy_name, copy, _) =
            self.account.in_place_of(retention, bytes, || self.duplicate(retention, &source, &found))?;
        let swap = || {
            // Labels and attributes that only root may set are no reason to give up the content.
            for (key, value) in raw_xattrs(folder, name, true).unwrap_or_default() {
                let _ = fs::fsetxattr(&copy, &key.0, &value, XattrFlags::empty());
            }
            copy.set_permissions(found.permissions())?;
            copy.set_times(FileTimes::new().set_accessed(found.accessed()?).set_modified(found.modified()?))?;
            // The link may be durable, and a power cut must not leave an empty file in its place.
            copy.sync_all()?;
            self.account.syncer.kept(retention, &copy_name, false);
            io::Result::Ok(fs::renameat(folder, &copy_name, folder, name)?)
        };
        swap().map_err(unwritable).inspect_err(|_| _ = fs::unlinkat(folder, &copy_name, AtFlags::empty()))?;
        self.forget_link(retention, found.ino());
        Ok(())
    }

    /// A link is gone. True if it was the last one that shared the inode's charge.
    fn forget_link(&self, retention: Retention, inode: u64) -> bool {
        let mut links = lock(&self.links);
        let Some(count) = links.get_mut(&inode).filter(|_| retention == Retention::Precious) else { return true };
        *count -= 1;
        *count == 0 && links.remove(&inode).is_some()
    }

    /// The precious files of this run that are links to an inode. It lists their folder, and so is slow.
    pub fn links_to(&self, dev: u64, ino: u64) -> Vec<String> {
        let folder = Retention::Precious.folder();
        let entries = std::fs::read_dir(self.account.folder.join(folder)).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.metadata().is_ok_and(|file| (file.dev(), file.ino()) == (dev, ino)));
        links.map(|entry| format!("{folder}/{}", entry.file_name().display())).collect()
    }

    /// Drops what was kept for a call that then failed.
    pub fn discard(&self, kept: &Kept) {
        self.remove(&kept.file, kept.how == KeptHow::Link);
        kept.anchor.iter().for_each(|anchor| self.remove(anchor, true));
    }

    fn remove(&self, kept_file: &str, is_link: bool) {
        if let Some((retention, name)) = Retention::locate(kept_file)
            && let Ok(folder) = self.backup_folder(retention)
            && let Ok(stat) = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
            && fs::unlinkat(folder, name, AtFlags::empty()).is_ok()
        {
            // A shared copy was charged once, and its last name takes that back.
            let frees = if is_link { self.forget_link(retention, stat.st_ino) } else { stat.st_nlink == 1 };
            let bytes = if frees { backup_folder::charge(stat.st_size as u64, stat.st_blocks as u64) } else { 0 };
            self.account.refund(retention, bytes);
        }
    }

    /// Drops `copies`, all of one content, if the file at `path` still has that content. Reads both.
    pub fn drop_if_unchanged(&self, path: &Path, copies: &[Kept]) {
        let is_unchanged = || {
            let (retention, name) = Retention::locate(&copies.first()?.file)?;
            let (copy, _) = content::open(self.backup_folder(retention).ok()?, name).ok()?;
            let (file, found) = content::open(fs::CWD, path).ok()?;
            content::checksum_if_equal(&file, &found, &copy).ok()?
        };
        if is_unchanged().is_none() {
            return;
        }
        for kept in copies {
            if backup_folder::note_unchanged(&self.account.folder, &kept.file).is_ok() {
                self.remove(&kept.file, false);
            }
        }
    }

    /// Counts one of the run's own versions that was not kept for lack of room.
    pub fn skip_version(&self) {
        let _ = self.account.store.with_ballast(|| backup_folder::note_versions_removed(&self.account.folder, 1));
    }

    /// When the run started.
    pub fn launch(&self) -> jiff::Timestamp {
        self.account.start.time
    }

    pub fn syncer(&self) -> &Arc<Syncer> {
        &self.account.syncer
    }

    /// Settles the store's accounts and enters the run in the index, if flushing the `end` line has not done so.
    pub fn finish(&self) {
        let _ = self.account.settle();
    }

    /// A new file in a backup folder with the content of `source`: its name, itself, and its CRC-32 unless it is a reflink.
    fn duplicate(
        &self,
        retention: Retention,
        source: &File,
        found: &Metadata,
    ) -> Result<(String, File, Option<u32>), BackupError> {
        let (folder, name) = (self.backup_folder(retention)?, self.new_name());
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let copy =
            fs::openat(folder, &name, flags, Mode::RUSR | Mode::WUSR).map_err(|error| unwritable(error.into()))?;
        let copy = File::from(copy);
        let is_reflink = self.reflink(source, found.dev(), &copy);
        let filled = self.charged(retention, backup_folder::charge(found.len(), found.blocks()), !is_reflink, || {
            (!is_reflink).then(|| content::copy(source, found, &copy)).transpose().map_err(|error| {
                match is_full(&error) {
                    true => unwritable(error),
                    false => BackupError::Failed(format!("copying it into the store failed: {error}")),
                }
            })
        });
        let crc32 = filled.inspect_err(|_| _ = fs::unlinkat(folder, &name, AtFlags::empty()))?;
        Ok((name, copy, crc32))
    }

    fn reflink(&self, source: &File, device: u64, copy: &File) -> bool {
        if lock(&self.no_reflinks).contains(&device) {
            return false;
        }
        let cloned = fs::ioctl_ficlone(copy, source);
        if matches!(cloned, Err(Errno::NOTSUP | Errno::XDEV | Errno::NOTTY | Errno::NOSYS)) {
            lock(&self.no_reflinks).push(device);
        }
        cloned.is_ok()
    }

    /// Charges `bytes` to the run, and takes that back if `keep` fails.
    fn charged<T>(
        &self,
        retention: Retention,
        bytes: u64,
        takes_space: bool,
        keep: impl FnOnce() -> Result<T, BackupError>,
    ) -> Result<T, BackupError> {
        self.account.spend(retention, bytes, takes_space)?;
        keep().inspect_err(|_| self.account.refund(retention, bytes))
    }

    fn backup_folder(&self, retention: Retention) -> Result<BorrowedFd<'_>, BackupError> {
        let slot = &self.folders[retention as usize];
        if let Some(folder) = slot.get() {
            return Ok(folder.as_fd());
        }
        let Account { store, folder: run_folder, .. } = &*self.account;
        match store.with_ballast(|| DirBuilder::new().mode(0o700).create(run_folder.join(retention.folder()))) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(unwritable(error)),
            _ => {}
        }
        let folder = backup_folder::open(run_folder, retention).map_err(unwritable)?;
        Ok(slot.get_or_init(|| folder).as_fd())
    }

    fn new_name(&self) -> String {
        format!("{}.kept", self.last_number.fetch_add(1, Ordering::Relaxed) + 1)
    }
}
