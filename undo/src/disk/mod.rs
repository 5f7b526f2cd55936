//! All access to the user's files. Looking is here; [`changes`] has the calls that change something.
//!
//! A run may leave a folder or a file closed to its own owner. When applying, the owner is granted the permission for a
//! while. That is on record, so the next undo revokes it if this one is killed. A preview grants nothing, and so cannot
//! look inside.

mod at;
pub(crate) mod attributes;
mod changes;
mod folders;
mod unnamed;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use folders::{Folder, FolderEntry, Folders};
use policy::{Kind, Op, Place};
use record::{Call, Detail, FileId, State, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::OFlags;
use rustix::io::Errno;

use self::at::At;
pub(crate) use self::unnamed::UnnamedFile;
use crate::recorder::{ACCESS_RULE, Recorder, new_call};
use crate::replay::Replayed;

/// Starts the names under which files are made or set aside.
const TEMPORARY_PREFIX: &str = ".agent-trace-undo-";

const READ: u32 = 0o400;
const WRITE: u32 = 0o200;
const SEARCH: u32 = 0o100;

pub(crate) struct Disk<'a> {
    pub folders: Folders<'a>,
    /// For the records of the step under way: its place, and whether git alone had worked there.
    pub context: (Option<Place>, bool),
    recorder: Option<Recorder>,
    /// Folders that have been granted permissions, with the mode that they had.
    granted: FxHashMap<Folder, u32>,
    modes_before_grant: FxHashMap<FileId, u32>,
    /// Folders whose entries have been changed, with the time that they had.
    pub touched: FxHashMap<Folder, (i64, u32)>,
    /// Files that this undo has changed in place.
    altered: FxHashSet<FileId>,
}

pub(crate) fn is_temporary_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes())
}

