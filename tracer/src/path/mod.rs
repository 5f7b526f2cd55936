//! Finds what a path names for a caller, and what the host calls that.
//!
//! [`quick`] serves the common case in a few system calls, and declines whenever it could be misled. [`walk`] then
//! follows the path a component at a time, as the kernel would for the caller, and [`host`] names where it ends.

mod host;
mod mounts;
mod quick;
mod stat;
mod walk;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rustix::fs::CWD;

pub(crate) use self::mounts::remote_mount_points;
use self::mounts::{Aliases, MountNames};
use self::stat::Located;
pub use self::stat::Stat;
use crate::request::{Base, Last, PathArg};
use crate::{lock, proc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    Missing,
    /// It exists, and its own last name is the one last found plain.
    Named {
        dev: u64,
        ino: u64,
        ctime: (i64, u32),
    },
    Unsure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Host,
    /// On a mount that only the caller's namespace has, such as a sandbox's tmpfs. The path is the caller's name.
    Private,
    /// A pipe, socket, memfd, deleted or `O_TMPFILE` file, reached through a descriptor.
    Nameless,
    /// Under `/proc/PID`, with the pid as the supervisor sees it.
    Proc(i32),
}

#[derive(Debug)]
pub struct Target {
    /// Absolute, and the host's name for it.
    pub path: PathBuf,
    /// `None` if it is missing. Its folder exists.
    pub stat: Option<Stat>,
    /// The symlinks that were followed in final position.
    pub via: Vec<PathBuf>,
    /// A symlink was followed, in any position.
    pub is_indirect: bool,
    pub reach: Reach,
    /// Only where `path` does not lead the supervisor there, so that waiting calls use up no descriptors.
    anchor: Option<(OwnedFd, PathBuf)>,
}

impl Target {
    fn on_host(path: Vec<u8>, stat: Option<Stat>) -> Target {
        Target { path: to_path(path), stat, via: Vec::new(), is_indirect: false, reach: Reach::Host, anchor: None }
    }

    /// The same file by another path that leads the supervisor to it.
    pub fn respelled(self, path: PathBuf, stat: Option<Stat>) -> Target {
        Target { path, stat, ..self }
    }

    /// A folder and a path in it, for `*at` calls that do not follow symlinks. It works past `PATH_MAX`, and goes
    /// through the host's mount. The path may be absolute, and the folder then `AT_FDCWD`.
    pub fn at(&self) -> (BorrowedFd<'_>, &Path) {
        match &self.anchor {
            Some((folder, name)) => (folder.as_fd(), name),
            None => (CWD, &self.path),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    /// The kernel will fail the call too. `would_be` is given when a folder on the way is missing.
    #[error("{}", io::Error::from_raw_os_error(*errno))]
    Doomed { errno: i32, would_be: Option<PathBuf> },
    #[error("the caller has gone")]
    Gone,
    /// The supervisor cannot tell what the caller would reach.
    #[error("{0}")]
    Blind(String),
}

impl From<ResolveError> for io::Error {
    fn from(error: ResolveError) -> io::Error {
        match error {
            ResolveError::Doomed { errno, .. } => io::Error::from_raw_os_error(errno),
            ResolveError::Gone => io::Error::from_raw_os_error(libc::ESRCH),
            ResolveError::Blind(why) => io::Error::other(why),
        }
    }
}

fn doomed(errno: i32) -> ResolveError {
    ResolveError::Doomed { errno, would_be: None }
}

fn blind<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> ResolveError {
    move |cause| ResolveError::Blind(format!("cannot {step}: {}", cause.into()))
}

fn to_path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

fn join(mut folder: Vec<u8>, name: &[u8]) -> Vec<u8> {
    if !name.is_empty() && !folder.ends_with(b"/") {
        folder.push(b'/');
    }
    folder.extend_from_slice(name);
    folder
}

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// Appends components, taking `.` and `..` at face value.
fn extend_lexically<'a>(folder: Vec<u8>, names: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    names.fold(folder, |mut path, name| match name {
        b"." => path,
        b".." => {
            path.truncate(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0).max(1));
            path
        }
        _ => join(path, name),
    })
}

