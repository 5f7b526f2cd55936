//! A small file that is made whole before it has a name, with `O_TMPFILE`.
//!
//! Until it is linked, nobody can see it and a crash leaves nothing of it. So making it needs no record, and any thread
//! can do that.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use record::{State, descriptor_path};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::at::At;
use super::attributes;
use crate::original::Original;

pub(crate) struct UnnamedFile {
    file: File,
    /// As it will be once it has its name.
    pub(super) state: State,
}

impl UnnamedFile {
    /// Fails on a file system that has no such files, and for a file with extended attributes.
    pub fn make(folder: BorrowedFd, original: &Original) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(fs::openat(folder, ".", flags, Mode::from_raw_mode(original.state.mode & 0o777))?);
        original.fill(&file)?;
        attributes::set_on_open_file(&file, &original.state)?;
        let made = State::read(file.as_fd(), Path::new(""))?.ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { file, state: State { links: 1, ..made } })
    }

    /// Replaces nothing.
    pub(super) fn link(&self, at: &At) -> io::Result<()> {
        match fs::linkat(&self.file, "", at.folder(), at.name(), AtFlags::EMPTY_PATH) {
            // Before Linux 6.10, only root may link a descriptor.
            Err(Errno::NOENT) => {
                let path = descriptor_path(self.file.as_fd());
                Ok(fs::linkat(CWD, path, at.folder(), at.name(), AtFlags::SYMLINK_FOLLOW)?)
            }
            linked => Ok(linked?),
        }
    }
}
