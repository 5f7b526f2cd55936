//! `agent-trace [OPTIONS] -- CMD...`: one run.

use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The command to run under guard, and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    argv: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this build has no supervisor, so {:?} was not started", args.argv)
}
