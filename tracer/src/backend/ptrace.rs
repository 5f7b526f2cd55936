//! The ptrace back end. The launching thread traces the whole tree, and only it may resume a stopped thread.
//!
//! Answers are therefore posted to a mailbox, which that thread empties between waits. Another thread that posts one
//! interrupts the wait with a signal, and repeats it until the tracer wakes, as the first may land just before the wait.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Answer, Channel, CommandEvent, Method, Sink, Trap};
use crate::memory::Memory;
use crate::path::Stat;
use crate::sys::ptrace::{self, Registers, Resume, SYSCALL_STOP, SyscallStop};
use crate::sys::signal::Waker;
use crate::table::{Abi, Syscall};
use crate::users::IdChange;
use crate::{lock, proc, sys};

const WAKE_AGAIN_AFTER: Duration = Duration::from_micros(500);
/// How far below the stack pointer a path is written: clear of x86-64's 128-byte red zone.
const SCRATCH_DEPTH: u64 = 256;

pub(crate) struct Mailbox {
    state: Mutex<MailboxState>,
    woke: Condvar,
    waker: Waker,
}

#[derive(Default)]
struct MailboxState {
    /// The id of each thread's unanswered call.
    held: FxHashMap<i32, u64>,
    answers: Vec<(Trap, Answer)>,
    tracer_sleeps: bool,
}

impl Channel for Mailbox {
    fn is_waiting(&self, trap: &Trap) -> bool {
        lock(&self.state).held.get(&trap.thread) == Some(&trap.id)
    }

