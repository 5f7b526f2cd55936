//! The commit stage: puts a call on record before it is released, and tells of it as it happens.

mod destroyed;
mod journal;
mod model_notes;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use policy::{Keep, Verdict};
use record::{Call, Detail, Entry, Journal, Mode, Outcome, Text, ToolCall};
use tracer::Process;

use self::destroyed::AtRisk;
use self::journal::JournalWriter;
pub use self::model_notes::{MASKED_NOTE, PLAIN_NOTE};
use self::model_notes::{ModelNotes, Refused};
use crate::call::{BackedUp, Committed, Judged, Line, Stop};
use crate::command::{command_of, recordable};
use crate::context::Context;
use crate::disk::fingerprint;
use crate::host::{Agents, Event, Host};
use crate::lock;
use crate::operation::OperationKind;
use crate::origins::{is_disposable, is_rebuilt};

const MOST_STEPS_REMEMBERED: usize = 64;

pub struct Committer {
    journal: JournalWriter,
    context: Arc<Context>,
    host: Arc<dyn Host>,
    agents: Arc<dyn Agents>,
    telling: Mutex<Telling>,
}

#[derive(Default)]
struct Telling {
    /// The latest steps whose refusal was told, so that each is told once.
    told: VecDeque<u64>,
    for_model: ModelNotes,
    at_risk: AtRisk,
}

impl Committer {
    pub fn new(journal: Journal, context: Arc<Context>, host: Arc<dyn Host>, agents: Arc<dyn Agents>) -> Self {
        Self { journal: JournalWriter::new(journal), context, host, agents, telling: Mutex::default() }
    }

