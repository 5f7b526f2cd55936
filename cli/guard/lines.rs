//! Words a call as a line of the journal.

use std::sync::Arc;

use jiff::Timestamp;
use policy::{Op, RuleText, Verdict};
use record::{Call, Mode, Text};
use tracer::{HeldCall, Process};

use super::engine::{Case, Engine, Reply};
use super::intent::{self, Spot};
use super::questions::{NOT_KEPT, Settled};

impl Engine {
    pub fn line(&self, case: &Case<'_>) -> Box<Call> {
        let (intent, decision) = (case.intent, &case.ruled.decision);
        let state =
            |spot: &Spot| Some(self.state_of(spot.stat.as_ref().filter(|_| intent.deed.changes_disk())?, spot.at()));
        Box::new(Call {
            op: intent.deed.op(),
            path: intent.spot.path.as_path().into(),
            to: intent.to.as_ref().map(|to| to.path.as_path().into()),
            wanted: decision.verdict,
            rule: decision.rule.clone(),
            process: case.process.id,
            place: Some(decision.place),
            to_place: decision.to_place,
            own: case.ruled.own,
            git: case.is_git,
            detail: intent.deed.detail(),
            before: state(&intent.spot),
            replaced: intent.to.as_ref().and_then(state),
            reason: decision.reason.clone(),
            ..blank_line(case.call)
        })
    }

    pub fn annotate(&self, line: &mut Call, Settled { claim, answer }: &Settled) {
        line.wanted = line.wanted.max(Verdict::Ask);
        line.rule = claim.rule.clone();
        line.reason = Some(claim.reason.clone());
        line.allow_flag = claim.lift.as_ref().map(RuleText::flag);
        line.answer = (self.start.mode == Mode::Enforce).then_some(answer.how);
        let is_wider = claim.scope.root != line.path.as_path()
            && line.to.as_ref().is_none_or(|to| claim.scope.root != to.as_path());
        let is_step = claim.op != Op::Exec && (is_wider || claim.scope.trees.is_some());
        line.root = (is_step && claim.rule != NOT_KEPT).then(|| claim.scope.root.as_path().into());
    }

    pub fn refuse(&mut self, mut line: Box<Call>, process: Option<&Arc<Process>>) -> Reply {
        line.verdict = Verdict::Deny;
        let line = self.recorder.call(line, process.map(|process| &**process));
        // The refusal stands whether or not its line can be written yet.
        let _ = self.recorder.flush();
        self.tell_refusal(&line, process);
        Reply::Refuse(libc::EACCES)
    }
}

/// The line of a call of which nothing is known but its name.
pub fn blank_line(call: &HeldCall) -> Call {
    Call {
        seq: 0,
        time: Timestamp::now(),
        op: intent::likely_op(call),
        path: Text::default(),
        to: None,
        verdict: Verdict::Allow,
        wanted: Verdict::Deny,
        rule: "unreadable".into(),
        syscall: call.syscall().into(),
        process: 0,
        place: None,
        to_place: None,
        own: false,
        git: false,
        detail: None,
        before: None,
        replaced: None,
        folder_times: Vec::new(),
        root: None,
        reason: None,
        allow_flag: None,
        answer: None,
    }
}
