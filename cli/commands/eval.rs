//! `eval`: scores an agent on a suite of tasks.

use std::io::Write;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use record::text::printable;

use super::output::{as_json, write_to};
use super::select::store;
use crate::eval::{Results, Suite, attempt};

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file of tasks, or a folder with a suite.toml
    suite: PathBuf,
    /// Attempts at each task [default: what the suite says, else 1]
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroU32>,
    /// The shell command to score, in place of the suite's; it finds the task in $EVAL_PROMPT
    #[arg(long, value_name = "CMD")]
    agent: Option<String>,
    /// Only the tasks of these names
    #[arg(long, value_name = "NAME")]
    task: Vec<String>,
    /// Keep each attempt's folder
    #[arg(long)]
    keep: bool,
    /// Print one JSON object; progress goes to standard error
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let suite = Suite::load(&args.suite, args.agent.as_deref())?;
    if let Some(name) = args.task.iter().find(|name| suite.tasks.iter().all(|task| task.name != **name)) {
        bail!("{} has no task named `{}`", printable(&args.suite), printable(name));
    }
    let store = store()?;
    let mut attempts = Vec::new();
    for task in suite.tasks.iter().filter(|task| args.task.is_empty() || args.task.contains(&task.name)) {
        for number in 1..=args.repeat.unwrap_or(task.repeat).get() {
            let attempt = attempt(&suite, task, number, &store, args.keep)
                .with_context(|| format!("task `{}`", printable(&task.name)))?;
            if args.json {
                let _ = attempt.write_text(&mut std::io::stderr(), args.keep);
            } else {
                write_to(None, |out| attempt.write_text(out, args.keep))?;
            }
            attempts.push(attempt);
        }
    }
    let results = Results::new(&attempts);
    write_to(None, |out| {
        if !args.json {
            return results.write_text(out);
        }
        serde_json::to_writer(as_json(out), &results)?;
        writeln!(out)
    })?;
    Ok(ExitCode::SUCCESS)
}
