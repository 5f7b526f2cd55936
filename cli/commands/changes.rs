//! `changes`: a run's net effect, side effects and findings.

use std::process::ExitCode;

use report::{Changes, ChangesOptions};

use super::output::{as_json, write_to};
use super::select::{select_run, store};
use super::turns::Part;
use crate::say;
pub use crate::settings::run_patterns as expected;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of one [default: the latest run in this project, else the latest of all]
    run: Option<String>,
    /// What the run was meant to change, read as in .gitignore; any other change is a side effect, and exits 1
    #[arg(long, value_name = "PATTERN")]
    expect: Vec<String>,
    #[command(flatten)]
    part: Part,
    /// Show how each text file changed
    #[arg(long)]
    diff: bool,
    /// Also list temp files, caches, regenerable folders, agents' state and git's own files
    #[arg(long)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = select_run(&store()?, args.run.as_deref())?;
    if run.is_live() {
        say("this run is still going, so these are its changes so far");
    }
    let calls = args.part.calls(&run)?;
    let expect = expected(&args.expect, &run)?;
    let options = ChangesOptions { expect, diff: args.diff, all: args.all, calls, ..Default::default() };
    let changes = Changes::read(&run, options)?;
    changes.warnings().iter().for_each(say);
    let is_damaged = changes.is_damaged();
    let side_effects =
        write_to(None, |out| if args.json { changes.write_json(&mut as_json(out)) } else { changes.write_text(out) })?;
    Ok(ExitCode::from(u8::from((side_effects > 0 || is_damaged) && !args.expect.is_empty())))
}
