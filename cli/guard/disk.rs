//! Small looks at the disk, shared by the guard's parts.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use policy::Kind;
use record::{FileId, State};
use rustix::fs::{CWD, Mode, OFlags, RawDir};
use tracer::Stat;

/// A folder and a name in it.
pub type At<'a> = (BorrowedFd<'a>, &'a Path);

/// Device and inode number.
pub type Inode = (u64, u64);

pub fn inode(stat: &Stat) -> Inode {
    (stat.dev, stat.ino)
}

pub fn same_inode(a: &Stat, b: &Stat) -> bool {
    inode(a) == inode(b)
}

pub fn permissions(mode: u32) -> u32 {
    mode & 0o7777
}

pub fn kind_of(mode: u32) -> Kind {
    match mode & libc::S_IFMT {
        libc::S_IFDIR => Kind::Folder,
        libc::S_IFLNK => Kind::Symlink,
        libc::S_IFIFO => Kind::Fifo,
        libc::S_IFSOCK => Kind::Socket,
        libc::S_IFCHR => Kind::CharDevice,
        libc::S_IFBLK => Kind::BlockDevice,
        _ => Kind::File,
    }
}

/// Eight bytes that stand for a path or a file, in sets that may hold a million.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn state_of(stat: &Stat, at: At<'_>) -> State {
    let kind = kind_of(stat.mode);
    let target = (kind == Kind::Symlink).then(|| rustix::fs::readlinkat(at.0, at.1, Vec::new()).ok()).flatten();
    State {
        kind,
        id: FileId(stat.dev, stat.ino, stat.birth_ns),
        mode: permissions(stat.mode),
        uid: stat.uid,
        gid: stat.gid,
        size: stat.size,
        mtime: stat.mtime,
        links: stat.links,
        target: target.map(|target| OsStr::from_bytes(target.as_bytes()).into()),
        xattrs: None,
        kept: None,
        unkept: None,
        open: false,
    }
}

/// Runs `action` on `path`, however long, as a name in a folder.
pub fn with_at<T>(path: &Path, action: impl FnOnce(At<'_>) -> T) -> T {
    const SHORT_ENOUGH: usize = 3072;
    let mut folder: Option<OwnedFd> = None;
    let mut rest = path.as_os_str().as_bytes();
    while rest.len() > SHORT_ENOUGH {
        let Some(cut) = rest[..SHORT_ENOUGH].iter().rposition(|&byte| byte == b'/') else { break };
        let start = folder.as_ref().map_or(CWD, std::os::fd::AsFd::as_fd);
        let Ok(next) = rustix::fs::openat(start, &rest[..cut], OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
            break;
        };
        (folder, rest) = (Some(next), &rest[cut + 1..]);
    }
    action((folder.as_ref().map_or(CWD, std::os::fd::AsFd::as_fd), Path::new(OsStr::from_bytes(rest))))
}

pub fn open_folder(at: At<'_>) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(at.0, at.1, flags | OFlags::NOATIME, Mode::empty())
        .or_else(|_| rustix::fs::openat(at.0, at.1, flags, Mode::empty()))
}

/// The first `most` names in a folder, in the order in which a program that lists it meets them.
pub fn entries(folder: &OwnedFd, most: usize) -> Vec<OsString> {
    let mut buffer = vec![MaybeUninit::uninit(); if most == 1 { 512 } else { 32 << 10 }];
    let mut listing = RawDir::new(folder, &mut buffer);
    let mut names = Vec::new();
    while names.len() < most
        && let Some(Ok(entry)) = listing.next()
    {
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            names.push(OsStr::from_bytes(name).to_owned());
        }
    }
    names
}

pub fn entries_of(folder: &Path, most: usize) -> Vec<OsString> {
    with_at(folder, open_folder).map(|folder| entries(&folder, most)).unwrap_or_default()
}

pub fn first_entry(at: At<'_>) -> Option<OsString> {
    entries(&open_folder(at).ok()?, 1).pop()
}

pub fn has_acl(at: At<'_>) -> bool {
    record::read_xattrs(at.0, at.1)
        .map_or(true, |xattrs| xattrs.iter().any(|(name, _)| name.as_bytes().starts_with(b"system.posix_acl")))
}

/// `path.starts_with(root)` for resolved paths, at the cost of one comparison.
pub fn is_within(path: &Path, root: &Path) -> bool {
    let root = root.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(root);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/") || root == b"/")
}

pub fn common_folder(a: &Path, b: &Path) -> PathBuf {
    a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(shared, _)| shared).collect()
}

/// `path`, which lies within `from`, once `from` is called `to`.
pub fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) if !rest.as_os_str().is_empty() => to.join(rest),
        _ => to.to_owned(),
    }
}
