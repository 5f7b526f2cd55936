//! `agent-trace hook`: what an agent runs at each prompt and tool call, and the commands that set it up.

use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::error::{ContextKind, ContextValue};
use record::text::printable;

use crate::agents::install::Configurable;
use crate::agents::payload::Payload;
use crate::agents::plugin::Pluggable;
use crate::session::control;
use crate::{say, settings};

/// The longest that an agent is kept waiting.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The store that holds the run
    #[arg(long, hide = true)]
    store: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add the hook to your settings for Codex or Gemini CLI
    Install { agent: Configurable },
    /// Take it out again
    Uninstall { agent: Configurable },
    /// Print what to give to `claude --plugin-dir`, `pi -e` or opencode's `plugin` list, where a script starts the agent
    Path { agent: Pluggable },
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    match args.action {
        None => {
            ensure!(
                !io::stdin().is_terminal(),
                "an agent runs this, with JSON as input; see `agent-trace hook --help`"
            );
            // To an agent, a hook's failure can mean that the tool must not run.
            if let Err(error) = relay(args.store.as_deref(), &mut out) {
                say(format_args!("hook: {}", printable(format!("{error:#}"))));
            }
        }
        Some(Action::Install { agent }) => {
            let file = agent.settings_file(&settings::home()?);
            let done = if agent.install(&file)? { "Added the hook to" } else { "The hook is already in" };
            writeln!(out, "{done} {}. Outside a run it does nothing.", printable(&file))?;
            if agent == Configurable::Codex {
                writeln!(out, "Codex runs a hook only once you trust it: start `codex`, and review it when asked.")?;
            }
        }
        Some(Action::Uninstall { agent }) => {
            let file = agent.settings_file(&settings::home()?);
            let done = if agent.uninstall(&file)? { "Removed the hook from" } else { "The hook is not in" };
            writeln!(out, "{done} {}.", printable(&file))?;
        }
        Some(Action::Path { agent }) => {
            let path = agent.write(super::select::store()?.root())?;
            out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// For `hook install claude`, in place of the similar name that clap would suggest.
pub fn explain_automatic(error: &mut clap::Error) {
    let Some(agent) = error.get(ContextKind::InvalidValue).map(ToString::to_string) else { return };
    if Pluggable::from_str(&agent, false).is_ok() {
        let tip =
            format!("the hook for {agent} is automatic: each run loads it, so there is nothing to install or remove");
        error.remove(ContextKind::SuggestedValue);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
}

/// Passes the event on standard input to the run, and the run's answer to the agent.
fn relay(store: Option<&Path>, out: &mut impl Write) -> Result<()> {
    std::thread::Builder::new().spawn(|| {
        std::thread::sleep(PATIENCE);
        say(format_args!("hook: gave up after {} s", PATIENCE.as_secs()));
        std::process::exit(0);
    })?;
    let payload = Payload::read(io::stdin().lock())?;
    let lines = match (payload.tool_call(), payload.turn()) {
        (Some(call), _) => control::hook(store, call)?,
        (_, Some(turn)) => control::turn(store, turn)?,
        _ => None,
    };
    if let Some(answer) = lines.and_then(|lines| payload.answer(&lines)) {
        writeln!(out, "{answer}")?;
    }
    Ok(())
}
