//! Resolution in a few system calls, by letting the kernel walk the path for the supervisor.
//!
//! That gives the caller's answer unless the path meets `/proc/self`, or an absolute symlink or `..` under another
//! root. `/proc/self` is a symlink, so a walk that the kernel keeps free of symlinks meets neither of the first two.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::host::{DELETED, read_link};
use super::stat::{HANDLE, LONGEST_PATH, Located};
use super::{Caller, Glance, Target, components, extend_lexically, join};
use crate::request::{Last, PathArg};

impl Caller<'_> {
    pub fn glance(self, path: &PathArg) -> Glance {
        if !ends_in_plain_name(path) {
            return Glance::Unsure;
        }
        match self.locate(path) {
            Err(Errno::NOENT) => Glance::Missing,
            // A file that is mounted here has another name of its own.
            Ok(Located { stat, is_mount_root: false, .. })
                if !stat.is_symlink() && !self.resolver.is_in_proc(&stat) =>
            {
                Glance::Named { dev: stat.dev, ino: stat.ino }
            }
            _ => Glance::Unsure,
        }
    }

    /// What the path's last component names, not followed.
    fn locate(self, path: &PathArg) -> Result<Located, Errno> {
        let same_view = !self.resolver.views_may_differ();
        let (folders, name) = path.split();
        if folders.is_empty() {
            return Located::at(CWD, &join(self.link_to(path.base).into_bytes(), name));
        }
        let file = if path.is_absolute() && same_view {
            // A walk that stays on the root's mount cannot meet `/proc` either. This serves `/lib`, a symlink.
            open(CWD, &path.bytes, ResolveFlags::NO_SYMLINKS).or_else(|error| match error {
                Errno::LOOP => open(CWD, &path.bytes, ResolveFlags::NO_XDEV),
                _ => Err(error),
            })?
        } else {
            let (link, limit) = match (path.is_absolute(), same_view) {
                (true, _) => (self.link_to_root(), ResolveFlags::IN_ROOT),
                (false, true) => (self.link_to(path.base), ResolveFlags::empty()),
                (false, false) => (self.link_to(path.base), ResolveFlags::BENEATH),
            };
            let start = rustix::fs::open(link, HANDLE, Mode::empty())?;
            open(start.as_fd(), &path.bytes, ResolveFlags::NO_SYMLINKS | limit)?
        };
        Located::at(file.as_fd(), b"")
    }

    /// `None` if it takes a walk to tell.
    pub(super) fn resolve_quickly(self, path: &PathArg) -> Option<Target> {
        if self.resolver.views_may_differ() || !(path.is_descriptor() || ends_in_plain_name(path)) {
            return None;
        }
        let start = if path.is_absolute() { b"/".to_vec() } else { read_link(CWD, self.link_to(path.base)).ok()? };
        if !start.starts_with(b"/") || start.ends_with(DELETED) || start.len() + 1 + path.bytes.len() > LONGEST_PATH {
            return None;
        }
        let (folders, name) = path.split();
        let (host_path, found) = if folders.is_empty() {
            let host_path = join(start, name);
            let found = Located::at(CWD, &host_path);
            (host_path, found)
        } else {
            // With the slash that it ends in, only a folder opens, and a symlink there counts as one on the way.
            let folder = open(CWD, &join(start.clone(), folders), ResolveFlags::NO_SYMLINKS).ok()?;
            (extend_lexically(start, components(&path.bytes)), Located::at(folder.as_fd(), name))
        };
        let stat = match found {
            Ok(file) if file.stat.is_symlink() && matches!(path.last, Last::Follow | Last::RejectSymlink) => {
                return None;
            }
            Ok(file) => Some(file.stat),
            Err(Errno::NOENT) if path.is_absolute() || path.last == Last::NEW_ENTRY => None,
            Err(Errno::NOENT) if self.is_missing_for_caller(path) => None,
            Err(_) => return None,
        };
        (!host_path.starts_with(b"/proc/")).then(|| Target::on_host(host_path, stat))
    }

    /// The name of the caller's folder may lead the supervisor elsewhere, if something has been mounted over it. A
    /// call that can harm an existing file is worth this second look.
    fn is_missing_for_caller(self, path: &PathArg) -> bool {
        let through_link = join(self.link_to(path.base).into_bytes(), &path.bytes);
        matches!(Located::at(CWD, &through_link), Err(Errno::NOENT))
    }
}

fn ends_in_plain_name(path: &PathArg) -> bool {
    path.resolve & libc::RESOLVE_IN_ROOT == 0
        && !path.has_trailing_slash()
        && !matches!(path.name(), b"" | b"." | b"..")
}

pub(super) fn open(start: BorrowedFd, path: &[u8], limits: ResolveFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(start, path, HANDLE | OFlags::NOFOLLOW, Mode::empty(), limits)
}
