//! Finds the processes outside the run that a signal would end or stop.

use std::ffi::CStr;

use crate::backend::Trap;
use crate::process::{descendants, descends_from};
use crate::request::Outsider;
use crate::shield::{PIDFD_SIGNAL_PROCESS_GROUP, group_of, pidfd_target};
use crate::table::{Aim, HARMLESS_SIGNALS};
use crate::{proc, sys};

/// The process names by which any run's supervisor and sentinel are known.
pub const SUPERVISOR_NAME: &CStr = c"agent-trace:sup";
pub const SENTINEL_NAME: &CStr = c"agent-trace:sen";

impl Outsider {
    pub fn find(pid: i32) -> Option<Outsider> {
        let mut argv = proc::words(pid, "cmdline").ok()?;
        // A program that sets its title pads it with NULs.
        argv.retain(|word| !word.is_empty());
        if argv.is_empty() {
            argv.push(proc::stat(pid).ok()?.comm.into());
        }
        Some(Outsider { pid, argv })
    }
}

/// For a call that the shield has let pass.
pub(crate) fn outsiders(trap: &Trap, aim: Aim, signal: i32) -> Vec<Outsider> {
    if HARMLESS_SIGNALS.contains(&signal) || !(1..=libc::SIGRTMAX()).contains(&signal) {
        return Vec::new();
    }
    let (caller, id) = (trap.thread, trap.args[0] as i32);
    let mut ids = match (aim, id) {
        (Aim::Pidfd, _) if trap.args[3] & PIDFD_SIGNAL_PROCESS_GROUP != 0 => members(pidfd_target(caller, id)),
        (Aim::Pidfd, _) => pidfd_target(caller, id).into_iter().collect(),
        (Aim::ProcessOrGroup, 0) => members(group_of(caller)),
        // The numbers of a pid namespace that the run made are all the run's.
        _ if id == caller || !crate::namespaces::is_shared(caller, "pid").unwrap_or(true) => Vec::new(),
        (Aim::ProcessOrGroup, ..0) => members(id.checked_neg()),
        _ => vec![id],
    };
    // In this order, one of the run's that exits meanwhile is not taken for an outsider.
    ids.retain(|&id| id > 0 && !is_in_run(id) && is_harmed(id, signal));
    ids.into_iter().filter_map(|id| Outsider::find(proc::thread_group(id).ok()?)).collect()
}

fn is_in_run(id: i32) -> bool {
    descends_from(id, proc::own_pid())
}

/// A group that one of the run's processes leads is the run's, which spares most calls the search.
fn members(group: Option<i32>) -> Vec<i32> {
    let Some(group) = group.filter(|&group| !is_in_run(group)) else { return Vec::new() };
    proc::numbered_entries("/proc").filter(|&pid| group_of(pid) == Some(group)).collect()
}

fn is_harmed(id: i32, signal: i32) -> bool {
    let Ok(status) = proc::Fields::read(id, "status") else { return false };
    let is_dead = status.text("State").is_some_and(|state| state.starts_with(['Z', 'X']))
        && status.number("Threads").is_none_or(|threads: u32| threads <= 1);
    // A handler for `SIGTERM` and its like ends the process too. One for these signals is there to get messages.
    let is_message = matches!(signal, libc::SIGUSR1 | libc::SIGUSR2) || signal >= libc::SIGRTMIN();
    let is_in = |set| status.in_radix(set, 16).is_some_and(|set| set >> (signal - 1) & 1 != 0);
    // Without the right to signal it, the kernel refuses by itself.
    !(is_dead || is_message && (is_in("SigCgt") || is_in("SigIgn"))) && sys::signal::send(id, 0).is_ok()
}

/// Whether `pid` belongs to a run whose front has returned. Until then, a sentinel is the child of its front, and a
/// copy of it.
pub fn is_left_running(pid: i32) -> bool {
    const DEEPEST: usize = 1024;
    let line = std::iter::successors(proc::stat(pid).ok(), |below| proc::stat(below.ppid).ok());
    let mut above = line.take(DEEPEST).skip(1).skip_while(|it| it.comm.as_bytes() != SUPERVISOR_NAME.to_bytes());
    above.nth(1).filter(|it| it.comm.as_bytes() == SENTINEL_NAME.to_bytes()).is_some_and(|sentinel| {
        let [own, parents] = [sentinel.pid, sentinel.ppid].map(|pid| proc::read(pid, "cmdline").ok());
        own.is_some() && own != parents
    })
}

/// The processes below `supervisor`, parents first. None if that pid is no supervisor's, as in another pid namespace.
pub fn processes_of_run(supervisor: i32) -> Vec<i32> {
    let is_one = proc::stat(supervisor).is_ok_and(|it| it.comm.as_bytes() == SUPERVISOR_NAME.to_bytes());
    if is_one { descendants(supervisor) } else { Vec::new() }
}

pub fn signal_name(signal: i32) -> String {
    nix::sys::signal::Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |known| known.to_string())
}
