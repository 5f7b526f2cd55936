//! The little that must be known of the records before the one to go back to.

use git::layout::is_lock;
use jiff::{SignedDuration, Timestamp};
use policy::Op;
use record::replay::Marks;
use record::{Call, Entry, FileId, State, Text};
use rustc_hash::FxHashMap;

use crate::scope::Scope;

/// File times lag the clock by up to a tick.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(10);

#[derive(Default)]
pub(super) struct Earlier {
    /// By seq, a create or write that awaits its outcome: its path and its process.
    opening: FxHashMap<u64, (Text, u64)>,
    open: FxHashMap<FileId, Text>,
    pub written_later: Vec<Text>,
    /// For a window: the process that last wrote each file.
    writers: FxHashMap<FileId, u64>,
    /// The calls that took the locks which git holds. With no git to release them, they would stop all work there.
    git_locks: Vec<Call>,
}

impl Earlier {
    pub fn follow(&mut self, entry: &Entry, since: Option<Timestamp>, scope: &Scope) {
        match entry {
            Entry::Call(call) => {
                if since.is_none() && call.is_released_change() && is_lock(call.path.as_path()) {
                    match call.op {
                        Op::Create if call.git => self.git_locks.push(Call::clone(call)),
                        Op::Delete | Op::Rename => self.git_locks.retain(|lock| lock.path != call.path),
                        _ => {}
                    }
                }
                if matches!(call.op, Op::Create | Op::Write) && (since.is_none() || scope.calls.is_some()) {
                    self.opening.insert(call.seq, (call.path.clone(), call.process));
                }
                for state in call.before.iter().chain(&call.replaced) {
                    self.see(state, since);
                }
            }
            Entry::Outcome(outcome) => {
                self.git_locks.retain(|lock| outcome.done || lock.seq != outcome.seq);
                let Some(((path, process), after)) = self.opening.remove(&outcome.seq).zip(outcome.after.as_ref())
                else {
                    return;
                };
                if scope.calls.is_some() {
                    self.writers.insert(after.id, process);
                } else if after.open {
                    self.open.insert(after.id, path);
                }
            }
            // A file that outlasts a prompt or a tool call is no temporary one.
            Entry::Turn(_) | Entry::ToolCall(_) if scope.calls.is_some() => {
                self.opening.clear();
                self.writers.clear();
            }
            Entry::Closed(closed) => self.see(&State { open: false, ..closed.after.clone() }, since),
            _ => {}
        }
    }

    pub fn take_git_locks(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.git_locks)
    }

    fn see(&mut self, state: &State, since: Option<Timestamp>) {
        if state.open && since.is_none() {
            return;
        }
        let modified = Timestamp::new(state.mtime.0, state.mtime.1.cast_signed()).unwrap_or(Timestamp::MAX);
        if let Some(path) = self.open.remove(&state.id)
            && since.is_some_and(|since| since.duration_since(modified) < CLOCK_TICK)
            && !is_lock(path.as_path())
        {
            self.written_later.push(path);
        }
    }

    /// A window's calls are marked, but not the temporary name by way of which a program replaced a file.
    pub fn marks(&self, call: &Call, scope: &Scope) -> Marks {
        let is_chosen = scope.calls.as_ref().is_some_and(|calls| calls.contains(&call.seq));
        let is_own_temporary =
            call.before.as_ref().is_some_and(|temporary| self.writers.get(&temporary.id) == Some(&call.process));
        let is_saving = call.op == Op::Rename && call.own && call.replaced.is_some() && is_own_temporary;
        Marks { path: is_chosen && !is_saving, to: is_chosen }
    }
}
