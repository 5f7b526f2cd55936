//! What `/proc` says about a thread's signals and ids.

use crate::proc::{self, Fields};
use crate::process;

/// By default these are ignored or stop the process. All others end it.
const NOT_FATAL: u64 = bit(libc::SIGCHLD)
    | bit(libc::SIGCONT)
    | bit(libc::SIGURG)
    | bit(libc::SIGWINCH)
    | bit(libc::SIGSTOP)
    | bit(libc::SIGTSTP)
    | bit(libc::SIGTTIN)
    | bit(libc::SIGTTOU);

/// The signal's place in a mask.
pub(super) const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

pub(super) fn catches(thread: i32, signal: i32) -> bool {
    let caught = Fields::read(thread, "status").ok().and_then(|status| status.in_radix("SigCgt", 16));
    caught.is_some_and(|caught| caught & bit(signal) != 0)
}

/// Whether a pending signal will end the process. `blocked` replaces the thread's present mask.
pub(super) fn has_fatal_signal(thread: i32, blocked: Option<u64>) -> bool {
    let Ok(status) = Fields::read(thread, "status") else { return false };
    let set = |key| status.in_radix(key, 16).unwrap_or(0);
    let harmless = NOT_FATAL | set("SigCgt") | set("SigIgn") | blocked.unwrap_or_else(|| set("SigBlk"));
    (set("SigPnd") | set("ShdPnd")) & !harmless != 0
}

pub(super) fn threads_of(id: i32) -> impl Iterator<Item = i32> {
    proc::numbered_entries(&format!("/proc/{id}/task"))
}

/// Our id for the thread that has `id` in the caller's pid namespace.
pub(super) fn thread_known_to(caller: i32, id: i32) -> Option<i32> {
    if crate::namespaces::is_shared(caller, "pid").ok()? {
        return Some(id);
    }
    let namespace = |thread: i32| std::fs::read_link(format!("/proc/{thread}/ns/pid")).ok();
    let inner_id = |thread| Fields::read(thread, "status").ok()?.text("NSpid")?.rsplit('\t').next()?.parse().ok();
    let callers = namespace(caller)?;
    let neighbours =
        process::descendants(proc::own_pid()).into_iter().filter(|&pid| namespace(pid).as_ref() == Some(&callers));
    neighbours.flat_map(threads_of).find(|&thread| inner_id(thread) == Some(id))
}
