//! Keeps traced processes' signals from the supervisor and its front.
//!
//! A signal aimed at a shielded process, or at everyone, fails with `EPERM`. Without a terminal the command shares the
//! front's process group, and `kill 0` is an ordinary way for a script to clean up: a signal to a group with a shielded
//! member is therefore passed on to its traced members alone, and fails only if there are none.

use nix::unistd::{Pid, getpgid};

use crate::backend::{Answer, Trap};
use crate::table::Aim;
use crate::{proc, process, sys};

pub(crate) const PIDFD_SIGNAL_PROCESS_GROUP: u64 = 4;
const REFUSED: Answer = Answer::Fail(libc::EPERM);

pub(crate) struct Shield {
    pids: Vec<i32>,
}

impl Shield {
    /// The calling process is always shielded.
    pub fn new(pids: &[i32]) -> Shield {
        Shield { pids: distinct(pids.iter().copied().filter(|&pid| pid > 0).chain([proc::own_pid()])) }
    }

    pub fn pids(&self) -> &[i32] {
        &self.pids
    }

    /// Each first argument of `kill` that can reach a shielded process, now or once it leads a group.
    pub fn kill_arguments(&self) -> Vec<i32> {
        distinct(self.pids.iter().flat_map(|&pid| [pid, -pid, -group_of(pid).unwrap_or(pid)]).chain([0, -1]))
    }

    pub fn answer(&self, trap: &Trap, aim: Aim, signal: i32) -> Answer {
        let (caller, id) = (trap.thread, trap.args[0] as i32);
        match (aim, id) {
            _ if signal == 0 => Answer::Allow,
            (Aim::Pidfd, _) => match pidfd_target(caller, id) {
                Some(pid) if trap.args[3] & PIDFD_SIGNAL_PROCESS_GROUP != 0 => self.to_group(caller, pid, signal),
                Some(pid) if self.covers(pid) => REFUSED,
                _ => Answer::Allow,
            },
            // A group that was joined outside a pid namespace still spans it. One led from outside ours has id 0.
            (Aim::ProcessOrGroup, 0) => group_of(caller).map_or(REFUSED, |group| self.to_group(caller, group, signal)),
            // Inside its own pid namespace a caller has no number for a shielded process.
            _ if !crate::namespaces::is_shared(caller, "pid").unwrap_or(true) => Answer::Allow,
            (Aim::ProcessOrGroup, -1) => REFUSED,
            (Aim::ProcessOrGroup, ..0) => self.to_group(caller, id.wrapping_neg(), signal),
            _ if self.covers(id) => REFUSED,
            _ => Answer::Allow,
        }
    }

    /// Whether this is a shielded process or one of its threads.
    fn covers(&self, id: i32) -> bool {
        self.pids.iter().any(|&pid| pid == id || std::fs::exists(format!("/proc/{pid}/task/{id}")).unwrap_or(false))
    }

    fn to_group(&self, caller: i32, group: i32, signal: i32) -> Answer {
        if !self.pids.iter().any(|&pid| group_of(pid) == Some(group)) {
            return Answer::Allow;
        }
        let user = |id| proc::Fields::read(id, "status").ok()?.number::<u32>("Uid");
        let Some(sender) = user(caller) else { return REFUSED };
        let mut members = process::descendants(proc::own_pid());
        members.retain(|&pid| group_of(pid) == Some(group) && (sender == 0 || user(pid) == Some(sender)));
        let reached = members.into_iter().filter(|&pid| sys::signal::send(pid, signal).is_ok()).count();
        if reached > 0 { Answer::Succeed } else { REFUSED }
    }
}

pub(crate) fn group_of(id: i32) -> Option<i32> {
    getpgid(Some(Pid::from_raw(id))).ok().map(Pid::as_raw)
}

/// The process behind a pidfd, or behind an open `/proc/PID`, which serves as one.
pub(crate) fn pidfd_target(caller: i32, descriptor: i32) -> Option<i32> {
    proc::Fields::read(caller, &format!("fdinfo/{descriptor}")).ok()?.number("Pid").or_else(|| {
        let _ids = crate::users::borrow_ids(caller);
        let folder = std::fs::read_link(format!("/proc/{caller}/fd/{descriptor}")).ok()?;
        folder.strip_prefix("/proc").ok()?.to_str()?.parse().ok()
    })
}

fn distinct(ids: impl Iterator<Item = i32>) -> Vec<i32> {
    ids.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
