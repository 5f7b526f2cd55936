//! The one way that a call takes: intent, verdict, question, keeping, record, release.
//!
//! Nothing here blocks. Where a call needs something slow it comes back as a `Wait`, and starts again afterwards.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::{Kind, Op, Place, Side, Verdict};
use record::{Answered, Call, Mode, Start};
use rustc_hash::{FxHashMap, FxHashSet};
use tracer::{HeldCall, Process, Request};

use super::burst::Burst;
use super::disk::{Inode, inode, permissions};
use super::dry_run::Shadow;
use super::intent::{self, Deed, Intent, NoIntent};
use super::judge::{Judge, Ruled};
use super::keeping::{Keeping, NotKept};
use super::lines::blank_line;
use super::outcomes::{Flight, Related};
use super::questions::{Concern, Questions, Settled};
use super::recognise::{is_git_clean, prepares_delete};
use super::recorder::Recorder;
use super::steps::{BURST, Steps};
use super::survey::Counted;
use super::telling::Refusals;
use super::waiting::{Held, Key, Wait};
use super::writers::Writers;
use crate::agents::probe;
use crate::session::{Answer, Desk};

pub enum Reply {
    Allow,
    Refuse(i32),
    Pretend,
    PretendOpen(OwnedFd),
}

pub struct Engine {
    pub judge: Arc<Judge>,
    pub desk: Desk,
    pub start: Start,
    /// Files that the run inherited open for writing.
    pub inherited: FxHashSet<Inode>,
    pub recorder: Recorder,
    pub keeping: Keeping,
    pub flights: Vec<Flight>,
    pub writers: Writers,
    pub steps: Steps,
    pub burst: Burst,
    pub questions: Questions,
    pub refusals: Refusals,
    /// Present in a dry run.
    pub shadow: Option<Shadow>,
    pub parked: FxHashMap<Key, Vec<Held>>,
    /// How many undos are at work.
    pub pauses: usize,
}

/// A call that has been put to the policy.
pub struct Case<'a> {
    pub judge: &'a Judge,
    pub call: &'a HeldCall,
    pub process: &'a Arc<Process>,
    pub intent: &'a Intent,
    pub ruled: Ruled,
    pub is_git: bool,
}

impl Case<'_> {
    /// The path that the policy objects to.
    pub fn asked_path(&self) -> &Path {
        match (&self.intent.to, self.ruled.decision.blocked) {
            (Some(to), Some((_, Side::To))) => &to.path,
            _ => &self.intent.spot.path,
        }
    }

    /// What the step is about, to which the call belongs.
    pub fn step_op(&self) -> Op {
        match (&self.intent.deed, self.intent.spot.stat) {
            (&Deed::Chmod { to, acl: false }, Some(stat))
                if prepares_delete(self.process, permissions(stat.mode), to) =>
            {
                Op::Delete
            }
            (deed, _) => deed.op(),
        }
    }

    /// The file, if its loss counts toward the thresholds.
    fn counted(&self) -> Option<Counted> {
        let (spot, by_git_itself) = (&self.intent.spot, self.is_git && !is_git_clean(self.process));
        let stat = spot.stat.filter(|_| self.intent.deed == Deed::Delete && !by_git_itself)?;
        let first_path = self.judge.origins().first_path(&spot.path);
        Counted::of(&spot.path, &stat, &self.ruled.decision, self.ruled.own, first_path)
    }

    pub fn destroyed_path(&self) -> &Path {
        &self.intent.to.as_ref().unwrap_or(&self.intent.spot).path
    }
}

impl Engine {
    pub fn consider(&mut self, held: &mut Held) -> Result<Reply, Wait> {
        self.settle_thread(held.call.thread());
        if self.sets_times_while_writing(&held.call) {
            return Ok(Reply::Allow);
        }
        let intent = loop {
            let intent = match intent::of(&held.call, self.shadow.as_ref()) {
                Ok(intent) => intent,
                Err(reason) => return self.without_intent(&held.call, reason),
            };
            match self.settle_related(&intent) {
                Related::Settled => {}
                Related::Running { seq, patience } if intent.deed.changes_disk() => {
                    return Err(await_turn(seq, patience));
                }
                _ => break intent,
            }
        };
        if self.writes_inherited_stream(&intent) {
            return Ok(Reply::Allow);
        }
        if self.pauses > 0 && intent.deed.changes_disk() {
            return Err(Wait::behind(Key::Pause));
        }
        let process = match held.call.process() {
            Ok(process) => process,
            Err(error) => return Ok(self.unreadable(&held.call, true, format!("its process is unknown: {error}"))),
        };
        let judge = Arc::clone(&self.judge);
        let ruled = judge.decide(&intent, &process)?;
        let case = Case { judge: &judge, call: &held.call, process: &process, intent: &intent, ruled, is_git: false };
        if is_unremarkable(&case) && (self.shadow.is_none() || intent.deed != Deed::Read) {
            return Ok(Reply::Allow);
        }
        let case = Case { is_git: judge.is_git(&process)?, ..case };
        self.decide(&case, held.refused.take())
    }

