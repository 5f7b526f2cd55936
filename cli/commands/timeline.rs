//! `timeline`: a run's destructive windows, in order.

use std::path::PathBuf;
use std::process::ExitCode;

use report::Timeline;

use super::output::{as_json, write_to};
use super::select::{select_run, store};
use crate::say;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of one [default: the latest run in this project, else the latest of all]
    run: Option<String>,
    /// Print one JSON object
    #[arg(long, conflicts_with = "html")]
    json: bool,
    /// Write a page that works offline, with a time axis, the process tree, the files and their diffs
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = select_run(&store()?, args.run.as_deref())?;
    if let Some(file) = &args.html {
        write_to(Some(file), |out| report::write_html(&run, out))?.iter().for_each(say);
        return Ok(ExitCode::SUCCESS);
    }
    let timeline = Timeline::read(&run)?;
    timeline.warnings().iter().for_each(say);
    write_to(None, |out| if args.json { timeline.write_json(&mut as_json(out)) } else { timeline.write_text(out) })?;
    Ok(ExitCode::SUCCESS)
}
