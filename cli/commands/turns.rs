//! `turns`, and the options by which other commands choose a turn or a tool call.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context, ensure};
use record::Run;
use record::text::{count, printable};
use report::Turns;

use super::output::{as_json, write_to};
use super::select::{select_run, store};
use crate::say;

const NO_TURNS: &str = "this run has no turns, which come from the agent's hook. Claude Code, pi and opencode get it \
    when they are the run's command. For the others, run `agent-trace hook install codex` or `gemini` once";

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of one [default: the latest run in this project, else the latest of all]
    run: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = select_run(&store()?, args.run.as_deref())?;
    let (turns, changes) = Turns::with_changes(&run)?;
    turns.warnings.iter().for_each(say);
    if turns.turns.is_empty() {
        say(NO_TURNS);
    }
    write_to(None, |out| -> io::Result<()> {
        if !args.json {
            return turns.write_text(changes, out);
        }
        turns.write_json(changes, as_json(out))?;
        writeln!(out)
    })?;
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
#[group(id = "part", multiple = false)]
pub struct Part {
    /// Only this turn, as numbered by `turns`: N, `last`, or N.. for it and all after it; may be repeated
    #[arg(long, value_name = "N")]
    turn: Vec<TurnChoice>,
    /// Only this tool call: its id, or its number in `turns`
    #[arg(long, value_name = "ID")]
    call: Option<String>,
}

#[derive(Clone, Copy)]
enum TurnChoice {
    One(usize),
    From(usize),
    Last,
}

impl FromStr for TurnChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let choice = match text.strip_suffix("..") {
            _ if text == "last" => Ok(Self::Last),
            Some(first) => first.parse().map(Self::From),
            None => text.parse().map(Self::One),
        };
        choice.map_err(|_| "give a turn's number, `last`, or a number and two dots")
    }
}

impl Part {
    /// The calls of the part that was asked for, if one was. Says on standard error which it is.
    pub fn calls(&self, run: &Run) -> anyhow::Result<Option<BTreeSet<u64>>> {
        let id = run.id();
        if let Some(name) = &self.call {
            let turns = Turns::read(run)?;
            let missing =
                || format!("run {id} has no tool call {}; `agent-trace turns {id}` lists them", printable(name));
            return Ok(Some(turns.tool_call(name).with_context(missing)?.calls.iter().copied().collect()));
        }
        if self.turn.is_empty() {
            return Ok(None);
        }
        let (Turns { turns, .. }, mut changes) = Turns::with_changes(run)?;
        ensure!(!turns.is_empty(), NO_TURNS);
        let mut calls = BTreeSet::new();
        for &choice in &self.turn {
            let (first, last) = match choice {
                TurnChoice::One(turn) => (turn, turn),
                TurnChoice::From(turn) => (turn, turns.len()),
                TurnChoice::Last => (turns.len(), turns.len()),
            };
            let total = count(turns.len() as u64, "turn");
            ensure!((1..=turns.len()).contains(&first), "there is no turn {first}: run {id} has {total}");
            let chosen = &turns[first - 1..last];
            chosen.iter().filter_map(|turn| changes.line(turn)).for_each(say);
            calls.extend(chosen.iter().flat_map(|turn| &turn.calls));
        }
        Ok(Some(calls))
    }
}
