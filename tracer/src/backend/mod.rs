//! The two ways of stopping a call in the kernel, behind one vocabulary.

mod contention;
pub(crate) mod notify;
pub(crate) mod ptrace;
pub(crate) mod receivers;

use std::io;
use std::os::fd::OwnedFd;

use crate::table::Abi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Notify,
    Ptrace,
}

impl std::fmt::Display for Backend {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(match self {
            Backend::Notify => "notify",
            Backend::Ptrace => "ptrace",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Notify,
    /// ptrace, stopping where the filter says.
    FilteredStops,
    /// ptrace, stopping at every call. These stops come before any filter, so no outer listener hides them.
    PlainStops,
}

impl Method {
    pub fn backend(self) -> Backend {
        if self == Method::Notify { Backend::Notify } else { Backend::Ptrace }
    }
}

/// What became of the command itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandEvent {
    /// By this signal.
    Stopped(i32),
    Continued,
    Exited(i32),
    /// By this signal.
    Killed(i32),
}

impl CommandEvent {
    pub(crate) fn from_wait_status(status: i32) -> CommandEvent {
        if libc::WIFEXITED(status) {
            CommandEvent::Exited(libc::WEXITSTATUS(status))
        } else if libc::WIFSIGNALED(status) {
            CommandEvent::Killed(libc::WTERMSIG(status))
        } else if libc::WIFSTOPPED(status) {
            CommandEvent::Stopped(libc::WSTOPSIG(status))
        } else {
            CommandEvent::Continued
        }
    }

    /// The status that a shell would report, if the command has ended.
    pub fn exit_status(self) -> Option<i32> {
        match self {
            CommandEvent::Exited(status) => Some(status),
            CommandEvent::Killed(signal) => Some(128 + signal),
            CommandEvent::Stopped(_) | CommandEvent::Continued => None,
        }
    }
}

/// A stopped call, as the kernel gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trap {
    /// The back end's name for it.
    pub id: u64,
    pub thread: i32,
    pub abi: Abi,
    pub number: u32,
    pub args: [u64; 6],
}

impl Trap {
    /// `None` for an ABI that the table lacks. The filter fails all calls of those.
    pub fn new(id: u64, thread: i32, arch: u32, number: u32, args: [u64; 6]) -> Option<Trap> {
        let abi = Abi::from_audit_arch(arch)?;
        // `int 0x80` from 64-bit code shows whole registers, of which the kernel uses the low halves.
        let args = if abi == Abi::I386 { args.map(|word| u64::from(word as u32)) } else { args };
        Some(Trap { id, thread, abi, number, args })
    }
}

pub(crate) enum Answer {
    Allow,
    /// Allow, and follow up with an [`IdChange`](crate::users::IdChange). The listener alone cannot do that.
    AllowIdChange,
    Fail(i32),
    /// Return 0 and do nothing.
    Succeed,
    /// Return a new descriptor for this file.
    Open {
        file: OwnedFd,
        flags: i32,
    },
}

impl Answer {
    pub fn failure(error: &io::Error) -> Answer {
        Answer::Fail(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// The way back to a stopped call, from any thread.
pub(crate) trait Channel: Send + Sync {
    fn is_waiting(&self, trap: &Trap) -> bool;
    /// Does nothing if the caller has gone.
    fn answer(&self, trap: &Trap, answer: Answer);
}

/// Where a back end delivers what happens.
pub(crate) trait Sink: Send + Sync {
    fn trap(&self, trap: Trap);
    fn command(&self, event: CommandEvent);
}
