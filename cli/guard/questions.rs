//! One question per step: which calls a question speaks for, and how far its answer reaches.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::{Decision, Op, Place, RuleText, Side, Verdict};
use record::Answered;
use tracer::Process;

use super::disk::{common_folder, fingerprint, is_within};
use super::engine::{Case, Engine};
use super::intent::Deed;
use super::recognise::{self, command_of};
use super::steps::BURST;
use super::waiting::{Key, Wait};
use super::weighing::{self, Hold, Scope};
use super::{Guard, asking};
use crate::session::Answer;

/// The rule under which a call is held when what it destroys cannot be kept.
pub const NOT_KEPT: &str = "not-kept";

/// A no covers the rest of its step: the calls that follow with no longer pause than this.
const STEP_PAUSE: Duration = Duration::from_secs(2);
const MOST_BRIEF_RULINGS: usize = 64;
const MOST_PATTERNS: usize = 3;

/// Why a call may not simply go ahead.
pub enum Concern {
    /// The policy asks about this very call.
    Policy,
    Step(Arc<Hold>),
    NotKept(String),
}

/// The calls that one question speaks for.
#[derive(Clone)]
pub struct Claim {
    pub op: Op,
    pub rule: Cow<'static, str>,
    pub reason: String,
    pub scope: Scope,
    /// The rule that would have allowed it.
    pub lift: Option<RuleText>,
    /// Absent where any command is meant.
    command: Option<u64>,
    /// For an exec, its command line.
    argv: u64,
}

#[derive(Clone)]
pub struct Settled {
    pub claim: Arc<Claim>,
    pub answer: Answer,
}

struct Ruling {
    settled: Settled,
    /// Absent for one that lasts.
    pause: Option<Duration>,
    last_used: Instant,
}

struct Asked {
    number: u64,
    claim: Arc<Claim>,
    /// The desk's name for it, once it has been measured and queued.
    id: Option<String>,
}

#[derive(Default)]
pub struct Questions {
    rulings: Vec<Ruling>,
    open: Vec<Asked>,
    asked: u64,
}

fn argv_of(case: &Case<'_>) -> u64 {
    if let Deed::Exec { argv, .. } = &case.intent.deed { fingerprint(argv) } else { 0 }
}

impl Concern {
    fn rule<'a>(&'a self, decision: &'a Decision) -> &'a str {
        match self {
            Self::Policy => &decision.rule,
            Self::Step(hold) => &hold.rule,
            Self::NotKept(_) => NOT_KEPT,
        }
    }
}

impl Claim {
    fn is_by(&self, process: &Process) -> bool {
        self.command.is_none_or(|command| command == command_of(process).id)
    }

    fn covers(&self, case: &Case<'_>, rule: &str) -> bool {
        match case.step_op() {
            _ if self.rule != rule => false,
            _ if rule == NOT_KEPT => self.is_by(case.process),
            op if op != self.op => false,
            // A launcher such as npx hands the same command on to its child.
            Op::Exec => match self.command {
                Some(command) => case.process.lineage().take(8).any(|above| above.id == command),
                None => self.argv == argv_of(case),
            },
            _ => self.is_by(case.process) && self.scope.covers(case.asked_path()),
        }
    }
}

impl Questions {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn queued(&mut self, number: u64, id: String) {
        if let Some(asked) = self.open.iter_mut().find(|asked| asked.number == number) {
            asked.id = Some(id);
        }
    }

    /// The key and the desk's name of each question in the queue.
    pub fn in_queue(&self) -> impl Iterator<Item = (Key, &str)> {
        self.open.iter().filter_map(|asked| Some((Key::Question(asked.number), asked.id.as_deref()?)))
    }

    fn ruling_on(&mut self, case: &Case<'_>, rule: &str) -> Option<Settled> {
        let is_current = |ruling: &Ruling| ruling.pause.is_none_or(|pause| ruling.last_used.elapsed() <= pause);
        let mut newest_first = self.rulings.iter_mut().rev();
        let ruling = newest_first.find(|ruling| ruling.settled.claim.covers(case, rule) && is_current(ruling))?;
        ruling.last_used = Instant::now();
        Some(ruling.settled.clone())
    }

    fn rule(&mut self, mut claim: Arc<Claim>, answer: Answer, burst_pause: Duration) -> Settled {
        let pause = match answer.how {
            Answered::Run | Answered::Always => {
                Arc::make_mut(&mut claim).command = None;
                None
            }
            _ if claim.rule == BURST => Some(burst_pause.max(STEP_PAUSE)),
            Answered::Once => None,
            _ => Some(STEP_PAUSE),
        };
        if self.rulings.iter().filter(|ruling| ruling.pause.is_some()).count() >= MOST_BRIEF_RULINGS {
            let brief = self.rulings.iter().enumerate().filter(|(_, ruling)| ruling.pause.is_some());
            if let Some((stalest, _)) = brief.min_by_key(|(_, ruling)| ruling.last_used) {
                self.rulings.remove(stalest);
            }
        }
        let settled = Settled { claim, answer };
        self.rulings.push(Ruling { settled: settled.clone(), pause, last_used: Instant::now() });
        settled
    }

