//! `shim`: what the shims and the editors' wrappers call. The agent gets a run, unless it is in one or needs none.

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use clap::error::ContextKind;
use policy::known::{self, has_word};
use record::text::{printable, shell_word};

use super::run;
use crate::agents::search;
use crate::session::control;
use crate::shims::Folder;
use crate::{say, settings};

#[derive(clap::Args)]
pub struct Args {
    #[arg(last = true, required = true, value_name = "CMD")]
    argv: Vec<OsString>,
}

/// A run with no options.
#[derive(Parser)]
struct Plain {
    #[command(flatten)]
    run: run::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (program, arguments) = args.argv.split_first().context("no command was given")?;
    let Some(real) = search::on_path(program.as_ref()).into_iter().next() else {
        let name = printable(program);
        let folders = settings::home().map(|home| Folder::all(&home)).unwrap_or_default();
        let advice = match folders.iter().any(|folder| folder.enabled().contains(&name)) {
            true => format!(". `agent-trace disable {name}` removes its shim"),
            false => String::new(),
        };
        say(format_args!("{name} is not installed, or not on PATH{advice}"));
        return Ok(search::NOT_FOUND.into());
    };
    if only_prints(program, arguments) || control::is_traced() {
        return Ok(search::exec(program, arguments));
    }
    let line = [OsStr::new("agent-trace"), "--".as_ref(), real.as_os_str()];
    let plain = Plain::try_parse_from(line.into_iter().chain(arguments.iter().map(OsString::as_os_str)));
    let plain =
        plain.map_err(|error| match [ContextKind::InvalidValue, ContextKind::ValidValue].map(|it| error.get(it)) {
            [Some(value), Some(valid)] => {
                anyhow!("AGENT_TRACE_BACKEND is `{}`, but must be one of {valid}", printable(value.to_string()))
            }
            _ => anyhow!("AGENT_TRACE_BACKEND: {}", error.kind()),
        });
    match plain.and_then(|plain| run::start(plain.run)) {
        Ok(Some(status)) => return Ok(status),
        Ok(None) => {}
        Err(error) => say(format_args!("{error:#}")),
    }
    say(format_args!(
        "the guard failed, and `agent-trace doctor` may say why. To go on without it, run {} by that path, or run \
         `agent-trace disable`",
        shell_word(&real)
    ));
    Ok(crate::CANNOT_RUN.into())
}

/// Whether the agent will only print its version, its help or its completions. Anywhere else on the line, `--help` may
/// be a prompt or an option's value.
fn only_prints(program: &OsStr, arguments: &[OsString]) -> bool {
    let agent = known::agent_at(program.as_ref());
    let is_command = |word: &[u8]| agent.is_some_and(|agent| has_word(agent.other_commands, word));
    let is_option = |word: &[u8]| agent.is_some_and(|agent| has_word(agent.other_options, word));
    match arguments.iter().map(|word| word.as_encoded_bytes()).collect::<Vec<_>>()[..] {
        [b"--version" | b"--help"] => true,
        // To some agents `-v` means verbose.
        [short @ (b"-h" | b"-v" | b"-V")] => is_option(short),
        // Start-up files load completions, and each new shell would otherwise leave a run.
        [command, b"--help"] | [command @ b"completion"] | [command @ b"completion", _] => is_command(command),
        _ => false,
    }
}
