//! Finds the store, and the run that a command is about.

use anyhow::bail;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use record::text::{command_line, printable};
use record::{Error, Run, RunInfo, Store};

use crate::{say, settings};

pub fn store() -> anyhow::Result<Store> {
    Ok(Store::open(&Store::default_root(&settings::home()?))?)
}

/// The run with the id or id prefix `run`; else the latest in this project, else the latest of all, but never an undo.
/// Says on standard error which it took.
pub fn select_run(store: &Store, run: Option<&str>) -> anyhow::Result<Run> {
    let (run, why) = match run {
        Some(id) => (store.run(id)?, String::new()),
        None => latest(store)?,
    };
    let start = run.start();
    say(format_args!("run {}{why}, {}: {}", run.id(), local_time(start.time), command_line(&start.argv, 60)));
    Ok(run)
}

fn latest(store: &Store) -> anyhow::Result<(Run, String)> {
    let listing = store.list()?;
    let project = settings::current_project();
    let is_here = |run: &&RunInfo| run.start.projects().any(|its| Some(its.as_path()) == project.as_deref());
    let mut runs = listing.runs.iter().filter(|run| run.start.undoes.is_none());
    let chosen = runs.clone().find(is_here).or_else(|| runs.next());
    // A later run that cannot be read may be the one that is meant. Falling back would undo the wrong run.
    if let Some((id, error)) = listing.unreadable.into_iter().next()
        && chosen.is_none_or(|chosen| chosen.id < id)
    {
        match error {
            Error::Newer { .. } => bail!(error),
            _ => bail!(
                "the latest run, {id}, is damaged: {error}. Any files that it kept are in {}. To use an earlier run, \
                 name it; `agent-trace runs` lists them",
                printable(store.runs_folder().join(&id))
            ),
        }
    }
    let Some(chosen) = chosen else { bail!("there are no runs yet; start one with `agent-trace -- CMD`") };
    let why = match chosen.start.base() {
        _ if is_here(&chosen) => " (the latest here)".into(),
        folder => format!(" (the latest, in {folder})"),
    };
    Ok((store.run(&chosen.id)?, why))
}

/// To the second, in the user's time zone.
pub fn local_time(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
