//! Compares a traced thread's namespaces with the supervisor's.

use std::io;

/// Whether the thread is in the supervisor's namespace of this kind.
pub(crate) fn is_shared(thread: i32, kind: &str) -> io::Result<bool> {
    let _ids = crate::users::borrow_ids(thread);
    match std::fs::read_link(format!("/proc/self/ns/{kind}")) {
        Ok(ours) => Ok(std::fs::read_link(format!("/proc/{thread}/ns/{kind}"))? == ours),
        // The kernel was built without namespaces of this kind.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        Err(error) => Err(error),
    }
}
