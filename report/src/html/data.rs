//! What the page shows; `types.d.ts` describes the same shapes to its script. Times are milliseconds into the run.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use policy::{Op, Verdict, escape_pattern};
use record::text::{command_line, count, printable, shell_word};
use record::{Entry, Mode, Run, Start, Text};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Result;
use crate::churn::{Churn, Folded};
use crate::diff::{Diff, Differ, Secrets};
use crate::net::Net;
use crate::refusals::{started_argv, why};
use crate::replay::{Event, Fate};
use crate::rewrites::Rewrites;
use crate::row::{Row, change_name, remarks};
use crate::streamed::Elements;
use crate::timeline::{Item, Timeline, setting};
use crate::turns::one_line;
use crate::words::{seconds_between, short};

/// Rows of each list, past which a browser is no longer the tool. Refused calls get as many again.
const MOST_ROWS: usize = 250_000;
const MOST_DIFFS: usize = 2000;
const MOST_DIFF_BYTES: usize = 8_000_000;
pub const COMMAND_WIDTH: usize = 400;

/// All but the two long lists, `calls` and `files`, which are written as they come.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    run: String,
    command: String,
    setting: String,
    duration: f64,
    /// Milliseconds from local midnight to the run's start.
    clock_at_start: f64,
    /// The run's working directory as a pattern for `--path`, quoted for a shell. Absent in a dry run.
    folder: Option<String>,
    /// Each one's start and prompt.
    turns: Vec<(f64, String)>,
    story: Vec<StoryItem>,
    tool_calls: Vec<(f64, f64, String)>,
    processes: Vec<Program>,
    left_out: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct StoryItem {
    kind: &'static str,
    start: f64,
    end: f64,
    title: String,
    process: Option<u64>,
    window: Option<u64>,
    details: Vec<(&'static str, String)>,
}

/// Id, the id of what started it, the id of its command, pid, command line, whether it is the agent's own.
#[derive(Serialize)]
struct Program(u64, Option<u64>, u64, i32, String, bool);

/// Change, path, remarks, diff, last call, and the flags that name it to `undo` unless its path in `folder` does.
#[derive(Serialize)]
struct FileRow(&'static str, String, String, Option<PageDiff>, u64, Option<String>);

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum PageDiff {
    NoRoom,
    #[serde(untagged)]
    Made(Diff),
}

/// Why a call was refused or would have been, and the flag that allows it.
#[derive(Serialize)]
struct Objection(String, Option<String>);

/// Seq, time, op, outcome, process, window, path or command line, new path, objection.
#[derive(Serialize)]
struct CallRow(u64, f64, Op, Fate, u64, Option<u64>, String, Option<String>, Option<Box<Objection>>);

fn millis(start: &Start, time: Timestamp) -> f64 {
    (seconds_between(start.time, time).max(0.0) * 1e4).round() / 10.0
}

/// Writes one JSON object. Returns the warnings from reading the journal.
pub fn write(run: &Run, mut out: impl Write) -> Result<Vec<String>> {
    let start = run.start();
    let (mut net, mut secrets) = (Net::new(start), Secrets::default());
    let (mut folded_calls, mut unlisted_calls, mut written) = (Folded::default(), 0, Ok(()));
    out.write_all(br#"{"calls":["#)?;
    let mut calls = Elements { out: &mut out, written: 0 };
    let mut turns = Vec::new();
    let timeline = Timeline::read_with(run, |event, lineage, window| {
        net.see(event);
        secrets.see(event);
        if let Event::Line(Entry::Turn(turn)) = event {
            turns.push((millis(start, turn.time), one_line(&turn.prompt, COMMAND_WIDTH)));
        }
        let Event::Settled { call, fate, .. } = event else { return };
        match Churn::of(call).filter(|_| window.is_none() && fate != Fate::Refused) {
            Some(churn) => folded_calls.add(churn),
            None if calls.written >= MOST_ROWS * if fate == Fate::Refused { 2 } else { 1 } => unlisted_calls += 1,
            None if written.is_err() => {}
            None => {
                let (time, process) = (millis(start, call.time), lineage.get(call.process).origin);
                let path = started_argv(call)
                    .map_or_else(|| short(&call.path, start), |argv| command_line(argv, COMMAND_WIDTH));
                let to = call.to.as_ref().map(|to| short(to, start));
                let would_refuse = start.mode != Mode::Enforce && call.wanted != Verdict::Allow;
                let objection = (fate == Fate::Refused || would_refuse).then(|| {
                    let why = why(call.reason.as_deref(), &call.rule, call.answer);
                    Box::new(Objection(why, call.allow_flag.as_ref().map(printable)))
                });
                written = calls.push(&CallRow(call.seq, time, call.op, fate, process, window, path, to, objection));
            }
        }
    })?;
    written?;
    out.write_all(br#"],"files":["#)?;
    let (unlisted_files, unmade_diffs) =
        write_files(&mut out, net.rows_today(run, Rewrites::of(run)), &Differ::new(run, secrets), start)?;

    let lineage = &timeline.read.lineage;
    let program = |program: &crate::lineage::Program| {
        let (starter, line) = (lineage.starter(program), command_line(&program.process.argv, COMMAND_WIDTH));
        Program(
            program.origin,
            starter.map(|it| it.origin),
            program.command,
            program.process.pid,
            line,
            program.is_agent,
        )
    };
    let duration = millis(start, timeline.read.last_time);
    let tool_call = |span: &crate::tool_calls::Span| {
        let label = printable(format!("{}: {}", span.call.tool, span.call.input.as_deref().unwrap_or_default()));
        (millis(start, span.start), span.end.map_or(duration, |end| millis(start, end)), label)
    };
    let past_limit = |number, noun| (number > 0).then(|| format!("{} past the page's limit", count(number, noun)));
    let shown_by = |command: &str, flag: &str| format!("; see `agent-trace {command} {}{flag}`", shell_word(run.id()));
    let left_out = [
        folded_calls.line("call"),
        past_limit(unlisted_calls, "call").map(|line| line + &shown_by("log", "")),
        past_limit(unlisted_files, "file").map(|line| line + &shown_by("changes", "")),
        past_limit(unmade_diffs, "diff").map(|line| line + &shown_by("changes", " --diff")),
    ];
    let local_start = start.time.to_zoned(TimeZone::system()).time();
    let page = Page {
        run: printable(run.id()),
        command: command_line(&start.argv, COMMAND_WIDTH),
        setting: format!("{}; {}", setting(start), timeline.ending()),
        duration,
        clock_at_start: local_start.duration_since(jiff::civil::Time::midnight()).as_secs_f64() * 1e3,
        folder: (start.mode != Mode::DryRun).then(|| path_pattern(&start.cwd)),
        turns,
        story: timeline.items().into_iter().map(|item| story_item(item, &timeline)).collect(),
        tool_calls: timeline.tool_calls.spans.iter().map(tool_call).collect(),
        processes: lineage.programs().into_iter().map(program).collect(),
        left_out: left_out.into_iter().flatten().collect(),
        warnings: timeline.read.warnings.clone(),
    };
    out.write_all(b"],")?;
    // Without its opening brace.
    out.write_all(&serde_json::to_vec(&page).map_err(io::Error::from)?[1..])?;
    Ok(page.warnings)
}

fn story_item(item: Item, timeline: &Timeline) -> StoryItem {
    let at = |time| millis(timeline.run.start(), time);
    let process = item.process.map(|process| timeline.read.lineage.get(process).origin);
    let Item { kind, start, end, title, window, details, .. } = item;
    StoryItem { kind, start: at(start), end: at(end), title, process, window, details }
}

fn path_pattern(path: &Text) -> String {
    shell_word(escape_pattern(path.as_bytes()))
}

/// Returns how many files there was no room for, and how many diffs.
fn write_files(
    out: impl Write,
    rows: impl Iterator<Item = Row>,
    differ: &Differ,
    start: &Start,
) -> io::Result<(u64, u64)> {
    let (mut files, mut unlisted, mut unmade, mut diff_bytes) = (Elements { out, written: 0 }, 0, 0, 0);
    // Each kind of change has its own allowance, so that a large delete leaves room for the edits.
    let mut diffs: FxHashMap<&str, usize> = FxHashMap::default();
    for row in rows.filter(|row| row.churn.is_none()) {
        if files.written == MOST_ROWS {
            unlisted += 1;
            continue;
        }
        let change = change_name(row.change);
        let made = diffs.entry(change).or_default();
        let diff = match *made < MOST_DIFFS && diff_bytes < MOST_DIFF_BYTES {
            true => differ.diff(&row).map(PageDiff::Made),
            false => differ.has_content(&row).then_some(PageDiff::NoRoom),
        };
        unmade += u64::from(matches!(diff, Some(PageDiff::NoRoom)));
        *made += usize::from(diff.is_some());
        diff_bytes += if let Some(PageDiff::Made(Diff::Unified(text))) = &diff { text.len() } else { 0 };
        let path = short(&row.path, start) + if row.is_folder() { "/" } else { "" };
        let is_plain = row.from.is_none()
            && !path.starts_with('/')
            && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
        let flags = || row.paths().map(|path| format!("--path {}", path_pattern(path))).collect::<Vec<_>>().join(" ");
        files.push(&FileRow(change, path, remarks(&row, start), diff, row.seq, (!is_plain).then(flags)))?;
    }
    Ok((unlisted, unmade))
}
