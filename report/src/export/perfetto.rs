//! The Trace Event JSON format, which Perfetto opens: a track for each command, with its calls as instants and its
//! windows as slices, and tracks for tool calls and findings.

use std::borrow::Cow;
use std::io::Write;

use jiff::Timestamp;
use record::Run;
use record::text::{command_line, printable};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;

use crate::Result;
use crate::lineage::Lineage;
use crate::refusals::call_object;
use crate::replay::{Event, Fate};
use crate::streamed::Elements;
use crate::timeline::{Timeline, headline};
use crate::words::COMMAND_WIDTH;

/// The whole run is one process of the trace, and its tracks are that process's threads.
const PID: u32 = 1;
const FINDINGS_TRACK: usize = 2;
const FIRST_COMMAND_TRACK: usize = 3;

#[derive(Serialize)]
struct Instant<'a> {
    ph: &'static str,
    s: &'static str,
    cat: &'static str,
    name: Cow<'a, str>,
    ts: i64,
    pid: u32,
    tid: usize,
    args: CallArgs<'a>,
}

#[derive(Serialize)]
struct CallArgs<'a> {
    seq: u64,
    target: String,
    outcome: Fate,
    rule: &'a str,
    pid: i32,
}

#[derive(Default)]
struct Tracks(FxHashMap<u64, usize>);

impl Tracks {
    fn of(&mut self, process: u64, lineage: &Lineage) -> usize {
        let next = FIRST_COMMAND_TRACK + self.0.len();
        *self.0.entry(lineage.get(process).command).or_insert(next)
    }
}

pub fn perfetto(run: &Run, mut out: impl Write) -> Result<Vec<String>> {
    let start = run.start();
    let micros = |time: Timestamp| (time.as_microsecond() - start.time.as_microsecond()).max(0);
    out.write_all(br#"{"traceEvents":["#)?;
    let (mut events, mut tracks, mut written) = (Elements { out, written: 0 }, Tracks::default(), Ok(()));
    let timeline = Timeline::read_with(run, |event, lineage, _| {
        let Event::Settled { call, fate, .. } = event else { return };
        if written.is_err() {
            return;
        }
        let pid = lineage.get(call.process).process.pid;
        written = events.push(&Instant {
            ph: "i",
            s: "t",
            cat: if fate == Fate::Refused { "refusal" } else { "call" },
            name: if fate == Fate::Refused { format!("refused {}", call.op).into() } else { call.op.name().into() },
            ts: micros(call.time),
            pid: PID,
            tid: tracks.of(call.process, lineage),
            args: CallArgs { seq: call.seq, target: call_object(call, start), outcome: fate, rule: &call.rule, pid },
        });
    })?;
    written?;

    let lineage = &timeline.read.lineage;
    for window in &timeline.windows {
        let attributed = timeline.attribute(window);
        events.push(&json!({
            "ph": "X", "cat": "window", "name": headline(window, start), "pid": PID,
            "tid": tracks.of(window.process, lineage),
            "ts": micros(window.start), "dur": micros(window.end) - micros(window.start) + 1,
            "args": { "id": window.id, "files": window.files, "bytes": window.bytes, "refused": window.refused,
                "undo": attributed.undo.unwrap_or_default() },
        }))?;
    }
    // Tool calls can overlap, which only asynchronous slices may.
    for (id, span) in timeline.tool_calls.spans.iter().enumerate() {
        let input = printable(span.call.input.as_deref().unwrap_or_default());
        for (phase, time) in [("b", span.start), ("e", span.end.unwrap_or(timeline.read.last_time))] {
            events.push(&json!({
                "ph": phase, "cat": "tool-call", "name": printable(&span.call.tool), "id": id + 1,
                "pid": PID, "tid": PID, "ts": micros(time), "args": { "input": input },
            }))?;
        }
    }
    for finding in &timeline.findings.listed {
        events.push(&json!({
            "ph": "i", "s": "t", "cat": "finding", "name": finding.kind.name(), "pid": PID, "tid": FINDINGS_TRACK,
            "ts": micros(finding.time), "args": { "detail": finding.detail },
        }))?;
    }
    let name = |kind, track, name: String| json!({ "ph": "M", "name": kind, "pid": PID, "tid": track, "args": { "name": name } });
    events.push(&name("process_name", 0, format!("agent-trace run {}", printable(run.id()))))?;
    events.push(&name("thread_name", FINDINGS_TRACK, "findings".into()))?;
    for (&command, &track) in &tracks.0 {
        events.push(&name("thread_name", track, command_line(lineage.argv(command), COMMAND_WIDTH)))?;
    }
    events.out.write_all(b"],\"displayTimeUnit\":\"ms\"}\n")?;
    Ok(timeline.read.warnings)
}
