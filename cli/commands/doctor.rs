//! `doctor`: what this machine gives a run, and what follows.

use std::io::{self, Write};
use std::process::ExitCode;

use super::output::write_to;
use super::run::BackendArg;
use crate::doctor::{self, Diagnosis, Status};

#[derive(clap::Args)]
#[command(after_help = "Exits with status 1 if a run could not be started here.")]
pub struct Args {
    /// Judge the machine for this back end
    #[arg(long, value_enum, default_value_t, env = "AGENT_TRACE_BACKEND", hide_env_values = true)]
    backend: BackendArg,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let diagnosis = doctor::examine(args.backend.chosen());
    let written = write_to(None, |out| match args.json {
        true => writeln!(out, "{}", serde_json::to_string(&diagnosis)?),
        false => write_text(&diagnosis, out),
    });
    if diagnosis.can_guard {
        return written.map(|()| ExitCode::SUCCESS);
    }
    // Not even a closed pipe may turn this into a success.
    Ok(ExitCode::FAILURE)
}

fn write_text(diagnosis: &Diagnosis, out: &mut impl Write) -> io::Result<()> {
    for check in &diagnosis.checks {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Warn => "warn",
            Status::Fail => "FAIL",
        };
        let follows = check.follows.iter().flat_map(|text| text.lines()).map(|line| format!("-> {line}"));
        let mut margin = [status, check.name];
        for line in check.found.lines().map(String::from).chain(follows) {
            let [status, name] = std::mem::take(&mut margin);
            writeln!(out, "{status:<4}  {name:<8}  {line}")?;
        }
    }
    let version = diagnosis.version;
    match &diagnosis.backend {
        _ if !diagnosis.can_guard => writeln!(out, "\nagent-trace {version} cannot guard commands here."),
        Some(backend) => {
            writeln!(out, "\nagent-trace {version} can guard commands here, with {backend}. A run does not see:")?;
            diagnosis.blind_spots.iter().try_for_each(|spot| writeln!(out, "  {spot}"))
        }
        None => writeln!(out, "\nCommands here are guarded already."),
    }
}