/// A folder on the way is missing, or is something else by now.
fn is_absence(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

fn is_closed_to_owner(state: &State, needed: u32) -> bool {
    let user = rustix::process::geteuid();
    state.kind != Kind::Symlink && state.mode & needed != needed && !user.is_root() && user.as_raw() == state.uid
}

impl<'a> Disk<'a> {
    /// Without a recorder nothing can be changed.
    pub fn new(replayed: &'a Replayed, recorder: Option<Recorder>) -> Self {
        let (context, granted, modes_before_grant, touched, altered) = Default::default();
        let folders = Folders::new(replayed);
        Self { folders, context, recorder, granted, modes_before_grant, touched, altered }
    }

    pub fn is_preview(&self) -> bool {
        self.recorder.is_none()
    }

    /// Records the exit `status`, and gives the id of the run that was recorded, if any was.
    pub fn finish(self, status: i32) -> Option<String> {
        self.recorder?.finish(status)
    }

    pub fn path(&self, entry: &FolderEntry) -> PathBuf {
        self.folders.path(entry)
    }

    /// What stands at `entry`, with the mode that it had before any grant.
    pub fn look(&mut self, entry: &FolderEntry) -> io::Result<Option<State>> {
        let found = match self.at(entry) {
            Err(error) if is_absence(&error) => None,
            at => at?.read()?,
        };
        Ok(found.map(|found| State {
            mode: self.modes_before_grant.get(&found.id).copied().unwrap_or(found.mode),
            ..found
        }))
    }

    pub fn look_at_folder(&mut self, folder: Folder) -> io::Result<Option<State>> {
        let entry = self.folders.entry(folder).unwrap_or(FolderEntry { folder, name: ".".into() });
        Ok(self.look(&entry)?.filter(|found| found.kind == Kind::Folder))
    }

    pub fn list(&mut self, entry: &FolderEntry) -> io::Result<Vec<OsString>> {
        self.with_permission(entry, READ, |_, at| at.list())
    }

    pub fn xattrs(&mut self, entry: &FolderEntry) -> io::Result<Vec<(Text, String)>> {
        let read = |at: &At| record::read_xattrs(at.folder(), at.name());
        read(&self.at(entry)?).or_else(|_| self.with_permission(entry, READ, |_, at| read(at)))
    }

    pub fn open_to_read(&mut self, entry: &FolderEntry) -> io::Result<File> {
        let open = |at: &At| at.open(OFlags::RDONLY | OFlags::NOATIME).or_else(|_| at.open(OFlags::RDONLY));
        Ok(self.with_permission(entry, READ, |_, at| open(at))?.into())
    }

    /// The folders that have been granted permissions.
    pub fn granted_folders(&self) -> impl Iterator<Item = Folder> {
        self.granted.keys().copied()
    }

    /// Takes back what `folder` was granted. Nothing in it can be reached afterwards.
    pub fn revoke(&mut self, folder: Folder) -> io::Result<()> {
        let Some((mode, entry)) = self.granted.remove(&folder).zip(self.folders.entry(folder)) else { return Ok(()) };
        let at = self.at(&entry)?;
        let found = at.require()?;
        self.modes_before_grant.remove(&found.id);
        self.set_access(&entry, &at, found, mode)
    }

    fn at(&mut self, entry: &FolderEntry) -> io::Result<At> {
        Ok(At::new(self.enter(entry.folder)?, &entry.name))
    }

    /// A handle to the folder, wherever it is by now.
    pub fn enter(&mut self, folder: Folder) -> io::Result<Rc<OwnedFd>> {
        let (mut handle, route) = self.folders.route(folder)?;
        for (folder, entry) in route {
            let at = At::new(handle, &entry.name);
            let opened = at.open_folder()?;
            if !self.is_preview() {
                self.grant(folder, &entry, &at, SEARCH)?;
            }
            handle = self.folders.cache(folder, opened);
        }
        Ok(handle)
    }

    /// Grants a folder's owner every permission until [`Self::revoke`], if one that is `needed` is lacking.
    fn grant(&mut self, folder: Folder, entry: &FolderEntry, at: &At, needed: u32) -> io::Result<()> {
        let found = at.require()?;
        if is_closed_to_owner(&found, needed) {
            let (id, mode) = (found.id, found.mode);
            self.set_access(entry, at, found, mode | READ | WRITE | SEARCH)?;
            self.granted.insert(folder, mode);
            self.modes_before_grant.insert(id, mode);
        }
        Ok(())
    }

    /// Makes sure that entries can be added to `folder` and taken from it.
    fn make_writable(&mut self, folder: Folder) -> io::Result<()> {
        let found = State::read(self.enter(folder)?.as_fd(), Path::new(""))?;
        match self.folders.entry(folder).filter(|_| found.is_some_and(|found| is_closed_to_owner(&found, WRITE))) {
            Some(entry) => self.at(&entry).and_then(|at| self.grant(folder, &entry, &at, WRITE)),
            None => Ok(()),
        }
    }

    /// Grants the owner the `needed` permission for the length of `work`.
    fn with_permission<T>(
        &mut self,
        entry: &FolderEntry,
        needed: u32,
        work: impl FnOnce(&mut Self, &At) -> io::Result<T>,
    ) -> io::Result<T> {
        let at = self.at(entry)?;
        let found = at.require()?;
        if self.is_preview() || !is_closed_to_owner(&found, needed) {
            return work(self, &at);
        }
        let mode = found.mode;
        self.set_access(entry, &at, found, mode | needed)?;
        let result = work(self, &at);
        self.set_access(entry, &at, at.require()?, mode)?;
        result
    }

    fn set_access(&mut self, entry: &FolderEntry, at: &At, found: State, mode: u32) -> io::Result<()> {
        let before = State { xattrs: record::read_xattrs(at.folder(), at.name()).ok(), ..found };
        let call = new_call(Op::Chmod, "fchmodat", self.path(entry).into());
        let call = Call { rule: ACCESS_RULE.into(), detail: Some(Detail::Mode(mode)), before: Some(before), ..call };
        self.perform(call, Some(at), || at.chmod(mode))
    }

    fn recorder(&mut self) -> io::Result<&mut Recorder> {
        self.recorder.as_mut().ok_or_else(|| io::ErrorKind::ReadOnlyFilesystem.into())
    }

    /// Records `call`, makes it, and records its outcome. A call that leaves something at `after` may fail half-way,
    /// so it counts as done whenever something stands there.
    fn perform(&mut self, call: Call, after: Option<&At>, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let recorder = self.recorder()?;
        recorder.record_call(call)?;
        let made = make();
        let is_anothers = made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists);
        let after = after.filter(|_| !is_anothers).and_then(|at| at.read().ok().flatten());
        recorder.record_outcome(made.is_ok() || after.is_some(), after);
        made
    }
}
