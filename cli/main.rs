//! agent-trace: a supervisor for coding agents.

mod acp;
mod agents;
mod commands;
mod doctor;
mod eval;
mod notify;
mod review;
mod session;
mod settings;
mod shims;
mod terminal;
mod throttle;

use std::io::{self, Write};
use std::process::ExitCode;

/// agent-trace itself failed to run the command, as for `env`.
pub const CANNOT_RUN: u8 = 125;
/// A subcommand failed. 1 is left for its findings: a conflict, a side effect.
const FAILED: u8 = 2;

fn main() -> ExitCode {
    let cli = match commands::Cli::from_environment() {
        Ok(cli) => cli,
        Err(status) => return status,
    };
    let failure = if cli.is_run() { CANNOT_RUN } else { FAILED };
    match cli.run() {
        Ok(status) => status,
        Err(error) if failure == FAILED && is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("{error:#}"));
            ExitCode::from(failure)
        }
    }
}

/// Writes `agent-trace: MESSAGE` to standard error, in one piece. There is nowhere to report a failure to.
pub fn say(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("agent-trace: {message}\n").as_bytes());
}

/// The reader has seen enough, as `head` does.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        kind.or_else(|| cause.downcast_ref::<serde_json::Error>()?.io_error_kind()) == Some(io::ErrorKind::BrokenPipe)
    })
}
