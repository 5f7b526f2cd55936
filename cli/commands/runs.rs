//! `runs`: the stored runs, newest first.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use record::text::{command_line, printable, printable_json, size};
use record::{Error, Mode, RunInfo, RunState, Straggler, Text, Usage};
use report::{Outline, name_processes, one_line};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::period;
use super::select::{local_time, store};
use crate::session::{control, left_running};
use crate::{say, settings};

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// List only the newest N
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Only runs that were going at this time or later: RFC 3339, a local date or time (2026-03-01, 14:30), or an age (2h, 3d)
    #[arg(long, value_name = "WHEN", value_parser = period::start)]
    since: Option<Timestamp>,
    /// Only runs in the project that holds this folder, or in projects under it
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

#[derive(Serialize)]
struct JsonRun<'a> {
    id: &'a str,
    state: RunState,
    status: Option<i32>,
    started: Timestamp,
    ended: Option<Timestamp>,
    argv: &'a [Text],
    cwd: &'a Text,
    project: Option<&'a Text>,
    mode: Mode,
    profile: &'a str,
    backend: &'a str,
    blind_spots: &'a [String],
    pid: i32,
    undoes: Option<&'a str>,
    bytes: u64,
    #[serde(flatten)]
    usage: Usage,
    pruned: bool,
    left_running: Vec<Straggler>,
    #[serde(flatten)]
    outline: &'a Outline,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let store = store()?;
    let mut listing = store.list()?;
    for (id, error) in &listing.unreadable {
        if let Error::Newer { .. } = error {
            say(format_args!("run {id} is left out: {error}"));
            continue;
        }
        say(format_args!("run {id} is damaged: {error}"));
        let place = listing.runs.iter().position(|run| run.id < *id).unwrap_or(listing.runs.len());
        listing.runs.insert(place, store.describe_unreadable(id));
    }
    let has_runs = !listing.runs.is_empty();
    if let Some(since) = args.since {
        listing.runs.retain(|run| run.state == RunState::Live || run.ended.unwrap_or(run.start.time) >= since);
    }
    if let Some(folder) = args.project {
        let folder = settings::real_path(&std::path::absolute(folder)?);
        let is_related = |it: &Text| folder.starts_with(it.as_path()) || it.as_path().starts_with(&folder);
        listing
            .runs
            .retain(|run| run.start.base().as_path().starts_with(&folder) || run.start.projects().any(is_related));
    }
    listing.runs.truncate(args.limit.unwrap_or(usize::MAX));
    let may_save = !control::is_traced();
    let outlined = |mut run: RunInfo| {
        let stored = store.listed_run(&run);
        // A run that cannot be read is still listed, with what the index knows. It may only have been pruned just now.
        let unread = |_| Outline { is_damaged: stored.folder().exists(), ..Outline::default() };
        let outline = Outline::of(&stored, may_save).unwrap_or_else(unread);
        if outline.is_damaged && run.state != RunState::Live {
            run.state = RunState::Damaged;
        }
        (run, outline)
    };
    let runs: Vec<_> = listing.runs.into_iter().map(outlined).collect();
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        let json = serde_json::to_string(&runs.iter().map(json_run).collect::<Vec<_>>())?;
        writeln!(out, "{}", printable_json(&json))?;
    } else if runs.is_empty() && has_runs {
        say("no run matches");
    } else if runs.is_empty() {
        say("there are no runs to list; start one with `agent-trace -- CMD`");
    } else {
        write_table(&mut out, &runs)?;
    }
    out.flush()?;
    for (run, _) in runs.iter().filter(|(run, _)| !args.json && run.state == RunState::Live && run.status.is_some()) {
        say(format_args!("`agent-trace stop {}` ends what that run left running", printable(&run.id)));
    }
    Ok(ExitCode::SUCCESS)
}

fn json_run<'a>((run, outline): &'a (RunInfo, Outline)) -> JsonRun<'a> {
    let RunInfo { id, start, state, status, ended, usage, pruned, .. } = run;
    JsonRun {
        id,
        state: *state,
        status: *status,
        started: start.time,
        ended: *ended,
        argv: &start.argv,
        cwd: &start.cwd,
        project: start.project.as_ref(),
        mode: start.mode,
        profile: &start.profile,
        backend: &start.backend,
        blind_spots: &start.blind_spots,
        pid: start.pid,
        undoes: start.undoes.as_deref(),
        bytes: usage.total(),
        usage: *usage,
        pruned: *pruned,
        left_running: left_running::of(run),
        outline,
    }
}

fn write_table(out: &mut impl Write, runs: &[(RunInfo, Outline)]) -> io::Result<()> {
    let header = ["RUN", "STARTED", "STATE", "SIZE", "PROJECT", "CHANGES", "COMMAND"].map(String::from);
    let rows: Vec<_> = [header].into_iter().chain(runs.iter().map(row)).collect();
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    for [cells @ .., command] in &rows {
        for (cell, width) in cells.iter().zip(widths) {
            write!(out, "{cell}{:gap$}", "", gap = width - cell.width() + 2)?;
        }
        writeln!(out, "{command}")?;
    }
    Ok(())
}

fn row((run, outline): &(RunInfo, Outline)) -> [String; 7] {
    let start = &run.start;
    let state = match (run.state, run.status) {
        (RunState::Live, None) => "live".into(),
        (RunState::Live, Some(status)) => format!("live, exit {status}"),
        (RunState::Ended, None) => "ended".into(),
        (RunState::Ended, Some(status)) => format!("exit {status}"),
        (RunState::Died, _) => "died".into(),
        (RunState::Damaged, _) => "damaged".into(),
    };
    let size = size(run.usage.total()) + if run.pruned { ", pruned" } else { "" };
    let folder = start.base();
    let folder = match folder.as_path().strip_prefix(start.home.as_path()) {
        _ if folder.as_bytes().is_empty() => "?".into(),
        Ok(inside) => format!("~/{}", printable(inside)),
        Err(_) => folder.to_string(),
    };
    let command = match (&start.undoes, start.mode) {
        (Some(undone), _) => format!("[undo of {}]", printable(undone)),
        _ if start.argv.is_empty() => "?".into(),
        (None, Mode::Enforce) => command_line(&start.argv, 60),
        (None, Mode::Observe) => format!("[observe] {}", command_line(&start.argv, 50)),
        (None, Mode::DryRun) => format!("[dry run] {}", command_line(&start.argv, 50)),
    };
    let prompt = outline.prompt.as_ref().map(|prompt| format!("  > {}", one_line(prompt, 50))).unwrap_or_default();
    let left = Some(left_running::of(run)).filter(|left| !left.is_empty());
    let left = left.map(|left| format!("  [left running: {}]", name_processes(&left, 2))).unwrap_or_default();
    [run.id.clone(), local_time(start.time), state, size, folder, outline.changes(), command + &prompt + &left]
}
