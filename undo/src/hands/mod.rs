//! All access to the user's files. Looking is here; [`changes`] has the calls that change something.
//!
//! A run may leave a folder or a file closed to its own owner. When applying, the owner is lent the permission, on
//! record, so that even a killed undo is put right by the next. A preview lends nothing, and so cannot look inside.

mod changes;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use policy::{Kind, Op, Place};
use record::{Call, Detail, FileId, State, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::disk::{At, Folder, Folders, Spot};
use crate::layout::Layout;
use crate::recorder::{Recorder, SCAFFOLDING, new_call};

/// Starts the names under which files are made or set aside.
pub(crate) const TEMPORARY_PREFIX: &str = ".agent-trace-undo-";

const READ: u32 = 0o400;
const WRITE: u32 = 0o200;
const SEARCH: u32 = 0o100;

pub(crate) struct Hands<'a> {
    pub folders: Folders<'a>,
    /// For the records of the step under way: its place, and whether git alone had worked there.
    pub context: (Option<Place>, bool),
    /// The exit status to record.
    pub status: i32,
    recorder: Option<Recorder>,
    /// Folders that have been lent permissions, with the mode that they had.
    lent: FxHashMap<Folder, u32>,
    lent_modes: FxHashMap<FileId, u32>,
    /// Folders whose entries have been changed, with the time that they had.
    pub touched: FxHashMap<Folder, (i64, u32)>,
    /// Files that this undo has changed in place.
    altered: FxHashSet<FileId>,
}

