//! Turns each kind of request into an operation, or says how the kernel would fail it.

use std::cell::RefCell;
use std::path::PathBuf;

use policy::Kind;
use record::kind_of;
use tracer::{PathArg, Request, ResolveError, Stat};

use super::dry_run::DryRunTree;
use super::signals;
use super::spelling::Spellings;
use crate::caller::Syscall;
use crate::disk::{self, inode, permissions};
use crate::operation::{Lookup, Operation, OperationKind, ResolvedPath};

/// Why a call needs no verdict, or can have none.
pub enum Unresolved {
    /// It touches nothing that is guarded.
    Unguarded,
    /// The kernel will fail it with this errno or, for 0, do nothing.
    Futile(i32),
    /// `rmdir` of a folder that is not empty. It fails, but is how some recursive deletes begin.
    FullFolder(PathBuf),
    /// A change to a deleted file that still has a name somewhere, perhaps in the store.
    ChangesDeleted(Box<ResolvedPath>, Box<Stat>),
    Unreadable {
        changes: bool,
        why: String,
    },
}

/// Also gives what the call's paths led to.
pub fn of(
    call: &dyn Syscall,
    dry_run: Option<&DryRunTree>,
    spellings: &Spellings,
) -> (Result<Operation, Unresolved>, Vec<Lookup>) {
    let lookups = RefCell::default();
    (Reader { call, dry_run, spellings, lookups: &lookups }.read(), lookups.into_inner())
}

struct Reader<'a> {
    call: &'a dyn Syscall,
    dry_run: Option<&'a DryRunTree>,
    spellings: &'a Spellings,
    lookups: &'a RefCell<Vec<Lookup>>,
}

fn alone(kind: OperationKind, file: ResolvedPath) -> Result<Operation, Unresolved> {
    Ok(Operation { kind, file, to: None })
}

fn futile<T>(errno: i32) -> Result<T, Unresolved> {
    Err(Unresolved::Futile(errno))
}

