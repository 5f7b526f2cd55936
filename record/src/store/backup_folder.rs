//! The two backup folders of a run. Both are flat, and are worked on by descriptor, following no symlink.

use std::ffi::CStr;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;

use super::limits::Space;
use super::private_file;

/// Beside the folders. It holds a number for each time that in-between versions were removed.
const THINNED: &str = "kept.thinned";
/// The names of the copies that were dropped because their files did not change.
const UNCHANGED: &str = "kept.unchanged";
/// Some copy is a hard link to another run's.
const SHARED: &str = "kept.shared";

/// Up to this size a file is taken to have no holes, which saves asking.
pub(crate) const SMALL: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    Precious,
    /// From a cache or a regenerable folder: pruned first, even while its run is live.
    Disposable,
}

impl Retention {
    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::Precious => "kept",
            Self::Disposable => "disposable",
        }
    }

    /// Splits a journal's name for a kept file. `None` for one that points anywhere else.
    pub(crate) fn locate(kept_file: &str) -> Option<(Self, &Path)> {
        let (folder, name) = kept_file.split_once('/')?;
        let retention =
            [Self::Precious, Self::Disposable].into_iter().find(|retention| retention.folder() == folder)?;
        (name.ends_with(".kept") && !name.contains('/')).then_some((retention, Path::new(name)))
    }

    fn pruned_mark(self) -> String {
        format!("{}.pruned", self.folder())
    }
}

/// What a file counts toward the store's size: whole blocks, without holes.
pub(crate) fn charge(size: u64, blocks: u64) -> u64 {
    if size <= SMALL { size.next_multiple_of(4096) } else { blocks.saturating_mul(512) }
}

pub(crate) fn charge_at(dir: BorrowedFd, name: impl rustix::path::Arg) -> Result<u64, Errno> {
    let stat = fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(charge(stat.st_size as u64, stat.st_blocks as u64))
}

pub(crate) fn open(run_folder: &Path, retention: Retention) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::open(run_folder.join(retention.folder()), flags, Mode::empty())?)
}

/// The number of files in a backup folder, and their charge.
pub(super) fn measure(run_folder: &Path, retention: Retention) -> (u64, u64) {
    measure_unseen(run_folder, retention, &mut FxHashSet::default())
}

/// The same, with no charge for the inodes in `seen`, to which it adds those that have other names.
pub(super) fn measure_unseen(run_folder: &Path, retention: Retention, seen: &mut FxHashSet<u64>) -> (u64, u64) {
    tally(run_folder, retention, seen, |_, _| Ok(())).unwrap_or_default()
}

/// Adds one for each name in the folder to its inode's count, if that has other names.
pub(super) fn count_links(run_folder: &Path, retention: Retention, counts: &mut FxHashMap<u64, u32>) {
    let entries = std::fs::read_dir(run_folder.join(retention.folder())).into_iter().flatten().flatten();
    for file in entries.flat_map(|entry| entry.metadata()).filter(|file| file.nlink() > 1) {
        *counts.entry(file.ino()).or_default() += 1;
    }
}

pub(crate) fn mark_shared(run_folder: &Path) -> io::Result<()> {
    private_file().create(true).open(run_folder.join(SHARED)).map(drop)
}

pub(super) fn is_shared(run_folder: &Path) -> bool {
    run_folder.join(SHARED).exists()
}

/// Removes kept files from the end of `names` until `wanted` is freed. Gives their number, and what that freed.
pub(super) fn remove_versions(
    run_folder: &Path,
    names: &mut Vec<String>,
    wanted: Space,
    dry_run: bool,
) -> io::Result<(u64, Space)> {
    let folder = open(run_folder, Retention::Precious)?;
    let (mut files, mut freed) = (0, Space::default());
    while !wanted.minus(freed).is_zero()
        && let Some(kept_file) = names.pop()
    {
        let Some((Retention::Precious, name)) = Retention::locate(&kept_file) else { continue };
        let Ok(stat) = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
        if dry_run || fs::unlinkat(&folder, name, AtFlags::empty()).is_ok() {
            files += 1;
            if stat.st_nlink == 1 {
                freed = freed.plus(Space { bytes: charge(stat.st_size as u64, stat.st_blocks as u64), inodes: 1 });
            }
        }
    }
    if !dry_run && files > 0 {
        note_versions_removed(run_folder, files)?;
    }
    Ok((files, freed))
}

pub(crate) fn note_versions_removed(run_folder: &Path, versions: u64) -> io::Result<()> {
    append(&run_folder.join(THINNED), &format!("{versions}\n"))
}

/// How many in-between versions are gone, if any are.
pub(super) fn versions_removed(run_folder: &Path) -> Option<u64> {
    let numbers = std::fs::read_to_string(run_folder.join(THINNED)).ok()?;
    Some(numbers.lines().filter_map(|line| line.parse().ok()).fold(0, u64::saturating_add).max(1))
}

pub(crate) fn note_unchanged(run_folder: &Path, kept_file: &str) -> io::Result<()> {
    append(&run_folder.join(UNCHANGED), &format!("{kept_file}\n"))
}

pub(super) fn was_unchanged(run_folder: &Path, kept_file: &str) -> bool {
    std::fs::read_to_string(run_folder.join(UNCHANGED)).is_ok_and(|names| names.lines().any(|name| name == kept_file))
}

fn append(file: &Path, line: &str) -> io::Result<()> {
    private_file().append(true).create(true).open(file)?.write_all(line.as_bytes())
}

/// Removes a backup folder's files and marks it as pruned. The folder stays, for a live run has it open. Gives the bytes freed.
pub(super) fn clear(run_folder: &Path, retention: Retention) -> io::Result<u64> {
    let mark = || private_file().create(true).open(run_folder.join(retention.pruned_mark()));
    // On a full disk the mark can only be made afterwards.
    let marked = mark().is_ok();
    let unlink = |folder: BorrowedFd, name: &CStr| fs::unlinkat(folder, name, AtFlags::empty());
    let (_, bytes) = tally(run_folder, retention, &mut FxHashSet::default(), unlink)?;
    if !marked {
        mark()?;
    }
    Ok(bytes)
}

pub(crate) fn was_pruned(run_folder: &Path, retention: Retention) -> bool {
    run_folder.join(retention.pruned_mark()).exists()
}

/// Counts the files for which `visit` succeeds, and their charge.
fn tally(
    run_folder: &Path,
    retention: Retention,
    seen: &mut FxHashSet<u64>,
    visit: impl Fn(BorrowedFd, &CStr) -> Result<(), Errno>,
) -> io::Result<(u64, u64)> {
    let folder = match open(run_folder, retention) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok((0, 0));
        }
        folder => folder?,
    };
    let (mut files, mut bytes) = (0, 0u64);
    for entry in Dir::read_from(&folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if !name.to_bytes().ends_with(b".kept") {
            continue;
        }
        let stat = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
        match stat.and_then(|stat| visit(folder.as_fd(), name).map(|()| stat)) {
            Ok(stat) => {
                let is_new = if stat.st_nlink > 1 { seen.insert(stat.st_ino) } else { !seen.contains(&stat.st_ino) };
                let charge = if is_new { charge(stat.st_size as u64, stat.st_blocks as u64) } else { 0 };
                (files, bytes) = (files + 1, bytes.saturating_add(charge));
            }
            Err(Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok((files, bytes))
}
