//! The judge stage: puts an operation to the policy, with the origin of each file and the program that asks.

mod multiplexers;

use std::sync::Arc;

use policy::{Decision, Keep, Kind, Place, Verdict};
use record::{Call, Mode, State};
use rustix::fs::{MemfdFlags, memfd_create};
use tracer::Process;

use crate::call::{Judged, Skip, Stop, Substitute};
use crate::caller::Caller;
use crate::context::Context;
use crate::host::Agents;
use crate::operation::{Operation, OperationKind, ResolvedPath};
use crate::origins::is_rebuilt;

/// The rule on record for an open that an agent makes of every file.
pub const PROBE: &str = "probe";

pub struct Judge {
    context: Arc<Context>,
    agents: Arc<dyn Agents>,
}

impl Judge {
    pub fn new(context: Arc<Context>, agents: Arc<dyn Agents>) -> Self {
        Self { context, agents }
    }

    /// `state_of` tells what stands at a path, for the call's line.
    pub fn judge<'a>(
        &self,
        caller: &'a dyn Caller,
        process: Arc<Process>,
        operation: Operation,
        state_of: impl Fn(&ResolvedPath) -> Option<State>,
    ) -> Result<Box<Judged<'a>>, Stop> {
        let (decision, own, destroys_own) = self.decide(&operation, &process, caller)?;
        // A dry run may have to stand in for the file, so its reads go on.
        let is_dry_read = self.context.mode == Mode::DryRun && operation.kind == OperationKind::Read;
        if let Some(skip) = needs_no_line(&operation, &decision, own).filter(|_| !is_dry_read) {
            return Err(skip.into());
        }
        if operation.kind.changes_disk() && !(is_rebuilt(decision.place) && decision.to_place.is_none_or(is_rebuilt)) {
            operation.paths().for_each(|file| self.context.lookups.before_change(&file.path));
        }
        let state_of = |file| operation.kind.changes_disk().then(|| state_of(file))?;
        let (op, path) = (operation.kind.op(), operation.file.path.as_path().into());
        let line = Call {
            git: self.context.is_git(&process)?,
            to: operation.to.as_ref().map(|to| to.path.as_path().into()),
            wanted: decision.verdict,
            place: Some(decision.place),
            to_place: decision.to_place,
            own,
            detail: operation.kind.detail(),
            before: state_of(&operation.file),
            replaced: operation.to.as_ref().and_then(state_of),
            reason: decision.reason.clone(),
            ..Call::new(op, path, decision.rule.clone(), caller.syscall(), process.id)
        };
        self.enforce(Box::new(Judged { caller, process, operation, decision, destroys_own, line }))
    }

    /// Also tells whether the run made the file at the call's path, and the one that the call destroys.
    fn decide(
        &self,
        operation: &Operation,
        process: &Process,
        caller: &dyn Caller,
    ) -> Result<(Decision, bool, bool), Stop> {
        let (mut decision, [origin, to_origin]) = self.context.decide(operation, process)?;
        let destroyed = if operation.to.is_some() { &to_origin } else { &origin };
        // The run's own work must not lose its backup by a move to a temp folder, nor an old file by a name there.
        let is_moved_work = destroyed.own && destroyed.first_path.is_some();
        let has_other_names = operation.destroyed().stat.is_some_and(|stat| stat.links > 1);
        if is_moved_work || (operation.kind.changes_content() && !origin.own && has_other_names) {
            decision.keep = Keep::Always;
        }
        if operation.kind == OperationKind::Resize && !decision.absolute {
            decision.verdict = Verdict::Allow;
        }
        if let OperationKind::Exec { argv, .. } = &operation.kind {
            multiplexers::pass_own_server(&mut decision, argv, caller);
            self.context.defer_to_relay(&mut decision, argv, process);
            self.agents.tighten_exec(&mut decision, argv, process);
        }
        Ok((decision, origin.own && operation.file.stat.is_some(), destroyed.own))
    }

    /// Stops the calls for which the policy's word is final.
    fn enforce<'a>(&self, mut judged: Box<Judged<'a>>) -> Result<Box<Judged<'a>>, Stop> {
        if self.is_probe(&judged)
            && let Ok(empty) = memfd_create("probe", MemfdFlags::CLOEXEC)
        {
            let line = &mut judged.line;
            (line.rule, line.wanted, line.place) = (PROBE.into(), Verdict::Allow, None);
            line.reason = Some("the agent opens every untracked file, and was given an empty one".into());
            return Err(Stop::Substitute(Substitute::File(empty), Some(judged.into_line())));
        }
        let decision = &judged.decision;
        if decision.absolute || (decision.verdict == Verdict::Deny && self.context.mode != Mode::Observe) {
            judged.line.allow_flag = self.context.allow_rule(&judged.operation, decision, None).map(|rule| rule.flag());
            return Err(Stop::Refuse(judged.into_line()));
        }
        Ok(judged)
    }

    /// Whether the default rule for secrets would ask about, or mask, an open that the model did not want.
    fn is_probe(&self, judged: &Judged<'_>) -> bool {
        let decision = &judged.decision;
        judged.operation.kind == OperationKind::Read
            && (decision.verdict == Verdict::Ask || decision.rule == policy::MASKED)
            && (decision.place, decision.explicit) == (Place::Secret, false)
            && self.context.mode != Mode::Observe
            && self.agents.is_probe(&judged.process.exe, judged.caller)
    }
}

/// Why an allowed operation is not worth a line, if it is not. `own`: the run made the file.
pub fn needs_no_line(operation: &Operation, decision: &Decision, own: bool) -> Option<Skip> {
    let is_stream = matches!(operation.file.kind(), Some(Kind::CharDevice | Kind::Fifo | Kind::Socket));
    match operation.kind {
        _ if decision.verdict != Verdict::Allow => None,
        OperationKind::Read if decision.place != Place::Secret || own => Some(Skip::OrdinaryRead),
        OperationKind::Write { .. } if is_stream || decision.place == Place::Device => Some(Skip::Stream),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
