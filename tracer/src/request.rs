//! What a held call asks for, whichever system call and ABI it came by.

use std::ffi::OsString;
use std::net::SocketAddr;

#[derive(Clone, Debug)]
#[rustfmt::skip]
pub enum Request {
    /// Never `O_PATH`, `O_DIRECTORY` or `O_TMPFILE`. `mode` is before the umask.
    Open { path: PathArg, read: bool, write: bool, create: bool, exclusive: bool, truncate: bool, append: bool, mode: u32 },
    Truncate { path: PathArg, length: i64 },
    Unlink { path: PathArg },
    Rmdir { path: PathArg },
    Rename { from: PathArg, to: PathArg, exchange: bool, no_replace: bool },
    Link { from: PathArg, to: PathArg },
    Symlink { path: PathArg },
    Mkdir { path: PathArg, mode: u32 },
    /// `mode` has the type bits. Binding a Unix socket to a path is one too.
    Mknod { path: PathArg, mode: u32 },
    Chmod { path: PathArg, mode: u32 },
    Chown { path: PathArg, uid: Option<u32>, gid: Option<u32> },
    /// `grants` is the list as a mode, or `None` if it is removed. An `extended` list names users or groups.
    Acl { path: PathArg, default: bool, grants: Option<u32>, extended: bool },
    Xattr { path: PathArg },
    Times { path: PathArg },
    Exec { path: PathArg, argv: Vec<OsString> },
    /// `address` is `None` for a socket that is not IP.
    Listen { address: Option<SocketAddr> },
    Connect { descriptor: i32, address: Address },
    /// Makes earlier changes durable.
    Sync,
    /// It would end or stop `targets`, of which there is at least one.
    Signal { signal: i32, targets: Vec<Outsider> },
    /// What the call would reach cannot be told. `changes` is false if the call is known to be a read-only open.
    Unreadable { changes: bool, why: String },
}

impl Request {
    pub fn only_reads(&self) -> bool {
        matches!(self, Request::Open { write: false, create: false, truncate: false, .. } | Request::Exec { .. })
    }

    /// The files that it names.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathArg> {
        use Request::*;
        let (first, second) = match self {
            Rename { from, to, .. } | Link { from, to } => (Some(from), Some(to)),
            Open { path, .. } | Truncate { path, .. } | Unlink { path } | Rmdir { path } | Symlink { path } => {
                (Some(path), None)
            }
            Mkdir { path, .. } | Mknod { path, .. } | Chmod { path, .. } | Chown { path, .. } | Acl { path, .. } => {
                (Some(path), None)
            }
            Xattr { path } | Times { path } | Exec { path, .. } | Connect { address: Address::Path(path), .. } => {
                (Some(path), None)
            }
            Listen { .. } | Connect { .. } | Sync | Signal { .. } | Unreadable { .. } => (None, None),
        };
        first.into_iter().chain(second)
    }
}

/// A process outside the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outsider {
    pub pid: i32,
    /// Never empty.
    pub argv: Vec<OsString>,
}

/// What a socket is to be connected to.
#[derive(Clone, Debug)]
pub enum Address {
    Ip { address: SocketAddr, is_tcp: bool },
    Path(PathArg),
    Abstract(Vec<u8>),
}

/// A file as a call names it.
#[derive(Clone, Debug)]
pub struct PathArg {
    /// Empty if the call acts on `base` itself.
    pub(crate) bytes: Vec<u8>,
    pub(crate) base: Base,
    pub(crate) last: Last,
    /// openat2's `RESOLVE_*` flags.
    pub(crate) resolve: u64,
}

/// Where a relative path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Cwd,
    Descriptor(i32),
}

/// What a call does with the last component of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Last {
    Follow,
    /// Acts on a symlink itself, unless a slash follows it.
    NoFollow,
    /// Fails on a symlink, unless a slash follows it.
    RejectSymlink,
    /// Adds or removes the name in its folder. Never follows, and fails on `.`, `..` and `/` with this error.
    Entry(i32),
}

impl Last {
    /// The call fails if anything is there already.
    pub const NEW_ENTRY: Last = Last::Entry(libc::EEXIST);
}

impl PathArg {
    pub(crate) fn new(base: Base, bytes: Vec<u8>, last: Last) -> PathArg {
        PathArg { bytes, base, last, resolve: 0 }
    }

    /// A path from the working directory, its last symlink not followed.
    pub fn from_cwd(bytes: &[u8]) -> PathArg {
        PathArg::new(Base::Cwd, bytes.to_vec(), Last::NoFollow)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The last component.
    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    /// Whether the call acts on an open file, not on a path.
    pub fn is_descriptor(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether a relative path starts at an open folder, not at the working directory.
    pub fn starts_at_descriptor(&self) -> bool {
        self.base != Base::Cwd && !self.is_absolute()
    }

    pub fn has_trailing_slash(&self) -> bool {
        self.bytes.ends_with(b"/")
    }

    pub(crate) fn is_absolute(&self) -> bool {
        self.bytes.starts_with(b"/")
    }

    /// What comes before the last component, slash included, and that component.
    pub(crate) fn split(&self) -> (&[u8], &[u8]) {
        let end = self.bytes.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1);
        let trimmed = &self.bytes[..end];
        trimmed.split_at(trimmed.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
    }
}
