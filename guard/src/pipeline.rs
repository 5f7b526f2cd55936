//! The whole order of a call: resolve, judge, masking, bulk, approve, backup, commit, and later its outcome.
//!
//! Each stage owns its state, and this module passes on what one needs of another. A call that needs something slow
//! stops with [`Stop::Wait`], and afterwards starts again at resolve, because the disk may have changed. So every stage
//! before commit must be safe to repeat.
//!
//! Several threads run it at once. A call's claim on its paths keeps related calls away from its check until its outcome
//! is known. Each stage locks its own state, and never while it looks at a file of the user's that another call may not.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use policy::{Kind, Policy};
use record::{BackupWriter, Closed, Entry, Journal, Kept, Mode, State};
use tracer::{Request, Stat};

use crate::approve::Approvals;
use crate::backup::{Backups, NotKept};
use crate::bulk::Bulk;
use crate::call::{Approved, Assessed, BackedUp, Committed, Key, Reply, Skip, Stop, Substitute};
use crate::caller::Syscall;
use crate::commit::Committer;
use crate::context::Context;
use crate::disk::{self, Inode};
use crate::facts::Lookups;
use crate::host::{Agents, Host};
use crate::jobs::{Job, JobResult};
use crate::judge::{Judge, needs_no_line};
use crate::lock;
use crate::masking::{self, Masking, OpenFiles};
use crate::operation::{Lookup, Operation, OperationKind, ResolvedPath};
use crate::outcome::{self, Claim, Moment, NotYet, Outcomes, Records};
use crate::questions::QuestionQueue;
use crate::resolve::{InheritedOutput, Resolver, Unresolved, is_failed_here};
use crate::scope::SavedAnswer;

/// All that a guard is made from.
pub struct Setup {
    pub policy: Policy,
    pub lookups: Arc<Lookups>,
    pub home: PathBuf,
    pub mode: Mode,
    /// Device and inode of the keys and credentials at home.
    pub secret_files: Vec<Inode>,
    pub inherited: Vec<InheritedOutput>,
    pub journal: Journal,
    pub backups: BackupWriter,
    pub queue: QuestionQueue,
    pub host: Arc<dyn Host>,
    pub agents: Arc<dyn Agents>,
}

pub(crate) struct Pipeline {
    context: Arc<Context>,
    resolver: Resolver,
    judge: Judge,
    masking: Masking,
    bulk: Bulk,
    /// Only a call that needs a yes takes this lock.
    approvals: Mutex<Approvals>,
    backups: Backups,
    committer: Committer,
    outcomes: Outcomes,
}

impl Pipeline {
    pub fn new(setup: Setup) -> Self {
        let Setup { policy, lookups, home, mode, secret_files, inherited, journal, backups, queue, host, agents } =
            setup;
        let context = Arc::new(Context::new(policy, lookups, home, mode, &secret_files));
        Self {
            resolver: Resolver::new(mode, inherited),
            judge: Judge::new(Arc::clone(&context), Arc::clone(&agents)),
            masking: Masking::new(Arc::clone(&context)),
            bulk: Bulk::new(Arc::clone(&context)),
            approvals: Approvals::new(Arc::clone(&context), queue).into(),
            backups: Backups::new(backups, mode),
            committer: Committer::new(journal, Arc::clone(&context), host, agents),
            outcomes: Outcomes::new(Arc::clone(&context)),
            context,
        }
    }

