//! Says what happens as it happens: to the terminal, to `watch`, and through a hook to the model.

use std::collections::VecDeque;
use std::sync::Arc;

use policy::Op;
use record::text::{command_line, printable};
use record::{Answered, Call, Detail, Text};
use tracer::Process;

use super::disk::fingerprint;
use super::engine::{Case, Engine};
use super::intent::Deed;
use super::notes::{Notes, Refused};
use super::origins::is_disposable;
use super::recognise::command_of;
use super::recorder::recordable;
use crate::agents::clients;

const MOST_REMEMBERED: usize = 64;

#[derive(Default)]
pub struct Refusals {
    /// The latest steps told of, so that each gets one line.
    told: VecDeque<u64>,
    pub for_model: Notes,
}

impl Engine {
    pub fn tell_refusal(&mut self, line: &Call, process: Option<&Arc<Process>>) {
        let command = process.map(|process| command_of(process));
        let argv: Option<&Vec<Text>> = if let Some(Detail::Argv(argv)) = &line.detail { Some(argv) } else { None };
        let subject = line.root.as_ref().or(argv.is_none().then_some(&line.path));
        let command_id = command.map(|command| command.id);
        let step = fingerprint((command_id, line.op, &line.rule, subject, argv));
        let Refusals { told, for_model } = &mut self.refusals;
        for_model.refused(&Refused { step, command: command_id, process, path: line.path.as_path() }, || {
            for_the_model(line)
        });
        if told.contains(&step) {
            return;
        }
        told.truncate(MOST_REMEMBERED);
        told.push_front(step);
        let argv = argv.cloned().or_else(|| command.map(|command| recordable(&command.argv))).unwrap_or_default();
        self.desk.refusal(report::refusal_line(line, &argv, &self.start));
    }

    pub fn tell_release(&mut self, case: &Case<'_>, line: &Call) {
        let spot = &case.intent.spot;
        let raises_privilege = spot
            .stat
            .is_some_and(|stat| stat.mode & libc::S_ISUID != 0 && stat.uid != rustix::process::geteuid().as_raw());
        if matches!(case.intent.deed, Deed::Exec { .. }) && raises_privilege {
            self.recorder.note(format!(
                "{} cannot gain privileges under agent-trace, which disables setuid; run that command yourself",
                line.path
            ));
        }
        if let Deed::Exec { argv, .. } = &case.intent.deed
            && let Some(warning) = clients::warning(argv)
        {
            self.recorder.note(warning);
        }
        if case.intent.deed.changes_disk()
            && !is_disposable(case.ruled.decision.place)
            && !case.is_git
            && self.desk.is_watched()
        {
            let to = line.to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
            let command = command_line(&recordable(&case.process.argv), 60);
            self.desk.change(format!("{} {}{to}, by {command}", line.op, line.path));
        }
    }
}

/// Completes "agent-trace refused". It leaves out the flag that would allow the call: that is for the user to give.
fn for_the_model(line: &Call) -> String {
    let what = match (&line.detail, &line.root, &line.to) {
        (Some(Detail::Argv(argv)), ..) => format!("run `{}`", command_line(argv, 200)),
        _ if line.op == Op::Listen => format!("listen on {}", line.path),
        (_, Some(root), _) => format!("{} {root}", line.op),
        (_, None, Some(to)) => format!("{} {} to {to}", line.op, line.path),
        (_, None, None) => format!("{} {}", line.op, line.path),
    };
    let reason = line.reason.as_deref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let answer = match line.answer {
        Some(Answered::No) => "; the user was asked, and said no",
        Some(Answered::TimedOut) => "; the user was asked, and did not answer",
        _ => "",
    };
    printable(format!("to {what}{reason} (rule {}{answer})", line.rule))
}
