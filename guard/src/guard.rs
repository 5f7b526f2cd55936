//! Runs the pipeline under the guard's one lock, parks the calls that must wait, and answers the kernel.
//!
//! Nothing else takes that lock. It is taken by the thread that receives calls, by a worker or the queue's thread when
//! a wait ends, by the timer, and by requests from the control socket.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use jiff::Timestamp;
use record::text::printable;
use record::{Answered, End, Entry, Exit, Straggler, Syncer, ToolCall, Turn};
use rustc_hash::FxHashMap;
use tracer::{Glance, HeldCall, Request};

use crate::approve::Measured;
use crate::call::{BURST, Key, Line, Reply, Substitute};
use crate::command::recordable;
use crate::commit::PLAIN_NOTE;
use crate::context::Context;
use crate::host::{Event, Host};
use crate::jobs::{Job, JobResult};
use crate::key_folders::KeyFolders;
use crate::outcome::Moment;
use crate::pipeline::{Pipeline, Setup};
use crate::pool::Pool;
use crate::questions::{Answer, Choice, QuestionQueue};
use crate::scope::SavedAnswer;
use crate::servers::{Recorder, Servers};
use crate::timer::{Pace, Schedule};

/// Closed files are recorded in batches, so that the receiving thread never waits long for the lock.
const CLOSED_PER_BATCH: usize = 32;

pub struct Guard {
    context: Arc<Context>,
    queue: QuestionQueue,
    host: Arc<dyn Host>,
    syncer: Arc<Syncer>,
    servers: Arc<Servers>,
    state: Mutex<State>,
    /// Only the thread that receives calls takes it.
    key_folders: Mutex<KeyFolders>,
    pool: Pool<(Key, Job)>,
    wake_timer: Condvar,
    /// Held through `confirm_outcomes`, which lets go of `state` while it asks the kernel about open files.
    confirming: Mutex<()>,
}

struct State {
    pipeline: Pipeline,
    /// In order of arrival.
    parked: FxHashMap<Key, Vec<Parked>>,
    /// Absent until the timer has started.
    pace: Option<Pace>,
    is_finished: bool,
}

struct Parked {
    call: HeldCall,
    /// A question about it was answered no.
    refused: Option<SavedAnswer>,
}

/// The one place that answers the kernel. A call that is dropped instead is refused.
fn answer(call: HeldCall, reply: Reply) {
    match reply {
        Reply::Allow => call.allow(),
        Reply::Fail(errno) => call.refuse(errno),
        Reply::Substitute(Substitute::Success) => call.pretend(),
        Reply::Substitute(Substitute::File(file)) => call.pretend_open(file.as_fd()),
    }
}

/// Whether every write through the descriptor goes straight to the disk. `O_SYNC` includes `O_DSYNC`.
fn opens_write_through(call: &HeldCall) -> bool {
    call.open_flags() & (libc::O_DSYNC | libc::O_DIRECT) != 0 && call.open_flags() & libc::O_ACCMODE != libc::O_RDONLY
}

impl Guard {
    pub fn new(setup: Setup) -> Arc<Self> {
        let (queue, host) = (setup.queue.clone(), Arc::clone(&setup.host));
        let syncer = Arc::clone(setup.backups.syncer());
        let pipeline = Pipeline::new(setup);
        Arc::new(Self {
            servers: Servers::new(Arc::clone(pipeline.context()), queue.clone(), Arc::clone(&host)),
            context: Arc::clone(pipeline.context()),
            key_folders: Mutex::new(KeyFolders::new(pipeline.context().policy.key_folders())),
            queue,
            host,
            syncer,
            state: Mutex::new(State { pipeline, parked: FxHashMap::default(), pace: None, is_finished: false }),
            pool: Pool::new(),
            wake_timer: Condvar::new(),
            confirming: Mutex::default(),
        })
    }

    /// Answers the call, now or later. Never waits for git, a large copy or a person.
    pub fn call(self: &Arc<Self>, call: HeldCall) {
        if self.is_ordinary_read(&call) {
            return answer(call, Reply::Allow);
        }
        if matches!(call.request(), Request::Sync) {
            return self.release_once_synced(call);
        }
        match call.request() {
            Request::Connect { .. } => return self.servers.connect(call, Arc::<Self>::clone(self)),
            Request::Listen { .. } => {
                self.confirm_shown();
                self.servers.listens(&call);
            }
            _ => {}
        }
        // Its arrival may be what others wait for. They go first, or a thread that calls in a loop would starve them.
        let turns = self.lock().turns_come();
        turns.iter().for_each(|key| self.wake(key));
        self.handle(Parked { call, refused: None });
    }