    fn answer(&self, trap: &Trap, answer: Answer) {
        let mut state = lock(&self.state);
        state.answers.push((*trap, answer));
        while state.tracer_sleeps && !state.answers.is_empty() {
            self.waker.wake();
            state = self.woke.wait_timeout(state, WAKE_AGAIN_AFTER).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// Work left for the moment when a thread's call returns.
enum AtExit {
    SetResult(i64),
    IdChange(IdChange),
    /// Puts back the arguments of a call that was replaced. The file must stay open until then.
    Restore {
        registers: Box<Registers>,
        _file: OwnedFd,
    },
}

pub(crate) enum Event {
    Trap(Trap),
    Command(CommandEvent),
}

pub(crate) struct Tracer {
    mailbox: Arc<Mailbox>,
    plain_stops: bool,
    /// `None` once it has ended, since its pid may be used again.
    command: Option<i32>,
    command_is_stopped: bool,
    at_exit: FxHashMap<i32, AtExit>,
    traps: u64,
}

impl Tracer {
    /// Starts tracing a child of this thread, and all that it will start.
    pub fn seize(command: i32, method: Method) -> io::Result<Tracer> {
        let mailbox = Mailbox { state: Mutex::default(), woke: Condvar::new(), waker: Waker::for_this_thread() };
        ptrace::seize(command)?;
        Ok(Tracer {
            mailbox: Arc::new(mailbox),
            plain_stops: method == Method::PlainStops,
            command: Some(command),
            command_is_stopped: false,
            at_exit: FxHashMap::default(),
            traps: 0,
        })
    }

    pub fn mailbox(&self) -> Arc<Mailbox> {
        Arc::clone(&self.mailbox)
    }

    /// Returns when the last descendant has ended.
    pub fn run(mut self, sink: &dyn Sink) -> io::Result<()> {
        self.mailbox.waker.arm()?;
        while let Some(event) = self.next_event(-1)? {
            match event {
                Event::Trap(trap) => sink.trap(trap),
                Event::Command(event) => sink.command(event),
            }
        }
        Ok(())
    }

    /// Keeps the threads that `waitpid(whom)` covers going until there is news. `None` if none is left.
    pub fn next_event(&mut self, whom: i32) -> io::Result<Option<Event>> {
        loop {
            self.deliver_answers_then_sleep();
            let waited = sys::process::wait(whom, 0);
            self.wake_up();
            match waited {
                Ok((thread, status)) => {
                    if let Some(event) = self.on_status(thread, status) {
                        return Ok(Some(event));
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    fn deliver_answers_then_sleep(&mut self) {
        loop {
            let mut state = lock(&self.mailbox.state);
            let Some((trap, answer)) = state.answers.pop() else {
                state.tracer_sleeps = true;
                return;
            };
            if state.held.get(&trap.thread) == Some(&trap.id) {
                state.held.remove(&trap.thread);
                drop(state);
                let delivered = self.prepare(&trap, answer).and_then(|()| self.resume(trap.thread, 0));
                end_if_stuck(trap.thread, delivered);
            }
        }
    }

    fn wake_up(&self) {
        let mut state = lock(&self.mailbox.state);
        state.tracer_sleeps = false;
        if !state.answers.is_empty() {
            self.mailbox.woke.notify_all();
        }
    }

    fn on_status(&mut self, thread: i32, status: i32) -> Option<Event> {
        if !libc::WIFSTOPPED(status) {
            self.forget(thread);
            let ended = self.command.take_if(|command| *command == thread);
            return ended.map(|_| Event::Command(CommandEvent::from_wait_status(status)));
        }
        let handled = match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) | (0, SYSCALL_STOP) => self.on_syscall(thread),
            (libc::PTRACE_EVENT_STOP, signal) => self.on_job_control(thread, signal),
            (libc::PTRACE_EVENT_EXEC, _) => {
                // A thread that execs takes over the leader's id, and the leader vanishes without a report.
                self.forget(thread);
                self.resume(thread, 0).map(|()| None)
            }
            (0, signal) => self.resume(thread, signal).map(|()| None),
            _ => self.resume(thread, 0).map(|()| None),
        };
        end_if_stuck(thread, handled).flatten()
    }

    fn on_syscall(&mut self, thread: i32) -> io::Result<Option<Event>> {
        let trap = match ptrace::syscall_stop(thread)? {
            // A filter of the program's own asks for a tracer. With plain stops the call has been judged already.
            SyscallStop::Entry { by_filter: true, .. } if self.plain_stops => None,
            SyscallStop::Entry { arch, number, args, .. } => {
                self.traps += 1;
                Trap::new(self.traps, thread, arch, number, args)
            }
            SyscallStop::Exit { result } => {
                match self.at_exit.remove(&thread) {
                    Some(AtExit::SetResult(result)) => Registers::of(thread)?.return_with(thread, result)?,
                    Some(AtExit::Restore { registers, .. }) => registers.return_with(thread, result)?,
                    Some(AtExit::IdChange(step)) => {
                        self.at_exit.extend(step.on_exit(thread, result)?.map(|next| (thread, AtExit::IdChange(next))));
                    }
                    None => {}
                }
                None
            }
        };
        let Some(trap) = trap else { return self.resume(thread, 0).map(|()| None) };
        lock(&self.mailbox.state).held.insert(thread, trap.id);
        Ok(Some(Event::Trap(trap)))
    }

    /// A stop signal means that the process stops. `SIGTRAP` comes when it continues, and from each new thread.
    fn on_job_control(&mut self, thread: i32, signal: i32) -> io::Result<Option<Event>> {
        let stops = signal != libc::SIGTRAP;
        if stops { ptrace::resume(thread, Resume::Listen, 0) } else { self.resume(thread, 0) }?;
        if self.command != Some(thread) || stops == self.command_is_stopped {
            return Ok(None);
        }
        self.command_is_stopped = stops;
        Ok(Some(Event::Command(if stops { CommandEvent::Stopped(signal) } else { CommandEvent::Continued })))
    }

    /// Sets the thread's registers so that, once resumed, it gets this answer.
    fn prepare(&mut self, trap: &Trap, answer: Answer) -> io::Result<()> {
        let result = match answer {
            Answer::Allow => return Ok(()),
            Answer::AllowIdChange => {
                self.at_exit.insert(trap.thread, AtExit::IdChange(IdChange::Released));
                return Ok(());
            }
            Answer::Fail(errno) => -i64::from(errno),
            Answer::Succeed => 0,
            Answer::Open { file, flags } => match self.redirect_open(trap, file, flags) {
                Ok(()) => return Ok(()),
                Err(error) => return self.prepare(trap, Answer::failure(&error)),
            },
        };
        if self.plain_stops {
            // Filters run after this stop, and may put their own error on the skipped call.
            self.at_exit.insert(trap.thread, AtExit::SetResult(result));
        }
        Registers::of(trap.thread)?.skip_call(trap.thread, result)
    }

    /// Replaces the call with an open of the supervisor's descriptor through `/proc`. A caller that cannot see the
    /// supervisor there gets `/dev/null`.
    fn redirect_open(&mut self, trap: &Trap, file: OwnedFd, flags: i32) -> io::Result<()> {
        let link = format!("/proc/{}/fd/{}", proc::own_pid(), file.as_raw_fd());
        let identity = |path: &str| Some(Stat::of(path.as_ref()).ok()??.identity());
        let is_visible = identity(&format!("/proc/{}/root{link}", trap.thread)) == identity(&link);
        let path = if is_visible { link + "\0" } else { "/dev/null\0".to_owned() };

        let registers = Box::new(Registers::of(trap.thread)?);
        let address = registers.stack_pointer().wrapping_sub(SCRATCH_DEPTH);
        if trap.abi == Abi::I386 && address > u32::MAX.into() {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        Memory(trap.thread).write(address, path.as_bytes())?;
        let openat = Syscall::named("openat").and_then(|row| row.number(trap.abi)).ok_or(io::ErrorKind::Unsupported)?;
        registers.replace_call(trap.thread, trap.abi, openat, [libc::AT_FDCWD as u64, address, flags as u64])?;
        self.at_exit.insert(trap.thread, AtExit::Restore { registers, _file: file });
        Ok(())
    }

    fn resume(&self, thread: i32, signal: i32) -> io::Result<()> {
        let stop_again = self.plain_stops || self.at_exit.contains_key(&thread);
        ptrace::resume(thread, if stop_again { Resume::ToSyscall } else { Resume::Freely }, signal)
    }

    fn forget(&mut self, thread: i32) {
        lock(&self.mailbox.state).held.remove(&thread);
        self.at_exit.remove(&thread);
    }
}

/// A thread that can be neither inspected nor answered must not go on. `ESRCH` means that it is dying already.
fn end_if_stuck<T>(thread: i32, outcome: io::Result<T>) -> Option<T> {
    if outcome.as_ref().is_err_and(|error| error.raw_os_error() != Some(libc::ESRCH)) {
        let _ = sys::signal::send(thread, libc::SIGKILL);
    }
    outcome.ok()
}
