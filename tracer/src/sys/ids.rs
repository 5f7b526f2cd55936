//! Changes the ids of one thread. The C library's calls would change those of every thread.

use std::marker::PhantomData;

use rustix::process::{getgid, getuid};
use rustix::thread::{CapabilitySets, capabilities, set_capabilities};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ids {
    pub user: u32,
    pub group: u32,
}

/// Until it is dropped, this thread has other real and file system ids. Its effective ids and its capabilities stay.
pub struct Borrowed {
    before: Ids,
    capabilities: CapabilitySets,
    stays_on_thread: PhantomData<*const ()>,
}

impl Borrowed {
    /// `None` if the thread has these ids already.
    pub fn new(ids: Ids) -> Option<Borrowed> {
        let before = Some(Ids { user: getuid().as_raw(), group: getgid().as_raw() }).filter(|&before| before != ids)?;
        let borrowed = Borrowed { before, capabilities: capabilities(None).ok()?, stays_on_thread: PhantomData };
        borrowed.take(ids);
        Some(borrowed)
    }

    /// If the kernel refuses, the inspection that follows fails, and says so.
    fn take(&self, Ids { user, group }: Ids) {
        const UNCHANGED: u32 = u32::MAX;
        // SAFETY: these calls take no pointer.
        unsafe {
            libc::syscall(libc::SYS_setresgid, group, UNCHANGED, UNCHANGED);
            libc::syscall(libc::SYS_setresuid, user, UNCHANGED, UNCHANGED);
            libc::syscall(libc::SYS_setfsgid, group);
            libc::syscall(libc::SYS_setfsuid, user);
        }
        // Another file system id has taken away the capabilities that bear on files.
        let _ = set_capabilities(None, self.capabilities);
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.take(self.before);
        // The change has closed our own `/proc` folder, through which callers are given files.
        let _ = nix::sys::prctl::set_dumpable(true);
    }
}