    pub fn syncer(&self) -> &Syncer {
        &self.syncer
    }

    /// Records the state of what changed, and the command's exit.
    pub fn command_exited(&self, status: i32, left_running: Vec<i32>) {
        self.confirm_outcomes(if left_running.is_empty() { Moment::AllGone } else { Moment::Checkpoint });
        let straggler = |pid: i32| {
            let argv = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
            let words = argv.split(|&byte| byte == 0).filter(|word| !word.is_empty());
            let argv: Vec<_> = words.map(|word| OsStringExt::from_vec(word.to_vec())).collect();
            Some(Straggler { pid, argv: recordable(&argv) })
        };
        let left_running = left_running.into_iter().filter_map(straggler).collect();
        self.lock().pipeline.committer().write(&Entry::Exit(Exit { time: Timestamp::now(), status, left_running }));
    }

    /// Closes the record, once the last process has ended.
    pub fn finish(&self) {
        self.servers.drain();
        self.confirm_outcomes(Moment::AllGone);
        let mut state = self.lock();
        state.pipeline.backups().drop_unchanged();
        state.pipeline.committer().write(&Entry::End(End { time: Timestamp::now() }));
        state.pipeline.backups().finish();
        state.is_finished = true;
    }

    /// Holds every change until `resume`, and brings the journal up to date with the disk.
    pub fn pause(&self) {
        self.lock().pipeline.pause();
        self.confirm_outcomes(Moment::Checkpoint);
    }

    pub fn resume(self: &Arc<Self>) {
        self.lock().pipeline.resume();
        self.wake(&Key::Pause);
    }

    pub fn policy(&self) -> &policy::Policy {
        &self.context.policy
    }

    /// Records something that the summary must tell.
    pub fn note(&self, text: String) {
        let mut state = self.lock();
        if !state.is_finished {
            state.pipeline.committer().note(text);
            state.pipeline.committer().flush();
        }
    }

    /// Records an agent's tool call. At its end, returns the lines for the model, for which it may wait for git.
    pub fn hook(&self, event: ToolCall) -> Vec<String> {
        let (has_ended, id) = (event.ended, event.id.clone());
        let mut lines = self.lock().pipeline.committer().tool_call(event);
        if has_ended {
            let (at_risk, run) = self.lock().pipeline.committer().take_files_at_risk();
            lines.extend(at_risk.note(&self.context, &run, id.as_deref()).map(|note| format!("{PLAIN_NOTE}{note}")));
        }
        lines
    }

    /// Records the start of a turn. Returns the lines for the model.
    pub fn turn(&self, turn: Turn) -> Vec<String> {
        self.confirm_outcomes(Moment::Tick);
        let mut state = self.lock();
        state.pipeline.backups().start_turn();
        state.pipeline.committer().turn(turn)
    }

