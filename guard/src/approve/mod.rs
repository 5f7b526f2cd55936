//! The approve stage: finds the answer that covers a call, or raises a question. One step is one question.

mod answers;
mod question;
mod reach;
mod repositories;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use git::Repository;
use policy::{Decision, Op, RuleText, Side, Verdict};
use record::{Answered, Mode};

pub use self::answers::STEP_PAUSE;
use self::answers::{Answers, argv_fingerprint, covers};
pub use self::question::{Draft, Measured, agents_command};
use self::repositories::{other_repository, project_flags};
use crate::call::{Approved, Assessed, BURST, Concern, Judged, Key, NOT_KEPT, Stop};
use crate::command::command_of;
use crate::context::Context;
use crate::operation::OperationKind;
use crate::questions::{Answer, QuestionQueue};
use crate::scope::{PathScope, QuestionScope, SavedAnswer};
use crate::{disk, trees};

/// A suggested flag names up to this many roots, and their common folder beyond that.
const MOST_PATTERNS: usize = 3;

pub struct Approvals {
    context: Arc<Context>,
    queue: QuestionQueue,
    answers: Answers,
    open: Vec<OpenQuestion>,
    asked: u64,
}

struct OpenQuestion {
    number: u64,
    scope: Arc<QuestionScope>,
    /// Until a worker takes it to be measured.
    draft: Option<Draft>,
    /// The queue's name for it, once it is there.
    id: Option<String>,
}

impl Approvals {
    pub fn new(context: Arc<Context>, queue: QuestionQueue) -> Self {
        let answers = Answers::new(Duration::from_secs(context.policy.thresholds().burst_seconds));
        Self { context, queue, answers, open: Vec::new(), asked: 0 }
    }

