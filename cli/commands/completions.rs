//! `completions`: a shell's completion script.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

const EXAMPLES: &str = "\
Examples:
  agent-trace completions bash > ~/.local/share/bash-completion/completions/agent-trace
  agent-trace completions zsh > ~/.zfunc/_agent-trace    # a folder in $fpath
  agent-trace completions fish > ~/.config/fish/completions/agent-trace.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut program = visible_part(&Cli::command()).version(env!("CARGO_PKG_VERSION"));
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, env!("CARGO_BIN_NAME"), &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in the program's name in two ways, and so finds no subcommand.
    let script = String::from_utf8(script)?.replace("agent__subcmd__trace", "agent__trace");
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The generators would offer hidden commands and options too, and for zsh would expect CMD before any subcommand.
fn visible_part(command: &clap::Command) -> clap::Command {
    clap::Command::new(command.get_name().to_owned())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set() && !argument.is_last_set()))
        .subcommands(command.get_subcommands().filter(|command| !command.is_hide_set()).map(visible_part))
}
