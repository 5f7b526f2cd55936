//! The calls that the filter or the tracer answers without asking the policy.

use fixture::Output;
use libc::{EACCES, EBADF, EBUSY, EFAULT, EINVAL, ENOSYS, EPERM, ESRCH};

use crate::raw::{commands, guarded_under_listener, with_raw};

/// Each sends `SIGWINCH`, which harms nobody, to `$pid`. The `siginfo` says that it is queued.
const SIGNALS: &[(&str, &str)] = &[
    ("kill", "$pid 28"),
    ("tkill", "$pid 28"),
    ("tgkill", "$pid $pid 28"),
    ("rt_sigqueueinfo", "$pid 28 %1c00000000000000ffffffff"),
    ("rt_tgsigqueueinfo", "$pid $pid 28 %1c00000000000000ffffffff"),
    ("pidfd_send_signal", "pidfd:$pid 28 0 0"),
];

/// Calls, and the error that they get under the guard.
const ANSWERED: &[(&str, &str, i32)] = &[
    ("io_uring_setup", "1 %00", ENOSYS),
    ("open_by_handle_at", "-1 0 0", EPERM),
    ("prctl", "4 0", 0),
    ("seccomp", "1 8 0", EBUSY),
    ("seccomp", "1 0 0", EFAULT),
    ("rt_sigaction", "17 %00 0 8", 0),
    // `PTRACE_SEIZE` of a thread that cannot exist.
    ("ptrace", "0x4206 0x7fffffff 0 0", ESRCH),
    // The two requests that delete a btrfs subvolume, and the one that makes one.
    ("ioctl", "99 0x5000940f 0", EACCES),
    ("ioctl", "99 0x5000943f 0", EACCES),
    ("ioctl", "99 0x5000940e 0", EBADF),
    // With `CLONE_THREAD` alone, the flags are invalid.
    ("clone", "0x10000 0", EINVAL),
];

const ANSWERED_WITH_PLAIN_STOPS: &[(&str, &str, i32)] = &[("clone", "0x810000 0", EPERM), ("clone3", "0 0", ENOSYS)];

/// They are given an invalid id. `containers` has them change ids.
const ID_CHANGES: &[&str] =
    &["setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setfsuid", "setfsgid"];

/// Made with null arguments, so that they fail. `hard_cases` has them succeed.
const RELEASED: &[&str] = &[
    "mount",
    "umount",
    "umount2",
    "move_mount",
    "fsmount",
    "open_tree",
    "open_tree_attr",
    "chroot",
    "pivot_root",
    "setns",
];

/// Made on a descriptor that is not open, or with no memory. `sync` cannot be made to fail, and would wait for every disk.
const SYNCS: &[(&str, &str)] = &[
    ("fsync", "99"),
    ("fdatasync", "99"),
    ("syncfs", "99"),
    ("sync_file_range", "99 0 0 0 0 0"),
    ("msync", "0 4096 4"),
    ("pwritev2", "99 0 0 0 0 2"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    let answered = ANSWERED.iter().chain(ANSWERED_WITH_PLAIN_STOPS).map(|(name, ..)| *name);
    // scripts/power-cut makes `sync`.
    let syncs = SYNCS.iter().map(|(name, _)| *name).chain(["sync"]);
    SIGNALS.iter().map(|(name, _)| *name).chain(answered).chain(RELEASED.iter().chain(ID_CHANGES).copied()).chain(syncs)
}

/// Runs the calls as one script, and compares each result.
fn assert_errors<'a>(calls: impl Iterator<Item = (&'a str, &'a str, i32)>, run: impl FnOnce(&str) -> Output) {
    let (mut script, mut expected) = (String::new(), String::new());
    for (name, args, errno) in calls {
        for (abi, command) in commands(name, args) {
            script += &format!("printf '{name} {abi:?} '; {command}\n");
            expected += &format!("{name} {abi:?} {}\n", -errno);
        }
    }
    assert_eq!(run(&script).ok().stdout, expected);
}

#[test]
fn signals_reach_traced_processes_but_neither_supervisor_nor_front() {
    let fixture = with_raw();
    // The fixture makes the front a session leader, and the command stays in that session.
    let front = "$(cut -d' ' -f6 /proc/$$/stat)";
    for (pid, errno) in [("$$", 0), ("$PPID", EPERM), (front, EPERM)] {
        let calls = SIGNALS.iter().map(|&(name, args)| (name, args, errno));
        assert_errors(calls, |script| fixture.guarded(&format!("pid={pid}\n{script}")));
    }
}

#[test]
fn the_filter_answers_some_calls_itself() {
    let fixture = with_raw();
    assert_errors(ANSWERED.iter().copied(), |script| fixture.guarded(script));
    let calls = ANSWERED.iter().chain(ANSWERED_WITH_PLAIN_STOPS).copied();
    assert_errors(calls, |script| guarded_under_listener(&fixture, &[], script));
}

#[test]
fn mount_calls_get_the_kernels_own_answer() {
    let fixture = with_raw();
    let script: String =
        RELEASED.iter().flat_map(|name| commands(name, "0")).map(|(_, command)| command + "\n").collect();
    assert_eq!(fixture.guarded(&script).ok().stdout, fixture.sh(&script).ok().stdout);
}

#[test]
fn id_calls_get_the_kernels_own_answer() {
    let fixture = with_raw();
    let calls = ID_CHANGES.iter().flat_map(|name| commands(name, "-1 -1 -1"));
    let script: String = calls.map(|(_, command)| command + "\n").collect();
    // Root in a user namespace, less the capability, has these calls trapped.
    fixture.write("calls", script);
    let run = |guard| format!("unshare -r setpriv --bounding-set=-sys_ptrace {guard} sh -e calls");
    assert_eq!(fixture.sh(&run("agent-trace --")).ok().stdout, fixture.sh(&run("")).ok().stdout);
}

#[test]
fn sync_calls_get_the_kernels_own_answer() {
    let fixture = with_raw();
    let calls = SYNCS.iter().flat_map(|(name, args)| commands(name, args));
    let script: String = calls.map(|(_, command)| format!("echo more >> notes.md; {command}\n")).collect();
    assert_eq!(fixture.guarded(&script).ok().stdout, fixture.sh(&script).ok().stdout);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn x32_calls_fail() {
    let fixture = with_raw();
    let unlink = 0x4000_0000 + libc::SYS_unlink;
    assert_eq!(fixture.guarded(&format!("raw native {unlink} @notes.md")).ok().stdout, "-38\n");
    assert!(fixture.exists("notes.md"));
}