    pub fn approve<'a>(&mut self, Assessed { judged, concern, counted }: Assessed<'a>) -> Result<Approved<'a>, Stop> {
        let Some(concern) = concern else { return Ok(Approved { judged, counted, pretended: None }) };
        let by_mode = self.answer_of_mode(&judged);
        // What a person has agreed to does not add to the running count.
        Ok(Approved { judged: self.require_yes(judged, &concern, by_mode)?, counted: None, pretended: None })
    }

    /// Asks whether a call may go ahead although what it destroys cannot be kept.
    pub fn approve_loss<'a>(&mut self, call: Approved<'a>, cause: String) -> Result<Approved<'a>, Stop> {
        Ok(Approved { judged: self.require_yes(call.judged, &Concern::NotKept(cause), None)?, ..call })
    }

    pub fn refuse(&self, mut judged: Box<Judged<'_>>, no: &SavedAnswer) -> Stop {
        judged.annotate(no, self.context.mode);
        Stop::Refuse(judged.into_line())
    }

    pub fn take_draft(&mut self, number: u64) -> Option<Draft> {
        self.open.iter_mut().find(|open| open.number == number)?.draft.take()
    }

    pub fn queued(&mut self, number: u64, id: String) {
        if let Some(open) = self.open.iter_mut().find(|open| open.number == number) {
            open.id = Some(id);
        }
    }

    /// The number and the queue's name of each question in the queue.
    pub fn in_queue(&self) -> impl Iterator<Item = (u64, &str)> {
        self.open.iter().filter_map(|open| Some((open.number, open.id.as_deref()?)))
    }

    /// `None` if the question is not open.
    pub fn answered(&mut self, number: u64, answer: Answer) -> Option<SavedAnswer> {
        let index = self.open.iter().position(|open| open.number == number)?;
        let scope = self.open.remove(index).scope;
        // Masking is neither a yes nor a no: the calls are judged afresh.
        if answer.masks {
            return Some(SavedAnswer { scope, answer });
        }
        if let Some(repository) =
            scope.repository.as_ref().filter(|_| matches!(answer.how, Answered::Run | Answered::Always))
        {
            self.context.policy.add_project(&repository.project_folders(&repository.top, &self.context.home));
        }
        Some(self.answers.save(scope, answer))
    }

    /// Observing refuses nothing. A dry run pretends every change, and does nothing else that would be held.
    fn answer_of_mode(&self, judged: &Judged<'_>) -> Option<Answer> {
        let yes = match self.context.mode {
            Mode::Enforce => return None,
            Mode::Observe => true,
            Mode::DryRun => judged.operation.kind.changes_disk(),
        };
        Some(Answer { yes, ..Answer::no(Answered::Flag) })
    }

    fn require_yes<'a>(
        &mut self,
        mut judged: Box<Judged<'a>>,
        concern: &Concern,
        by_mode: Option<Answer>,
    ) -> Result<Box<Judged<'a>>, Stop> {
        let saved = self.answer_to(&judged, concern, by_mode)?;
        if !saved.answer.yes {
            return Err(self.refuse(judged, &saved));
        }
        judged.annotate(&saved, self.context.mode);
        Ok(judged)
    }

    /// The answer that covers this call. If there is none yet, and the mode gives none, the call waits for one.
    fn answer_to(
        &mut self,
        judged: &Judged<'_>,
        concern: &Concern,
        by_mode: Option<Answer>,
    ) -> Result<SavedAnswer, Stop> {
        let rule = match concern {
            Concern::Policy => &judged.decision.rule,
            Concern::Bulk(part) => &part.rule,
            Concern::NotKept(_) => NOT_KEPT,
        };
        if let Some(saved) = self.answers.find(judged, rule, Instant::now()) {
            return Ok(saved);
        }
        let repository = other_repository(&self.context, judged, concern);
        if let Some(saved) = repository.as_ref().and_then(|it| self.answers.find_for_git(judged, it, Instant::now())) {
            return Ok(saved);
        }
        let may_settle = |scope: &QuestionScope| repository.is_some() && scope.repository == repository;
        if let Some(open) = self.open.iter().find(|open| covers(&open.scope, judged, rule) || may_settle(&open.scope)) {
            return Err(Stop::Wait(Key::Question(open.number)));
        }
        let scope = Arc::new(self.scope(judged, concern, repository));
        if let Some(answer) = by_mode.or_else(|| self.queue.instant_answer()) {
            return Ok(self.answers.save(scope, answer));
        }
        self.asked += 1;
        let offers_masking = self.context.policy.could_mask(judged.asked_path(), &judged.decision);
        let draft = Some(Draft::new(self.asked, Arc::clone(&scope), judged).offering_masking(offers_masking));
        self.open.push(OpenQuestion { number: self.asked, scope, draft, id: None });
        Err(Stop::Wait(Key::Question(self.asked)))
    }

    fn scope(&self, judged: &Judged<'_>, concern: &Concern, repository: Option<Repository>) -> QuestionScope {
        let Judged { decision, operation, process, .. } = judged;
        let (rule, reason, paths, allow_rule) = match concern {
            Concern::Policy => {
                let paths = self.paths_of_step(judged);
                let root = (paths.root != judged.asked_path() && operation.kind.changes_disk()).then_some(&*paths.root);
                let allow_rule = self.context.allow_rule(operation, decision, root);
                let allow_rule = allow_rule.map(|rule| self.with_other_env_files(rule, judged));
                (decision.rule.clone(), decision.reason.clone().unwrap_or_default(), paths, allow_rule)
            }
            Concern::Bulk(part) => {
                (part.rule.clone(), part.reason.clone(), part.paths.clone(), self.rule_for_bulk(judged, &part.paths))
            }
            Concern::NotKept(cause) => {
                let paths = PathScope::bounded_by(operation.destroyed().path.clone());
                (NOT_KEPT.into(), format!("it cannot be kept: {cause}"), paths, None)
            }
        };
        let op = judged.step_op();
        let command = match op {
            _ if rule == BURST => None,
            Op::Exec => Some(process.id),
            _ => Some(command_of(process).id),
        };
        let edits = matches!(concern, Concern::Policy) && judged.is_edit();
        let allow_flag = match &repository {
            Some(repository) => Some(project_flags(&self.context, repository)),
            None => allow_rule.as_ref().map(RuleText::flag),
        };
        let argv = argv_fingerprint(judged);
        QuestionScope { op, rule, reason, paths, allow_rule, command, argv, edits, allow_flag, repository }
    }

    /// A program that finds one env file by itself goes on to those beside it, such as `.env.local`.
    fn with_other_env_files(
        &self,
        mut rule: RuleText,
        Judged { operation, process, decision, .. }: &Judged<'_>,
    ) -> RuleText {
        const MOST_ENTRIES: usize = 1000;
        let is_loaded = |name: &[u8]| policy::is_env_file(name) && (name == b".env" || name.starts_with(b".env."));
        let path = &operation.file.path;
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return rule };
        let is_named = process.argv.iter().any(|word| Path::new(word).file_name() == Some(name));
        if operation.kind == OperationKind::Read && !decision.explicit && is_loaded(name.as_bytes()) && !is_named {
            let mut others = disk::entries_of(folder, MOST_ENTRIES);
            others.retain(|other| other != name && is_loaded(other.as_bytes()));
            others.sort();
            rule.patterns.extend(others.iter().map(|other| self.context.policy.path_pattern(&folder.join(other))));
        }
        rule
    }

    /// The rule that would allow a bulk delete.
    fn rule_for_bulk(&self, judged: &Judged<'_>, paths: &PathScope) -> Option<RuleText> {
        let blocked = Some((Op::Delete, Side::Subject));
        let held = Decision { verdict: Verdict::Ask, blocked, ..judged.decision.clone() };
        let few = paths.trees.as_ref().map(|trees| trees.roots.as_slice()).filter(|roots| roots.len() <= MOST_PATTERNS);
        let roots = few.unwrap_or(std::slice::from_ref(&paths.root));
        let rules = roots.iter().filter_map(|root| self.context.allow_rule(&judged.operation, &held, Some(root)));
        let patterns: Vec<String> = rules.flat_map(|rule| rule.patterns).collect();
        (!patterns.is_empty()).then(|| RuleText { ops: vec![Op::Delete], patterns })
    }

    /// The paths that the command behind this call is about to go through, as far as it shows them.
    fn paths_of_step(&self, judged: &Judged<'_>) -> PathScope {
        let (caller, process, path) = (judged.caller, &judged.process, judged.asked_path());
        if let OperationKind::Exec { cwd, .. } = &judged.operation.kind {
            return PathScope::bounded_by(cwd.clone());
        }
        let wider = || {
            // One file at a time from `find` or `xargs` says nothing of the step.
            let is_driven = command_of(process).id != process.id;
            let named = trees::operands(caller, process)
                .and_then(|trees| PathScope::of_operand(&trees, path))
                .filter(|paths| !is_driven || paths.root != path);
            let bound = || trees::bound(caller, process, path).map(PathScope::bounded_by);
            named.or_else(bound).or_else(|| self.answers.widened(judged, &self.context.home))
        };
        let wider = judged.operation.kind.changes_disk().then(wider).flatten();
        wider.unwrap_or_else(|| PathScope::bounded_by(path.to_owned()))
    }
}

#[cfg(test)]
mod tests;
