//! Reports changes as done without making them.
//!
//! The shadow remembers what was pretended, so that a later change finds the tree that the program believes in.
//! Listings and `stat` are not trapped, and show the real one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::ops::Bound;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use policy::{Kind, Place};
use rustix::fs::{MemfdFlags, Mode, OFlags};
use tracer::{Request, Stat};

use super::disk::{self, is_within, rebased};
use super::engine::{Case, Reply};
use super::intent::Deed;

/// A file opened without truncation shows its content up to this size, and is empty beyond.
const MOST_SHOWN: u64 = 8 << 20;

#[derive(Clone)]
enum Pretence {
    Gone,
    Made(Stat),
    /// What really stands at this other path.
    MovedFrom(PathBuf),
}

#[derive(Default)]
pub struct Shadow {
    pretended: BTreeMap<PathBuf, Pretence>,
}

impl Shadow {
    /// What the program believes to stand at `path`.
    pub fn stat(&self, path: &Path, real: Option<Stat>) -> Option<Stat> {
        match self.nearest(path) {
            None => real,
            Some((at, Pretence::Made(stat))) if at == path => Some(*stat),
            Some(_) => Stat::of(&self.real_path(path)?).ok()?,
        }
    }

    pub fn made_parent_of(&self, path: &Path) -> bool {
        path.parent()
            .and_then(|folder| self.stat(folder, None))
            .is_some_and(|stat| disk::kind_of(stat.mode) == Kind::Folder)
    }

    pub fn has_entries(&self, folder: &Path) -> bool {
        let real = self.real_path(folder).map(|real| disk::entries_of(&real, usize::MAX)).unwrap_or_default();
        real.iter().any(|name| !self.pretended.contains_key(&folder.join(name)))
            || self.within(folder).any(|(path, pretence)| path != folder && !matches!(pretence, Pretence::Gone))
    }

    /// The run's own temporary files are real, or compilers and here-documents would fail.
    pub fn lets_through(&self, case: &Case<'_>) -> bool {
        let (intent, decision) = (case.intent, &case.ruled.decision);
        let untouched = intent.spots().all(|spot| self.nearest(&spot.path).is_none());
        if !intent.deed.changes_disk() {
            return untouched || !matches!(case.call.request(), Request::Open { create: true, .. });
        }
        let replaces_old =
            intent.to.as_ref().and_then(|to| to.stat).is_some_and(|stat| !case.judge.origins().is_own(&stat));
        let in_temp = decision.place == Place::Temp && decision.to_place.is_none_or(|place| place == Place::Temp);
        untouched && in_temp && !replaces_old && (case.ruled.own || intent.spot.stat.is_none())
    }

    pub fn pretend(&mut self, case: &Case<'_>) -> Reply {
        let (spot, to) = (&case.intent.spot, case.intent.to.as_ref());
        let reply = match case.call.request() {
            &Request::Open { truncate, .. } => {
                let content = self.real_path(&spot.path).filter(|_| !truncate && spot.kind() == Some(Kind::File));
                stand_in(content.as_deref()).map_or(Reply::Refuse(libc::EACCES), Reply::PretendOpen)
            }
            _ => Reply::Pretend,
        };
        match (&case.intent.deed, to) {
            (&Deed::Create(kind), _) => {
                let made = imagined(kind, self.pretended.len());
                self.replace(&spot.path, vec![(spot.path.clone(), Pretence::Made(made))]);
            }
            (Deed::Delete, _) => self.replace(&spot.path, vec![(spot.path.clone(), Pretence::Gone)]),
            (Deed::Link, Some(to)) => self.replace(&to.path, self.as_seen_from(&spot.path, &to.path)),
            (&Deed::Rename { exchange }, Some(to)) => {
                let going = self.as_seen_from(&spot.path, &to.path);
                let left = vec![(spot.path.clone(), Pretence::Gone)];
                self.replace(&spot.path, if exchange { self.as_seen_from(&to.path, &spot.path) } else { left });
                self.replace(&to.path, going);
            }
            _ => {}
        }
        reply
    }

    fn nearest<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Pretence)> {
        path.ancestors().find_map(|above| Some((above, self.pretended.get(above)?)))
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        match self.nearest(path) {
            None => Some(path.to_owned()),
            Some((at, Pretence::MovedFrom(real))) => Some(rebased(path, at, real)),
            Some(_) => None,
        }
    }

    fn within<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Pretence)> {
        let onward = self.pretended.range::<Path, _>((Bound::Included(root), Bound::Unbounded));
        onward.take_while(move |(path, _)| is_within(path, root))
    }

    /// The pretences that make `to` look as `from` does.
    fn as_seen_from(&self, from: &Path, to: &Path) -> Vec<(PathBuf, Pretence)> {
        let itself = self.real_path(from).map(|real| (to.to_owned(), Pretence::MovedFrom(real)));
        itself
            .into_iter()
            .chain(self.within(from).map(|(path, pretence)| (rebased(path, from, to), pretence.clone())))
            .collect()
    }

    fn replace(&mut self, root: &Path, pretences: Vec<(PathBuf, Pretence)>) {
        for path in self.within(root).map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.pretended.remove(&path);
        }
        self.pretended.extend(pretences);
    }
}

/// Device 0 holds no real file.
fn imagined(kind: Kind, number: usize) -> Stat {
    let mode = match kind {
        Kind::Folder => libc::S_IFDIR | 0o755,
        Kind::Symlink => libc::S_IFLNK | 0o777,
        _ => libc::S_IFREG | 0o644,
    };
    let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let ino = disk::fingerprint((number, std::time::Instant::now()));
    Stat { dev: 0, ino, birth_ns: 0, mode, uid, gid, size: 0, links: 1, mtime: (0, 0), ctime: (0, 0) }
}

/// A nameless file for the program to write to: on disk if possible, as it may write a great deal.
fn stand_in(content: Option<&Path>) -> std::io::Result<OwnedFd> {
    let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
    let nameless = rustix::fs::open(std::env::temp_dir(), flags, Mode::RUSR | Mode::WUSR)
        .or_else(|_| rustix::fs::memfd_create("dry-run", MemfdFlags::CLOEXEC))?;
    let mut file = File::from(nameless);
    if let Some(mut real) = content.and_then(|path| File::open(path).ok())
        && real.metadata()?.len() <= MOST_SHOWN
    {
        std::io::copy(&mut real, &mut file)?;
        file.rewind()?;
    }
    Ok(file.into())
}