    /// Refuses a change that undo would need, if its line cannot be written.
    pub fn commit<'a>(&self, BackedUp(mut call): BackedUp<'a>) -> Result<Committed<'a>, Stop> {
        let changes_disk = call.changes_disk();
        let may_buffer = changes_disk && is_easily_made_again(&call.judged);
        let Judged { line, operation, decision, process, .. } = &mut *call.judged;
        if changes_disk && !is_disposable(decision.place) {
            line.folder_times.extend(operation.changed_names().filter_map(|name| self.journal.folder_time(&name.path)));
        }
        let is_buffered = match may_buffer {
            true => self.journal.buffer_call(line, process, &self.context.policy),
            false => {
                self.journal.push_call(line, Some(process));
                false
            }
        };
        if !is_buffered
            && let Err(error) = self.journal.flush()
            && changes_disk
            && (decision.keep == Keep::Always
                || !decision.to_place.into_iter().chain([decision.place]).all(is_disposable))
            && self.context.mode == Mode::Enforce
        {
            self.journal.push(Entry::Outcome(Outcome { seq: line.seq, done: false, after: None }));
            (line.rule, line.wanted) = ("not-recorded".into(), Verdict::Deny);
            line.reason = Some(format!("the journal cannot be written: {error}"));
            return Err(Stop::Refuse(call.judged.into_line()));
        }
        self.tell_release(&call.judged);
        if changes_disk && !may_buffer {
            let Telling { for_model, at_risk, .. } = &mut *lock(&self.telling);
            if for_model.is_in_tool_call() {
                at_risk.see(&call.judged);
            }
        }
        Ok(Committed(call))
    }

    /// Records a call that changes nothing that undo could take back.
    pub fn record(&self, mut line: Line) {
        self.journal.push_call(&mut line.call, line.process.as_deref());
        self.flush();
    }

    /// Lets the model know that a read was masked. `shown` is what the reader got.
    pub fn tell_masked(&self, Line { call: line, process }: &Line, shown: String) {
        let command = process.as_ref().map(|process| command_of(process).id);
        let step = fingerprint((command, &line.rule, &line.path));
        lock(&self.telling).for_model.masked(&Refused { step, command, process: process.as_ref(), line }, shown);
    }

    /// The refusal stands whether or not its line can be written yet.
    pub fn refuse(&self, Line { mut call, process }: Line) {
        call.verdict = Verdict::Deny;
        self.journal.push_call(&mut call, process.as_deref());
        self.flush();
        self.tell_refusal(&call, process.as_ref());
    }

    /// Records an agent's tool call. At its end, returns the lines for the model.
    pub fn tool_call(&self, event: ToolCall) -> Vec<String> {
        let refused = lock(&self.telling).for_model.tool_call(&event);
        self.write(Entry::ToolCall(event));
        refused
    }

    /// Records the start of a turn, and returns the lines for the model.
    pub fn turn(&self, turn: record::Turn) -> Vec<String> {
        self.write(Entry::Turn(turn));
        lock(&self.telling).at_risk = AtRisk::default();
        lock(&self.telling).for_model.take_news()
    }

    /// Tells the model at the next prompt, or the next end of a tool call.
    pub fn tell_model(&self, note: &str) {
        lock(&self.telling).for_model.add_news(note);
    }

    /// With the run's id.
    pub fn take_files_at_risk(&self) -> (AtRisk, String) {
        (std::mem::take(&mut lock(&self.telling).at_risk), self.journal.run_id().to_owned())
    }

    /// Writes a line now, and tells the host if it cannot.
    pub fn write(&self, entry: Entry) {
        self.journal.push(entry);
        if let Err(error) = self.journal.flush() {
            self.host.event(Event::JournalFailed(&error));
        }
    }

    /// Buffers a line until the next flush.
    pub fn push(&self, entry: Entry) {
        self.journal.push(entry);
    }

    /// Buffers a note for the summary, unless it has been made before.
    pub fn note(&self, text: String) {
        self.journal.note(text);
    }

    /// Lines that cannot be written stay buffered, and the next change reports it.
    pub fn flush(&self) {
        let _ = self.journal.flush();
    }

    /// Flushes, and ends the buffering of calls if it has lasted long enough or `at_once`.
    pub fn settle(&self, at_once: bool) {
        self.journal.settle(at_once);
        self.flush();
    }

    pub fn is_settled(&self) -> bool {
        self.journal.is_settled()
    }

    fn tell_refusal(&self, line: &Call, process: Option<&Arc<Process>>) {
        let command = process.map(|process| command_of(process));
        let argv: Option<&Vec<Text>> = if let Some(Detail::Argv(argv)) = &line.detail { Some(argv) } else { None };
        let subject = line.root.as_ref().or(argv.is_none().then_some(&line.path));
        let command_id = command.map(|command| command.id);
        let step = fingerprint((command_id, line.op, &line.rule, subject, argv));
        lock(&self.telling).for_model.refused(&Refused { step, command: command_id, process, line });
        let told = &mut lock(&self.telling).told;
        if told.contains(&step) {
            return;
        }
        told.truncate(MOST_STEPS_REMEMBERED);
        told.push_front(step);
        let argv = argv.cloned().or_else(|| command.map(|command| recordable(&command.argv))).unwrap_or_default();
        self.host.event(Event::Refused { line, argv: &argv });
    }

    fn tell_release(&self, Judged { operation, decision, process, line, .. }: &Judged<'_>) {
        if let OperationKind::Exec { argv, .. } = &operation.kind {
            let user = rustix::process::geteuid().as_raw();
            if operation.file.stat.is_some_and(|stat| stat.mode & libc::S_ISUID != 0 && stat.uid != user) {
                self.note(format!(
                    "{} cannot gain privileges under agent-trace, which disables setuid; run that command yourself",
                    line.path
                ));
            }
            self.agents.exec_warning(argv).into_iter().for_each(|warning| self.note(warning));
        }
        if operation.kind.changes_disk() && !is_disposable(decision.place) && !line.git {
            self.host.event(Event::Changed { line, process });
        }
    }
}

/// Whether the call changes only what a tool can fill again. A folder that is moved may hold more than that.
fn is_easily_made_again(Judged { operation, decision, line, .. }: &Judged<'_>) -> bool {
    decision.to_place.into_iter().chain([decision.place]).all(is_rebuilt)
        && decision.keep != Keep::Always
        && line.wanted == Verdict::Allow
        && !(operation.to.is_some() && operation.paths().any(|file| file.is_folder()))
}

#[cfg(test)]
mod tests;
