//! Follows a path one component at a time, as the kernel would for the caller.
//!
//! The walk starts from the caller's own root, working directory or descriptor, and so runs through the caller's
//! mounts. Symlinks are read and spliced in by hand, so that absolute ones start from the caller's root. In any `/proc`,
//! `self` leads to the caller's folder in the supervisor's `/proc`, and magic links are left to the kernel.

use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::fs::{CWD, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::host::read_link;
use super::stat::Node;
use super::{Caller, ResolveError, Target, blind, components, doomed, extend_lexically, quick, to_path};
use crate::proc;
use crate::request::{Base, Last, PathArg};

const MOST_SYMLINKS: usize = 40;
const PROC_ROOT_INODE: u64 = 1;

impl Caller<'_> {
    pub(super) fn walk(self, path: &PathArg) -> Result<Target, ResolveError> {
        if path.is_descriptor() {
            return self.name_file(self.open_base(path.base)?);
        }
        let root = match path.resolve & libc::RESOLVE_IN_ROOT {
            0 => self.open_link(&self.link_to_root())?,
            _ => self.open_base(path.base)?,
        };
        let here = if path.is_absolute() { duplicate(&root)? } else { self.open_base(path.base)? };
        let mut walk = Walk {
            caller: self,
            path,
            root,
            here,
            ahead: components(&path.bytes).rev().map(<[u8]>::to_vec).collect(),
            must_be_folder: path.has_trailing_slash() && !matches!(path.last, Last::Entry(_)),
            symlinks: 0,
            via: Vec::new(),
            left_proc: None,
        };
        let target = walk.run()?;
        if walk.must_be_folder && target.stat.is_some_and(|stat| !stat.is_folder()) {
            return Err(doomed(libc::ENOTDIR));
        }
        Ok(Target { via: walk.via, is_indirect: walk.symlinks > 0, ..target })
    }

    pub(super) fn open_base(self, base: Base) -> Result<Node, ResolveError> {
        match Node::open(CWD, self.link_to(base).as_bytes(), OFlags::empty()) {
            Err(Errno::NOENT) if base != Base::Cwd => Err(doomed(libc::EBADF)),
            opened => opened.map_err(blind("inspect the caller's open files")),
        }
    }

    pub(super) fn open_link(self, link: &str) -> Result<Node, ResolveError> {
        Node::open(CWD, link.as_bytes(), OFlags::empty()).map_err(blind("inspect the caller in /proc"))
    }

    /// Whether what the supervisor may not search, the caller may not either.
    fn has_no_more_rights(self) -> bool {
        let compare = || {
            let theirs = proc::Fields::read(self.thread, "status").ok()?;
            let ours = proc::Fields::read(proc::own_pid(), "status").ok()?;
            let same_ids = ["Uid", "Gid", "Groups"].iter().all(|key| theirs.text(key) == ours.text(key));
            // In a user namespace of its own, any capability counts for files that the supervisor's do not.
            let shared =
                if crate::namespaces::is_shared(self.thread, "user").ok()? { ours.in_radix("CapEff", 16)? } else { 0 };
            Some(same_ids && theirs.in_radix("CapEff", 16)? & !shared == 0)
        };
        compare().unwrap_or(false)
    }
}

struct Walk<'a> {
    caller: Caller<'a>,
    path: &'a PathArg,
    root: Node,
    here: Node,
    /// The components to go, the next one last.
    ahead: Vec<Vec<u8>>,
    must_be_folder: bool,
    symlinks: usize,
    via: Vec<PathBuf>,
    /// The caller's `/proc`, to which `..` must return after `self` led into the supervisor's.
    left_proc: Option<Node>,
}

