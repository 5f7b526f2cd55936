//! Reading what stands at a path, without following a last symlink.

use std::ffi::OsString;
use std::fmt::Write;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use policy::Kind;
use rustix::fs::{self, AtFlags, FileType, StatxFlags};
use rustix::io::Errno;

use crate::{FileId, State, Text};

impl State {
    /// What stands at `name` in `dir`, with a symlink's target but no extended attributes. `None` if nothing does.
    pub fn read(dir: BorrowedFd, name: &Path) -> io::Result<Option<Self>> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH;
        let stat = match fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
            stat => stat?,
        };
        let kind = match FileType::from_raw_mode(stat.stx_mode.into()) {
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Symlink,
            FileType::Fifo => Kind::Fifo,
            FileType::Socket => Kind::Socket,
            FileType::CharacterDevice => Kind::CharDevice,
            FileType::BlockDevice => Kind::BlockDevice,
            FileType::RegularFile | FileType::Unknown => Kind::File,
        };
        let target = match kind {
            Kind::Symlink => Some(OsString::from_vec(fs::readlinkat(dir, name, Vec::new())?.into_bytes()).into()),
            _ => None,
        };
        let birth = match stat.stx_mask & StatxFlags::BTIME.bits() {
            0 => 0,
            _ => stat.stx_btime.tv_sec.saturating_mul(1_000_000_000).saturating_add(stat.stx_btime.tv_nsec.into()),
        };
        Ok(Some(Self {
            kind,
            id: FileId(fs::makedev(stat.stx_dev_major, stat.stx_dev_minor), stat.stx_ino, birth),
            mode: u32::from(stat.stx_mode) & 0o7777,
            uid: stat.stx_uid,
            gid: stat.stx_gid,
            size: stat.stx_size,
            mtime: (stat.stx_mtime.tv_sec, stat.stx_mtime.tv_nsec),
            links: stat.stx_nlink,
            target,
            xattrs: None,
            kept: None,
            unkept: None,
            open: false,
        }))
    }
}

/// The extended attributes of `name` in `dir`, sorted by name, with values in hex.
pub fn read_xattrs(dir: BorrowedFd, name: &Path) -> io::Result<Vec<(Text, String)>> {
    let hex = |value: Vec<u8>| {
        value.iter().fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        })
    };
    Ok(raw_xattrs(dir, name)?.into_iter().map(|(name, value)| (name, hex(value))).collect())
}

pub(crate) fn raw_xattrs(dir: BorrowedFd, name: &Path) -> io::Result<Vec<(Text, Vec<u8>)>> {
    // The xattr calls gained an `at` form only in Linux 6.13.
    let path = if dir.as_raw_fd() == fs::CWD.as_raw_fd() { name.to_owned() } else { descriptor_path(dir).join(name) };
    let names = match read_sized(|buffer| fs::llistxattr(&path, buffer)) {
        Err(Errno::NOTSUP) => return Ok(Vec::new()),
        names => names?,
    };
    let mut xattrs = Vec::new();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(std::ffi::OsStr::from_bytes) {
        match read_sized(|buffer| fs::lgetxattr(&path, name, buffer)) {
            Err(Errno::NODATA) => {}
            value => xattrs.push((name.into(), value?)),
        }
    }
    xattrs.sort();
    Ok(xattrs)
}

/// Tries a small buffer, then one of the kernel's upper limit.
fn read_sized(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let attempt = |size| {
        let mut buffer = vec![0; size];
        let length = read(&mut buffer)?;
        buffer.truncate(length);
        Ok(buffer)
    };
    match attempt(256) {
        Err(Errno::RANGE) => attempt(1 << 16),
        result => result,
    }
}

pub(crate) fn descriptor_path(file: BorrowedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
