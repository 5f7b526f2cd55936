//! What a held call would do, given what is on the disk. A call that can do no harm stops here.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use policy::{Kind, Op};
use record::Detail;
use tracer::{HeldCall, PathArg, Reach, Request, ResolveError, Stat, Target};

use super::disk::{self, kind_of, permissions};
use super::dry_run::Shadow;

/// A resolved path, and what stands there.
pub struct Spot {
    pub path: PathBuf,
    pub stat: Option<Stat>,
    /// Absent for what is not on the disk: an address, or a path in a folder that a dry run pretended to make.
    target: Option<Target>,
}

impl Spot {
    fn off_disk(path: PathBuf) -> Self {
        Self { path, stat: None, target: None }
    }

    pub fn at(&self) -> (BorrowedFd<'_>, &Path) {
        self.target.as_ref().map_or((rustix::fs::CWD, &self.path), Target::at)
    }

    pub fn via(&self) -> &[PathBuf] {
        self.target.as_ref().map_or(&[], |target| &target.via)
    }

    pub fn kind(&self) -> Option<Kind> {
        self.stat.as_ref().map(|stat| kind_of(stat.mode))
    }

    fn is_folder(&self) -> bool {
        self.kind() == Some(Kind::Folder)
    }

    fn is_nameless(&self) -> bool {
        self.target.as_ref().is_some_and(|target| matches!(target.reach, Reach::Nameless))
    }

