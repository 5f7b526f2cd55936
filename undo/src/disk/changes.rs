//! The calls that change files. Each checks that its target is still what the plan saw, keeps what it will destroy,
//! goes on record, and only then acts.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use policy::{Kind, Op, Place};
use record::{BackupError, Call, Detail, KeptHow, LinkOrCopy, State};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::at::At;
use super::attributes::{self, Attribute};
use super::folders::{Folder, FolderEntry};
use super::unnamed::UnnamedFile;
use super::{Disk, TEMPORARY_PREFIX, WRITE};
use crate::original::Original;
use crate::recorder::new_call;

fn changed_meanwhile() -> io::Error {
    io::Error::other("someone else changed it a moment ago")
}

fn not_kept(error: BackupError) -> io::Error {
    io::Error::other(format!("what is there now cannot be kept for redo: {error}"))
}

impl Disk<'_> {
    /// A name that no other undo, killed or running, can have used.
    pub fn temporary(folder: Folder) -> FolderEntry {
        FolderEntry { folder, name: format!("{TEMPORARY_PREFIX}{}", record::new_run_id()).into() }
    }

    /// What stands at `entry`, provided that it is still what the plan has `seen`.
    pub fn confirm(&mut self, entry: &FolderEntry, seen: &State) -> io::Result<State> {
        let found = self.look(entry)?.filter(|found| found.id.is_same_inode(seen.id));
        match found.is_some_and(|found| found.looks_like(seen) || self.altered.contains(&found.id)) {
            true => self.at(entry)?.require(),
            false => Err(changed_meanwhile()),
        }
    }

    pub fn make_folder(&mut self, entry: &FolderEntry, mode: u32) -> io::Result<()> {
        self.create(entry, Kind::Folder, |at| Ok(fs::mkdirat(at.folder(), at.name(), Mode::from_raw_mode(mode))?))
    }

    /// Makes anything but a folder, complete with its content and attributes.
    pub fn make(&mut self, entry: &FolderEntry, original: &Original) -> io::Result<()> {
        let wanted = &original.state;
        self.create(entry, wanted.kind, |at| {
            let special = |kind| fs::mknodat(at.folder(), at.name(), kind, Mode::RUSR | Mode::WUSR, 0);
            match (wanted.kind, &wanted.target) {
                (Kind::Symlink, Some(target)) => fs::symlinkat(&target.0, at.folder(), at.name())?,
                (Kind::Fifo, _) => special(FileType::Fifo)?,
                (Kind::Socket, _) => special(FileType::Socket)?,
                _ => original.fill(&at.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?.into())?,
            }
            attributes::set_all(at, wanted)
        })
    }

    /// The line names the file, so that after a crash it can be told from someone else's at that path.
    pub fn give_name(&mut self, file: &UnnamedFile, entry: &FolderEntry) -> io::Result<()> {
        let mut call = self.call(Op::Create, "linkat", entry, &[entry.folder])?;
        (call.detail, call.made) = (Some(Detail::Makes(Kind::File)), Some(file.state.clone().into()));
        let (at, recorder) = (self.at(entry)?, self.recorder()?);
        recorder.record_call(call)?;
        let linked = file.link(&at);
        recorder.record_outcome(linked.is_ok(), linked.is_ok().then(|| file.state.clone()));
        linked
    }

    pub fn link(&mut self, from: &FolderEntry, to: &FolderEntry) -> io::Result<()> {
        let (source, target) = (self.at(from)?, self.at(to)?);
        let mut call = self.call(Op::Link, "linkat", from, &[to.folder])?;
        (call.to, call.to_place, call.before) = (Some(self.path(to).into()), call.place, Some(source.require()?));
        call.place = if from.is_anchor() { Some(Place::Guard) } else { call.place };
        let link = || fs::linkat(source.folder(), source.name(), target.folder(), target.name(), AtFlags::empty());
        self.perform(call, Some(&target), || Ok(link()?))
    }

    /// `moving` is set for a folder. Replaces nothing but what was seen at `to`.
    pub fn rename(
        &mut self,
        from: &FolderEntry,
        to: &FolderEntry,
        moving: Option<Folder>,
        over: Option<&State>,
    ) -> io::Result<()> {
        if let Some(folder) = moving.filter(|_| from.folder != to.folder) {
            // Its `..` entry changes.
            self.make_writable(folder)?;
        }
        let mut call = self.call(Op::Rename, "renameat2", from, &[from.folder, to.folder])?;
        call.replaced = over.map(|seen| self.back_up(to, seen)).transpose()?;
        let (source, target) = (self.at(from)?, self.at(to)?);
        (call.to, call.to_place, call.before) = (Some(self.path(to).into()), call.place, Some(source.require()?));
        let replaced = call.replaced.clone();
        let rename = |flags| fs::renameat_with(source.folder(), source.name(), target.folder(), target.name(), flags);
        let renamed = self.perform(call, None, || match &replaced {
            Some(replaced) => unchanged(&target, replaced).and_then(|()| Ok(rename(RenameFlags::empty())?)),
            None => match rename(RenameFlags::NOREPLACE) {
                // NFS and some FUSE file systems take no flags.
                Err(Errno::INVAL) if target.read()?.is_none() => Ok(rename(RenameFlags::empty())?),
                renamed => Ok(renamed?),
            },
        });
        self.discard_backup_on_error(renamed, replaced)?;
        if let Some(folder) = moving {
            self.folders.place(folder, to.clone());
        }
        Ok(())
    }

    /// A folder must be empty.
    pub fn remove(&mut self, entry: &FolderEntry, seen: &State, folder: Option<Folder>) -> io::Result<()> {
        let call = self.call(Op::Delete, "unlinkat", entry, &[entry.folder])?;
        let (before, at) = (self.back_up(entry, seen)?, self.at(entry)?);
        let flags = if folder.is_some() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let removed = self.perform(Call { before: Some(before.clone()), ..call }, None, || {
            unchanged(&at, &before)?;
            Ok(fs::unlinkat(at.folder(), at.name(), flags)?)
        });
        self.discard_backup_on_error(removed, Some(before))?;
        if let Some(folder) = folder {
            self.granted.remove(&folder);
            self.modes_before_grant.remove(&seen.id);
            self.touched.remove(&folder);
        }
        Ok(())
    }

    /// Removes a temporary name that this undo has just made. There is nothing in it to keep.
    pub fn discard(&mut self, temporary: &FolderEntry) -> io::Result<()> {
        let at = self.at(temporary)?;
        let Some(found) = at.read()? else { return Ok(()) };
        let call = Call { before: Some(found), ..self.call(Op::Delete, "unlinkat", temporary, &[])? };
        self.perform(call, None, || Ok(fs::unlinkat(at.folder(), at.name(), AtFlags::empty())?))
    }

    /// Writes the content back into the very inode, which all its names then show.
    pub fn rewrite(&mut self, entry: &FolderEntry, original: &Original) -> io::Result<()> {
        let file = File::from(self.with_permission(entry, WRITE, |_, at| at.open(OFlags::WRONLY))?);
        let (xattrs, at) = (self.xattrs(entry).ok(), self.at(entry)?);
        let mut before = State { xattrs, ..at.require()? };
        if State::read(file.as_fd(), Path::new(""))?.is_none_or(|opened| opened.id != before.id) {
            return Err(changed_meanwhile());
        }
        if before.size > 0 {
            before.kept = Some(self.recorder()?.backups()?.copy(at.folder(), at.name(), &before).map_err(not_kept)?);
        }
        unchanged(&at, &before)?;
        self.altered.insert(before.id);
        let call = self.call(Op::Write, "ftruncate", entry, &[])?;
        self.perform(Call { detail: Some(Detail::Truncate), before: Some(before), ..call }, Some(&at), || {
            file.set_len(0)?;
            original.fill(&file)
        })
    }

    /// Sets those attributes that differ.
    pub fn set_attributes(&mut self, entry: &FolderEntry, wanted: &State) -> io::Result<()> {
        for attribute in Attribute::ALL {
            let xattrs = if attribute == Attribute::Xattrs { self.xattrs(entry).ok() } else { None };
            let found = State { xattrs, ..self.at(entry)?.require()? };
            let wanted = attributes::attainable(wanted, &found);
            match attribute {
                _ if !attribute.differs(&found, &wanted) => {}
                Attribute::Xattrs => {
                    self.with_permission(entry, super::READ | WRITE, |disk, _| disk.set(entry, attribute, &wanted))?
                }
                _ => self.set(entry, attribute, &wanted)?,
            }
        }
        Ok(())
    }

    pub fn set(&mut self, entry: &FolderEntry, attribute: Attribute, wanted: &State) -> io::Result<()> {
        let at = self.at(entry)?;
        let before = State { xattrs: record::read_xattrs(at.folder(), at.name()).ok(), ..at.require()? };
        let (op, syscall, detail) = match attribute {
            Attribute::Owner => (Op::Chown, "fchownat", None),
            Attribute::Xattrs => (Op::Write, "lsetxattr", Some(Detail::Xattr)),
            Attribute::Mode => (Op::Chmod, "fchmodat", Some(Detail::Mode(wanted.mode))),
            Attribute::Time => (Op::Write, "utimensat", Some(Detail::Times)),
        };
        self.altered.insert(before.id);
        let call = Call { detail, before: Some(before.clone()), ..self.call(op, syscall, entry, &[])? };
        self.perform(call, Some(&at), || attribute.set(&at, &before, wanted))
    }

    fn create(&mut self, entry: &FolderEntry, kind: Kind, make: impl FnOnce(&At) -> io::Result<()>) -> io::Result<()> {
        let syscall = match kind {
            Kind::File => "openat",
            Kind::Folder => "mkdirat",
            Kind::Symlink => "symlinkat",
            _ => "mknodat",
        };
        let call =
            Call { detail: Some(Detail::Makes(kind)), ..self.call(Op::Create, syscall, entry, &[entry.folder])? };
        let at = self.at(entry)?;
        self.perform(call, Some(&at), || make(&at))
    }

    /// Starts the record of a call that changes the entries of `folders`, and opens those for it.
    fn call(&mut self, op: Op, syscall: &'static str, entry: &FolderEntry, folders: &[Folder]) -> io::Result<Call> {
        let mut call = new_call(op, syscall, self.path(entry).into());
        (call.place, call.git) = self.context;
        for &folder in folders {
            self.make_writable(folder)?;
            if !self.touched.contains_key(&folder)
                && let Some(found) = self.look_at_folder(folder)?
            {
                self.touched.insert(folder, found.mtime);
                call.folder_times.push((self.folders.folder_path(folder).into(), found.mtime));
            }
        }
        Ok(call)
    }

    /// The state of what is about to lose its name, with all that a redo needs.
    fn back_up(&mut self, entry: &FolderEntry, seen: &State) -> io::Result<State> {
        let (mut state, at) = (self.confirm(entry, seen)?, self.at(entry)?);
        let disposable = matches!(self.context.0, Some(Place::Regenerable | Place::Cache));
        let how = LinkOrCopy { anchor: true, disposable, link_if_copy_fails: false };
        state.kept = self.recorder()?.backups()?.link_or_copy(at.folder(), at.name(), &state, how).map_err(not_kept)?;
        if state.kind != Kind::File || state.kept.as_ref().is_none_or(|kept| kept.how != KeptHow::Link) {
            state.xattrs = self.xattrs(entry).ok();
        }
        Ok(state)
    }

    /// After a failed call its kept link must go, or it would share an inode with a file that is still in use.
    fn discard_backup_on_error(&mut self, result: io::Result<()>, spared: Option<State>) -> io::Result<()> {
        if result.is_err()
            && let Some(state) = spared
            && let Some(kept) = &state.kept
        {
            self.recorder()?.backups()?.discard(kept);
        }
        result
    }
}

fn unchanged(at: &At, kept: &State) -> io::Result<()> {
    match at.read()? {
        Some(found) if found.id == kept.id && found.looks_like(kept) => Ok(()),
        _ => Err(changed_meanwhile()),
    }
}