/// A folder on the way is missing, or is something else by now.
fn is_absence(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

fn is_closed_to_owner(state: &State, needed: u32) -> bool {
    let user = rustix::process::geteuid();
    state.kind != Kind::Symlink && state.mode & needed != needed && !user.is_root() && user.as_raw() == state.uid
}

impl<'a> Hands<'a> {
    /// Without a recorder nothing can be changed.
    pub fn new(layout: &'a Layout<'a>, recorder: Option<Recorder>) -> Self {
        let (context, status, lent, lent_modes, touched, altered) = Default::default();
        let folders = Folders::new(layout);
        Self { folders, context, status, recorder, lent, lent_modes, touched, altered }
    }

    pub fn is_preview(&self) -> bool {
        self.recorder.is_none()
    }

    /// The id of the run that was recorded, if any was.
    pub fn finish(self) -> Option<String> {
        self.recorder?.finish(self.status)
    }

    pub fn path(&self, spot: &Spot) -> PathBuf {
        self.folders.path(spot)
    }

    /// What stands at `spot`, with the mode that it had before any loan.
    pub fn look(&mut self, spot: &Spot) -> io::Result<Option<State>> {
        let found = match self.at(spot) {
            Err(error) if is_absence(&error) => None,
            at => at?.read()?,
        };
        Ok(found.map(|found| State { mode: self.lent_modes.get(&found.id).copied().unwrap_or(found.mode), ..found }))
    }

    pub fn look_at_folder(&mut self, folder: Folder) -> io::Result<Option<State>> {
        let spot = self.folders.spot(folder).unwrap_or(Spot { folder, name: ".".into() });
        Ok(self.look(&spot)?.filter(|found| found.kind == Kind::Folder))
    }

    pub fn list(&mut self, spot: &Spot) -> io::Result<Vec<OsString>> {
        self.with_permission(spot, READ, |_, at| at.list())
    }

    pub fn xattrs(&mut self, spot: &Spot) -> io::Result<Vec<(Text, String)>> {
        let read = |at: &At| record::read_xattrs(at.folder(), at.name());
        read(&self.at(spot)?).or_else(|_| self.with_permission(spot, READ, |_, at| read(at)))
    }

    pub fn open_to_read(&mut self, spot: &Spot) -> io::Result<File> {
        let open = |at: &At| at.open(OFlags::RDONLY | OFlags::NOATIME).or_else(|_| at.open(OFlags::RDONLY));
        Ok(self.with_permission(spot, READ, |_, at| open(at))?.into())
    }

    /// The folders that have been lent permissions.
    pub fn borrowers(&self) -> impl Iterator<Item = Folder> {
        self.lent.keys().copied()
    }

    /// Takes back what `folder` was lent. Nothing in it can be reached afterwards.
    pub fn recall(&mut self, folder: Folder) -> io::Result<()> {
        let Some((mode, spot)) = self.lent.remove(&folder).zip(self.folders.spot(folder)) else { return Ok(()) };
        let at = self.at(&spot)?;
        let found = at.require()?;
        self.lent_modes.remove(&found.id);
        self.set_access(&spot, &at, found, mode)
    }

    fn at(&mut self, spot: &Spot) -> io::Result<At> {
        Ok(At::new(self.enter(spot.folder)?, &spot.name))
    }

    fn enter(&mut self, folder: Folder) -> io::Result<Rc<OwnedFd>> {
        let (mut handle, route) = self.folders.route(folder)?;
        for (folder, spot) in route {
            let at = At::new(handle, &spot.name);
            let opened = at.open_folder()?;
            if !self.is_preview() {
                self.lend(folder, &spot, &at, SEARCH)?;
            }
            handle = self.folders.hold(folder, opened);
        }
        Ok(handle)
    }

    /// Lends a folder's owner every permission until [`Self::recall`], if one that is `needed` is lacking.
    fn lend(&mut self, folder: Folder, spot: &Spot, at: &At, needed: u32) -> io::Result<()> {
        let found = at.require()?;
        if is_closed_to_owner(&found, needed) {
            let (id, mode) = (found.id, found.mode);
            self.set_access(spot, at, found, mode | READ | WRITE | SEARCH)?;
            self.lent.insert(folder, mode);
            self.lent_modes.insert(id, mode);
        }
        Ok(())
    }

    /// Makes sure that entries can be added to `folder` and taken from it.
    fn unlock(&mut self, folder: Folder) -> io::Result<()> {
        let found = State::read(self.enter(folder)?.as_fd(), Path::new(""))?;
        match self.folders.spot(folder).filter(|_| found.is_some_and(|found| is_closed_to_owner(&found, WRITE))) {
            Some(spot) => self.at(&spot).and_then(|at| self.lend(folder, &spot, &at, WRITE)),
            None => Ok(()),
        }
    }

    /// Lends the owner the `needed` permission for the length of `work`.
    fn with_permission<T>(
        &mut self,
        spot: &Spot,
        needed: u32,
        work: impl FnOnce(&mut Self, &At) -> io::Result<T>,
    ) -> io::Result<T> {
        let at = self.at(spot)?;
        let found = at.require()?;
        if self.is_preview() || !is_closed_to_owner(&found, needed) {
            return work(self, &at);
        }
        let mode = found.mode;
        self.set_access(spot, &at, found, mode | needed)?;
        let result = work(self, &at);
        self.set_access(spot, &at, at.require()?, mode)?;
        result
    }

    fn set_access(&mut self, spot: &Spot, at: &At, found: State, mode: u32) -> io::Result<()> {
        let before = State { xattrs: record::read_xattrs(at.folder(), at.name()).ok(), ..found };
        let call = new_call(Op::Chmod, "fchmodat", self.path(spot).into());
        let call = Call { rule: SCAFFOLDING.into(), detail: Some(Detail::Mode(mode)), before: Some(before), ..call };
        self.perform(call, Some(at), || at.chmod(mode))
    }

    fn recorder(&mut self) -> io::Result<&mut Recorder> {
        self.recorder.as_mut().ok_or_else(|| io::ErrorKind::ReadOnlyFilesystem.into())
    }

    /// Records `call`, makes it, and records its outcome. A call that leaves something at `after` may fail half-way,
    /// so it counts as done whenever something stands there.
    fn perform(&mut self, call: Call, after: Option<&At>, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let recorder = self.recorder()?;
        recorder.announce(call)?;
        let made = make();
        let is_anothers = made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists);
        let after = after.filter(|_| !is_anothers).and_then(|at| at.read().ok().flatten());
        recorder.settle(made.is_ok() || after.is_some(), after);
        made
    }
}
