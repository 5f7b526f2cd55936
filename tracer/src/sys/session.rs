//! Splits the calling process in two, for a front and a supervisor that share what was loaded before.

use std::io;

use super::checked;

/// Returns the child's pid in the parent, and `None` in the child. Fails if the process has other threads.
pub fn fork() -> io::Result<Option<i32>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("the process has started other threads"));
    }
    // SAFETY: this is the only thread, so the child inherits no lock or half-made change of another.
    let pid = checked(unsafe { libc::fork() })?;
    Ok((pid != 0).then_some(pid))
}
