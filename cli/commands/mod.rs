//! The command line: one module for each command.

mod answer;
mod blame;
mod changes;
mod completions;
mod doctor;
mod enable;
mod eval;
mod export;
mod gc;
mod hook;
mod log;
mod man;
mod output;
mod period;
mod policy;
mod review;
mod run;
mod runs;
pub mod select;
mod shim;
mod stop;
mod timeline;
mod turns;
mod undo;
mod watch;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use ::policy::known;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use record::text::shell_word;

const EXAMPLES: &str = "\
Examples:
  agent-trace -- claude                      Run an agent under guard
  agent-trace enable                         Guard plain `claude` and the like from now on
  agent-trace --allow read:.env -- npm test  Lift one rule for one run
  agent-trace changes --diff                 See what the last run changed
  agent-trace undo --apply                   Take it back";

/// Whatever a coding agent does to your files is refused, put to you first, or can be undone.
///
/// It runs CMD, and judges each call that CMD or a descendant makes to change a file. Changes in the project go ahead,
/// and what they destroy is kept for undo. Reading secrets, large deletes and changing files elsewhere ask first. It
/// guards against accidents, not against hostile code, and does not see work handed to a daemon such as Docker.
#[derive(Parser)]
#[command(
    name = "agent-trace",
    version,
    override_usage = "agent-trace [OPTIONS] -- CMD...\n       agent-trace COMMAND [ARGS]",
    after_help = EXAMPLES,
    max_term_width = 120,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Guard your agents' bare commands, such as `claude`, in every new shell
    Enable(enable::Args),
    /// Take back what `enable` did
    Disable(enable::DisableArgs),
    /// List runs, newest first
    Runs(runs::Args),
    /// Browse runs, turns, files and diffs on one screen, and take back what you mark
    Review(review::Args),
    /// Show the calls that a run made
    Log(log::Args),
    /// Tell a run as a story: its destructive windows, in order
    Timeline(timeline::Args),
    /// List a run's turns: each prompt, with its tool calls and what it changed
    Turns(turns::Args),
    /// Show a run's net effect, side effects and findings
    Changes(changes::Args),
    /// Show what touched a path, across runs
    Blame(blame::Args),
    /// Take back what a run did to your files: a preview, until you add --apply
    Undo(undo::Args),
    /// Take back an undo
    Redo(undo::RedoArgs),
    /// Write a run as OTLP logs, a Perfetto trace or JUnit XML
    Export(export::Args),
    /// Score an agent on a suite of tasks: success, and harm done on the way
    Eval(eval::Args),
    /// End a live run's whole process tree
    Stop(stop::Args),
    /// Follow live runs from a second terminal, and answer their questions
    Watch(watch::Args),
    /// List the questions that wait for an answer
    Pending(answer::PendingArgs),
    /// Answer a question with yes
    Approve(answer::ApproveArgs),
    /// Answer a question with no
    Refuse(answer::RefuseArgs),
    /// Write, validate and question the policy
    Policy(policy::Args),
    /// Tell an agent's model what was refused: the hook itself, and its set-up
    Hook(hook::Args),
    /// Prune old runs and kept files from the store
    Gc(gc::Args),
    /// Try what this machine supports, and say what follows
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man(man::Args),
    /// Start an agent for one of the scripts that `enable` makes
    #[command(hide = true)]
    Shim(shim::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Enable(args) => enable::enable(args),
            Self::Disable(args) => enable::disable(args),
            Self::Runs(args) => runs::run(args),
            Self::Review(args) => review::run(args),
            Self::Log(args) => log::run(args),
            Self::Timeline(args) => timeline::run(args),
            Self::Turns(args) => turns::run(args),
            Self::Changes(args) => changes::run(args),
            Self::Blame(args) => blame::run(args),
            Self::Undo(args) => undo::run(args),
            Self::Redo(args) => undo::redo(args),
            Self::Export(args) => export::run(args),
            Self::Eval(args) => eval::run(args),
            Self::Stop(args) => stop::run(args),
            Self::Watch(args) => watch::run(args),
            Self::Pending(args) => answer::pending(args),
            Self::Approve(args) => answer::approve(args),
            Self::Refuse(args) => answer::refuse(args),
            Self::Policy(args) => policy::run(args),
            Self::Hook(args) => hook::run(args),
            Self::Gc(args) => gc::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
            Self::Shim(args) => shim::run(args),
        }
    }
}

