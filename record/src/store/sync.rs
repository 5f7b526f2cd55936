//! Makes a run's journal and kept files durable.
//!
//! Writing only hands them to the kernel. A thread syncs them soon afterwards, and [`Syncer::sync`] does so at once for
//! a program that is about to make its own changes durable.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::{Advice, Mode, OFlags};

use super::{JOURNAL, Retention, Run, backup_folder};
use crate::journal::Weight;

/// How long lines and copies are left to gather before the thread syncs them.
const DELAY: Duration = Duration::from_millis(700);
/// Past this many files, one sync of the whole file system is quicker than one for each.
const MOST_FILES: usize = 256;
/// The run's folder, `runs`, the store, and the three that hold a default store: all may be new.
const ALL_PARENTS: usize = 6;

pub struct Syncer {
    run_folder: PathBuf,
    pending: Mutex<Pending>,
    wake: Condvar,
    /// Held through a sync. Once the folders that lead to the journal are durable: by `Retention`, whether the name of
    /// that folder is too.
    reachable: Mutex<Option<[bool; 2]>>,
    /// How many writes of lines that undo needs there have been, and how many of them are durable.
    needed: AtomicU64,
    durable: AtomicU64,
}

#[derive(Default)]
struct Pending {
    batch: Batch,
    has_thread: bool,
    is_closed: bool,
    /// More is on record than programs that were started.
    is_eventful: bool,
}

/// What one sync must cover, beside the journal.
#[derive(Default)]
struct Batch {
    has_lines: bool,
    /// By `Retention`: the folder has gained names.
    folders: [bool; 2],
    /// Kept files whose content may be only in memory. The list stops growing once it is too long to be used.
    files: Vec<(Retention, String)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Syncer {
    pub(crate) fn new(run_folder: PathBuf) -> Arc<Self> {
        let (pending, wake, reachable, needed, durable) = Default::default();
        Arc::new(Self { run_folder, pending, wake, reachable, needed, durable })
    }

    /// Whether undo would miss anything after a power cut. Takes no lock.
    pub fn is_behind(&self) -> bool {
        self.durable.load(Ordering::Acquire) < self.needed.load(Ordering::Acquire)
    }

    /// Whether the run has done more than start programs.
    pub fn is_eventful(&self) -> bool {
        lock(&self.pending).is_eventful
    }

    /// Returns once all that was written before the call is durable. Slow.
    pub fn sync(&self) -> io::Result<()> {
        let mut reachable = lock(&self.reachable);
        let needed = self.needed.load(Ordering::Acquire);
        let batch = std::mem::take(&mut lock(&self.pending).batch);
        if batch.has_lines {
            // What failed is tried again by the next sync.
            let folders = [0, 1].map(|index| batch.folders[index] || reachable.is_some_and(|it| it[index]));
            let synced = batch.sync(&self.run_folder, reachable.map_or(ALL_PARENTS, |it| usize::from(it != folders)));
            synced.inspect_err(|_| lock(&self.pending).batch.absorb(batch))?;
            *reachable = Some(folders);
        } else {
            lock(&self.pending).batch.absorb(batch);
        }
        self.durable.store(needed, Ordering::Release);
        Ok(())
    }

    /// A kept file has been made. The line that names it follows.
    pub(crate) fn kept(&self, retention: Retention, name: &str, has_new_content: bool) {
        let batch = &mut lock(&self.pending).batch;
        batch.folders[retention as usize] = true;
        if has_new_content && batch.files.len() <= MOST_FILES {
            batch.files.push((retention, name.to_owned()));
        }
    }

    /// Lines have been handed to the kernel.
    pub(crate) fn wrote(self: &Arc<Self>, weight: Weight) {
        let mut pending = lock(&self.pending);
        pending.is_eventful |= weight > Weight::Routine;
        if !std::mem::replace(&mut pending.batch.has_lines, true) {
            self.wake.notify_one();
        }
        if weight == Weight::Needed {
            self.needed.fetch_add(1, Ordering::Release);
        }
        if !pending.has_thread {
            let syncer = Arc::clone(self);
            // If it cannot start, the next line tries again.
            pending.has_thread = std::thread::Builder::new().name("sync".into()).spawn(move || syncer.work()).is_ok();
        }
    }

    /// Ends the thread. If nobody is going to sync the run, starts its journal on its way to the disk.
    pub(crate) fn close(&self) {
        if std::mem::replace(&mut lock(&self.pending).is_closed, true) {
            return;
        }
        self.wake.notify_one();
        if !self.is_eventful() {
            File::open(self.run_folder.join(JOURNAL)).iter().for_each(start_writeback);
        }
    }

    fn work(&self) {
        loop {
            let idle = self.wake.wait_while(lock(&self.pending), |it| !it.batch.has_lines && !it.is_closed);
            let pending = idle.unwrap_or_else(PoisonError::into_inner);
            let waited = self.wake.wait_timeout_while(pending, DELAY, |it| !it.is_closed);
            if waited.unwrap_or_else(PoisonError::into_inner).0.is_closed {
                return;
            }
            // A failure is told when a program's own sync meets it.
            let _ = self.sync();
        }
    }
}

impl Run {
    /// Makes the whole run durable, for a process other than its writer. Slow.
    pub fn sync(&self) -> io::Result<()> {
        let names = fs::read_dir(self.folder.join(Retention::Precious.folder())).into_iter().flatten().flatten();
        let files = names.filter_map(|entry| Some((Retention::Precious, entry.file_name().into_string().ok()?)));
        Batch { has_lines: true, folders: [true; 2], files: files.take(MOST_FILES + 1).collect() }
            .sync(&self.folder, ALL_PARENTS)
    }
}

impl Batch {
    fn absorb(&mut self, other: Self) {
        self.has_lines |= other.has_lines;
        self.folders = [0, 1].map(|index| self.folders[index] || other.folders[index]);
        self.files.extend(other.files);
        self.files.truncate(MOST_FILES + 1);
    }