    /// The whole order of a call. `refused` is a no that was given while it waited, which stands whatever has changed.
    fn run(&self, call: &dyn Syscall, refused: Option<SavedAnswer>) -> Result<Reply, Stop> {
        let (operation, claim) = self.resolve(call)?;
        let process = call.process().map_err(|error| self.unreadable(call, true, unknown_process(&error)))?;
        let state_of = |file: &ResolvedPath| {
            let stat = file.stat.as_ref()?;
            Some(self.outcomes.state_of(stat, file.at(), self.backups.links_held(stat)))
        };
        let mut judged = self.judge.judge(call, process, operation, state_of)?;
        outcome::take_unwatched_as_open(&mut judged);
        let judged = self.masking.substitute(judged)?;
        let approved = match refused {
            Some(refused) => return Err(self.approvals().refuse(judged, &refused)),
            None => match self.bulk.assess(judged)? {
                Assessed { judged, concern: None, counted } => Approved { judged, counted, pretended: None },
                assessed => self.approvals().approve(assessed)?,
            },
        };
        let approved = self.pretend_if_dry_run(approved)?;
        let backed_up = match self.backups.back_up(approved)? {
            Ok(backed_up) => backed_up,
            // A failed backup goes back to approve.
            Err(NotKept { approved, cause }) => BackedUp(self.approvals().approve_loss(approved, cause)?),
        };
        let backed_up = self.keep_placeholders_out(backed_up)?;
        let Committed(mut call) = self.committer.commit(backed_up)?;
        // The running count grows only now, since the stages before may run again.
        self.bulk.released(&mut call);
        if let Some(claim) = claim.filter(|_| call.pretended.is_none()) {
            self.outcomes.expect(claim, call.judged);
        }
        Ok(call.pretended.unwrap_or(Reply::Allow))
    }

    /// Runs a call through the stages, and records it if it stops early. `Err` says what it must wait for.
    pub fn handle(&self, call: &dyn Syscall, refused: Option<SavedAnswer>) -> Result<Reply, Key> {
        let _turn = self.resolver.take_turn_if_dry_run();
        self.run(call, refused).or_else(|stop| match stop {
            Stop::Skip(_) => Ok(Reply::Allow),
            Stop::Fail(errno) => Ok(Reply::Fail(errno)),
            Stop::Refuse(line) => {
                self.bulk.refused(&line);
                let errno = if line.call.op == policy::Op::Signal { libc::EPERM } else { libc::EACCES };
                self.committer.refuse(*line);
                Ok(Reply::Fail(errno))
            }
            Stop::Substitute(substitute, line) => {
                if let (Substitute::File(copy), Some(line)) = (&substitute, &line)
                    && line.call.masked
                {
                    self.committer.tell_masked(line, masking::excerpt(copy));
                }
                line.into_iter().for_each(|line| self.committer.record(*line));
                Ok(Reply::Substitute(substitute))
            }
            Stop::Unchecked(line) => {
                self.committer.record(*line);
                Ok(Reply::Allow)
            }
            Stop::Wait(key) => Err(key),
        })
    }

    /// The call's operation, with the claim on its paths if it changes them.
    fn resolve(&self, call: &dyn Syscall) -> Result<(Operation, Option<Claim<'_>>), Stop> {
        self.outcomes.confirm_thread(call.thread(), self);
        if let Request::Times { path } = call.request()
            && call.open_file(path).is_some_and(|stat| self.outcomes.stays_open(&stat, call))
        {
            return Err(Skip::TimesOfOpenFile.into());
        }
        let (operation, claim) = loop {
            match self.resolve_in_turn(call) {
                Ok(resolved) => break resolved?,
                Err(NotYet::Stale) => {}
                Err(NotYet::Wait(key)) => return Err(Stop::Wait(key)),
            }
        };
        // Who gets an env file's values depends on whether the run has just made the reader's script.
        if operation.kind == OperationKind::Read && self.context.policy.masks_secrets() {
            self.confirm_shown();
        }
        let operation = self.resolver.name_as_secret(operation, &self.context);
        let operation = self.resolver.pass_inherited_output(call.request(), operation)?;
        self.resolver.hide_environment(&operation)?;
        Ok((operation, claim))
    }

