//! Runs calls through the pipeline, parks those that must wait, starts the jobs that end the waits, and answers the kernel.
//!
//! A call is run by the thread that received it and, after a wait, by a worker, the queue's thread or the timer.

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use record::text::printable;
use record::{Answered, Syncer};
use tracer::{HeldCall, Standby};

use crate::approve::Measured;
use crate::call::{BURST, Key, Reply, Substitute};
use crate::host::{Event, Host};
use crate::jobs::{Job, JobResult};
use crate::outcome::Moment;
use crate::parking::Parking;
use crate::pipeline::{Pipeline, Setup};
use crate::pool::Pool;
use crate::questions::{Answer, Choice, QuestionQueue};
use crate::scope::SavedAnswer;
use crate::timer::{Pace, Timer};

/// A timer that has been at one round for so long gets another beside it.
const TIMER_STUCK: Duration = Duration::from_millis(200);
/// If the store hangs, each new timer would get stuck too.
const MOST_TIMERS: usize = 64;

pub struct Dispatcher {
    pub pipeline: Pipeline,
    pub syncer: Arc<Syncer>,
    queue: QuestionQueue,
    host: Arc<dyn Host>,
    parking: Parking<Parked>,
    pool: Pool<(Key, Job)>,
    timer: Timer,
    timers: Arc<Standby>,
    has_timer: AtomicBool,
    timer_count: AtomicUsize,
    is_finished: AtomicBool,
}

struct Parked {
    call: HeldCall,
    /// A question about it was answered no.
    refused: Option<SavedAnswer>,
}

