//! Which refusals and masked reads the model is told of, and with which tool call's result.
//!
//! A refusal waits until a tool call ends. Of the calls that had begun by then, it belongs to the one that its process's
//! environment names, else to the one whose command it descends from, else to the one that was given its path. With no
//! such evidence it goes to the first to end of those that were running. If none was, the agent did it on its own
//! account, and the model is not told.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use policy::Op;
use record::replay::{Matching, ToolInput};
use record::text::{command_line, count, printable};
use record::{Answered, Call, Detail, ToolCall};
use tracer::Process;

use crate::command::tool_call_of;

/// A call that the agent itself turns down never ends, and without hooks nothing is ever collected.
const MOST_REMEMBERED: usize = 64;
/// From one command, and in one note.
const MOST_LINES: usize = 8;
const MOST_ANCESTORS: usize = 32;

/// How the line about a masked read starts. The masked text follows, after a line end.
pub const MASKED_NOTE: &str = "masked the secret values in ";
/// How a line starts that is whole as it is. Every other is about a refusal.
pub const PLAIN_NOTE: &str = "agent-trace: ";

#[derive(Default)]
pub struct ModelNotes {
    /// Counts the hook's reports, to order them against refusals.
    clock: u64,
    calls: VecDeque<Span>,
    untold: VecDeque<Untold>,
    /// Lines that belong to no tool call.
    news: VecDeque<String>,
}

/// A refused call, as far as the model needs it.
pub struct Refused<'a> {
    /// The same for every call of one step.
    pub step: u64,
    pub command: Option<u64>,
    pub process: Option<&'a Arc<Process>>,
    pub line: &'a Call,
}

struct Span {
    call: ToolCall,
    began: u64,
    input: ToolInput,
}

struct Untold {
    step: u64,
    command: Option<u64>,
    process: Option<Arc<Process>>,
    named_call: Option<String>,
    path: PathBuf,
    time: u64,
    line: String,
    /// What a masked read was given.
    shown: Option<String>,
    /// Further refusals of the same command, which have no line.
    more: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    Path,
    /// So many bytes of it matched.
    Command(usize),
    Environment,
}

impl ModelNotes {
    pub fn refused(&mut self, refused: &Refused<'_>) {
        let Refused { step, command, process, line } = *refused;
        let time = self.clock;
        if let Some(same) = self.untold.iter_mut().find(|untold| untold.step == step) {
            same.time = time;
            return;
        }
        let mut siblings = self.untold.iter_mut().filter(|untold| untold.command == command && untold.time == time);
        if let Some(last) = siblings.nth(MOST_LINES - 1) {
            last.more += 1;
            return;
        }
        let (named_call, process) = (process.and_then(|process| tool_call_of(process)), process.cloned());
        let (path, line) = (line.path.as_path().into(), wording(line));
        let untold = Untold { step, command, process, named_call, path, time, line, shown: None, more: 0 };
        remember(&mut self.untold, untold);
    }

    pub fn masked(&mut self, read: &Refused<'_>, shown: String) {
        self.refused(read);
        if let Some(untold) = self.untold.iter_mut().find(|untold| untold.step == read.step) {
            untold.shown = Some(shown);
        }
    }

    pub fn add_news(&mut self, note: &str) {
        remember(&mut self.news, format!("{PLAIN_NOTE}{note}"));
    }

    pub fn take_news(&mut self) -> Vec<String> {
        self.news.drain(..).collect()
    }

    pub fn is_in_tool_call(&self) -> bool {
        self.calls.iter().rev().any(|span| !span.call.ended)
    }

    /// At a tool call's end, the lines for its result.
    pub fn tool_call(&mut self, call: &ToolCall) -> Vec<String> {
        self.clock += 1;
        if !call.ended {
            remember(&mut self.calls, Span::new(call, self.clock));
            return Vec::new();
        }
        let is_its_start = |span: &Span| !span.call.ended && span.call.is_same_call(call);
        let start = self.calls.iter().rposition(is_its_start).and_then(|index| self.calls.remove(index));
        let ending = Span::new(call, start.map_or(0, |start| start.began));
        let lines = [self.collect(&ending), self.take_news()].concat();
        remember(&mut self.calls, ending);
        lines
    }

    fn collect(&mut self, ending: &Span) -> Vec<String> {
        let (mut lines, mut more) = (Vec::new(), 0);
        for untold in std::mem::take(&mut self.untold) {
            let commands = untold.command_lines();
            let evidence = |span: &Span| span.evidence(&untold, &commands);
            let rival = self.calls.iter().filter_map(|span| Some((evidence(span)?, !span.call.ended))).max();
            let line = match rival.filter(|(theirs, _)| Some(*theirs) > evidence(ending)) {
                Some((_, true)) => {
                    self.untold.push_back(untold);
                    continue;
                }
                Some((_, false)) => format!("{}, for an earlier tool call that ran on", untold.line),
                None if ending.began <= untold.time => untold.line,
                None => {
                    if self.calls.iter().any(|span| !span.call.ended && span.began <= untold.time) {
                        self.untold.push_back(untold);
                    }
                    continue;
                }
            };
            let line = untold.shown.iter().fold(line, |line, shown| format!("{line}\n{shown}"));
            more += untold.more;
            if lines.len() == MOST_LINES {
                more += 1;
            } else if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines.extend((more > 0).then(|| count(more, "more call")));
        lines
    }
}

impl Span {
    fn new(call: &ToolCall, began: u64) -> Self {
        Self { call: call.clone(), began, input: ToolInput::new(call, Matching::Words) }
    }

    fn evidence(&self, untold: &Untold, commands: &[String]) -> Option<Evidence> {
        if self.began > untold.time {
            return None;
        }
        if untold.named_call.is_some() && untold.named_call == self.call.id {
            return Some(Evidence::Environment);
        }
        let by_path = || (!self.call.ended && self.input.names_path(&untold.path)).then_some(Evidence::Path);
        self.input.command_match(commands).map(Evidence::Command).or_else(by_path)
    }
}

impl Untold {
    /// Of the process and its ancestors, less the agent's own line: that holds the prompt, which may quote any command.
    fn command_lines(&self) -> Vec<String> {
        let lineage: Vec<&Process> = self.process.iter().flat_map(|process| process.lineage()).collect();
        let agent = lineage.last().map(|first| &first.argv);
        let line = |process: &&Process| Matching::Words.command_line(&process.argv);
        lineage.iter().filter(|process| Some(&process.argv) != agent).take(MOST_ANCESTORS).map(line).collect()
    }
}

/// Completes "agent-trace refused". It leaves out the flag that would allow the call: that is for the user to give.
fn wording(line: &Call) -> String {
    if line.masked {
        return format!("{MASKED_NOTE}{}", line.path);
    }
    let what = match (&line.detail, &line.root, &line.to) {
        (Some(Detail::Argv(argv)), ..) => format!("run `{}`", command_line(argv, 200)),
        (Some(Detail::Signal(name)), ..) => format!("send {name} to {}", line.path),
        (Some(Detail::Statement { .. }), ..) => format!("send {}", line.statement().unwrap_or_default()),
        _ if line.op == Op::Connect => format!("connect to {}", line.path),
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

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MOST_REMEMBERED {
        latest.pop_front();
    }
    latest.push_back(item);
}
