//! Lets root without `CAP_SYS_PTRACE`, as in a Docker container, inspect a process that changes its user.
//!
//! Without that capability the kernel asks for two things. The reader must have the process's ids, so the reading thread
//! [borrows](borrow_ids) them. And the process must be dumpable, which a change of ids undoes, so it is made to
//! [put that right](IdChange) before it runs on. A process whose real, effective and saved ids differ stays closed.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::thread::CapabilitySet;

use crate::proc::Fields;
use crate::sys::ids::{Borrowed, Ids};
use crate::sys::ptrace::{self, Registers};

const ADVICE: &str = "; it has changed its user, and reading it takes CAP_SYS_PTRACE \
    (start the container with --cap-add SYS_PTRACE)";

/// Until it is set, every traced process has our ids.
static ANY_CHANGED: AtomicBool = AtomicBool::new(false);

/// Whether a child of this process can change its user, and this process then lacks the right to read it.
pub fn lacks_ptrace_capability() -> bool {
    static LACKS: OnceLock<bool> = OnceLock::new();
    *LACKS.get_or_init(|| {
        rustix::thread::capabilities(None).is_ok_and(|sets| {
            sets.effective.contains(CapabilitySet::SETUID) && !sets.effective.contains(CapabilitySet::SYS_PTRACE)
        })
    })
}

/// Takes a call that sets these `ids`, and says whether it needs an [`IdChange`]. Those of make's
/// `posix_spawn`, which set the ids that the process has, do not.
pub(crate) fn note_call(thread: i32, ids: &[u64]) -> bool {
    if !lacks_ptrace_capability() {
        return false;
    }
    let Ok(status) = Fields::read(thread, "status") else { return false };
    let asked = ids.iter().map(|&id| id as u32).filter(|&id| id != u32::MAX);
    let mut ids = all_ids(&status, "Uid").chain(all_ids(&status, "Gid")).chain(asked);
    let may_change = ids.next().is_some_and(|first| ids.any(|id| id != first));
    ANY_CHANGED.fetch_or(may_change, Ordering::Relaxed);
    may_change
}

/// The real, effective, saved and file system ids.
fn all_ids<'a>(status: &'a Fields, key: &str) -> impl Iterator<Item = u32> + use<'a> {
    status.text(key).unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok())
}

/// While the result lives, this thread may inspect `thread`. It must not create a file or start a thread meanwhile.
pub(crate) fn borrow_ids(thread: i32) -> Option<Borrowed> {
    if !ANY_CHANGED.load(Ordering::Relaxed) {
        return None;
    }
    let status = Fields::read(thread, "status").ok()?;
    Borrowed::new(Ids { user: status.number("Uid")?, group: status.number("Gid")? })
}

/// What to add to the complaint that `thread` cannot be read. Often nothing.
pub(crate) fn advice(thread: i32) -> &'static str {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let differs =
        |status: Fields| all_ids(&status, "Uid").any(|id| id != user) || all_ids(&status, "Gid").any(|id| id != group);
    if lacks_ptrace_capability() && Fields::read(thread, "status").is_ok_and(differs) { ADVICE } else { "" }
}

/// Follows a released call that changes ids with a `prctl(PR_SET_DUMPABLE, 1)` of the same thread.
pub(crate) enum IdChange {
    Released,
    /// The thread makes the `prctl` with its signals blocked, and then gets these back.
    Mending {
        registers: Box<Registers>,
        mask: u64,
    },
}

impl IdChange {
    /// For a thread that is stopped at the exit of a call. While this gives a next step, stop it at the next exit too.
    pub fn on_exit(self, thread: i32, result: i64) -> io::Result<Option<IdChange>> {
        match self {
            // The ids are as they were, and the kernel may be about to start the call again.
            IdChange::Released if result < 0 => Ok(None),
            IdChange::Released => {
                let (registers, mask) = (Box::new(Registers::of(thread)?), ptrace::signal_mask(thread)?);
                ptrace::set_signal_mask(thread, u64::MAX)?;
                registers.call_again(thread, libc::SYS_prctl as u64, [libc::PR_SET_DUMPABLE as u64, 1])?;
                Ok(Some(IdChange::Mending { registers, mask }))
            }
            IdChange::Mending { registers, mask } => {
                registers.restore(thread)?;
                ptrace::set_signal_mask(thread, mask).map(|()| None)
            }
        }
    }
}
