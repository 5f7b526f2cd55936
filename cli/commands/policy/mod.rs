//! `agent-trace policy`: write, validate and question the policy.

mod check;
mod explain;
mod init;
mod scripts;

use std::io::{self, Write};
use std::process::ExitCode;

use record::Store;

use crate::settings::{self, PolicyArgs, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write agent-trace.toml, with rules that let the project's own scripts load .env
    Init(init::Args),
    /// Look for mistakes in the policy, and show what is in force
    Check(check::Args),
    /// Say what a run would do about OP on PATH, and why
    Explain(explain::Args),
    /// Print the JSON Schema of a policy file
    Schema,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let out = &mut io::stdout().lock();
    match args.command {
        Command::Init(args) => return init::run(&args, out),
        Command::Check(args) => check::run(&args, out)?,
        Command::Explain(args) => explain::run(&args, out)?,
        Command::Schema => writeln!(out, "{}", serde_json::to_string_pretty(&policy::schema())?)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The settings that a run with these flags would have.
fn load(args: &PolicyArgs) -> anyhow::Result<Settings> {
    let settings = Settings::load(args, &Store::default_root(&settings::home()?))?;
    settings.warnings.iter().for_each(crate::say);
    Ok(settings)
}
