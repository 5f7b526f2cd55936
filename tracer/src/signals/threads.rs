//! The seized threads, and what is done at each of their stops.
//!
//! A ptrace request on a stopped thread fails only if the thread has been killed, and its exit is then reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::replay::{Replay, STAND_IN};
use super::status;
use crate::backend::notify::Listener;
use crate::backend::{Answer, Channel, CommandEvent, Trap};
use crate::filter::TrappedCalls;
use crate::proc;
use crate::sys::ptrace::{self, Resume, SYSCALL_STOP, SyscallStop};
use crate::users::{self, IdChange};

/// The kernel's `ERESTARTNOINTR`. Only for a thread with a signal or a stop pending: any other would see the number.
const START_AGAIN: Answer = Answer::Fail(513);
/// How long a debugger has to attach, once its call has been released.
const LEFT_ALONE_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Seized {
    replay: Option<Replay>,
    /// Its latest call, until that is known to have been answered.
    call: Option<Trap>,
    /// It is let go at its next stop outside a replay.
    is_leaving: bool,
    /// The `ptrace` calls that wait for that.
    debuggers: Vec<Trap>,
    /// It has been sent back to make a call that changes its ids again, this time with stops at its calls.
    repeats_id_change: bool,
    id_change: Option<IdChange>,
}

pub(super) struct Threads {
    listener: Arc<Listener>,
    trapped: TrappedCalls,
    seized: FxHashMap<i32, Seized>,
    /// Threads that a debugger is about to attach to, and since when.
    left_alone: FxHashMap<i32, Instant>,
    /// `None` once it has ended, since its pid may be used again.
    command: Option<i32>,
    command_is_stopped: bool,
}

impl Threads {
    pub fn new(listener: Arc<Listener>, command: i32, trapped: TrappedCalls) -> Threads {
        let (seized, left_alone) = Default::default();
        Threads { listener, trapped, seized, left_alone, command: Some(command), command_is_stopped: false }
    }

    pub fn is_seized(&self, thread: i32) -> bool {
        self.seized.contains_key(&thread)
    }

    /// Returns whether the caller is seized.
    pub fn note_call(&mut self, trap: &Trap) -> bool {
        let Some(seized) = self.seized.get_mut(&trap.thread) else { return false };
        seized.call = Some(*trap);
        if let Some(replay) = &mut seized.replay {
            replay.on_receipt(trap.thread);
        }
        true
    }

    /// A thread that may not be traced, or has a debugger already, runs on as it is.
    pub fn seize_process(&mut self, caller: i32) {
        let _ids = users::borrow_ids(caller);
        // A thread may start another before its own turn comes.
        while status::threads_of(caller).filter(|&thread| self.seize(thread)).count() > 1 {}
    }

    fn seize(&mut self, thread: i32) -> bool {
        let is_wanted = self.left_alone.get(&thread).is_some_and(|since| since.elapsed() < LEFT_ALONE_FOR);
        let is_new = !is_wanted && !self.is_seized(thread) && ptrace::seize_for_signals(thread).is_ok();
        if is_new {
            self.seized.insert(thread, Seized::default());
        }
        is_new
    }

    /// Returns the call's answer. A thread can be told to stop at a call's exit only while it is stopped before it.
    pub fn follow_id_change(&mut self, thread: i32) -> Answer {
        if !self.is_seized(thread) {
            self.seize_process(thread);
        }
        let Some(seized) = self.seized.get_mut(&thread) else { return Answer::Allow };
        if std::mem::take(&mut seized.repeats_id_change) {
            seized.id_change = Some(IdChange::Released);
            return Answer::Allow;
        }
        seized.repeats_id_change = ptrace::interrupt(thread).is_ok();
        if seized.repeats_id_change { START_AGAIN } else { Answer::Allow }
    }

    /// Frees `target` for the debugger that makes this call. Returns the call's answer, unless that has to wait.
    pub fn give_up(&mut self, target: i32, debugger: Trap) -> Option<Answer> {
        // A zombie would never stop. The interrupt fails unless the thread is ours, which a new one is before it reports.
        if proc::stat(target).is_ok_and(|stat| stat.state == 'Z') || ptrace::interrupt(target).is_err() {
            self.leave_alone(target);
            return Some(Answer::Allow);
        }
        let seized = self.seized.entry(target).or_default();
        seized.is_leaving = true;
        if target == debugger.thread {
            // It cannot stop while its call is held.
            return Some(START_AGAIN);
        }
        seized.debuggers.push(debugger);
        None
    }