    /// Nothing of the user's can be lost here: a sandbox's own mounts, a pipe, a traced process's `/proc` files.
    fn is_out_of_sight(&self) -> bool {
        self.target.as_ref().is_some_and(|target| match target.reach {
            Reach::Host => false,
            Reach::Private | Reach::Nameless => true,
            Reach::Proc(pid) => tracer::descends_from(pid, std::process::id().cast_signed()),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Read,
    Create(Kind),
    Write {
        reads: bool,
        truncates: bool,
        appends: bool,
    },
    /// `ftruncate`: the right to write was judged when the file was opened.
    Resize,
    Times,
    Xattr,
    Delete,
    Rename {
        exchange: bool,
    },
    Link,
    Chmod {
        to: u32,
        acl: bool,
    },
    Chown,
    Exec {
        argv: Vec<OsString>,
        cwd: PathBuf,
    },
    Listen {
        all_interfaces: bool,
    },
}

impl Deed {
    pub fn op(&self) -> Op {
        match self {
            Self::Read => Op::Read,
            Self::Create(_) => Op::Create,
            Self::Write { .. } | Self::Resize | Self::Times | Self::Xattr => Op::Write,
            Self::Delete => Op::Delete,
            Self::Rename { .. } => Op::Rename,
            Self::Link => Op::Link,
            Self::Chmod { .. } => Op::Chmod,
            Self::Chown => Op::Chown,
            Self::Exec { .. } => Op::Exec,
            Self::Listen { .. } => Op::Listen,
        }
    }

    pub fn changes_disk(&self) -> bool {
        !matches!(self, Self::Read | Self::Exec { .. } | Self::Listen { .. })
    }

    pub fn changes_content(&self) -> bool {
        matches!(self, Self::Write { .. } | Self::Resize)
    }

    pub fn detail(&self) -> Option<Detail> {
        match self {
            Self::Create(kind) => Some(Detail::Makes(*kind)),
            Self::Write { truncates: true, .. } | Self::Resize => Some(Detail::Truncate),
            Self::Write { appends: true, .. } => Some(Detail::Append),
            Self::Times => Some(Detail::Times),
            Self::Xattr => Some(Detail::Xattr),
            Self::Rename { exchange: true } => Some(Detail::Exchange),
            Self::Chmod { to, .. } => Some(Detail::Mode(*to)),
            Self::Exec { argv, .. } => Some(Detail::Argv(super::recorder::recordable(argv))),
            Self::Listen { all_interfaces: true } => Some(Detail::AllInterfaces),
            _ => None,
        }
    }
}

pub struct Intent {
    pub deed: Deed,
    pub spot: Spot,
    /// The new name, for a rename or a link.
    pub to: Option<Spot>,
}

impl Intent {
    pub fn spots(&self) -> impl Iterator<Item = &Spot> {
        std::iter::once(&self.spot).chain(&self.to)
    }

    /// Where a name appears or goes.
    pub fn changed_names(&self) -> impl Iterator<Item = &Spot> {
        let own_name = matches!(self.deed, Deed::Create(_) | Deed::Delete | Deed::Rename { .. });
        own_name.then_some(&self.spot).into_iter().chain(&self.to)
    }
}

/// Why a call needs no verdict, or can have none.
pub enum NoIntent {
    /// It touches nothing that is guarded.
    Free,
    /// The kernel will fail it with this errno or, for 0, do nothing.
    Futile(i32),
    /// `rmdir` of a folder that is not empty. It fails, but is how some recursive deletes begin.
    FullFolder(PathBuf),
    /// A write to a deleted file that still has a name somewhere, perhaps in the store.
    WritesDeleted(Box<Stat>),
    Unreadable {
        changes: bool,
        why: String,
    },
}

pub fn of(call: &HeldCall, shadow: Option<&Shadow>) -> Result<Intent, NoIntent> {
    Reader { call, shadow }.read()
}

struct Reader<'a> {
    call: &'a HeldCall,
    shadow: Option<&'a Shadow>,
}

fn alone(deed: Deed, spot: Spot) -> Result<Intent, NoIntent> {
    Ok(Intent { deed, spot, to: None })
}

fn futile<T>(errno: i32) -> Result<T, NoIntent> {
    Err(NoIntent::Futile(errno))
}

impl Reader<'_> {
    fn read(&self) -> Result<Intent, NoIntent> {
        match self.call.request() {
            &Request::Open { ref path, read, write, create, exclusive, truncate, append, .. } => {
                let writes = write || truncate;
                let spot = self.visible(self.locate(path, writes || create)?, writes)?;
                match spot.kind() {
                    None if create && path.has_trailing_slash() => futile(libc::EISDIR),
                    None if create => alone(Deed::Create(Kind::File), spot),
                    None => futile(libc::ENOENT),
                    Some(_) if create && exclusive => futile(libc::EEXIST),
                    Some(Kind::Symlink) => futile(libc::ELOOP),
                    Some(Kind::Folder) if writes || create => futile(libc::EISDIR),
                    Some(Kind::Folder) => Err(NoIntent::Free),
                    Some(_) if writes => alone(Deed::Write { reads: read, truncates: truncate, appends: append }, spot),
                    Some(_) => alone(Deed::Read, spot),
                }
            }
            Request::Truncate { path, length } => {
                let spot = self.visible(self.locate(path, true)?, true)?;
                match spot.kind() {
                    None => futile(libc::ENOENT),
                    Some(kind) if kind != Kind::File || *length < 0 => futile(libc::EINVAL),
                    Some(_) if path.is_descriptor() => alone(Deed::Resize, spot),
                    Some(_) => alone(Deed::Write { reads: false, truncates: true, appends: false }, spot),
                }
            }
            Request::Unlink { path } => match self.existing(path)? {
                (spot, _) if spot.is_folder() => futile(libc::EISDIR),
                _ if path.has_trailing_slash() => futile(libc::ENOTDIR),
                (spot, _) => alone(Deed::Delete, spot),
            },
            Request::Rmdir { path } => match self.existing(path)? {
                (spot, _) if !spot.is_folder() => futile(libc::ENOTDIR),
                _ if names_no_entry(path) => futile(libc::EINVAL),
                (spot, _) if self.has_entries(&spot) => Err(NoIntent::FullFolder(spot.path)),
                (spot, _) => alone(Deed::Delete, spot),
            },
            Request::Rename { from, to, exchange, no_replace } => self.rename(from, to, *exchange, *no_replace),
            Request::Link { from, to } => self.link(from, to),
            Request::Symlink { path } => alone(Deed::Create(Kind::Symlink), self.vacant(path)?),
            Request::Mkdir { path, .. } => alone(Deed::Create(Kind::Folder), self.vacant(path)?),
            Request::Mknod { path, mode } => alone(Deed::Create(kind_of(*mode)), self.vacant(path)?),
            Request::Chmod { path, mode } => match self.existing(path)? {
                (_, stat) if permissions(stat.mode) == permissions(*mode) => futile(0),
                (spot, _) => alone(Deed::Chmod { to: permissions(*mode), acl: false }, spot),
            },
            Request::Acl { path, default, grants, extended } => {
                let (spot, stat) = self.existing(path)?;
                let from = permissions(stat.mode);
                let to = grants.filter(|_| !default).map_or(from, |grants| from & 0o7000 | grants & 0o777);
                let adds_acl = *extended || (*default && grants.is_some());
                if to == from && !adds_acl && !disk::has_acl(spot.at()) {
                    return futile(0);
                }
                alone(Deed::Chmod { to, acl: true }, spot)
            }
            Request::Chown { path, uid, gid } => {
                let (spot, stat) = self.existing(path)?;
                let same_owner = uid.is_none_or(|uid| uid == stat.uid) && gid.is_none_or(|gid| gid == stat.gid);
                // Any chown of a file clears its setuid and setgid bits.
                if same_owner && (spot.is_folder() || stat.mode & 0o6000 == 0) {
                    return futile(0);
                }
                alone(Deed::Chown, spot)
            }
            Request::Xattr { path } => alone(Deed::Xattr, self.existing(path)?.0),
            Request::Times { path } => alone(Deed::Times, self.existing(path)?.0),
            Request::Exec { path, argv } => {
                let spot = Reader { shadow: None, ..*self }.locate(path, true)?;
                if spot.kind() != Some(Kind::File) || spot.stat.as_ref().is_some_and(|stat| stat.mode & 0o111 == 0) {
                    return Err(NoIntent::Free);
                }
                alone(Deed::Exec { argv: argv.clone(), cwd: self.call.cwd().unwrap_or_default() }, spot)
            }
            Request::Listen { address: None } => Err(NoIntent::Free),
            Request::Listen { address: Some(address) } => alone(
                Deed::Listen {
                    all_interfaces: address.ip().to_canonical().is_unspecified() && self.call.shares_network(),
                },
                Spot::off_disk(address.to_string().into()),
            ),
            Request::Unreadable { changes, why } => Err(NoIntent::Unreadable { changes: *changes, why: why.clone() }),
        }
    }

    fn rename(&self, from: &PathArg, to: &PathArg, exchange: bool, no_replace: bool) -> Result<Intent, NoIntent> {
        let (spot, source) = self.existing(from)?;
        // A rename cannot leave its mount, so a destination out of sight fails with EXDEV.
        let destination = self.locate(to, true)?;
        match &destination.stat {
            _ if names_no_entry(from) || names_no_entry(to) => futile(libc::EBUSY),
            None if exchange => futile(libc::ENOENT),
            Some(_) if no_replace => futile(libc::EEXIST),
            Some(replaced) if disk::same_inode(replaced, &source) => futile(0),
            _ if destination.path.starts_with(&spot.path) => futile(libc::EINVAL),
            Some(_) if !exchange && destination.is_folder() && !spot.is_folder() => futile(libc::EISDIR),
            Some(_) if !exchange && spot.is_folder() && !destination.is_folder() => futile(libc::ENOTDIR),
            Some(_) if !exchange && destination.is_folder() && self.has_entries(&destination) => {
                futile(libc::ENOTEMPTY)
            }
            _ => Ok(Intent { deed: Deed::Rename { exchange }, spot, to: Some(destination) }),
        }
    }

    fn link(&self, from: &PathArg, to: &PathArg) -> Result<Intent, NoIntent> {
        let (spot, destination) = (self.locate(from, true)?, self.vacant(to)?);
        match spot.kind() {
            _ if spot.is_nameless() => alone(Deed::Create(Kind::File), destination),
            None => futile(libc::ENOENT),
            Some(Kind::Folder) => futile(libc::EPERM),
            Some(_) => Ok(Intent { deed: Deed::Link, spot, to: Some(destination) }),
        }
    }

    fn locate(&self, path: &PathArg, changes: bool) -> Result<Spot, NoIntent> {
        let mut spot = match self.call.resolve(path) {
            Ok(target) => Spot { path: target.path.clone(), stat: target.stat, target: Some(target) },
            Err(ResolveError::Doomed { would_be: Some(path), .. })
                if self.shadow.is_some_and(|shadow| shadow.made_parent_of(&path)) =>
            {
                Spot::off_disk(path)
            }
            Err(ResolveError::Doomed { errno, .. }) => return futile(errno),
            Err(ResolveError::Gone) => return futile(libc::ESRCH),
            Err(ResolveError::Blind(why)) => return Err(NoIntent::Unreadable { changes, why }),
        };
        if let Some(shadow) = self.shadow.filter(|_| changes) {
            spot.stat = shadow.stat(&spot.path, spot.stat);
        }
        Ok(spot)
    }

    fn visible(&self, spot: Spot, writes: bool) -> Result<Spot, NoIntent> {
        match spot.stat {
            Some(stat) if writes && spot.is_nameless() && spot.kind() == Some(Kind::File) && stat.links > 0 => {
                Err(NoIntent::WritesDeleted(stat.into()))
            }
            _ if spot.is_out_of_sight() => Err(NoIntent::Free),
            _ => Ok(spot),
        }
    }

    fn existing(&self, path: &PathArg) -> Result<(Spot, Stat), NoIntent> {
        let spot = self.visible(self.locate(path, true)?, false)?;
        let stat = spot.stat.ok_or(NoIntent::Futile(libc::ENOENT))?;
        Ok((spot, stat))
    }

    fn vacant(&self, path: &PathArg) -> Result<Spot, NoIntent> {
        let spot = self.visible(self.locate(path, true)?, false)?;
        if spot.stat.is_some() { futile(libc::EEXIST) } else { Ok(spot) }
    }

    fn has_entries(&self, folder: &Spot) -> bool {
        match self.shadow {
            Some(shadow) => shadow.has_entries(&folder.path),
            None => disk::first_entry(folder.at()).is_some(),
        }
    }
}

fn names_no_entry(path: &PathArg) -> bool {
    matches!(path.name(), b"." | b"..")
}

/// The op of a call whose arguments are unknown, from its name.
pub fn likely_op(call: &HeldCall) -> Op {
    const WORDS: [(&str, Op); 10] = [
        ("unlink", Op::Delete),
        ("rmdir", Op::Delete),
        ("rename", Op::Rename),
        ("symlink", Op::Create),
        ("link", Op::Link),
        ("mk", Op::Create),
        ("chmod", Op::Chmod),
        ("chown", Op::Chown),
        ("exec", Op::Exec),
        ("listen", Op::Listen),
    ];
    WORDS.iter().find(|(word, _)| call.syscall().contains(word)).map_or(Op::Write, |(_, op)| *op)
}
