//! A run by turn: each of the user's prompts, with the tool calls and the changes that followed it.
//!
//! A turn lasts until the next prompt, since agents do not reliably report its end.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use record::replay::ChangeKind;
use record::text::{count, printable};
use record::{Call, Entry, Run, Text};
use serde::Serialize;

use crate::Result;
use crate::lineage::Lineage;
use crate::net::Net;
use crate::part::CallOfLine;
use crate::replay::{Event, replay};
use crate::rewrites::Rewrites;
use crate::row::change_name;
use crate::streamed::Streamed;
use crate::tool_calls::ToolCalls;
use crate::words::{COMMAND_WIDTH, clock, short, some_of};

const PATHS_NAMED: usize = 5;

pub struct Turns {
    pub turns: Vec<Turn>,
    /// Those from before the first prompt: all of them, if the hook reports no prompts.
    pub earlier_tool_calls: Vec<ToolUse>,
    pub warnings: Vec<String>,
}

/// Each turn's net effect, which can be gone through once.
pub struct TurnChanges<'a> {
    run: &'a Run,
    nets: Vec<Option<Net>>,
}

#[derive(Serialize)]
pub struct Turn {
    /// From 1.
    pub turn: u64,
    pub time: Timestamp,
    /// Its start, with tokens masked.
    pub prompt: String,
    pub tool_calls: Vec<ToolUse>,
    /// The `seq` of each call that could change a file or something beyond undo, in order.
    #[serde(skip)]
    pub calls: Vec<u64>,
}

/// One of the agent's tool calls.
#[derive(Serialize)]
pub struct ToolUse {
    /// Its turn and its place there, as in `2.3`. Not every agent gives ids.
    pub number: String,
    pub id: Option<String>,
    pub time: Timestamp,
    pub tool: String,
    pub input: Option<String>,
    /// The `seq` of each call that could change a file or something beyond undo, in order.
    #[serde(skip)]
    pub calls: Vec<u64>,
}

#[derive(Serialize)]
struct PathChange {
    path: Text,
    change: ChangeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Text>,
}

/// The calls that each tool call led to, by its place among the spans.
#[derive(Default)]
struct ToolWork {
    calls: Vec<Vec<u64>>,
    /// The last answer, for one process while no hook has reported anything: a delete of a large tree asks once.
    last: Option<(u64, Option<usize>)>,
}

impl ToolWork {
    fn add(&mut self, call: &Call, tool_calls: &ToolCalls, lineage: &Lineage) {
        if tool_calls.spans.is_empty() {
            return;
        }
        // The agent's own process serves several tool calls at once, told apart by their paths.
        let known = self.last.filter(|&(process, _)| process == call.process && !lineage.get(process).is_agent);
        let find =
            || tool_calls.span_behind(&lineage.chain(call.process), call.to.as_ref().unwrap_or(&call.path), call.time);
        let span = known.map_or_else(|| find().map(|(span, _)| span), |(_, span)| span);
        self.last = Some((call.process, span));
        self.calls.resize_with(tool_calls.spans.len(), Vec::new);
        if let Some(span) = span {
            self.calls[span].push(call.seq);
        }
    }
}

impl Turns {
    pub fn read(run: &Run) -> Result<Self> {
        Ok(Self::read_and(run, false)?.0)
    }

    pub fn with_changes(run: &Run) -> Result<(Self, TurnChanges<'_>)> {
        Self::read_and(run, true)
    }

