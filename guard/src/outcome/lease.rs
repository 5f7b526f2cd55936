//! Asks the kernel whether a file still has a writer.
//!
//! That takes a lease for a moment, which would fail a non-blocking open. So calls on the file wait meanwhile.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use tracer::Stat;

use crate::disk::{self, Inode, inode};

pub struct WriterCheck {
    pub file: Inode,
    pub path: PathBuf,
    /// Set if `path` is gone.
    pub handle: Option<Arc<OwnedFd>>,
}

pub enum Found {
    /// With the checksum of a small file.
    Closed(Stat, Option<u32>),
    /// Still open, or on a file system that will not say.
    Open(Stat),
    /// Someone else has moved or replaced it.
    Lost,
}

impl WriterCheck {
    pub fn run(&self) -> Found {
        match &self.handle {
            Some(handle) => look((handle.as_fd(), Path::new("")), self.file),
            None => disk::with_at(&self.path, |at| look(at, self.file)),
        }
    }
}

fn look(at: disk::At<'_>, file: Inode) -> Found {
    // Only those who may take a lease may ask for `NOATIME`.
    let flags = OFlags::RDONLY | OFlags::NOATIME | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened = match at.1.as_os_str().is_empty() {
        true => rustix::fs::open(record::descriptor_path(at.0), flags, Mode::empty()),
        false => rustix::fs::openat(at.0, at.1, flags | OFlags::NOFOLLOW, Mode::empty()),
    };
    let closed = opened.ok().filter(|file| matches!(tracer::has_writers(file.as_fd()), Ok(false)));
    let (folder, name) = closed.as_ref().map_or(at, |closed| (closed.as_fd(), Path::new("")));
    match (Stat::at(folder, name).ok().flatten().filter(|stat| inode(stat) == file), closed) {
        (Some(stat), Some(closed)) => Found::Closed(stat, record::small_checksum(&closed.into(), stat.size)),
        (Some(stat), None) => Found::Open(stat),
        (None, _) => Found::Lost,
    }
}
