//! An old file as it is wanted back: its first state, and its content from the store.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use policy::Kind;
use record::replay::{NodeId, Version};
use record::{KeptFault, KeptHow, Run, State, Text, Unkept, descriptor_path};

use crate::reason::Reason;
use crate::replay::Replayed;

pub(crate) struct Original {
    pub state: State,
    /// `None` for an empty file, and for anything but a file.
    pub content: Option<File>,
    /// It was kept by a link while open for writing, and has been written to since.
    pub was_written_since: bool,
    /// Where the store holds the file itself, by a hard link.
    pub link: Option<PathBuf>,
}

fn kept_version(replayed: &Replayed, node: NodeId) -> Option<(State, &Run)> {
    let Version { state, journal } = replayed.tree.first_content(node)?;
    Some((state, replayed.runs.get(journal as usize)?))
}

/// Where the first content lies in the store, for a user who wants to pick from it.
pub(crate) fn kept_path(replayed: &Replayed, node: NodeId) -> Option<PathBuf> {
    let (state, run) = kept_version(replayed, node).filter(|(state, _)| state.kind == Kind::File)?;
    run.kept_path(&state.kept?.file).filter(|path| path.exists())
}

impl Original {
    /// Checks the content against its record.
    pub fn open(replayed: &Replayed, node: NodeId) -> Result<Self, Reason> {
        let mut state = replayed.tree.first_state(node).ok_or(Reason::NotKept)?;
        if let Some(merged) = replayed.merged.get(&node) {
            let content = Some(in_memory(merged).map_err(|error| Reason::failed(&error))?);
            return Ok(Self { state, content, was_written_since: false, link: None });
        }
        let (version, run) = kept_version(replayed, node).ok_or(Reason::NotKept)?;
        let kept = match (&version.kept, &version.unkept) {
            _ if matches!(state.kind, Kind::CharDevice | Kind::BlockDevice) => return Err(Reason::DeviceFile),
            _ if state.kind == Kind::Symlink && state.target.is_none() => return Err(Reason::NotKept),
            (Some(kept), _) if state.kind == Kind::File => kept,
            _ if state.kind != Kind::File || state.size == 0 => {
                return Ok(Self { state, content: None, was_written_since: false, link: None });
            }
            (_, Some(Unkept::Disposable)) => return Err(Reason::Disposable(None)),
            (_, Some(Unkept::Repeated)) => return Err(Reason::OnlyEarlierVersionKept),
            (_, Some(Unkept::Failed(why))) => return Err(Reason::BackupFailed(why.clone())),
            (_, None) => return Err(Reason::NotKept),
        };
        let (opened, was_written_since) = match run.open_kept(&version) {
            Err(KeptFault::Changed) if version.open => (run.open_kept_unchecked(&kept.file), true),
            opened => (opened, false),
        };
        let content = match opened {
            Ok(content) => Some(content),
            Err(_) if version.size == 0 => None,
            Err(fault) if kept.is_disposable() => return Err(Reason::Disposable(Some(fault.to_string()))),
            Err(fault) => return Err(Reason::BackupDamaged(fault.to_string())),
        };
        if let Some(content) = content.as_ref().filter(|_| kept.how == KeptHow::Link && state.xattrs.is_none()) {
            state.xattrs = carried_xattrs(content).ok();
        }
        if let Some(found) = content.as_ref().and_then(|content| content.metadata().ok()) {
            state.size = found.len();
        }
        let link = run.kept_path(&kept.file).filter(|_| kept.how == KeptHow::Link && content.is_some());
        Ok(Self { state, content, was_written_since, link })
    }

    /// Whether the store's disk would take the content a second time, and the undo's own journal after it.
    pub fn has_room_for_a_copy(&self) -> bool {
        const JOURNAL_ROOM: u64 = 1 << 20;
        // A small copy is simply tried.
        let Some(content) = self.content.as_ref().filter(|_| self.state.size > JOURNAL_ROOM) else { return true };
        let found = content.metadata().ok().zip(rustix::fs::fstatvfs(content).ok());
        found.is_none_or(|(file, disk)| {
            disk.f_blocks == 0 || file.blocks() * 512 + JOURNAL_ROOM <= disk.f_bavail.saturating_mul(disk.f_frsize)
        })
    }

    pub fn fill(&self, empty: &File) -> io::Result<()> {
        self.content.as_ref().map_or(Ok(()), |content| record::copy_content(content, empty))
    }

    pub fn is_inode_of(&self, found: &State) -> bool {
        let kept = self.content.as_ref().and_then(|content| content.metadata().ok());
        kept.is_some_and(|kept| (kept.dev(), kept.ino()) == (found.id.0, found.id.1))
    }

    /// `other` is known to be as long.
    pub fn has_content_of(&self, other: &File) -> io::Result<bool> {
        const PIECE: u64 = 256 << 10;
        let Some(content) = &self.content else { return Ok(true) };
        let mut pieces = [(); 2].map(|()| vec![0; self.state.size.min(PIECE) as usize]);
        let mut offset = 0;
        // Holes that both have need no reading, and can be terabytes long.
        let next_data = |file, offset| match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)) {
            Err(rustix::io::Errno::NXIO) => u64::MAX,
            found => found.unwrap_or(offset),
        };
        while offset < self.state.size {
            let length = (self.state.size - offset).min(PIECE) as usize;
            content.read_exact_at(&mut pieces[0][..length], offset)?;
            other.read_exact_at(&mut pieces[1][..length], offset)?;
            if pieces[0][..length] != pieces[1][..length] {
                return Ok(false);
            }
            offset += length as u64;
            if offset < self.state.size {
                offset = next_data(content, offset).min(next_data(other, offset));
            }
        }
        Ok(true)
    }
}

fn in_memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("merged", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    Ok(file)
}

/// The extended attributes of a kept link.
fn carried_xattrs(kept: &File) -> io::Result<Vec<(Text, String)>> {
    // Most files have none, which is quick to ask.
    if rustix::fs::flistxattr(kept, &mut [0u8; 64]) == Ok(0) {
        return Ok(Vec::new());
    }
    let path = descriptor_path(kept.as_fd()).read_link()?;
    record::read_own_xattrs(rustix::fs::CWD, &path)
}