    fn read_and(run: &Run, with_changes: bool) -> Result<(Self, TurnChanges<'_>)> {
        let start = run.start();
        let (mut tool_calls, mut work) = (ToolCalls::new(start.time), ToolWork::default());
        let (mut call_of_line, mut last_seq) = (CallOfLine::default(), 0);
        let mut turns: Vec<Turn> = Vec::new();
        // For each turn: the last call before it, the number of tool calls before it, and its net effect.
        let mut nets: Vec<(u64, usize, Option<Net>)> = Vec::new();
        let read = replay(run, |event, lineage| {
            tool_calls.see(event);
            match event {
                Event::Line(Entry::Turn(line)) => {
                    let (turn, time, prompt) = (turns.len() as u64 + 1, line.time, line.prompt.clone());
                    turns.push(Turn { turn, time, prompt, tool_calls: vec![], calls: vec![] });
                    nets.push((last_seq, tool_calls.spans.len(), with_changes.then(|| Net::new(start))));
                }
                Event::Line(Entry::ToolCall(_)) => work.last = None,
                Event::Line(Entry::Call(call)) => {
                    last_seq = call.seq;
                    if call.is_released_change() || call.outside_effect().is_some() {
                        turns.last_mut().into_iter().for_each(|turn| turn.calls.push(call.seq));
                        work.add(call, &tool_calls, lineage);
                    }
                }
                _ => {}
            }
            let seq = with_changes.then(|| call_of_line.see(event)).flatten();
            let begun = seq.map_or(0, |seq| nets.partition_point(|(before, ..)| *before < seq));
            if let Some((.., Some(net))) = nets[..begun].last_mut() {
                net.see(event);
            }
        })?;
        work.calls.resize_with(tool_calls.spans.len(), Vec::new);
        let mut uses: Vec<_> = tool_calls.spans.into_iter().zip(work.calls).collect();
        let mut take_from = |first: usize, turn: u64| {
            let numbered = uses.drain(first..).zip(1..).map(|((span, calls), place): (_, u64)| ToolUse {
                number: format!("{turn}.{place}"),
                id: span.call.id,
                time: span.start,
                tool: span.call.tool,
                input: span.call.input,
                calls,
            });
            numbered.collect()
        };
        for (turn, (_, first, _)) in turns.iter_mut().zip(&nets).rev() {
            turn.tool_calls = take_from(*first, turn.turn);
        }
        let changes = TurnChanges { run, nets: nets.into_iter().map(|(.., net)| net).collect() };
        Ok((Self { earlier_tool_calls: take_from(0, 0), turns, warnings: read.warnings }, changes))
    }

    /// The tool call with this id or number.
    pub fn tool_call(&self, name: &str) -> Option<&ToolUse> {
        let all = || self.earlier_tool_calls.iter().chain(self.turns.iter().flat_map(|turn| &turn.tool_calls));
        all().rfind(|call| call.id.as_deref() == Some(name)).or_else(|| all().find(|call| call.number == name))
    }

    pub fn write_json(&self, mut changes: TurnChanges, out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Changed<'a, List> {
            #[serde(flatten)]
            turn: &'a Turn,
            changes: List,
        }
        let turns = self.turns.iter().map(|turn| Changed { turn, changes: Streamed::new(changes.take(turn)) });
        Ok(serde_json::to_writer(out, &Streamed::new(turns))?)
    }

    pub fn write_text(&self, mut changes: TurnChanges, out: &mut impl Write) -> io::Result<()> {
        for turn in &self.turns {
            let gap = if turn.turn == 1 { "" } else { "\n" };
            writeln!(out, "{gap}{}  turn {}  {}", clock(turn.time), turn.turn, one_line(&turn.prompt, COMMAND_WIDTH))?;
            for call in &turn.tool_calls {
                let text = format!("{} {}", call.tool, call.input.as_deref().unwrap_or_default());
                writeln!(out, "          call {:4} {}", call.number, one_line(&text, COMMAND_WIDTH))?;
            }
            let mut kinds = BTreeMap::<_, (Vec<_>, u64)>::new();
            for PathChange { path, change, .. } in changes.take(turn) {
                let (named, total) = kinds.entry(change).or_default();
                named.extend((named.len() < PATHS_NAMED).then(|| short(&path, changes.run.start())));
                *total += 1;
            }
            for (kind, (named, total)) in &kinds {
                writeln!(out, "          {:9} {}", change_name(*kind), some_of(named, *total))?;
            }
            if kinds.is_empty() {
                writeln!(out, "          {}", if turn.calls.is_empty() { "no changes" } else { "no files changed" })?;
            }
        }
        Ok(())
    }
}

impl TurnChanges<'_> {
    /// `turn 2 (3 changes): tidy up`. `None` for a turn that has been gone through.
    pub fn line(&mut self, turn: &Turn) -> Option<String> {
        self.nets.get(turn.turn as usize - 1)?.as_ref()?;
        let changes = count(self.take(turn).count() as u64, "change");
        Some(format!("turn {} ({changes}): {}", turn.turn, one_line(&turn.prompt, 60)))
    }

    /// By path, without temp files, caches and git's own files.
    fn take(&mut self, turn: &Turn) -> impl Iterator<Item = PathChange> + use<> {
        let net = self.nets.get_mut(turn.turn as usize - 1).and_then(Option::take);
        let rows = net.map(|net| net.rows(Rewrites::of(self.run).without_comparing())).into_iter().flatten();
        rows.filter(|row| row.churn.is_none()).map(|row| PathChange {
            path: row.path,
            change: row.change,
            from: row.from,
        })
    }
}

/// The start of `text`, on one line and safe to print.
pub fn one_line(text: &str, width: usize) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    printable(match text.char_indices().nth(width) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    })
}
