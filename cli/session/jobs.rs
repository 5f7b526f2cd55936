//! Signals and job control: what lets the front stand in for the command.

use std::io;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{getpgrp, getpid};

/// These ask a program to end. It cannot act on one while its call is held.
pub const ENDING: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
const OTHERS: [Signal; 9] = [
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXFSZ,
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGCONT,
    Signal::SIGWINCH,
];

fn relayed() -> SigSet {
    ENDING.into_iter().chain(OTHERS).collect()
}

/// Blocks the signals that are meant for the command, and returns the mask as it was. Blocking leaves dispositions
/// alone, so that what `nohup` ignores reaches the command ignored.
pub fn block_signals() -> io::Result<SigSet> {
    Ok(relayed().thread_swap_mask(SigmaskHow::SIG_BLOCK)?)
}

/// Yields the signals that `block_signals` holds back.
pub fn signal_reader() -> io::Result<SignalFd> {
    reader_of(&relayed())
}

pub fn reader_of(signals: &SigSet) -> io::Result<SignalFd> {
    Ok(SignalFd::with_flags(signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
}

pub fn signal_of(info: &siginfo) -> Option<Signal> {
    Signal::try_from(info.ssi_signo.cast_signed()).ok()
}

/// Lets `signal` have its default effect on this process, or on its whole job. After a stop, returns when continued.
pub fn succumb_to(signal: Signal, whole_job: bool) {
    let _ = if whole_job { killpg(getpgrp(), signal) } else { kill(getpid(), signal) };
    if let Ok(mask) = SigSet::from(signal).thread_swap_mask(SigmaskHow::SIG_UNBLOCK) {
        let _ = mask.thread_set_mask();
    }
}

pub fn is_stopped(pid: i32) -> bool {
    procfs::process::Process::new(pid).and_then(|process| process.stat()).is_ok_and(|stat| "Tt".contains(stat.state))
}
