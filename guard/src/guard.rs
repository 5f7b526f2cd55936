//! What the supervisor calls: with each held call, and at each event of the run.

use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use jiff::Timestamp;
use record::{End, Entry, Exit, Straggler, Syncer, ToolCall, Turn};
use tracer::{HeldCall, Request};

use crate::call::{Key, Line, Reply};
use crate::command::recordable;
use crate::commit::PLAIN_NOTE;
use crate::dispatch::{Dispatcher, answer};
use crate::outcome::Moment;
use crate::pipeline::{Pipeline, Setup};
use crate::reads::Reads;
use crate::servers::{Recorder, Servers};

pub struct Guard {
    reads: Reads,
    servers: Arc<Servers>,
    dispatcher: Arc<Dispatcher>,
}

impl Guard {
    pub fn new(setup: Setup) -> Arc<Self> {
        let (queue, host) = (setup.queue.clone(), Arc::clone(&setup.host));
        let dispatcher = Dispatcher::new(setup);
        let context = dispatcher.pipeline.context();
        let (reads, servers) = (Reads::new(Arc::clone(context)), Servers::new(Arc::clone(context), queue, host));
        Arc::new(Self { reads, servers, dispatcher })
    }

    /// Answers the call, now or later. Never waits for git, a large copy or a person. Any thread may call it.
    pub fn call(self: &Arc<Self>, call: HeldCall) {
        if self.reads.is_ordinary(&call) {
            return answer(call, Reply::Allow);
        }
        match call.request() {
            Request::Sync => return self.dispatcher.release_once_synced(call),
            Request::Connect { .. } => return self.servers.connect(call, Arc::<Self>::clone(self)),
            Request::Listen { .. } => {
                self.pipeline().confirm_shown();
                self.servers.listens(&call);
            }
            _ => {}
        }
        self.dispatcher.call(call);
    }

    pub fn syncer(&self) -> &Syncer {
        &self.dispatcher.syncer
    }

    /// Records the state of what changed, and the command's exit.
    pub fn command_exited(&self, status: i32, left_running: Vec<i32>) {
        self.pipeline().confirm_all(if left_running.is_empty() { Moment::AllGone } else { Moment::Checkpoint });
        let straggler = |pid: i32| {
            let argv = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
            let words = argv.split(|&byte| byte == 0).filter(|word| !word.is_empty());
            let argv: Vec<_> = words.map(|word| OsStringExt::from_vec(word.to_vec())).collect();
            Some(Straggler { pid, argv: recordable(&argv) })
        };
        let mut left_running: Vec<_> = left_running.into_iter().filter_map(straggler).collect();
        // git's maintenance ends by itself, with all that it starts.
        let tidying: Vec<_> = left_running.iter().filter(|it| it.is_git_maintenance()).map(|it| it.pid).collect();
        left_running.retain(|it| !tidying.iter().any(|&git| git == it.pid || tracer::descends_from(it.pid, git)));
        self.pipeline().committer().write(Entry::Exit(Exit { time: Timestamp::now(), status, left_running }));
    }

    /// Closes the record, once the last process has ended.
    pub fn finish(&self) {
        let pipeline = self.pipeline();
        self.servers.drain();
        pipeline.confirm_all(Moment::AllGone);
        self.dispatcher.finish();
        pipeline.backups().drop_unneeded();
        pipeline.committer().write(Entry::End(End { time: Timestamp::now() }));
        pipeline.backups().finish();
    }

    /// Holds every change until `resume`, and brings the journal up to date with the disk.
    pub fn pause(&self) {
        self.pipeline().outcomes().pause();
        self.pipeline().backups().ahead().cancel();
        self.pipeline().confirm_all(Moment::Checkpoint);
    }

    pub fn resume(&self) {
        self.pipeline().outcomes().resume();
        self.dispatcher.wake(&Key::Pause);
    }

    pub fn policy(&self) -> &policy::Policy {
        &self.pipeline().context().policy
    }

    /// Records something that the summary must tell.
    pub fn note(&self, text: String) {
        self.dispatcher.note(text);
    }

    /// Records an agent's tool call. At its end, returns the lines for the model, for which it may wait for git.
    pub fn hook(&self, event: ToolCall) -> Vec<String> {
        let (has_ended, id, committer) = (event.ended, event.id.clone(), self.pipeline().committer());
        let mut lines = committer.tool_call(event);
        if has_ended {
            let (at_risk, run) = committer.take_files_at_risk();
            let note = at_risk.note(self.pipeline().context(), &run, id.as_deref());
            lines.extend(note.map(|note| format!("{PLAIN_NOTE}{note}")));
        }
        lines
    }

    /// Records the start of a turn. Returns the lines for the model.
    pub fn turn(&self, turn: Turn) -> Vec<String> {
        self.pipeline().confirm_all(Moment::Tick);
        self.pipeline().backups().start_turn();
        self.pipeline().committer().turn(turn)
    }

    pub fn tell_model(&self, note: &str) {
        self.pipeline().committer().tell_model(note);
    }

    fn pipeline(&self) -> &Pipeline {
        &self.dispatcher.pipeline
    }
}

impl Recorder for Guard {
    fn record(&self, line: Line, is_allowed: bool) {
        let committer = self.pipeline().committer();
        if is_allowed { committer.record(line) } else { committer.refuse(line) }
    }

    fn note(&self, text: String) {
        Guard::note(self, text);
    }
}
