//! A file's owner, extended attributes, mode and time: comparing them, and setting them.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use policy::Kind;
use record::{State, Text};
use rustix::fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid, XattrFlags};
use rustix::process::{getegid, geteuid, getgroups};

use super::at::At;

pub(crate) type Xattrs = [(Text, String)];

/// Whether this process may set the file's mode and times.
pub(crate) fn is_ours(state: &State) -> bool {
    geteuid().is_root() || geteuid().as_raw() == state.uid
}

/// `wanted` as near as this process can make it of a file that is now `found`. Only root gives files away.
pub(crate) fn attainable(wanted: &State, found: &State) -> State {
    let mut near = wanted.clone();
    if geteuid().is_root() {
        return near;
    }
    if wanted.uid != found.uid {
        (near.uid, near.mode) = (found.uid, near.mode & !0o4000);
    }
    let is_member =
        |gid| getegid().as_raw() == gid || getgroups().is_ok_and(|all| all.iter().any(|g| g.as_raw() == gid));
    if wanted.gid != found.gid && !is_member(wanted.gid) {
        (near.gid, near.mode) = (found.gid, near.mode & !0o2000);
    }
    near
}

/// Labels are the system's to give, and only root sets the rest of `security` and `trusted`.
fn is_settable(name: &Text) -> bool {
    let name = name.as_bytes();
    let is_privileged = name.starts_with(b"security.") || name.starts_with(b"trusted.");
    !is_privileged || (geteuid().is_root() && !matches!(name, b"security.selinux" | b"security.ima" | b"security.evm"))
}

fn settable(xattrs: &Xattrs) -> impl Iterator<Item = &(Text, String)> {
    xattrs.iter().filter(|(name, _)| is_settable(name))
}

/// One of the things that a call sets. In this order: a chown clears capabilities and setuid, and an ACL sets the mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Attribute {
    Owner,
    Xattrs,
    Mode,
    Time,
}

impl Attribute {
    pub const ALL: [Self; 4] = [Self::Owner, Self::Xattrs, Self::Mode, Self::Time];

    /// Extended attributes that were not looked at count as equal. A folder's time is dealt with apart.
    pub fn differs(self, found: &State, wanted: &State) -> bool {
        match self {
            Self::Owner => (found.uid, found.gid) != (wanted.uid, wanted.gid),
            Self::Xattrs => {
                found.xattrs.as_ref().zip(wanted.xattrs.as_ref()).is_some_and(|(a, b)| !settable(a).eq(settable(b)))
            }
            Self::Mode => found.kind != Kind::Symlink && found.mode != wanted.mode,
            Self::Time => found.kind != Kind::Folder && found.mtime != wanted.mtime,
        }
    }

    pub fn set(self, at: &At, found: &State, wanted: &State) -> io::Result<()> {
        let here = AtFlags::SYMLINK_NOFOLLOW;
        match self {
            Self::Owner => {
                let (uid, gid) = owner_of(wanted);
                Ok(fs::chownat(at.folder(), at.name(), uid, gid, here)?)
            }
            Self::Xattrs => set_xattrs(
                at,
                found.xattrs.as_deref().unwrap_or_default(),
                wanted.xattrs.as_deref().unwrap_or_default(),
            ),
            Self::Mode => at.chmod(wanted.mode),
            Self::Time => Ok(fs::utimensat(at.folder(), at.name(), &times_of(wanted), here)?),
        }
    }
}

pub(crate) fn any_differs(found: &State, wanted: &State) -> bool {
    let wanted = attainable(wanted, found);
    Attribute::ALL.into_iter().any(|attribute| attribute.differs(found, &wanted))
}

fn owner_of(state: &State) -> (Option<Uid>, Option<Gid>) {
    let valid = |id: u32| (id != u32::MAX).then_some(id);
    (valid(state.uid).map(Uid::from_raw), valid(state.gid).map(Gid::from_raw))
}

/// These leave the access time alone.
fn times_of(state: &State) -> Timestamps {
    let last_modification = Timespec { tv_sec: state.mtime.0, tv_nsec: state.mtime.1.into() };
    Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification }
}

fn set_xattrs(at: &At, found: &Xattrs, wanted: &Xattrs) -> io::Result<()> {
    let path = at.short_path();
    for (name, _) in settable(found).filter(|(name, _)| wanted.iter().all(|(kept, _)| kept != name)) {
        fs::lremovexattr(&path, &name.0)?;
    }
    // An ACL may take away the write permission that setting the others needs.
    let mut missing: Vec<_> = settable(wanted).filter(|xattr| !found.contains(xattr)).collect();
    missing.sort_by_key(|(name, _)| name.0.as_bytes().starts_with(b"system."));
    for (name, hex) in missing {
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let value: Option<Vec<u8>> = hex.as_bytes().chunks(2).map(byte).collect();
        fs::lsetxattr(&path, &name.0, &value.ok_or(io::ErrorKind::InvalidData)?, XattrFlags::empty())?;
    }
    Ok(())
}

/// Gives its attributes to a file that this process has just made, and that nothing else knows of.
pub(crate) fn set_all(at: &At, wanted: &State) -> io::Result<()> {
    for attribute in Attribute::ALL {
        let mut found = at.require()?;
        if attribute == Attribute::Xattrs {
            found.xattrs = Some(record::read_xattrs(at.folder(), at.name())?);
        }
        let wanted = attainable(wanted, &found);
        if attribute.differs(&found, &wanted) {
            attribute.set(at, &found, &wanted)?;
        }
    }
    Ok(())
}

/// As [`set_all`], for a regular file that has no name. Fails if it has or needs extended attributes.
pub(super) fn set_on_open_file(file: &File, wanted: &State) -> io::Result<()> {
    let mut names = [0; 256];
    let length = fs::flistxattr(file, &mut names)?;
    let mut inherited = names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty());
    if inherited.any(|name| is_settable(&OsStr::from_bytes(name).into()))
        || wanted.xattrs.as_deref().is_some_and(|xattrs| settable(xattrs).next().is_some())
    {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let found = State::read(file.as_fd(), Path::new(""))?.ok_or(io::ErrorKind::NotFound)?;
    let wanted = attainable(wanted, &found);
    if Attribute::Owner.differs(&found, &wanted) {
        let (uid, gid) = owner_of(&wanted);
        fs::fchown(file, uid, gid)?;
    }
    if Attribute::Mode.differs(&found, &wanted) {
        fs::fchmod(file, Mode::from_raw_mode(wanted.mode))?;
    }
    Ok(fs::futimens(file, &times_of(&wanted))?)
}
