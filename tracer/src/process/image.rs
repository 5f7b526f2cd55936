//! Recognises a loaded program by what the kernel left in it at exec. A fork keeps all of that; the next exec does not.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use rustix::fs::{AtFlags, CWD, StatxFlags};

use crate::memory::{Memory, little_endian};
use crate::proc;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Image {
    /// The executable's device and inode.
    pub executable: (u64, u64),
    /// A hash of the auxiliary vector, whose addresses are drawn anew at each exec.
    layout: u64,
    /// Where the kernel put 16 random bytes.
    random_address: u64,
}

impl Image {
    pub fn of(thread: i32) -> io::Result<Image> {
        let _ids = crate::users::borrow_ids(thread);
        // The program may lie on a hung mount, and the table of all processes is locked.
        let executable =
            rustix::fs::statx(CWD, format!("/proc/{thread}/exe"), AtFlags::STATX_DONT_SYNC, StatxFlags::INO)?;
        let vector = proc::read(thread, "auxv")?;
        let mut hasher = DefaultHasher::new();
        vector.hash(&mut hasher);
        // Entries are pairs of words: of 8 bytes, or of 4 in a 32-bit program.
        let random_address = [8, 4].into_iter().find_map(|size| {
            let mut entries = vector.chunks_exact(2 * size).map(|entry| entry.split_at(size));
            entries.find(|(kind, _)| little_endian(kind) == libc::AT_RANDOM).map(|(_, value)| little_endian(value))
        });
        Ok(Image {
            executable: (rustix::fs::makedev(executable.stx_dev_major, executable.stx_dev_minor), executable.stx_ino),
            layout: hasher.finish(),
            random_address: random_address.ok_or_else(|| io::Error::other("the process is between two programs"))?,
        })
    }

    /// The random bytes. They differ after an exec, even with address randomisation off.
    pub fn stamp(&self, thread: i32) -> Option<[u8; 16]> {
        Memory(thread).array(self.random_address).ok()
    }
}