    /// Files come before the journal that names them, and then `depth` folders from the run's upward.
    fn sync(&self, run_folder: &Path, depth: usize) -> io::Result<()> {
        let journal = File::open(run_folder.join(JOURNAL))?;
        if self.files.len() > MOST_FILES {
            return Ok(rustix::fs::syncfs(&journal)?);
        }
        let folders = [Retention::Precious, Retention::Disposable]
            .map(|it| self.folders[it as usize].then(|| backup_folder::open(run_folder, it).ok()).flatten());
        // A file may have been dropped again, and a link may be unreadable or no regular file.
        let files = || {
            self.files.iter().filter_map(|(retention, name)| open_regular(folders[*retention as usize].as_ref()?, name))
        };
        // Written side by side, they share one commit of the file system's own journal.
        files().for_each(|file| start_writeback(&file));
        files().try_for_each(|file| unless_unsupported(file.sync_all()))?;
        unless_unsupported(journal.sync_data())?;
        for folder in folders.iter().flatten() {
            unless_unsupported(rustix::fs::fsync(folder).map_err(io::Error::from))?;
        }
        let parents = run_folder.ancestors().take(depth).map_while(|folder| File::open(folder).ok());
        parents.enumerate().try_for_each(|(level, folder)| match unless_unsupported(folder.sync_all()) {
            Err(_) if level > 2 => Ok(()),
            synced => synced,
        })
    }
}

fn open_regular(folder: impl AsFd, name: &str) -> Option<File> {
    let found = rustix::fs::statat(&folder, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW).ok()?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let is_file = rustix::fs::FileType::from_raw_mode(found.st_mode).is_file();
    is_file.then(|| rustix::fs::openat(folder, name, flags, Mode::empty()).ok().map(File::from))?
}

/// This advice has the kernel write the file's dirty pages, and does not wait for them.
fn start_writeback(file: &File) {
    let _ = rustix::fs::fadvise(file, 0, None, Advice::DontNeed);
}

/// Some file systems cannot sync, or not a folder. Nothing more can be done there.
fn unless_unsupported(synced: io::Result<()>) -> io::Result<()> {
    match synced {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}