impl Walk<'_> {
    fn run(&mut self) -> Result<Target, ResolveError> {
        self.leap();
        while let Some(name) = self.ahead.pop() {
            let is_last = self.ahead.is_empty();
            if name == b"." || name == b".." {
                self.step_by_dots(&name)?;
                continue;
            }
            let next = match self.open_next(&name, is_last) {
                Ok(next) => next,
                Err(Errno::NOENT) if is_last => return self.caller.name_entry(duplicate(&self.here)?, &name, None),
                Err(Errno::NOENT) => return Err(self.missing_folder(&name)),
                Err(error) => return Err(self.failure(error)),
            };
            if next.stat().is_symlink() && (!is_last || self.follows_last()?) {
                self.follow(&name, &next, is_last)?;
                self.leap();
            } else if is_last && !next.located.is_mount_root {
                return self.caller.name_entry(duplicate(&self.here)?, &name, Some(*next.stat()));
            } else if is_last {
                return self.caller.name_file(next);
            } else {
                self.here = next;
            }
        }
        match self.path.last {
            Last::Entry(errno) => Err(doomed(errno)),
            _ => self.caller.name_file(duplicate(&self.here)?),
        }
    }

    /// Goes to the last component's folder in one call, if neither a symlink nor `..` is in the way.
    fn leap(&mut self) {
        let [_, folders @ ..] = &self.ahead[..] else { return };
        if folders.len() < 2 || folders.iter().any(|name| name == b"..") {
            return;
        }
        let route: Vec<u8> = folders.iter().rev().flat_map(|name| name.iter().chain(b"/")).copied().collect();
        if let Ok(folder) = quick::open(self.here.handle.as_fd(), &route, ResolveFlags::NO_SYMLINKS).and_then(Node::new)
        {
            self.here = folder;
            self.ahead.truncate(1);
        }
    }

    fn open_next(&self, name: &[u8], is_last: bool) -> Result<Node, Errno> {
        // Asking for a folder triggers an automount, as passing through would.
        match self.here.child(name, if is_last { OFlags::NOFOLLOW } else { OFlags::NOFOLLOW | OFlags::DIRECTORY }) {
            Err(Errno::NOTDIR) => self.here.child(name, OFlags::NOFOLLOW),
            opened => opened,
        }
    }

    fn step_by_dots(&mut self, dots: &[u8]) -> Result<(), ResolveError> {
        let dots = if self.here.located.is_same_place(&self.root.located) { b"." } else { dots };
        self.here = self.here.child(dots, OFlags::empty()).map_err(|error| self.failure(error))?;
        if self.here.located.is_same_place(&self.caller.resolver.proc_root)
            && let Some(callers_proc) = self.left_proc.take()
        {
            self.here = callers_proc;
        }
        Ok(())
    }

    fn follows_last(&self) -> Result<bool, ResolveError> {
        match self.path.last {
            _ if self.must_be_folder => Ok(true),
            Last::Follow => Ok(true),
            Last::NoFollow | Last::Entry(_) => Ok(false),
            Last::RejectSymlink => Err(doomed(libc::ELOOP)),
        }
    }

    fn follow(&mut self, name: &[u8], link: &Node, is_last: bool) -> Result<(), ResolveError> {
        self.symlinks += 1;
        if self.symlinks > MOST_SYMLINKS || self.path.resolve & libc::RESOLVE_NO_SYMLINKS != 0 {
            return Err(doomed(libc::ELOOP));
        }
        if is_last {
            self.via.push(self.caller.name_entry(duplicate(&self.here)?, name, Some(*link.stat()))?.path);
        }
        if link.is_on(libc::PROC_SUPER_MAGIC) {
            if self.here.stat().ino != PROC_ROOT_INODE {
                self.here = self.here.child(name, OFlags::empty()).map_err(|error| self.failure(error))?;
                return Ok(());
            }
            if name == b"self" || name == b"thread-self" {
                return self.enter_own_folder(name == b"thread-self");
            }
        }
        let content = read_link(link.handle.as_fd(), "").map_err(|error| self.failure(error))?;
        if content.starts_with(b"/") {
            self.here = duplicate(&self.root)?;
        }
        self.must_be_folder |= is_last && content.ends_with(b"/");
        self.ahead.extend(components(&content).rev().map(<[u8]>::to_vec));
        Ok(())
    }

    fn enter_own_folder(&mut self, of_thread: bool) -> Result<(), ResolveError> {
        let thread = self.caller.thread;
        let pid = proc::thread_group(thread).map_err(blind("find the caller's process"))?;
        let folder = if of_thread { format!("/proc/{pid}/task/{thread}") } else { format!("/proc/{pid}") };
        self.left_proc = Some(std::mem::replace(&mut self.here, self.caller.open_link(&folder)?));
        Ok(())
    }

    fn missing_folder(&self, name: &[u8]) -> ResolveError {
        let missing = duplicate(&self.here).and_then(|here| self.caller.name_entry(here, name, None));
        let would_be = missing.ok().map(|missing| {
            let rest = self.ahead.iter().rev().map(Vec::as_slice);
            to_path(extend_lexically(missing.path.into_os_string().into_encoded_bytes(), rest))
        });
        ResolveError::Doomed { errno: libc::ENOENT, would_be }
    }

    fn failure(&self, error: Errno) -> ResolveError {
        match error {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG => doomed(error.raw_os_error()),
            Errno::ACCESS if self.caller.has_no_more_rights() => doomed(libc::EACCES),
            _ => blind("follow the path")(error),
        }
    }
}

fn duplicate(node: &Node) -> Result<Node, ResolveError> {
    node.duplicate().map_err(blind("follow the path"))
}