pub(crate) struct Resolver {
    proc_root: Located,
    /// The ids of the host's mounts, noted when the tree first tries to change a mount or a root. Until then every
    /// caller sees what the supervisor sees.
    original_mounts: OnceLock<Vec<u64>>,
    aliases: Mutex<Aliases>,
    mount_names: Mutex<MountNames>,
}

impl Resolver {
    pub fn new() -> io::Result<Resolver> {
        if std::fs::read_link("/proc/self")? != Path::new(&proc::own_pid().to_string()) {
            return Err(io::Error::other("it shows another namespace's processes"));
        }
        let proc_root = Located::following("/proc")?;
        if !proc_root.is_mount_root {
            return Err(io::Error::other("this kernel lacks the statx fields of Linux 5.8"));
        }
        let (original_mounts, aliases, mount_names) = Default::default();
        Ok(Resolver { proc_root, original_mounts, aliases, mount_names })
    }

    /// Must be called before a call that changes a mount or a root is released.
    pub fn expect_other_views(&self) {
        let ids = || mounts::of(proc::own_pid()).unwrap_or_default().iter().map(|mount| mount.id).collect();
        self.original_mounts.get_or_init(ids);
    }

    pub fn caller(&self, thread: i32) -> Caller<'_> {
        Caller { resolver: self, thread }
    }

    /// A file that is mounted at the path has another name of its own.
    pub fn reaches_own_name(&self, path: &PathArg) -> bool {
        !self.views_may_differ()
            && path.last == Last::RejectSymlink
            && quick::ends_in_plain_name(path)
            && !lock(&self.mount_names).may_have(path.name())
    }

    fn views_may_differ(&self) -> bool {
        self.original_mounts.get().is_some()
    }

    fn is_original(&self, mount: u64) -> bool {
        self.original_mounts.get().is_none_or(|ids| ids.contains(&mount))
    }

    fn is_in_proc(&self, stat: &Stat) -> bool {
        stat.dev == self.proc_root.stat.dev
    }
}

/// One thread's view of the file system.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub resolver: &'a Resolver,
    pub thread: i32,
}

impl Caller<'_> {
    pub fn resolve(self, path: &PathArg) -> Result<Target, ResolveError> {
        let _ids = crate::users::borrow_ids(self.thread);
        self.resolve_quickly(path).map_or_else(|| self.walk(path), Ok).map_err(|error| match error {
            ResolveError::Blind(why) => ResolveError::Blind(why + crate::users::advice(self.thread)),
            other => other,
        })
    }

    /// Whether the path, taken at face value, lies in one of `folders`. No file system is asked.
    pub fn is_written_within(self, path: &PathArg, folders: &[Vec<u8>]) -> bool {
        let start = if path.is_absolute() { Ok(b"/".to_vec()) } else { host::read_link(CWD, self.link_to(path.base)) };
        let whole = extend_lexically(start.unwrap_or_default(), components(&path.bytes));
        folders.iter().any(|folder| mounts::below(&whole, folder).is_some())
    }

    /// The working directory, or an open file.
    pub fn resolve_open(self, base: Base) -> Result<Target, ResolveError> {
        self.resolve(&PathArg::new(base, Vec::new(), Last::Follow))
    }

    pub fn executable(self) -> Result<Target, ResolveError> {
        let _ids = crate::users::borrow_ids(self.thread);
        self.name_file(self.open_link(&format!("/proc/{}/exe", self.thread))?)
    }

    pub fn folder_descriptors(self) -> impl Iterator<Item = Base> {
        let descriptors = proc::numbered_entries(&format!("/proc/{}/fd", self.thread)).map(Base::Descriptor);
        descriptors.filter(move |&base| self.stat_of_open(base).is_some_and(|stat| stat.is_folder()))
    }

    /// The magic link that leads to `base`.
    fn link_to(self, base: Base) -> String {
        // `format!` would take longer than the kernel does to follow it.
        let (mut link, mut digits) = (String::with_capacity(160), itoa::Buffer::new());
        link.extend(["/proc/", digits.format(self.thread)]);
        match base {
            Base::Cwd => link.push_str("/cwd"),
            Base::Descriptor(number) => link.extend(["/fd/", digits.format(number)]),
        }
        link
    }

    fn link_to_root(self) -> String {
        format!("/proc/{}/root", self.thread)
    }
}
