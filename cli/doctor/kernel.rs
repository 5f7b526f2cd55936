//! What the kernel offers: the back ends, and what bears on them.

use std::{fs, io};

use record::text::printable;
use tracer::{Backend, LaunchError, Probe};

use super::{Check, Status};

const YAMA_SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";

pub fn release() -> Check {
    let system = rustix::system::uname();
    let [release, machine] = [system.release(), system.machine()].map(|text| printable(&*text.to_string_lossy()));
    Check::new(Status::Ok, "kernel", format!("Linux {release}, {machine}"))
}

/// Tries both, and gives the one that a run would take.
pub fn backends(chosen: Option<Backend>, checks: &mut Vec<Check>) -> Option<(Backend, Probe)> {
    let [notify, ptrace] = [Backend::Notify, Backend::Ptrace].map(tracer::probe);
    checks.extend([availability("notify", &notify), availability("ptrace", &ptrace)]);
    let working = [(Backend::Notify, notify.ok()), (Backend::Ptrace, ptrace.ok())];
    let working: Vec<_> = working.into_iter().filter_map(|(backend, probe)| Some((backend, probe?))).collect();
    let taken = working.iter().find(|(backend, _)| chosen.is_none_or(|chosen| chosen == *backend));
    checks.push(match (taken, chosen, working.first()) {
        (Some((backend, probe)), ..) => choice(*backend, probe, chosen.is_some()),
        (None, Some(chosen), Some((other, _))) => {
            Check::new(Status::Fail, "backend", format!("{chosen} is asked for, and does not work"))
                .so(format!("drop --backend and AGENT_TRACE_BACKEND, and `auto` takes {other}"))
        }
        (None, ..) => Check::new(Status::Fail, "backend", "neither works")
            .so("no command will be started; a container must allow seccomp or ptrace, and process_vm_readv"),
    });
    if let Some((Backend::Notify, probe)) = taken {
        checks.push(sync_wake_up(probe));
    }
    taken.cloned()
}

fn availability(name: &'static str, probe: &Result<Probe, LaunchError>) -> Check {
    let reason = match probe {
        Ok(probe) => return Check::new(Status::Ok, name, format!("held and refused a test call ({})", probe.method)),
        Err(LaunchError::Unavailable(reasons)) => reasons.iter().map(|(_, reason)| reason.as_str()).collect(),
        Err(error) => error.to_string(),
    };
    Check::new(Status::Warn, name, printable(reason))
}

fn choice(backend: Backend, probe: &Probe, is_asked_for: bool) -> Check {
    let found = match backend {
        _ if is_asked_for => format!("{backend}, as --backend or AGENT_TRACE_BACKEND asks"),
        Backend::Notify => "`auto` takes notify, which is faster and lets debuggers work".into(),
        Backend::Ptrace => "`auto` takes ptrace, since notify does not work".into(),
    };
    let cost = if probe.stops_every_call { "every system call is slowed, and " } else { "" };
    match backend {
        Backend::Notify => Check::new(Status::Ok, "backend", found),
        Backend::Ptrace => Check::new(Status::Warn, "backend", found)
            .so(format!("the guard is the same, but {cost}strace, gdb and LeakSanitizer fail inside a run")),
    }
}

fn sync_wake_up(probe: &Probe) -> Check {
    match probe.sync_wake_up {
        true => Check::new(Status::Ok, "wake-up", "synchronous: a held call hands its core to the supervisor"),
        false => Check::new(Status::Warn, "wake-up", "not synchronous, which takes Linux 6.6")
            .so("each held call waits for the scheduler, and so takes longer"),
    }
}

pub fn yama() -> Check {
    match fs::read_to_string(YAMA_SCOPE) {
        Ok(scope) => yama_scope(scope.trim()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Check::new(Status::Ok, "yama", "not in this kernel"),
        Err(error) => Check::new(Status::Warn, "yama", format!("cannot read {YAMA_SCOPE}: {error}")),
    }
}

/// Never a failure: whether this user gets past it is for the back ends' trials to say.
fn yama_scope(scope: &str) -> Check {
    let check = |status, who| Check::new(status, "yama", format!("ptrace_scope is {}: {who}", printable(scope)));
    match scope {
        "0" => check(Status::Ok, "no restriction"),
        "1" => check(Status::Ok, "only an ancestor may read a process, and the supervisor is one"),
        "2" => check(Status::Warn, "reading a process takes CAP_SYS_PTRACE")
            .so("without it neither back end works; `sysctl kernel.yama.ptrace_scope=1` is enough"),
        _ => check(Status::Warn, "no process may read another")
            .so("both back ends need to; set kernel.yama.ptrace_scope to 1, which takes a reboot"),
    }
}

/// Only for root without `CAP_SYS_PTRACE`.
pub fn other_users() -> Option<Check> {
    tracer::lacks_ptrace_capability().then(|| {
        Check::new(Status::Warn, "su", "without CAP_SYS_PTRACE, a process that changes its user is harder to read")
            .so("su, gosu and apt work, but a process that changes only some of its ids has its changes refused; \
             start the container with --cap-add SYS_PTRACE")
    })
}

pub fn io_uring() -> Check {
    match tracer::has_io_uring() {
        true => Check::new(Status::Ok, "io_uring", "available, but its work cannot be seen")
            .so("inside a run it answers ENOSYS, and programs must fall back to plain calls"),
        false => Check::new(Status::Ok, "io_uring", "not available, so a run takes nothing away"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scopes_that_stop_an_ancestor_warn() {
        assert_eq!(
            ["0", "1", "2", "3"].map(|scope| yama_scope(scope).status == Status::Warn),
            [false, false, true, true]
        );
    }
}