    pub fn tell_model(&self, note: &str) {
        self.lock().pipeline.committer().tell_model(note);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Most trapped calls are reads of files that no rule could mean. This tells them without the lock, and without
    /// resolving the path.
    fn is_ordinary_read(&self, call: &HeldCall) -> bool {
        let Request::Open { path, write: false, create: false, truncate: false, .. } = call.request() else {
            return false;
        };
        match call.glance(path, |name| !self.context.policy.read_needs_look(name)) {
            Glance::Missing => true,
            Glance::Named { dev, ino, ctime } => {
                !self.key_folders.lock().unwrap_or_else(PoisonError::into_inner).may_hold((dev, ino), ctime)
                    && !self.context.origins().is_hidden_secret((dev, ino))
            }
            Glance::Unsure => false,
        }
    }

    /// If the call must wait for an earlier one, returns that one's `seq`.
    fn handle(self: &Arc<Self>, mut parked: Parked) -> Option<u64> {
        let mut state = self.lock();
        match state.pipeline.handle(&parked.call, parked.refused.take()) {
            Ok(reply) => {
                self.hurry_timer(&mut state);
                drop(state);
                match reply {
                    Reply::Allow if opens_write_through(&parked.call) => self.release_once_synced(parked.call),
                    reply => answer(parked.call, reply),
                }
                None
            }
            Err(key) => {
                let earlier = if let Key::Turn(seq) = key { Some(seq) } else { None };
                self.wait_for(state, key, Some(parked));
                earlier
            }
        }
    }

    /// The call makes changes durable, so what undoes them must be durable first.
    fn release_once_synced(self: &Arc<Self>, call: HeldCall) {
        match self.syncer.is_behind() {
            true => self.wait_for(self.lock(), Key::Sync, Some(Parked { call, refused: None })),
            false => answer(call, Reply::Allow),
        }
    }

    /// On a worker. Serves the calls that wait by now; a later one starts another job, as it may need later lines.
    fn sync(&self, job: Job) {
        let waiting = self.lock().parked.remove(&Key::Sync);
        // Failing the program's sync would take nothing back, and many programs cannot recover from that.
        if let JobResult::Sync(Err(error)) = job.run(&self.context) {
            self.note(format!("the store could not be synced, so a power cut may lose what undo needs: {error}"));
        }
        waiting.into_iter().flatten().for_each(|parked| answer(parked.call, Reply::Allow));
    }

    /// Parks a call under `key`, and starts the job that ends the wait unless that is under way.
    fn wait_for(self: &Arc<Self>, mut state: MutexGuard<'_, State>, key: Key, call: Option<Parked>) {
        let is_under_way = state.parked.contains_key(&key);
        state.parked.entry(key.clone()).or_default().extend(call);
        let job = if is_under_way { None } else { state.pipeline.job_for(&key) };
        self.hurry_timer(&mut state);
        drop(state);
        let Some(job) = job else { return };
        let guard = Arc::clone(self);
        if let Err(error) = self.pool.submit(job.lane(), (key.clone(), job), move |(key, job)| guard.work(&key, job)) {
            self.abandon(&key, &error.to_string());
        }
    }

    /// On a worker.
    fn work(self: &Arc<Self>, key: &Key, job: Job) {
        if *key == Key::Sync {
            return self.sync(job);
        }
        let work = || match job.run(&self.context) {
            JobResult::Measure(measured) => self.ask(measured),
            result => {
                self.lock().pipeline.accept(result);
                self.wake(key);
            }
        };
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.abandon(key, "an internal error");
        }
    }

    /// Runs the calls that waited under `key` through the pipeline again.
    fn wake(self: &Arc<Self>, key: &Key) {
        let waiting = self.lock().parked.remove(key);
        // Calls that waited for one call mostly wait for each other too. They stay in line, and are not each resolved again.
        let mut earlier = None;
        for parked in waiting.into_iter().flatten() {
            match earlier.filter(|_| matches!(key, Key::Turn(_))) {
                Some(seq) => self.wait_for(self.lock(), Key::Turn(seq), Some(parked)),
                None => earlier = self.handle(parked),
            }
        }
        if let Key::File(file) = *key {
            let mut state = self.lock();
            // One of those calls may have started another job on the file, whose result this is not.
            if !state.parked.contains_key(key) {
                state.pipeline.backups().forget_result(file);
            }
        }
    }

    /// Refuses the calls that wait for a job that cannot be done.
    fn abandon(self: &Arc<Self>, key: &Key, cause: &str) {
        // With no worker to be had, the others wait rather than that this one fails.
        if *key == Key::Sync {
            return self.sync(Job::Sync(Arc::clone(&self.syncer)));
        }
        if *key != Key::Store {
            self.note(format!("a held call was refused, as it could not be looked into: {cause}"));
        }
        match *key {
            Key::Question(number) => self.answered(number, Answer::no(Answered::Abandoned)),
            _ => drop(self.lock().parked.remove(key)),
        }
    }

    fn ask(self: &Arc<Self>, measured: Measured) {
        let (guard, Measured { number, question, saves }) = (Arc::clone(self), measured);
        if question.offers_masking && self.context.policy.masks_secrets() {
            return self.answered(number, Choice::Mask.into());
        }
        let repository = question.repository.clone();
        let reply = move |id: &str, answer: Answer| {
            guard.host.event(Event::Answered { question: id, answer });
            if answer.masks {
                guard.start_masking(answer.how == Answered::Always);
            } else if let Some((rule, commands)) = saves.filter(|_| answer.how == Answered::Always) {
                let saved = match &repository {
                    Some(top) => guard.host.save_project(top.as_path()),
                    None => guard.host.save_rule(&rule, commands.as_deref()),
                };
                guard.note(crate::host::saving_note(saved));
            }
            guard.answered(number, answer);
        };
        let id = self.queue.ask(*question, Box::new(reply));
        self.lock().pipeline.approvals().queued(number, id);
    }

    fn start_masking(&self, always: bool) {
        self.context.policy.start_masking();
        if always {
            self.note(match self.host.save_masking() {
                Ok(file) => format!("saved `secrets = \"mask\"` in {}", printable(file)),
                Err(why) => format!("secrets are masked for this run only, as the setting could not be saved: {why}"),
            });
        }
    }