    /// Earlier calls on the same paths are confirmed first, and resolve must then run again.
    fn resolve_in_turn(&self, call: &dyn Syscall) -> Result<Result<(Operation, Option<Claim<'_>>), Stop>, NotYet> {
        let resolving = self.outcomes.begin_resolving();
        let (resolved, lookups) = self.resolver.resolve(call);
        let why = match resolved {
            Ok(operation) if self.masking.restore_for(&operation, self) => return Err(NotYet::Stale),
            Ok(operation) => {
                let claim = self.outcomes.claim(&resolving, &operation, self)?;
                // This goes ahead with no line, for what stands at its path now.
                if operation.kind.changes_content() && matches!(operation.file.kind(), Some(Kind::Fifo | Kind::Socket))
                {
                    self.outcomes.expect_no_effect(call, lookups);
                }
                return Ok(Ok((operation, claim)));
            }
            Err(why) => why,
        };
        if matches!(why, Unresolved::Futile(_) | Unresolved::FullFolder(_)) && !call.request().only_reads() {
            let failure = own_failure(call, &why, &lookups);
            self.outcomes.claim_lookups(&resolving, lookups, failure.is_none().then_some(call), self)?;
            if let Some(errno) = failure {
                return Ok(Err(Stop::Fail(errno)));
            }
        }
        Ok(Err(self.without_operation(call, why)))
    }

    fn without_operation(&self, call: &dyn Syscall, why: Unresolved) -> Stop {
        match why {
            Unresolved::Unguarded => Skip::Unguarded.into(),
            Unresolved::Futile(errno) => self.resolver.futile(call.request(), errno),
            Unresolved::FullFolder(folder) => {
                if let Ok(process) = call.process() {
                    self.bulk.rmdir_failed(&process, folder);
                }
                self.resolver.futile(call.request(), libc::ENOTEMPTY)
            }
            Unresolved::ChangesDeleted(file, stat) => match self.backups.protect_deleted(&stat) {
                Ok(Ok(())) if self.context.mode == Mode::DryRun => Stop::Fail(libc::EACCES),
                Ok(Ok(())) => {
                    self.outcomes.expect_nameless(call, &file, &stat, self);
                    self.committer.flush();
                    Skip::DeletedFile.into()
                }
                Ok(Err(cause)) => self.unreadable(call, true, format!("its kept copy would be lost: {cause}")),
                Err(wait) => wait,
            },
            Unresolved::Unreadable { changes, why } => self.unreadable(call, changes, why),
        }
    }

    fn unreadable(&self, call: &dyn Syscall, changes: bool, why: String) -> Stop {
        let stop = self.resolver.unreadable(call, changes, why);
        if matches!(stop, Stop::Skip(Skip::UnknownRead)) {
            let program = call.process().map(|process| record::text::printable(&process.exe)).unwrap_or_default();
            self.committer.note(format!("some reads by {program} could not be checked"));
        }
        stop
    }