/// The one place that answers the kernel. A call that is dropped instead is refused.
pub fn answer(call: HeldCall, reply: Reply) {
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

impl Dispatcher {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            syncer: Arc::clone(setup.backups.syncer()),
            queue: setup.queue.clone(),
            host: Arc::clone(&setup.host),
            pipeline: Pipeline::new(setup),
            parking: Parking::new(),
            pool: Pool::new(),
            timer: Timer::new(),
            timers: Arc::default(),
            has_timer: false.into(),
            timer_count: 0.into(),
            is_finished: false.into(),
        })
    }

    pub fn call(self: &Arc<Self>, call: HeldCall) {
        // Its arrival may be what others wait for. They go first, or a thread that calls in a loop would starve them.
        if self.parking.has_turns() {
            self.pipeline.outcomes().confirm_thread(call.thread(), &self.pipeline);
            self.wake_turns(false);
        }
        self.handle(Parked { call, refused: None });
    }

    /// The call makes changes durable, so what undoes them must be durable first.
    pub fn release_once_synced(self: &Arc<Self>, call: HeldCall) {
        self.pipeline.committer().flush();
        match self.syncer.is_behind() {
            true => self.wait_for(Key::Sync, Some(Parked { call, refused: None })),
            false => answer(call, Reply::Allow),
        }
    }

    /// Records something that the summary must tell.
    pub fn note(&self, text: String) {
        if !self.is_finished.load(Ordering::SeqCst) {
            self.pipeline.committer().note(text);
            self.pipeline.committer().flush();
        }
    }

    pub fn finish(&self) {
        self.is_finished.store(true, Ordering::SeqCst);
    }

    /// Runs the calls that waited under `key` through the pipeline again.
    pub fn wake(self: &Arc<Self>, key: &Key) {
        // Calls that waited for one call mostly wait for each other too. They stay in line, and are not each resolved again.
        let mut earlier = None;
        for parked in self.parking.take(key) {
            match earlier.filter(|_| matches!(key, Key::Turn(_))) {
                Some(number) => self.wait_for(Key::Turn(number), Some(parked)),
                None => earlier = self.handle(parked),
            }
        }
        // One of those calls may have started another job on the file, whose result this is not.
        if let Key::File(file) = *key
            && !self.parking.any(|other, _| other == key)
        {
            self.pipeline.backups().forget_result(file);
        }
    }

    /// If the call must wait for an earlier one, returns that one's number.
    fn handle(self: &Arc<Self>, mut parked: Parked) -> Option<u64> {
        loop {
            let mark = self.parking.mark();
            let key = match self.pipeline.handle(&parked.call, parked.refused.clone()) {
                Ok(reply) => {
                    if self.timer.is_slower_than(Pace::Ticking) && self.pipeline.has_unfinished_work() {
                        self.hurry_timer(Pace::Ticking);
                    }
                    match reply {
                        Reply::Allow if opens_write_through(&parked.call) => self.release_once_synced(parked.call),
                        reply => answer(parked.call, reply),
                    }
                    return None;
                }
                Err(key) => key,
            };
            match self.parking.park_unless_woken(&key, parked, mark) {
                Ok(is_first) => {
                    self.see_to(&key, is_first);
                    return if let Key::Turn(number) = key { Some(number) } else { None };
                }
                Err(late) => parked = late,
            }
        }
    }

    fn wait_for(self: &Arc<Self>, key: Key, call: Option<Parked>) {
        let is_first = self.parking.park(&key, call);
        self.see_to(&key, is_first);
    }

    /// Starts the job that ends a wait, unless that is under way.
    fn see_to(self: &Arc<Self>, key: &Key, is_first: bool) {
        self.hurry_timer(if matches!(key, Key::Turn(_)) { Pace::Polling } else { Pace::Ticking });
        if !is_first {
            return;
        }
        let Some(job) = self.pipeline.job_for(key) else {
            // Another call has made the job needless.
            if matches!(key, Key::File(_) | Key::BulkCheck(_)) {
                self.wake(key);
            }
            return;
        };
        let this = Arc::clone(self);
        if let Err(error) = self.pool.submit(job.lane(), (key.clone(), job), move |(key, job)| this.work(&key, job)) {
            self.abandon(key, &error.to_string());
        }
    }

    /// On a worker.
    fn work(self: &Arc<Self>, key: &Key, job: Job) {
        if *key == Key::Sync {
            return self.sync(job);
        }
        let work = || match job.run(self.pipeline.context()) {
            JobResult::Measure(measured) => self.ask(measured),
            JobResult::BulkCheck(mut checked) if !checked.disposable.is_empty() => {
                let (process, roots) = (Arc::clone(&checked.process), std::mem::take(&mut checked.disposable));
                self.pipeline.accept(JobResult::BulkCheck(checked));
                self.wake(key);
                self.pipeline.backups().ahead().run(self.pipeline.context(), &process, &roots);
            }
            result => {
                self.pipeline.accept(result);
                self.wake(key);
            }
        };
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.abandon(key, "an internal error");
        }
    }

    /// Serves the calls that wait by now; a later one starts another job, as it may need later lines.
    fn sync(&self, job: Job) {
        let waiting = self.parking.take(&Key::Sync);
        // Failing the program's sync would take nothing back, and many programs cannot recover from that.
        if let JobResult::Sync(Err(error)) = job.run(self.pipeline.context()) {
            self.note(format!("the store could not be synced, so a power cut may lose what undo needs: {error}"));
        }
        waiting.into_iter().for_each(|parked| answer(parked.call, Reply::Allow));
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
            _ => drop(self.parking.take(key)),
        }
    }

    fn ask(self: &Arc<Self>, measured: Measured) {
        let (this, Measured { number, question, saves }) = (Arc::clone(self), measured);
        if question.offers_masking && self.pipeline.context().policy.masks_secrets() {
            return self.answered(number, Choice::Mask.into());
        }
        let repository = question.repository.clone();
        let reply = move |id: &str, answer: Answer| {
            this.host.event(Event::Answered { question: id, answer });
            if answer.masks {
                this.start_masking(answer.how == Answered::Always);
            } else if let Some((rule, commands)) = saves.filter(|_| answer.how == Answered::Always) {
                let saved = match &repository {
                    Some(top) => this.host.save_project(top.as_path()),
                    None => this.host.save_rule(&rule, commands.as_deref()),
                };
                this.note(crate::host::saving_note(saved));
            }
            this.answered(number, answer);
        };
        let id = self.queue.ask(*question, Box::new(reply));
        self.pipeline.approvals().queued(number, id);
    }

    fn start_masking(&self, always: bool) {
        self.pipeline.context().policy.start_masking();
        if always {
            self.note(match self.host.save_masking() {
                Ok(file) => format!("saved `secrets = \"mask\"` in {}", printable(file)),
                Err(why) => format!("secrets are masked for this run only, as the setting could not be saved: {why}"),
            });
        }
    }

    fn answered(self: &Arc<Self>, number: u64, answer: Answer) {
        let Some(saved) = self.pipeline.approvals().answered(number, answer) else { return };
        let mut waiting = self.parking.take(&Key::Question(number));
        // The time spent waiting does not count as a pause in the deleting.
        if saved.scope.rule == BURST {
            self.pipeline.bulk().keep_burst_alive();
        }
        for parked in &mut waiting {
            parked.refused = (!answer.yes && !answer.masks).then(|| saved.clone());
            if let Ok(process) = parked.call.process() {
                self.pipeline.bulk().keep_alive(process.id);
            }
        }
        waiting.into_iter().for_each(|parked| _ = self.handle(parked));
    }

    /// Wakes the calls that need no longer wait for an earlier one.
    fn wake_turns(self: &Arc<Self>, looks_at_disk: bool) {
        for number in self.parking.turns() {
            if self.pipeline.outcomes().is_over(number, looks_at_disk.then_some(&self.pipeline)) {
                self.wake(&Key::Turn(number));
            }
        }
    }

    /// Starts the timer or wakes it. A run that only reads has none.
    fn hurry_timer(self: &Arc<Self>, pace: Pace) {
        if !self.has_timer.swap(true, Ordering::SeqCst) {
            // If it cannot start, the next call tries again.
            if !self.start_timer() {
                self.has_timer.store(false, Ordering::SeqCst);
                return self.parking.turns().into_iter().for_each(|number| drop(self.parking.take(&Key::Turn(number))));
            }
            let this = Arc::clone(self);
            let relieve = move |is_stuck: bool| _ = is_stuck && this.start_timer();
            // Without it, a hung mount can stop the timer, and no more than that.
            let _ = self.timers.watch(TIMER_STUCK, relieve);
        }
        self.timer.hurry(pace);
    }

    fn start_timer(self: &Arc<Self>) -> bool {
        let this = Arc::clone(self);
        let keep_time = move || {
            this.timer_count.fetch_add(1, Ordering::SeqCst);
            this.keep_time();
            this.timer_count.fetch_sub(1, Ordering::SeqCst);
        };
        self.timer_count.load(Ordering::SeqCst) < MOST_TIMERS
            && std::thread::Builder::new().name("timer".into()).spawn(keep_time).is_ok()
    }

    fn keep_time(self: &Arc<Self>) {
        loop {
            let due = self.timers.idle(|| self.timer.wait(|| self.needed_pace()));
            if self.is_finished.load(Ordering::SeqCst) {
                return self.timers.dismiss();
            }
            self.wake_turns(true);
            if due.tick {
                self.pipeline.confirm_all(Moment::Tick);
                self.withdraw_abandoned_questions();
            }
            if due.prune_check && self.parking.park(&Key::Store, None) {
                self.see_to(&Key::Store, true);
            }
            if self.timers.has_idle() {
                return self.timer.hurry(Pace::Polling);
            }
        }
    }

    fn needed_pace(&self) -> Pace {
        if self.parking.has_turns() {
            Pace::Polling
        } else if self.pipeline.has_unfinished_work() || self.has_questions() {
            Pace::Ticking
        } else {
            Pace::Idle
        }
    }

    fn has_questions(&self) -> bool {
        self.parking.any(|key, _| matches!(key, Key::Question(_)))
    }

    /// Withdraws each question whose callers have all gone.
    fn withdraw_abandoned_questions(&self) {
        if !self.has_questions() {
            return;
        }
        for (number, id) in self.pipeline.approvals().in_queue() {
            let are_gone = |waiting: &[Parked]| waiting.iter().all(|parked| !parked.call.is_waiting());
            if self.parking.any(|key, waiting| *key == Key::Question(number) && are_gone(waiting)) {
                self.queue.withdraw(id);
            }
        }
    }
}
