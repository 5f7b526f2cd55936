//! `agent-trace stop [RUN]`: ends a live run's whole tree.

use std::process::ExitCode;

use anyhow::Result;

use super::select::{select_run, store};
use crate::say;
use crate::session::{control, left_running};

#[derive(clap::Args)]
pub struct Args {
    /// The run to end [default: the latest live run in this project, else the latest run]
    run: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let store = store()?;
    // A run that has ended since must not hide the one that is still going.
    let project = crate::settings::current_project();
    let mut live = store.live_runs()?;
    live.retain(|run| run.start().undoes.is_none());
    let here = live.iter().find(|run| run.start().project.as_ref().map(|path| path.as_path()) == project.as_deref());
    let run = select_run(&store, args.run.as_deref().or(here.map(|run| run.id())))?;
    if run.is_live() {
        let left = if run.has_left_processes() { left_running::processes(run.start()) } else { Vec::new() };
        control::stop(&run)?;
        say(format_args!("run {} was stopped", run.id()));
        if !left.is_empty() {
            say(format_args!("that ended {}", report::name_processes(&left, 4)));
        }
    } else {
        say(format_args!("run {} had already ended", run.id()));
    }
    Ok(ExitCode::SUCCESS)
}