    /// The times of a file that is being written need no line: its closing will record them.
    fn sets_times_while_writing(&mut self, call: &HeldCall) -> bool {
        let Request::Times { path } = call.request() else { return false };
        call.open_file(path).is_some_and(|stat| self.writers.prolong(&stat, call.thread(), call.receipt()))
    }

    fn writes_inherited_stream(&self, intent: &Intent) -> bool {
        let Some(stat) = &intent.spot.stat else { return false };
        (intent.deed.changes_content() || intent.deed == Deed::Times) && self.inherited.contains(&inode(stat))
    }

    fn decide(&mut self, case: &Case<'_>, refused: Option<Settled>) -> Result<Reply, Wait> {
        let decision = &case.ruled.decision;
        let mut line = self.line(case);
        if let Some(empty) = self.answer_to_probe(case) {
            (line.rule, line.wanted, line.place) = (probe::RULE.into(), Verdict::Allow, None);
            line.reason = Some("the agent opens every untracked file, and was given an empty one".into());
            self.recorder.call(line, Some(case.process));
            let _ = self.recorder.flush();
            return Ok(Reply::PretendOpen(empty));
        }
        if decision.absolute || (decision.verdict == Verdict::Deny && self.start.mode != Mode::Observe) {
            line.allow_flag = case.judge.allow_rule(case.intent, decision, None).map(|rule| rule.flag());
            return Ok(self.refuse(line, Some(case.process)));
        }
        let mut counted = case.counted();
        let settled = match refused {
            Some(refused) => Some(refused),
            None => self
                .concern(case, counted.as_ref())?
                .map(|concern| self.answer_to(case, &concern, self.answer_of_mode(case)))
                .transpose()?,
        };
        if let Some(settled) = &settled {
            self.annotate(&mut line, settled);
            if settled.claim.rule == BURST {
                self.burst.keep_alive();
            }
            if !settled.answer.yes {
                self.step_reached(case.process, &case.intent.spot.path);
                return Ok(self.refuse(line, Some(case.process)));
            }
            counted = None;
        }
        let reply = self.carry_out(case, line)?;
        if case.intent.deed == Deed::Delete {
            self.step_reached(case.process, &case.intent.spot.path);
        }
        if let Some(file) = counted.filter(|_| !matches!(reply, Reply::Refuse(_))) {
            self.burst.add(file, case.judge);
        }
        Ok(reply)
    }

    /// An empty file, where the default rule for secrets would ask about an open that the model did not want.
    fn answer_to_probe(&self, case: &Case<'_>) -> Option<OwnedFd> {
        let decision = &case.ruled.decision;
        let is_probe = case.intent.deed == Deed::Read
            && (decision.verdict, decision.place, decision.explicit) == (Verdict::Ask, Place::Secret, false)
            && self.start.mode != Mode::Observe
            && probe::is_probe(&case.process.exe, case.call);
        is_probe.then(|| rustix::fs::memfd_create("probe", rustix::fs::MemfdFlags::CLOEXEC).ok())?
    }

    fn concern(&mut self, case: &Case<'_>, counted: Option<&Counted>) -> Result<Option<Concern>, Wait> {
        let (decision, path) = (&case.ruled.decision, &case.intent.spot.path);
        if case.step_op() == Op::Delete && decision.verdict != Verdict::Deny {
            let hold = self.hold_on(case.call, case.process, path, case.is_git)?;
            if let Some(hold) = hold.filter(|_| !(decision.explicit && decision.verdict == Verdict::Allow)) {
                return Ok(Some(Concern::Step(hold)));
            }
        }
        Ok(match (decision.verdict, counted) {
            (Verdict::Ask, _) => Some(Concern::Policy),
            (Verdict::Allow, Some(file)) => self.burst_hold(file, path)?.map(Concern::Step),
            _ => None,
        })
    }