impl Reader<'_> {
    fn read(&self) -> Result<Operation, Unresolved> {
        match self.call.request() {
            &Request::Open { ref path, read, write, create, exclusive, truncate, append, .. } => {
                let writes = write || truncate;
                let file = self.visible(self.locate(path, writes || create)?, writes)?;
                match file.kind() {
                    None if create && path.has_trailing_slash() => futile(libc::EISDIR),
                    None if create => alone(OperationKind::Create(Kind::File), file),
                    None => futile(libc::ENOENT),
                    Some(_) if create && exclusive => futile(libc::EEXIST),
                    Some(Kind::Symlink) => futile(libc::ELOOP),
                    Some(Kind::Folder) if writes || create => futile(libc::EISDIR),
                    Some(Kind::Folder) => Err(Unresolved::Unguarded),
                    Some(_) if writes => {
                        alone(OperationKind::Write { reads: read, truncates: truncate, appends: append }, file)
                    }
                    Some(_) => alone(OperationKind::Read, file),
                }
            }
            Request::Truncate { path, length } => {
                let file = self.visible(self.locate(path, true)?, true)?;
                match file.kind() {
                    None => futile(libc::ENOENT),
                    Some(kind) if kind != Kind::File || *length < 0 => futile(libc::EINVAL),
                    Some(_) if path.is_descriptor() => alone(OperationKind::Resize, file),
                    Some(_) => alone(OperationKind::Write { reads: false, truncates: true, appends: false }, file),
                }
            }
            Request::Unlink { path } => match self.existing(path)? {
                (file, _) if file.is_folder() => futile(libc::EISDIR),
                _ if path.has_trailing_slash() => futile(libc::ENOTDIR),
                (file, _) => alone(OperationKind::Delete, file),
            },
            Request::Rmdir { path } => match self.existing(path)? {
                (file, _) if !file.is_folder() => futile(libc::ENOTDIR),
                _ if names_no_entry(path) => futile(libc::EINVAL),
                (file, _) if self.has_entries(&file) => Err(Unresolved::FullFolder(file.path)),
                (file, _) => alone(OperationKind::Delete, file),
            },
            Request::Rename { from, to, exchange, no_replace } => self.rename(from, to, *exchange, *no_replace),
            Request::Link { from, to } => self.link(from, to),
            Request::Symlink { path } => alone(OperationKind::Create(Kind::Symlink), self.vacant(path)?),
            Request::Mkdir { path, .. } => alone(OperationKind::Create(Kind::Folder), self.vacant(path)?),
            Request::Mknod { path, mode } => alone(OperationKind::Create(kind_of(*mode)), self.vacant(path)?),
            Request::Chmod { path, mode } => match self.existing(path)? {
                (_, stat) if permissions(stat.mode) == permissions(*mode) => futile(0),
                (file, _) => alone(OperationKind::Chmod { to: permissions(*mode), acl: false }, file),
            },
            Request::Acl { path, default, grants, extended } => {
                let (file, stat) = self.existing(path)?;
                let from = permissions(stat.mode);
                let to = grants.filter(|_| !default).map_or(from, |grants| from & 0o7000 | grants & 0o777);
                let adds_acl = *extended || (*default && grants.is_some());
                if to == from && !adds_acl && !disk::has_acl(file.at()) {
                    return futile(0);
                }
                alone(OperationKind::Chmod { to, acl: true }, file)
            }
            Request::Chown { path, uid, gid } => {
                let (file, stat) = self.existing(path)?;
                let same_owner = uid.is_none_or(|uid| uid == stat.uid) && gid.is_none_or(|gid| gid == stat.gid);
                // Any chown of a file clears its setuid and setgid bits.
                if same_owner && (file.is_folder() || stat.mode & 0o6000 == 0) {
                    return futile(0);
                }
                alone(OperationKind::Chown, file)
            }
            Request::Xattr { path } => alone(OperationKind::Xattr, self.existing(path)?.0),
            Request::Times { path } => alone(OperationKind::Times, self.existing(path)?.0),
            Request::Exec { path, argv } => {
                let file = Reader { dry_run: None, ..*self }.locate(path, true)?;
                if file.kind() != Some(Kind::File) || file.stat.as_ref().is_some_and(|stat| stat.mode & 0o111 == 0) {
                    return Err(Unresolved::Unguarded);
                }
                alone(OperationKind::Exec { argv: argv.clone(), cwd: self.call.cwd().unwrap_or_default() }, file)
            }
            Request::Listen { address: None } | Request::Connect { .. } | Request::Sync => Err(Unresolved::Unguarded),
            Request::Listen { address: Some(address) } => alone(
                OperationKind::Listen {
                    all_interfaces: address.ip().to_canonical().is_unspecified() && self.call.shares_network(),
                },
                ResolvedPath::by_path(address.to_string().into(), None),
            ),
            Request::Signal { signal, targets } => Ok(signals::operation(*signal, targets)),
            Request::Unreadable { changes, why } => Err(Unresolved::Unreadable { changes: *changes, why: why.clone() }),
        }
    }

    fn rename(&self, from: &PathArg, to: &PathArg, exchange: bool, no_replace: bool) -> Result<Operation, Unresolved> {
        let (file, source) = self.existing(from)?;
        // A rename cannot leave its mount, so a destination out of sight fails with EXDEV.
        let destination = self.locate(to, true)?;
        match &destination.stat {
            _ if names_no_entry(from) || names_no_entry(to) => futile(libc::EBUSY),
            None if exchange => futile(libc::ENOENT),
            Some(_) if no_replace => futile(libc::EEXIST),
            Some(replaced) if inode(replaced) == inode(&source) => futile(0),
            _ if destination.path.starts_with(&file.path) => futile(libc::EINVAL),
            Some(_) if !exchange && destination.is_folder() && !file.is_folder() => futile(libc::EISDIR),
            Some(_) if !exchange && file.is_folder() && !destination.is_folder() => futile(libc::ENOTDIR),
            Some(_) if !exchange && destination.is_folder() && self.has_entries(&destination) => {
                futile(libc::ENOTEMPTY)
            }
            _ => Ok(Operation { kind: OperationKind::Rename { exchange }, file, to: Some(destination) }),
        }
    }

    fn link(&self, from: &PathArg, to: &PathArg) -> Result<Operation, Unresolved> {
        let (file, destination) = (self.locate(from, true)?, self.vacant(to)?);
        match file.kind() {
            _ if file.is_nameless() => alone(OperationKind::Create(Kind::File), destination),
            None => futile(libc::ENOENT),
            Some(Kind::Folder) => futile(libc::EPERM),
            Some(_) => Ok(Operation { kind: OperationKind::Link, file, to: Some(destination) }),
        }
    }

    fn locate(&self, path: &PathArg, changes: bool) -> Result<ResolvedPath, Unresolved> {
        let mut file = match self.call.resolve(path) {
            Ok(file) => match file.is_on_host().then(|| self.spellings.of(&file.path)).flatten() {
                Some(path) => file.respelled(path),
                None => file,
            },
            Err(ResolveError::Doomed { would_be: Some(path), .. })
                if self.dry_run.is_some_and(|dry_run| dry_run.made_parent_of(&path)) =>
            {
                ResolvedPath::by_path(path, None)
            }
            Err(ResolveError::Doomed { errno, would_be }) => {
                // `..` takes the missing folder out of the path.
                let path = would_be.filter(|_| path.bytes().split(|&byte| byte == b'/').all(|name| name != b".."));
                self.lookups.borrow_mut().push(Lookup { path, stat: None, is_indirect: true, lists: false });
                return futile(errno);
            }
            Err(ResolveError::Gone) => return futile(libc::ESRCH),
            Err(ResolveError::Blind(why)) => return Err(Unresolved::Unreadable { changes, why }),
        };
        if let Some(dry_run) = self.dry_run.filter(|_| changes) {
            file.stat = dry_run.stat(&file.path, file.stat);
        }
        self.lookups.borrow_mut().push(file.lookup());
        Ok(file)
    }

    fn visible(&self, file: ResolvedPath, writes: bool) -> Result<ResolvedPath, Unresolved> {
        match file.stat {
            Some(stat) if writes && file.is_nameless() && file.kind() == Some(Kind::File) && stat.links > 0 => {
                Err(Unresolved::ChangesDeleted(file.into(), stat.into()))
            }
            _ if file.is_out_of_sight() => Err(Unresolved::Unguarded),
            _ => Ok(file),
        }
    }

    fn existing(&self, path: &PathArg) -> Result<(ResolvedPath, Stat), Unresolved> {
        let file = self.visible(self.locate(path, true)?, true)?;
        let stat = file.stat.ok_or(Unresolved::Futile(libc::ENOENT))?;
        Ok((file, stat))
    }

    fn vacant(&self, path: &PathArg) -> Result<ResolvedPath, Unresolved> {
        let file = self.visible(self.locate(path, true)?, false)?;
        if file.stat.is_some() { futile(libc::EEXIST) } else { Ok(file) }
    }

    /// `folder` is what the last lookup found.
    fn has_entries(&self, folder: &ResolvedPath) -> bool {
        self.lookups.borrow_mut().last_mut().into_iter().for_each(|lookup| lookup.lists = true);
        match self.dry_run {
            Some(dry_run) => dry_run.has_entries(&folder.path),
            None => disk::first_entry(folder.at()).is_some(),
        }
    }
}

fn names_no_entry(path: &PathArg) -> bool {
    matches!(path.name(), b"." | b"..")
}
