//! Says what happens as it happens: to the terminal, to `watch`, and through a hook to the model.

use std::collections::VecDeque;
use std::sync::Arc;

use policy::Op;
use record::text::{command_line, printable};
use record::{Call, Detail, Text, ToolCall};
use tracer::Process;

use super::disk::fingerprint;
use super::engine::{Case, Engine};
use super::intent::Deed;
use super::origins::is_disposable;
use super::recognise::command_of;
use super::recorder::recordable;

const MOST_REMEMBERED: usize = 64;
const MOST_FOR_MODEL: usize = 8;

#[derive(Default)]
pub struct Refusals {
    /// The latest steps told of, so that each gets one line.
    told: VecDeque<u64>,
    /// Lines that no hook has collected.
    for_model: Vec<String>,
    open_tool_calls: usize,
}

impl Refusals {
    /// What was refused while a tool call ran, once it has ended.
    pub fn tool_call(&mut self, event: &ToolCall) -> Vec<String> {
        if event.ended {
            self.open_tool_calls = self.open_tool_calls.saturating_sub(1);
            return std::mem::take(&mut self.for_model);
        }
        if self.open_tool_calls == 0 {
            self.for_model.clear();
        }
        self.open_tool_calls += 1;
        self.told.clear();
        Vec::new()
    }
}

impl Engine {
    pub fn tell_refusal(&mut self, line: &Call, process: Option<&Arc<Process>>) {
        let command = process.map(|process| command_of(process));
        let argv: Option<&Vec<Text>> = if let Some(Detail::Argv(argv)) = &line.detail { Some(argv) } else { None };
        let subject = line.root.as_ref().or(argv.is_none().then_some(&line.path));
        let step = fingerprint((command.map(|command| command.id), line.op, &line.rule, subject, argv));
        let refusals = &mut self.refusals;
        if refusals.told.contains(&step) {
            return;
        }
        refusals.told.truncate(MOST_REMEMBERED);
        refusals.told.push_front(step);
        let argv = argv.cloned().or_else(|| command.map(|command| recordable(&command.argv))).unwrap_or_default();
        let text = report::refusal_line(line, &argv, &self.start);
        if refusals.for_model.len() < MOST_FOR_MODEL {
            let what = if line.op == Op::Exec {
                command_line(&argv, 200)
            } else {
                subject.map(Text::to_string).unwrap_or_default()
            };
            let reason = line.reason.as_deref().map(|reason| format!(": {}", printable(reason))).unwrap_or_default();
            refusals.for_model.push(format!("{} {what} (rule {}{reason})", line.op, printable(&*line.rule)));
        }
        self.desk.refusal(text);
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
