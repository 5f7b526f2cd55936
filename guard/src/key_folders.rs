//! The files in `~/.ssh` and in the other folders where a key can have any name.
//!
//! An ordinary read is told by its last name and its inode, without the path. So these files are listed by inode, and
//! listed again when a folder changes. A read costs no system call here unless its file has only just changed, or the
//! last check is some milliseconds old.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashSet;

use crate::disk::Inode;

/// File times come from a clock that lags by up to one tick.
const CLOCK_LAG: Duration = Duration::from_millis(12);
/// Files that arrive with their folder keep their times, and only the periodic check finds them.
const CHECK_PERIOD_PER_FOLDER: Duration = Duration::from_micros(250);
/// With more, the checks are too far apart for a name alone to be trusted.
const MOST_FOLDERS_BY_NAME: usize = 8;
const MOST_ENTRIES: usize = 10_000;

type Time = (i64, u32);
/// What tells that a folder's entries have changed. `None` if there is no folder.
type Stamp = Option<(Inode, Time)>;

pub struct KeyFolders {
    roots: Vec<PathBuf>,
    folders: Vec<(PathBuf, Stamp)>,
    /// Never shrinks, since a key that was moved away is still one.
    files: FxHashSet<Inode>,
    /// Their last names, and those of the other known secrets, in lower case.
    names: FxHashSet<Vec<u8>>,
    checked: Duration,
    /// A folder had changed so lately that another change could leave the same stamp.
    is_unsettled: bool,
    /// There are too many to list, so any file may be one.
    is_overfull: bool,
}

impl KeyFolders {
    pub fn new(roots: &[PathBuf], secrets: &[PathBuf]) -> Self {
        let names = secrets.iter().filter_map(|secret| secret.file_name()).map(lower_case).collect();
        let (roots, folders, files) = (roots.to_vec(), Vec::new(), FxHashSet::default());
        let mut new = Self { roots, folders, files, names, checked: now(), is_unsettled: false, is_overfull: false };
        new.list();
        new
    }

    /// Whether this file may be in one of the folders. Making, linking or moving it there has set its `ctime`.
    pub fn may_hold(&mut self, file: Inode, ctime: Time) -> bool {
        self.refresh(may_be_after(ctime, self.checked));
        self.is_overfull || self.files.contains(&file)
    }

    /// `name` is in lower case.
    pub fn may_have_name(&mut self, name: &[u8]) -> bool {
        self.refresh(false);
        self.is_overfull || self.folders.len() > MOST_FOLDERS_BY_NAME || self.names.contains(name)
    }

    fn refresh(&mut self, at_once: bool) {
        let now = now();
        let period = CHECK_PERIOD_PER_FOLDER * self.folders.len() as u32;
        if !self.is_overfull && (at_once || now.abs_diff(self.checked) > period) {
            self.checked = now;
            if self.is_unsettled || self.folders.iter().any(|(folder, known)| stamp(folder) != *known) {
                self.list();
            }
        }
    }

    fn list(&mut self) {
        self.folders.clear();
        let (mut ahead, mut entries) = (self.roots.clone(), 0);
        while let Some(folder) = ahead.pop() {
            let stamp = stamp(&folder);
            for entry in stamp.iter().flat_map(|_| fs::read_dir(&folder)).flatten().flatten() {
                entries += 1;
                if entries > MOST_ENTRIES {
                    self.is_overfull = true;
                    return;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    ahead.push(entry.path());
                } else if let Ok(file) = fs::metadata(entry.path()) {
                    self.files.insert((file.dev(), file.ino()));
                    self.names.insert(lower_case(&entry.file_name()));
                }
            }
            self.folders.push((folder, stamp));
        }
        let mut stamps = self.folders.iter().filter_map(|(_, stamp)| *stamp);
        self.is_unsettled = stamps.any(|(_, ctime)| may_be_after(ctime, self.checked));
    }
}

fn lower_case(name: &OsStr) -> Vec<u8> {
    name.as_encoded_bytes().to_ascii_lowercase()
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn may_be_after((seconds, nanoseconds): Time, moment: Duration) -> bool {
    // Some file systems keep times only to two seconds.
    let lag = if nanoseconds == 0 { Duration::from_secs(2) } else { CLOCK_LAG };
    Duration::new(seconds.max(0).cast_unsigned(), nanoseconds) + lag >= moment
}

fn stamp(folder: &Path) -> Stamp {
    let found = fs::metadata(folder).ok()?;
    Some(((found.dev(), found.ino()), (found.ctime(), found.ctime_nsec() as u32)))
}