    fn pretend_if_dry_run<'a>(&self, mut approved: Approved<'a>) -> Result<Approved<'a>, Stop> {
        approved.pretended = self.resolver.pretend(&approved.judged, &self.context);
        let judged = &approved.judged;
        // Only in a dry run does an ordinary read come this far.
        let is_read = judged.operation.kind == OperationKind::Read;
        match needs_no_line(&judged.operation, &judged.decision, judged.line.own).filter(|_| is_read) {
            None => Ok(approved),
            Some(skip) => Err(match approved.pretended {
                Some(Reply::Substitute(substitute)) => Stop::Substitute(substitute, None),
                Some(Reply::Fail(errno)) => Stop::Fail(errno),
                Some(Reply::Allow) | None => skip.into(),
            }),
        }
    }

    fn keep_placeholders_out<'a>(&self, BackedUp(mut call): BackedUp<'a>) -> Result<BackedUp<'a>, Stop> {
        if !call.changes_disk() {
            return Ok(BackedUp(call));
        }
        let judged = &mut *call.judged;
        match self.masking.guard_values(judged, self) {
            Ok(None) => {}
            Ok(Some(stat)) => judged.line.before = Some(self.outcomes.state_of(&stat, judged.operation.file.at(), 0)),
            Err(_) => {
                if let Some((replaced, kept)) =
                    judged.line.replaced.as_mut().and_then(|it| Some((it.clone(), it.kept.take()?)))
                {
                    self.backups.discard(&kept, &replaced);
                }
                return Err(Stop::Refuse(call.judged.into_line()));
            }
        }
        Ok(BackedUp(call))
    }

    /// The work that ends a wait, from the stage that waits for it. None where a person or the timer ends it.
    pub fn job_for(&self, key: &Key) -> Option<Job> {
        match *key {
            Key::Fact(ref need) => Some(Job::Fact(need.clone())),
            Key::BulkCheck(process) => self.bulk.check_for(process).map(Job::BulkCheck),
            Key::Question(number) => self.approvals().take_draft(number).map(Job::Measure),
            Key::File(file) => {
                // The job may read the journal, to tell whether the run wrote the file itself.
                self.committer.flush();
                self.backups.take_job(file).map(Job::Backup)
            }
            Key::Store => Some(Job::Prune(self.backups.writer())),
            Key::Sync => Some(Job::Sync(Arc::clone(self.backups.writer().syncer()))),
            Key::Turn(_) | Key::Pause => None,
        }
    }

    /// Hands a job's result to the stage that owns it.
    pub fn accept(&self, result: JobResult) {
        match result {
            // A measured question goes to the queue.
            JobResult::Fact | JobResult::Measure(_) | JobResult::Sync(_) => {}
            JobResult::BulkCheck(checked) => self.bulk.accept(checked),
            JobResult::Backup(done, notes) => {
                notes.into_iter().for_each(|note| self.committer.note(note));
                self.backups.accept(done);
            }
            JobResult::Prune(notes) => {
                notes.into_iter().for_each(|note| self.committer.note(note));
                self.committer.flush();
            }
        }
    }

    /// Brings the files' origins up to date.
    pub fn confirm_shown(&self) {
        self.outcomes.confirm_shown(self);
    }

    /// Confirms the released calls, records the files that have been closed, and writes the journal's queue.
    pub fn confirm_all(&self, moment: Moment) {
        self.outcomes.confirm_all(moment, self);
        self.masking.restore_all(moment != Moment::Tick, self);
        self.committer.settle(moment != Moment::Tick);
    }

    /// Whether anything is left for the timer to look after.
    pub fn has_unfinished_work(&self) -> bool {
        !self.outcomes.is_idle() || !self.committer.is_settled()
    }

    pub fn outcomes(&self) -> &Outcomes {
        &self.outcomes
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn bulk(&self) -> &Bulk {
        &self.bulk
    }

    pub fn approvals(&self) -> MutexGuard<'_, Approvals> {
        lock(&self.approvals)
    }

    pub fn backups(&self) -> &Backups {
        &self.backups
    }

    pub fn committer(&self) -> &Committer {
        &self.committer
    }
}

fn unknown_process(error: &std::io::Error) -> String {
    format!("its process is unknown: {error}")
}

/// The error with which the guard itself fails a futile call.
fn own_failure(call: &dyn Syscall, why: &Unresolved, lookups: &[Lookup]) -> Option<i32> {
    let Unresolved::Futile(errno) = *why else { return None };
    is_failed_here(call.request(), errno, lookups).then_some(errno)
}

impl OpenFiles for Pipeline {
    fn may_be_written(&self, stat: &Stat, path: &Path) -> bool {
        self.outcomes.is_in_use(stat, path)
    }

    fn claim(&self, stat: &Stat, path: &Path) -> Option<Box<dyn Send + '_>> {
        Some(Box::new(self.outcomes.claim_file(stat, path)?))
    }

    fn rewritten(&self, stat: &Stat, path: &Path, content: &File) {
        let after = disk::with_at(path, |at| self.outcomes.state_of(stat, at, 0));
        let crc32 = record::small_checksum(content, stat.size);
        self.committer.write(Entry::Closed(Closed { path: path.into(), after, crc32, nameless: false }));
        self.outcomes.rewrote(stat, path);
    }

    fn note(&self, text: String) {
        self.committer.note(text);
    }
}

impl Records for Pipeline {
    fn links_held(&self, stat: &Stat) -> u32 {
        self.backups.links_held(stat)
    }

    fn discard(&self, kept: &Kept, state: &State) {
        self.backups.discard(kept, state);
    }

    fn write(&self, entry: Entry) {
        self.committer.push(entry);
    }
}
