//! Keeps signals from failing trapped calls with `EINTR` on the notify back end.
//!
//! A call's wait is interruptible until the supervisor has received it, and no kernel flag changes that. So a process
//! that installs a handler without `SA_RESTART` is seized with ptrace, for its signals only, and a call that such a
//! signal cuts short is made again (see [`replay`]). New threads and forks are seized by the kernel. A thread is let go
//! when it execs, which resets its handlers, and when a debugger in the run wants it.
//!
//! Only the launching thread may use ptrace, so the receiving thread posts jobs for it.

mod replay;
mod status;
mod threads;

use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use self::threads::Threads;
use crate::backend::notify::{Listener, Reaper};
use crate::backend::{Answer, Channel, CommandEvent, Trap};
use crate::filter::TrappedCalls;
use crate::memory::Memory;
use crate::sys::signal::Waker;
use crate::{lock, sys};

const CHECK_EVERY: Duration = Duration::from_millis(25);

/// A call that waits for the launching thread.
enum Job {
    Seize(Trap),
    /// The call attaches a debugger to this thread.
    Yield(Trap, i32),
    ChangeIds(Trap),
}

struct State {
    threads: Threads,
    jobs: Vec<Job>,
    tracer_sleeps: bool,
}

pub(crate) struct SignalTracer {
    listener: Arc<Listener>,
    state: Mutex<State>,
    waker: Waker,
    /// Started by the first job.
    watcher: OnceLock<Option<Thread>>,
}

impl SignalTracer {
    /// Call this on the launching thread.
    pub fn new(listener: Arc<Listener>, command: i32, trapped: TrappedCalls) -> SignalTracer {
        let threads = Threads::new(Arc::clone(&listener), command, trapped);
        let state = Mutex::new(State { threads, jobs: Vec::new(), tracer_sleeps: false });
        SignalTracer { listener, state, waker: Waker::for_this_thread(), watcher: OnceLock::new() }
    }

    /// Answers an `rt_sigaction`.
    pub fn on_sigaction(self: &Arc<Self>, trap: Trap) {
        let is_seized = lock(&self.state).threads.is_seized(trap.thread);
        if !is_seized && installs_interrupting_handler(&trap) {
            self.post(Job::Seize(trap));
        } else {
            self.listener.answer(&trap, Answer::Allow);
        }
    }

    /// Answers a `ptrace` that attaches.
    pub fn on_ptrace(self: &Arc<Self>, trap: Trap) {
        let is_traceme = trap.args[0] as i32 == libc::PTRACE_TRACEME as i32;
        match if is_traceme { Some(trap.thread) } else { status::thread_known_to(trap.thread, trap.args[1] as i32) } {
            Some(target) => self.post(Job::Yield(trap, target)),
            None => self.listener.answer(&trap, Answer::Allow),
        }
    }

    /// Answers a call that needs an [`IdChange`](crate::users::IdChange).
    pub fn on_id_change(self: &Arc<Self>, trap: Trap) {
        self.post(Job::ChangeIds(trap));
    }

    /// Returns the flags to wait with.
    fn do_jobs_then_sleep(&self) -> i32 {
        loop {
            let mut state = lock(&self.state);
            let answer = match state.jobs.pop() {
                Some(Job::Seize(trap)) => {
                    // Only while the call waits is its thread id sure to be the caller's.
                    if self.listener.is_waiting(&trap) {
                        state.threads.seize_process(trap.thread);
                    }
                    Some((trap, Answer::Allow))
                }
                Some(Job::Yield(trap, target)) => state.threads.give_up(target, trap).map(|answer| (trap, answer)),
                Some(Job::ChangeIds(trap)) => {
                    self.listener.is_waiting(&trap).then(|| (trap, state.threads.follow_id_change(trap.thread)))
                }
                None => {
                    state.tracer_sleeps = true;
                    return state.threads.wait_flags();
                }
            };
            // An answer hands this core to the caller, whose next call needs the lock.
            drop(state);
            if let Some((trap, answer)) = answer {
                self.listener.answer(&trap, answer);
            }
        }
    }

    fn post(self: &Arc<Self>, job: Job) {
        let Some(watcher) = self.watcher.get_or_init(|| self.start_watcher()) else {
            // Nothing has been seized, and nothing will be.
            let (Job::Seize(trap) | Job::Yield(trap, _) | Job::ChangeIds(trap)) = job;
            return self.listener.answer(&trap, Answer::Allow);
        };
        lock(&self.state).jobs.push(job);
        self.wake_for_jobs();
        watcher.unpark();
    }

    /// Returns whether there are any.
    fn wake_for_jobs(&self) -> bool {
        let state = lock(&self.state);
        let (has_jobs, sleeps) = (!state.jobs.is_empty(), state.tracer_sleeps);
        drop(state);
        if has_jobs && sleeps {
            self.waker.wake();
        }
        has_jobs
    }

    /// While calls wait, the watcher repeats a wake-up that landed just before the tracer's wait, and looks out for
    /// fatal signals.
    fn start_watcher(self: &Arc<Self>) -> Option<Thread> {
        let tracer = Arc::downgrade(self);
        let watch = move || {
            loop {
                std::thread::sleep(CHECK_EVERY);
                let Some(tracer) = tracer.upgrade() else { return };
                let has_jobs = tracer.wake_for_jobs();
                let has_held_calls = lock(&tracer.state).threads.end_calls_of_dying();
                drop(tracer);
                if !has_jobs && !has_held_calls {
                    std::thread::park();
                }
            }
        };
        Some(std::thread::Builder::new().name("watcher".into()).spawn(watch).ok()?.thread().clone())
    }
}

impl Reaper for SignalTracer {
    fn on_receipt(&self, trap: &Trap) {
        if lock(&self.state).threads.note_call(trap)
            && let Some(Some(watcher)) = self.watcher.get()
        {
            watcher.unpark();
        }
    }

    fn reap_all(&self, report: &dyn Fn(CommandEvent)) -> io::Result<()> {
        self.waker.arm()?;
        loop {
            let flags = self.do_jobs_then_sleep();
            let waited = sys::process::wait(-1, flags);
            let mut state = lock(&self.state);
            state.tracer_sleeps = false;
            let event = match waited {
                Ok((thread, status)) => state.threads.on_status(thread, status),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => None,
                Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(()),
                Err(error) => return Err(error),
            };
            drop(state);
            if let Some(event) = event {
                report(event);
            }
        }
    }
}

fn installs_interrupting_handler(trap: &Trap) -> bool {
    // The kernel's `sigaction` starts with the handler and the flags, a word each.
    let size = trap.abi.pointer_size();
    let mut action = [0; 16];
    if Memory(trap.thread).read(trap.args[1], &mut action[..2 * size]).is_err() {
        return false;
    }
    let [handler, flags] = [0, size].map(|start| crate::memory::little_endian(&action[start..start + size]));
    let has = |flag: i32| flags as i32 & flag != 0;
    // Such a handler tidies up and dies of the signal. Every Node process has one.
    let is_last_words = has(libc::SA_RESETHAND) && matches!(trap.args[0] as i32, libc::SIGINT | libc::SIGTERM);
    handler > libc::SIG_IGN as u64 && !has(libc::SA_RESTART) && !is_last_words
}
