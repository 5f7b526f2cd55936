//! Forking and waiting. nix's `waitpid` is no use here: it fails when a child dies of a real-time signal.

use std::ffi::CStr;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::checked;

/// Runs `child` in a new process, which exits with the status that it returns. Returns that process's pid.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<i32> {
    // SAFETY: the child never returns into the caller's code, and the one closure given takes no lock but the
    // allocator's, which the C library resets across a fork.
    match checked(unsafe { libc::fork() })? {
        0 => {
            let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(125);
            // SAFETY: `_exit` is always safe to call, and runs none of the parent's exit handlers.
            unsafe { libc::_exit(status) }
        }
        pid => Ok(pid),
    }
}

/// Waits for this thread's own children and tracees, so that other threads can run and reap programs of theirs.
/// Returns the id and the wait status.
pub fn wait(whom: i32, flags: i32) -> io::Result<(i32, i32)> {
    let mut status = 0;
    // SAFETY: the kernel writes one `int`.
    let id = checked(unsafe { libc::waitpid(whom, &raw mut status, flags | libc::__WALL | libc::__WNOTHREAD) })?;
    Ok((id, status))
}

/// `folder` need not be a descriptor.
pub fn unlinkat(folder: i32, name: &CStr) -> io::Result<()> {
    // SAFETY: `name` is a C string.
    checked(unsafe { libc::unlinkat(folder, name.as_ptr(), 0) }).map(drop)
}
