//! `blame`: what touched a path, across runs.

use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use record::Text;
use record::text::{command_line, count, printable};

use super::output::{as_json, write_to};
use super::select::store;
use crate::say;

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder; it need not exist any more
    path: PathBuf,
    /// Print JSON Lines: those of `log --json`, with `run` and `outcome`
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let names = names_of(&args.path).with_context(|| format!("cannot tell where `{}` is", printable(&args.path)))?;
    let store = store()?;
    let listing = store.list()?;
    listing.unreadable.iter().for_each(|(_, error)| say(error));
    let runs = listing.runs.iter().rev().filter_map(|run| store.run(&run.id).map_err(say).ok());
    let runs: Vec<_> = runs.collect();

    let mut last_run = None;
    let warnings = write_to(None, |out| {
        report::blame(&runs, &names, |run, touch| {
            let is_new_run = last_run.as_deref() != Some(run.id());
            if is_new_run {
                last_run = Some(run.id().to_owned());
            }
            if args.json {
                serde_json::to_writer(as_json(out), &touch)?;
                return writeln!(out);
            }
            if is_new_run {
                writeln!(out, "run {}: {}", printable(run.id()), command_line(&run.start().argv, 80))?;
            }
            writeln!(out, "  {}", touch.text(&run.start().home))
        })
    })?;
    warnings.iter().for_each(say);
    if let (None, Some(name)) = (last_run, names.first()) {
        say(format_args!("nothing touched {name} in the {} on record", count(runs.len() as u64, "run")));
    }
    Ok(ExitCode::SUCCESS)
}

/// `path` as journals spell it, with the folders that still exist freed of symlinks; and, for a symlink, its target.
fn names_of(path: &Path) -> std::io::Result<Vec<Text>> {
    let mut name = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        name = name.canonicalize().unwrap_or(name);
        match part {
            Component::ParentDir => _ = name.pop(),
            part => name.push(part),
        }
    }
    let target = name.canonicalize().ok().filter(|target| *target != name);
    Ok([name].into_iter().chain(target).map(Text::from).collect())
}