    fn leave_alone(&mut self, thread: i32) {
        self.left_alone.retain(|_, since| since.elapsed() < LEFT_ALONE_FOR);
        self.left_alone.insert(thread, Instant::now());
    }

    /// A fatal signal ends an untraced thread at once, but a traced one only when its held call returns. Makes such
    /// calls return, and says whether others are still held.
    pub fn end_calls_of_dying(&mut self) -> bool {
        let mut any_held = false;
        for (&thread, seized) in &mut self.seized {
            seized.call = seized.call.filter(|call| self.listener.is_waiting(call));
            let Some(call) = &seized.call else { continue };
            any_held = true;
            let blocked = seized.replay.as_ref().map(|replay| replay.mask | status::bit(STAND_IN));
            if status::has_fatal_signal(thread, blocked) {
                self.listener.answer(call, Answer::Fail(libc::EINTR));
            }
        }
        any_held
    }

    /// With `WCONTINUED`, a tracer takes the news from its tracees' parents. So it is used only when it has to be.
    pub fn wait_flags(&self) -> i32 {
        let may_continue = self.command_is_stopped && self.command.is_some_and(|command| !self.is_seized(command));
        libc::WUNTRACED | if may_continue { libc::WCONTINUED } else { 0 }
    }

    /// Takes what `waitpid` says of a seized thread or a child.
    pub fn on_status(&mut self, thread: i32, status: i32) -> Option<CommandEvent> {
        let (ptrace_event, signal) = (status >> 16, libc::WSTOPSIG(status));
        let event = if libc::WIFSTOPPED(status) && (ptrace_event != 0 || self.is_seized(thread)) {
            // A stop signal means that the process stops. `SIGTRAP` comes when it continues, and from each new thread.
            let stops = ptrace_event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
            self.on_stop(thread, ptrace_event, signal, stops);
            if ptrace_event != libc::PTRACE_EVENT_STOP || stops == self.command_is_stopped {
                return None;
            }
            if stops { CommandEvent::Stopped(signal) } else { CommandEvent::Continued }
        } else {
            CommandEvent::from_wait_status(status)
        };
        let has_ended = event.exit_status().is_some();
        if has_ended {
            self.forget(thread);
        }
        if self.command != Some(thread) {
            return None;
        }
        self.command = self.command.filter(|_| !has_ended);
        self.command_is_stopped = matches!(event, CommandEvent::Stopped(_));
        Some(event)
    }

    fn on_stop(&mut self, thread: i32, ptrace_event: i32, signal: i32, stays_stopped: bool) {
        if ptrace_event == libc::PTRACE_EVENT_EXEC {
            self.on_exec(thread);
        }
        let seized = self.seized.entry(thread).or_default();
        if signal == SYSCALL_STOP
            && let Ok(SyscallStop::Exit { result }) = ptrace::syscall_stop(thread)
        {
            seized.id_change = seized.id_change.take().and_then(|step| step.on_exit(thread, result).ok()?);
        }
        let signal = if ptrace_event != 0
            || signal == SYSCALL_STOP
            || signal == STAND_IN && seized.replay.as_mut().is_some_and(|replay| replay.repeats(thread))
        {
            0
        } else if let Some(replay) = seized.replay.take_if(|_| signal == STAND_IN) {
            replay.finish(thread)
        } else if seized.replay.is_none()
            && let Ok(Some(replay)) = Replay::start(thread, signal, &self.trapped)
        {
            seized.replay = Some(replay);
            0
        } else {
            signal
        };
        if seized.is_leaving && seized.replay.is_none() && seized.id_change.is_none() {
            let _ = ptrace::resume(thread, Resume::Detach, signal);
            self.forget(thread);
        } else {
            let stops_at_calls = seized.repeats_id_change || seized.id_change.is_some();
            let how = if stops_at_calls { Resume::ToSyscall } else { Resume::Freely };
            let _ = ptrace::resume(thread, if stays_stopped { Resume::Listen } else { how }, signal);
        }
    }

    /// A thread that execs takes over the leader's id, and the leader vanishes without a report.
    fn on_exec(&mut self, leader: i32) {
        let former = ptrace::former_id(leader).unwrap_or(leader);
        let seized = self.seized.remove(&former).unwrap_or_default();
        self.forget(leader);
        self.seized.insert(leader, Seized { is_leaving: true, ..seized });
    }

    fn forget(&mut self, thread: i32) {
        for debugger in self.seized.remove(&thread).map(|seized| seized.debuggers).unwrap_or_default() {
            self.leave_alone(thread);
            self.listener.answer(&debugger, Answer::Allow);
        }
    }
}