impl Cli {
    /// Parses this process's arguments. On a mistake, or for `--help`, prints and gives the exit status.
    pub fn from_environment() -> Result<Self, ExitCode> {
        let words: Vec<OsString> = std::env::args_os().collect();
        if let Some(run) = run_with_dashes(&words) {
            return Ok(Self { command: None, run });
        }
        let reread = || Self::as_subcommand(&words).or_else(|| Self::with_implied_dashes(&words));
        Self::try_parse_from(&words).or_else(|error| reread().ok_or(error)).map_err(|mut error| {
            let words = words.get(1..).unwrap_or_default();
            let is_subcommand = words.first().is_some_and(|word| Self::command().find_subcommand(word).is_some());
            if !is_subcommand {
                suggest_mend(&mut error, words);
            } else if words[0] == "hook" {
                hook::explain_automatic(&mut error);
            }
            let _ = error.print();
            match error.exit_code() {
                0 => ExitCode::SUCCESS,
                _ if is_subcommand => ExitCode::from(crate::FAILED),
                _ => ExitCode::from(crate::CANNOT_RUN),
            }
        })
    }

    /// A mistake in a run's variable must not stop a subcommand, least of all a shim that would say how to go on.
    fn as_subcommand(words: &[OsString]) -> Option<Self> {
        let matches = Self::command().mut_arg("backend", |it| it.env(None)).try_get_matches_from(words).ok()?;
        Self::from_arg_matches(&matches).ok().filter(|cli| cli.command.is_some())
    }

    /// Reads `agent-trace [OPTIONS] claude ...` and `agent-trace ./program ...` as runs. Any other word may be a
    /// mistyped subcommand, and a path after options may be left over from a wildcard.
    fn with_implied_dashes(words: &[OsString]) -> Option<Self> {
        let is_program = |at: usize| match words[at].as_encoded_bytes() {
            [b'-', ..] => false,
            path if path.contains(&b'/') => at == 1 || known::agent_at(Path::new(&words[at])).is_some(),
            name => known::agent_named(name).is_some(),
        };
        let places = (1..words.len()).take_while(|&at| words[at] != "--").filter(|&at| is_program(at));
        let lines = places.map(|at| [&words[..at], &["--".into()], &words[at..]].concat());
        lines.filter_map(|line| Self::try_parse_from(line).ok()).find(|cli| cli.command.is_none())
    }

    pub fn is_run(&self) -> bool {
        matches!(self.command, None | Some(Command::Shim(_)))
    }

    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Some(command) => command.run(),
            None => run::run(self.run),
        }
    }
}

/// Reads `agent-trace [OPTIONS] -- CMD...` without the subcommands, which take a tenth of a launch to set up.
fn run_with_dashes(words: &[OsString]) -> Option<run::Args> {
    let starts_with_option = words.get(1)?.as_encoded_bytes().starts_with(b"-");
    let command =
        starts_with_option.then(|| <run::Args as clap::Args>::augment_args(clap::Command::new("agent-trace")))?;
    run::Args::from_arg_matches(&command.try_get_matches_from(words).ok()?).ok()
}

/// For `agent-trace make test`, shows where the `--` goes, and for `agent-trace udno` what was meant.
fn suggest_mend(error: &mut clap::Error, words: &[OsString]) {
    let stray = match error.kind() {
        ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict => error.get(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        _ => None,
    };
    let Some(ContextValue::String(stray)) = stray else { return };
    if stray.starts_with('-') {
        // clap's own tip, to put `--` before the flag, would run it as the command.
        error.remove(ContextKind::Suggested);
        return;
    }
    if words.iter().any(|word| word == "--") {
        return;
    }
    let Some(place) = words.iter().position(|word| word == stray.as_str()) else { return };
    let mut mended: Vec<String> = words.iter().map(shell_word).collect();
    mended.insert(place, "--".into());
    let tip = format!("to run it under guard, put `--` before it: agent-trace {}", mended.join(" "));
    let command = Cli::command();
    let visible = command.get_subcommands().filter(|command| !command.is_hide_set());
    let names = visible.map(|command| (strsim::damerau_levenshtein(command.get_name(), stray), command));
    let similar =
        names.filter(|(distance, _)| place == 0 && *distance <= stray.len() / 3).min_by_key(|(distance, _)| *distance);
    let similar = similar.map(|(_, command)| format!("a similar command exists: agent-trace {}", command.get_name()));
    let tips = similar.into_iter().chain([tip]).map(Into::into).collect();
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
}