    /// A command that goes from file to file is asked about their folder the second time, not about each.
    fn widened(&self, case: &Case<'_>, home: &Path) -> Option<Scope> {
        let decision = &case.ruled.decision;
        let just_asked =
            self.rulings.iter().rev().find(|Ruling { settled: Settled { claim, answer }, last_used, .. }| {
                matches!(answer.how, Answered::Once | Answered::No)
                    && (claim.op, &claim.rule) == (case.step_op(), &decision.rule)
                    && claim.is_by(case.process)
                    && last_used.elapsed() <= STEP_PAUSE
            })?;
        let folder = common_folder(&just_asked.settled.claim.scope.root, case.asked_path());
        let ordinary = matches!(decision.place, Place::Elsewhere | Place::Project | Place::Git);
        (ordinary && !is_within(home, &folder)).then(|| Scope::bounded_by(folder))
    }
}

impl Engine {
    /// The answer that covers this call. If there is none yet, the call waits for one.
    /// With `given`, nobody is asked: the mode has answered.
    pub fn answer_to(&mut self, case: &Case<'_>, concern: &Concern, given: Option<Answer>) -> Result<Settled, Wait> {
        let rule = concern.rule(&case.ruled.decision);
        if let Some(settled) = self.questions.ruling_on(case, rule) {
            return Ok(settled);
        }
        if let Some(asked) = self.questions.open.iter().find(|asked| asked.claim.covers(case, rule)) {
            return Err(Wait::behind(Key::Question(asked.number)));
        }
        let claim = Arc::new(self.claim(case, concern));
        if let Some(answer) = given.or_else(|| self.desk.instant_answer()) {
            return Ok(self.questions.rule(claim, answer, self.burst_pause()));
        }
        self.questions.asked += 1;
        let number = self.questions.asked;
        self.questions.open.push(Asked { number, claim: Arc::clone(&claim), id: None });
        Err(Wait::job(Key::Question(number), asking::job(number, claim, case)))
    }

    fn burst_pause(&self) -> Duration {
        Duration::from_secs(self.judge.settings.policy.thresholds().burst_seconds)
    }

    fn claim(&self, case: &Case<'_>, concern: &Concern) -> Claim {
        let decision = &case.ruled.decision;
        let (rule, reason, scope) = match concern {
            Concern::Policy => {
                (decision.rule.clone(), decision.reason.clone().unwrap_or_default(), self.scope_of(case))
            }
            Concern::Step(hold) => (hold.rule.clone(), hold.reason.clone(), hold.scope.clone()),
            Concern::NotKept(cause) => (
                NOT_KEPT.into(),
                format!("it cannot be kept: {cause}"),
                Scope::bounded_by(case.destroyed_path().into()),
            ),
        };
        let lift = match concern {
            Concern::Policy => {
                let root = (scope.root != case.asked_path() && case.intent.deed.changes_disk()).then_some(&*scope.root);
                self.judge.allow_rule(case.intent, decision, root)
            }
            Concern::Step(_) => self.rule_lifting(case, &scope).map(|rule| RuleText { ops: vec![Op::Delete], ..rule }),
            Concern::NotKept(_) => None,
        };
        let op = case.step_op();
        let command = match op {
            _ if rule == BURST => None,
            Op::Exec => Some(case.process.id),
            _ => Some(command_of(case.process).id),
        };
        Claim { op, rule, reason, scope, lift, command, argv: argv_of(case) }
    }

    fn rule_lifting(&self, case: &Case<'_>, scope: &Scope) -> Option<RuleText> {
        let held = Decision {
            verdict: Verdict::Ask,
            blocked: Some((Op::Delete, Side::Subject)),
            ..case.ruled.decision.clone()
        };
        let few = scope.trees.as_ref().map(|trees| trees.roots.as_slice()).filter(|roots| roots.len() <= MOST_PATTERNS);
        let roots = few.unwrap_or(std::slice::from_ref(&scope.root));
        roots.iter().filter_map(|root| self.judge.allow_rule(case.intent, &held, Some(root))).reduce(|mut all, rule| {
            all.patterns.extend(rule.patterns);
            all
        })
    }

    fn scope_of(&self, case: &Case<'_>) -> Scope {
        let path = case.asked_path();
        if let Deed::Exec { cwd, .. } = &case.intent.deed {
            return Scope::bounded_by(cwd.clone());
        }
        let wider = || {
            // One file at a time from `find` or `xargs` says nothing of the step.
            let is_driven = command_of(case.process).id != case.process.id;
            let named = recognise::operands(case.call, case.process)
                .and_then(|trees| weighing::operand_scope(&trees, path))
                .filter(|scope| !is_driven || scope.root != path);
            let bound = || recognise::bound(case.call, case.process, path).map(Scope::bounded_by);
            named.or_else(bound).or_else(|| self.questions.widened(case, &self.judge.settings.home))
        };
        case.intent.deed.changes_disk().then(wider).flatten().unwrap_or_else(|| Scope::bounded_by(path.to_owned()))
    }
}

impl Guard {
    pub(super) fn answered(self: &Arc<Self>, number: u64, answer: Answer) {
        let key = Key::Question(number);
        let mut engine = self.engine();
        let Some(index) = engine.questions.open.iter().position(|asked| asked.number == number) else { return };
        let claim = engine.questions.open.remove(index).claim;
        if claim.rule == BURST {
            engine.burst.keep_alive();
        }
        let burst_pause = engine.burst_pause();
        let settled = engine.questions.rule(claim, answer, burst_pause);
        let mut waiting = engine.parked.remove(&key).unwrap_or_default();
        for held in &mut waiting {
            held.refused = (!answer.yes).then(|| settled.clone());
            if let Ok(process) = held.call.process() {
                engine.steps.keep_alive(&process);
            }
        }
        drop(engine);
        waiting.into_iter().for_each(|held| self.attend(held));
    }
}
