//! Resolution in a few system calls, by letting the kernel walk the path for the supervisor.
//!
//! That gives the caller's answer unless the path meets `/proc/self`, or an absolute symlink or `..` under another
//! root. `/proc/self` is a symlink, so a walk that the kernel keeps free of symlinks meets neither of the first two.

use std::borrow::Cow;
use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::host::{DELETED, read_link};
use super::stat::{HANDLE, LONGEST_PATH, Located};
use super::{Caller, Glance, Stat, Target, components, extend_lexically, join};
use crate::request::{Base, Last, PathArg};

/// Enough for a shared library or a Debian alternative.
const MOST_LINKS: usize = 4;
/// Most of a build's reads are of headers and libraries. No package makes a folder there a symlink into `/proc`.
const INSTALLED: [&[u8]; 6] =
    [b"/lib/", b"/usr/lib/", b"/usr/lib64/", b"/usr/include/", b"/usr/local/include/", b"/usr/share/"];

/// How long a folder that was found is taken to be there still. If it has gone, a call in it is judged, and then fails.
const FOLDER_LIFETIME: Duration = Duration::from_millis(2);

thread_local! {
    /// The last folder in which a name was missing for the supervisor and for its caller alike.
    static LAST_FOLDER: RefCell<Option<(i32, Vec<u8>, Instant)>> = const { RefCell::new(None) };
    /// The magic link that was read last, by thread and base, and a handle on it once it has been read twice running.
    static LAST_LINK: RefCell<Option<(i32, Base, Option<OwnedFd>)>> = const { RefCell::new(None) };
}

