//! A repository's index, and which files on disk still hold what it has.
//!
//! `git status` would run the repository's clean filters, so we compare sizes and times ourselves, and have git hash,
//! unfiltered, the few files that this leaves in doubt.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::{Git, conversion};

const LIST: &str = "ls-files -z --stage --debug --";

/// Stands for a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    /// The index holds only the low 32 bits.
    pub size: u32,
    pub mtime: (i64, u32),
}

impl Stamp {
    pub(super) fn new(size: u64, mtime: (i64, u32)) -> Self {
        Self { size: size as u32, mtime }
    }

    pub(super) fn of(file: &Metadata) -> Self {
        Self::new(file.size(), (file.mtime(), u32::try_from(file.mtime_nsec()).unwrap_or_default()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub is_submodule: bool,
    object: Box<str>,
    stamp: Stamp,
    /// Written in the same clock tick as the index, so a later change might not show in its time.
    is_racy: bool,
    /// What hashing found for the file with this stamp.
    hashed: Option<(Stamp, bool)>,
}

impl Entry {
    pub(super) fn has_stamp(&self, stamp: Stamp) -> bool {
        self.stamp == stamp
    }

    /// Whether a file with this stamp holds the entry's content. None if only hashing can tell.
    pub(super) fn holds(&self, stamp: Stamp) -> Option<bool> {
        match self.hashed {
            Some((hashed, same)) if hashed == stamp => Some(same),
            _ if stamp == self.stamp && !self.is_racy => Some(true),
            // git writes a size of 0 where it has doubts of its own.
            _ if stamp.size != self.stamp.size && self.stamp.size != 0 => Some(false),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    /// By path, relative to the folder from which it was read.
    pub entries: FxHashMap<OsString, Entry>,
}

impl Index {
    pub(super) fn read(
        git: &Git,
        folder: &Path,
        pathspecs: &[OsString],
        written: Option<(i64, u32)>,
    ) -> io::Result<Self> {
        Self::parse(&git.call(folder, LIST).args(pathspecs).output()?, written)
    }

    /// Adds the paths that only `earlier`, an index that git has since replaced, has.
    pub(super) fn add_earlier(&mut self, git: &Git, top: &Path, earlier: &File) -> io::Result<()> {
        let written = Stamp::of(&earlier.metadata()?).mtime;
        for (path, entry) in Self::parse(&git.call(top, LIST).index(earlier)?.output()?, Some(written))?.entries {
            self.entries.entry(path).or_insert(entry);
        }
        Ok(())
    }

    fn parse(mut rest: &[u8], written: Option<(i64, u32)>) -> io::Result<Self> {
        let mut index = Self::default();
        while !rest.is_empty() {
            let (path, mut entry) =
                next_entry(&mut rest).ok_or_else(|| io::Error::other("git lists its index in a new form"))?;
            entry.is_racy = written.is_some_and(|written| entry.stamp.mtime >= written);
            index.entries.insert(OsStr::from_bytes(path).to_owned(), entry);
        }
        Ok(index)
    }

    /// Settles every file whose stamp leaves doubt, with one git call, and two more if any differs from its object.
    pub(super) fn hash_doubtful(&mut self, git: &Git, folder: &Path) -> io::Result<()> {
        let mut doubtful = Vec::new();
        let mut input = Vec::new();
        for (path, entry) in &mut self.entries {
            let path = folder.join(path);
            let Ok(file) = fs::symlink_metadata(&path) else { continue };
            let stamp = Stamp::of(&file);
            // One file that cannot be read would end the whole call.
            if file.is_file()
                && entry.holds(stamp).is_none()
                && rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok()
            {
                input.extend(quoted_line(&path));
                doubtful.push((entry, stamp, path));
            }
        }
        if doubtful.is_empty() {
            return Ok(());
        }
        let output = git.call(folder, "hash-object --no-filters --stdin-paths").input(&input)?.output()?;
        let mut differing = Vec::new();
        for ((entry, stamp, path), object) in doubtful.into_iter().zip(output.split(|&byte| byte == b'\n')) {
            let is_same = entry.object.as_bytes() == object;
            entry.hashed = Some((stamp, is_same));
            differing.extend((!is_same).then_some((entry, stamp, path)));
        }
        let files: Vec<_> = differing.iter().map(|(entry, _, path)| (&*entry.object, path.as_path())).collect();
        let converted = conversion::are_checkouts(git, folder, &files)?;
        for ((entry, stamp, _), is_same) in differing.into_iter().zip(converted) {
            entry.hashed = Some((stamp, is_same));
        }
        Ok(())
    }
}

/// Reads `MODE OBJECT STAGE\tPATH\0` and the five lines of `name: value` that follow.
fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Entry)> {
    let mut take = |end: u8| {
        let (taken, after) = rest.split_at(rest.iter().position(|&byte| byte == end)?);
        *rest = &after[1..];
        Some(taken)
    };
    let text = |bytes| std::str::from_utf8(bytes).ok();
    let (mode, object, _stage, path) = (take(b' ')?, text(take(b' ')?)?, take(b'\t')?, take(0)?);
    let [_ctime, mtime, _inode, _owner, size] = [(); 5].map(|()| text(take(b'\n')?));
    let (seconds, nanoseconds) = mtime?.strip_prefix("  mtime: ")?.split_once(':')?;
    let size = size?.strip_prefix("  size: ")?.split('\t').next()?;
    let stamp = Stamp { size: size.parse().ok()?, mtime: (seconds.parse().ok()?, nanoseconds.parse().ok()?) };
    Some((path, Entry { is_submodule: mode == b"160000", object: object.into(), stamp, is_racy: false, hashed: None }))
}

/// A path as git reads one from a line: in C's quotes, so that it may hold a newline.
fn quoted_line(path: &Path) -> Vec<u8> {
    let mut line = vec![b'"'];
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'"' | b'\\' | ..b' ' => line.extend(format!("\\{byte:03o}").bytes()),
            _ => line.push(byte),
        }
    }
    line.extend(b"\"\n");
    line
}