    /// Observing refuses nothing. A dry run pretends every change, and does nothing else that would be held.
    fn answer_of_mode(&self, case: &Case<'_>) -> Option<Answer> {
        let yes = match self.start.mode {
            Mode::Enforce => return None,
            Mode::Observe => true,
            Mode::DryRun => case.intent.deed.changes_disk(),
        };
        Some(Answer { yes, how: Answered::Flag })
    }

    fn without_intent(&mut self, call: &HeldCall, reason: NoIntent) -> Result<Reply, Wait> {
        let only_reads = matches!(call.request(), Request::Open { write: false, create: false, truncate: false, .. });
        let errno = match reason {
            NoIntent::Free => return Ok(Reply::Allow),
            NoIntent::Unreadable { changes, why } => return Ok(self.unreadable(call, changes, why)),
            NoIntent::WritesDeleted(stat) => {
                return match self.keeping.protect_deleted(&stat) {
                    Ok(()) if self.shadow.is_some() => Ok(Reply::Refuse(libc::EACCES)),
                    Ok(()) => Ok(Reply::Allow),
                    Err(NotKept::Wait(wait)) => Err(wait),
                    Err(NotKept::Failed(cause)) => {
                        Ok(self.unreadable(call, true, format!("its kept copy would be lost: {cause}")))
                    }
                };
            }
            NoIntent::FullFolder(folder) => {
                if let Ok(process) = call.process() {
                    self.steps.rmdir_failed(&process, folder);
                }
                libc::ENOTEMPTY
            }
            NoIntent::Futile(errno) => errno,
        };
        // What is futile in a dry run's pretended tree may not be in the real one.
        Ok(match errno {
            _ if could_succeed_in_a_moment(call.request(), errno) => Reply::Refuse(errno),
            _ if self.shadow.is_none() || only_reads => Reply::Allow,
            0 => Reply::Pretend,
            errno => Reply::Refuse(errno),
        })
    }

    /// A change whose target cannot be known is refused. A read is not, or the program could not load its libraries.
    fn unreadable(&mut self, call: &HeldCall, changes: bool, why: String) -> Reply {
        if !call.is_waiting() {
            return Reply::Refuse(libc::EACCES);
        }
        let process = call.process().ok();
        if !changes {
            let program = process.map(|process| record::text::printable(&process.exe)).unwrap_or_default();
            self.recorder.note(format!("some reads by {program} could not be checked"));
            return Reply::Allow;
        }
        let process_id = process.as_ref().map_or(0, |process| process.id);
        let line = Box::new(Call { process: process_id, reason: Some(why), ..blank_line(call) });
        if self.start.mode != Mode::Observe {
            return self.refuse(line, process.as_ref());
        }
        self.recorder.call(line, process.as_deref());
        let _ = self.recorder.flush();
        Reply::Allow
    }
}

/// An ordinary read, or a write to a terminal or a pipe: allowed, and not worth a line.
pub fn is_unremarkable(case: &Case<'_>) -> bool {
    let decision = &case.ruled.decision;
    let is_stream = matches!(case.intent.spot.kind(), Some(Kind::CharDevice | Kind::Fifo | Kind::Socket));
    decision.verdict == Verdict::Allow
        && match case.intent.deed {
            Deed::Read => decision.place != Place::Secret || case.ruled.own,
            Deed::Write { .. } => is_stream || decision.place == Place::Device,
            _ => false,
        }
}

/// A call that fails only because a name is missing or taken. The guard gives it the kernel's answer, since by the time
/// that it ran, another process's call could have changed that, and it would take effect with nothing kept or recorded.
fn could_succeed_in_a_moment(request: &Request, errno: i32) -> bool {
    match request {
        Request::Unlink { .. } => errno == libc::ENOENT,
        Request::Rename { .. } => matches!(errno, libc::ENOENT | libc::EEXIST),
        Request::Open { .. } => errno == libc::EEXIST,
        _ => false,
    }
}

fn await_turn(seq: u64, patience: Duration) -> Wait {
    Wait::job(Key::Turn(seq), move |guard| {
        let started = Instant::now();
        loop {
            let mut engine = guard.engine();
            engine.settle_where(|flight| flight.seq == seq, false);
            let Some(flight) = engine.flights.iter_mut().find(|flight| flight.seq == seq) else { return };
            if started.elapsed() >= patience {
                flight.is_overdue = true;
                return;
            }
            drop(engine);
            std::thread::sleep(Duration::from_micros(100));
        }
    })
}