impl Caller<'_> {
    pub fn glance(self, path: &PathArg, is_plain: &dyn Fn(&[u8]) -> bool) -> Glance {
        let _ids = crate::users::borrow_ids(self.thread);
        let mut path = Cow::Borrowed(path);
        for _ in 0..MOST_LINKS {
            if !(ends_in_plain_name(&path) && is_plain(path.name())) {
                break;
            }
            let (found, handle) = match self.locate(&path) {
                Err(Errno::NOENT) => return Glance::Missing,
                // A file that is mounted here has another name of its own.
                Ok(found) if !found.0.is_mount_root && !self.resolver.is_in_proc(&found.0.stat) => found,
                _ => break,
            };
            if !found.stat.is_symlink() {
                return Glance::Named { dev: found.stat.dev, ino: found.stat.ino, ctime: found.stat.ctime };
            }
            let Some(next) = self.beyond_symlink(&path, handle) else { break };
            path = Cow::Owned(next);
        }
        Glance::Unsure
    }

    /// The path with its last component, a symlink, replaced by the target.
    fn beyond_symlink(self, path: &PathArg, link: Option<OwnedFd>) -> Option<PathArg> {
        if path.last != Last::Follow || path.resolve != 0 {
            return None;
        }
        let (folders, name) = path.split();
        let target = match link {
            Some(link) => read_link(link.as_fd(), c"").ok()?,
            None if path.is_absolute() => read_link(CWD, path.bytes.as_slice()).ok()?,
            None => read_link(CWD, join(self.link_to(path.base).into_bytes(), name)).ok()?,
        };
        let bytes = if target.starts_with(b"/") { target } else { [folders, &target].concat() };
        Some(PathArg::new(path.base, bytes, Last::Follow))
    }

    /// The open file that a descriptor stands for.
    pub fn stat_of_open(self, base: Base) -> Option<Stat> {
        let _ids = crate::users::borrow_ids(self.thread);
        Located::following(&self.link_to(base)).ok().map(|file| file.stat)
    }

    /// What the path's last component names, not followed, and a handle on it if one was needed.
    fn locate(self, path: &PathArg) -> Result<(Located, Option<OwnedFd>), Errno> {
        let same_view = !self.resolver.views_may_differ();
        let (folders, name) = path.split();
        if folders.is_empty() {
            return Ok((Located::at(CWD, &join(self.link_to(path.base).into_bytes(), name))?, None));
        }
        if same_view && is_installed(folders) {
            return Ok((Located::at(CWD, &path.bytes)?, None));
        }
        // A symlink into `/proc/self` leads to the supervisor's files, where all but a path made for it find nothing.
        if same_view && components(folders).all(|name| !matches!(name, b".." | b"proc" | b"dev")) {
            let found = match path.is_absolute() {
                true => Located::at(CWD, &path.bytes),
                false => Located::at(CWD, &join(self.link_to(path.base).into_bytes(), &path.bytes)),
            };
            if let Some(found) = found.ok().filter(|found| !found.stat.is_symlink()) {
                return Ok((found, None));
            }
        }
        let file = if path.is_absolute() && same_view {
            // A walk that stays on the root's mount cannot meet `/proc` either.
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
        Ok((Located::at(file.as_fd(), b"")?, Some(file)))
    }

    /// `None` if it takes a walk to tell.
    pub(super) fn resolve_quickly(self, path: &PathArg) -> Option<Target> {
        if self.resolver.views_may_differ() || !(path.is_descriptor() || ends_in_plain_name(path)) {
            return None;
        }
        let start = if path.is_absolute() { b"/".to_vec() } else { self.name_of(path.base).ok()? };
        if !start.starts_with(b"/") || start.ends_with(DELETED) || start.len() + 1 + path.bytes.len() > LONGEST_PATH {
            return None;
        }
        let (folders, name) = path.split();
        let folder = join(start.clone(), folders);
        let is_known = LAST_FOLDER.with_borrow(|last| {
            last.as_ref().is_some_and(|(thread, last, found)| {
                *thread == self.thread && *last == folder && found.elapsed() < FOLDER_LIFETIME
            })
        });
        let host_path = extend_lexically(start, components(&path.bytes));
        let found = if folders.is_empty() {
            Located::at(CWD, &host_path)
        } else if is_known {
            open(CWD, &join(folder.clone(), name), ResolveFlags::NO_SYMLINKS)
                .and_then(|it| Located::at(it.as_fd(), b""))
        } else {
            // With the slash that it ends in, only a folder opens, and a symlink there counts as one on the way.
            Located::at(open(CWD, &folder, ResolveFlags::NO_SYMLINKS).ok()?.as_fd(), name)
        };
        let stat = match found {
            Ok(file) if file.stat.is_symlink() && matches!(path.last, Last::Follow | Last::RejectSymlink) => {
                return None;
            }
            Ok(file) => Some(file.stat),
            Err(Errno::NOENT) if is_known => None,
            Err(Errno::NOENT) if path.is_absolute() || self.is_missing_for_caller(path) => {
                LAST_FOLDER.set(Some((self.thread, folder, Instant::now())));
                None
            }
            Err(Errno::NOENT) if path.last == Last::NEW_ENTRY => None,
            Err(_) => return None,
        };
        // The call may be about to remove or replace that folder.
        if stat.is_some_and(|stat| stat.is_folder()) {
            LAST_FOLDER.set(None);
        }
        (!host_path.starts_with(b"/proc/")).then(|| Target::on_host(host_path, stat))
    }

    /// What the magic link to `base` says now. A handle on the link itself saves the walk through `/proc`, and goes dead
    /// with its thread.
    fn name_of(self, base: Base) -> Result<Vec<u8>, Errno> {
        LAST_LINK.with_borrow_mut(|last| {
            if let Some((.., handle)) = last.as_mut().filter(|last| (last.0, last.1) == (self.thread, base)) {
                if handle.is_none() {
                    *handle = rustix::fs::open(self.link_to(base), HANDLE | OFlags::NOFOLLOW, Mode::empty()).ok();
                }
                if let Some(Ok(name)) = handle.as_ref().map(|link| read_link(link.as_fd(), c"")) {
                    return Ok(name);
                }
            }
            *last = Some((self.thread, base, None));
            read_link(CWD, self.link_to(base))
        })
    }

    /// The name of the caller's folder may lead the supervisor elsewhere, if something has been mounted over it. A
    /// call that can harm an existing file is worth this second look.
    fn is_missing_for_caller(self, path: &PathArg) -> bool {
        let through_link = join(self.link_to(path.base).into_bytes(), &path.bytes);
        matches!(Located::at(CWD, &through_link), Err(Errno::NOENT))
    }
}

fn is_installed(folders: &[u8]) -> bool {
    INSTALLED.iter().any(|top| folders.starts_with(top)) && components(folders).all(|name| name != b"..")
}

pub(super) fn ends_in_plain_name(path: &PathArg) -> bool {
    path.resolve & libc::RESOLVE_IN_ROOT == 0
        && !path.has_trailing_slash()
        && !matches!(path.name(), b"" | b"." | b"..")
}

pub(super) fn open(start: BorrowedFd, path: &[u8], limits: ResolveFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(start, path, HANDLE | OFlags::NOFOLLOW, Mode::empty(), limits)
}