    fn answered(self: &Arc<Self>, number: u64, answer: Answer) {
        let mut state = self.lock();
        let Some(saved) = state.pipeline.approvals().answered(number, answer) else { return };
        let mut waiting = state.parked.remove(&Key::Question(number)).unwrap_or_default();
        // The time spent waiting does not count as a pause in the deleting.
        if saved.scope.rule == BURST {
            state.pipeline.bulk().keep_burst_alive();
        }
        for parked in &mut waiting {
            parked.refused = (!answer.yes && !answer.masks).then(|| saved.clone());
            if let Ok(process) = parked.call.process() {
                state.pipeline.bulk().keep_alive(process.id);
            }
        }
        drop(state);
        waiting.into_iter().for_each(|parked| _ = self.handle(parked));
    }

    /// Starts the timer or wakes it, if there is now more to watch than it knows. A run that only reads has none.
    fn hurry_timer(self: &Arc<Self>, state: &mut State) {
        let needed = state.needed_pace();
        match state.pace {
            pace if needed <= pace.unwrap_or(Pace::Idle) => return,
            Some(_) => self.wake_timer.notify_one(),
            None => {
                let guard = Arc::clone(self);
                // If it cannot start, the next call tries again.
                if std::thread::Builder::new().name("timer".into()).spawn(move || guard.keep_time()).is_err() {
                    return state.parked.retain(|key, _| !matches!(key, Key::Turn(_)));
                }
            }
        }
        state.pace = Some(needed);
    }

    fn keep_time(self: &Arc<Self>) {
        let mut schedule = Schedule::new(Instant::now());
        loop {
            let mut state = self.lock();
            let pace = state.needed_pace();
            state.pace = Some(pace);
            let pause = schedule.pause(pace, Instant::now());
            let (mut state, _) = self.wake_timer.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner);
            if state.is_finished {
                return;
            }
            let turns = state.turns_come();
            drop(state);
            turns.iter().for_each(|key| self.wake(key));
            if schedule.take_tick(Instant::now()) {
                self.confirm_outcomes(Moment::Tick);
                self.withdraw_abandoned_questions();
            }
            if schedule.take_prune_check(Instant::now()) {
                self.wait_for(self.lock(), Key::Store, None);
            }
        }
    }

    /// Brings the files' origins up to date.
    fn confirm_shown(&self) {
        self.lock().pipeline.with_outcomes(|outcomes, records| outcomes.confirm_shown(records));
    }

    /// Confirms the released calls, and records the files that have been closed.
    fn confirm_outcomes(&self, moment: Moment) {
        let _one_at_a_time = self.confirming.lock();
        let mut round = self.lock().pipeline.with_outcomes(|outcomes, records| outcomes.confirm_all(moment, records));
        round.run();
        for checks in round.checks.chunks(CLOSED_PER_BATCH) {
            self.lock().pipeline.with_outcomes(|outcomes, records| outcomes.record_closed(checks, moment, records));
        }
        self.lock().pipeline.with_masking(|masking, files| masking.restore_all(moment != Moment::Tick, files));
        self.lock().pipeline.committer().flush();
    }

    /// Withdraws each question whose callers have all gone.
    fn withdraw_abandoned_questions(&self) {
        let State { pipeline, parked, .. } = &mut *self.lock();
        for (number, id) in pipeline.approvals().in_queue() {
            let waiting = parked.get(&Key::Question(number));
            if waiting.is_some_and(|waiting| waiting.iter().all(|parked| !parked.call.is_waiting())) {
                self.queue.withdraw(id);
            }
        }
    }
}

impl Recorder for Guard {
    fn record(&self, line: Line, is_allowed: bool) {
        let mut state = self.lock();
        if is_allowed { state.pipeline.committer().record(line) } else { state.pipeline.committer().refuse(line) }
    }

    fn note(&self, text: String) {
        Guard::note(self, text);
    }
}

impl State {
    fn needed_pace(&self) -> Pace {
        if self.parked.keys().any(|key| matches!(key, Key::Turn(_))) {
            Pace::Polling
        } else if self.pipeline.has_unfinished_work() {
            Pace::Ticking
        } else {
            Pace::Idle
        }
    }

    /// The keys of the calls that need no longer wait for an earlier one.
    fn turns_come(&mut self) -> Vec<Key> {
        let is_over = |key: &&Key| match **key {
            Key::Turn(seq) => self.pipeline.with_outcomes(|outcomes, records| outcomes.is_over(seq, records)),
            _ => false,
        };
        self.parked.keys().filter(is_over).cloned().collect()
    }
}
