//! `agent-trace [OPTIONS] -- CMD...`: one run.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use guard::OnAsk;
use jiff::SignedDuration;
use record::text::count;
use record::{Mode, Store};
use tracer::Backend;

use crate::acp::Editor;
use crate::agents::{self, Hooking, interpreter, search};
use crate::say;
use crate::session::{self, Ending, Plan, Summing, control};
use crate::settings::{PolicyArgs, Settings};

/// The command succeeded, but `--fail-on` was met.
const FAILED_ON: u8 = 3;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Whether to guard, only to watch, or to change nothing
    #[arg(long, value_enum, default_value_t)]
    mode: ModeArg,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Who answers when the policy asks
    #[arg(long, value_enum, default_value_t, value_name = "HOW")]
    on_ask: OnAskArg,
    /// How long a question waits before the answer is no
    #[arg(long, default_value = "10m", value_name = "TIME", value_parser = parse_timeout)]
    ask_timeout: Duration,
    /// How system calls are intercepted
    #[arg(long, value_enum, default_value_t, env = "AGENT_TRACE_BACKEND", hide_env_values = true)]
    backend: BackendArg,
    /// Also write the records to FILE as they are made, as `log --json` gives them
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Exit with status 3 if the command succeeded but this happened
    #[arg(long, value_enum, value_delimiter = ',', value_name = "EVENT")]
    fail_on: Vec<FailOn>,
    /// Add no hook to Claude Code, pi or opencode, so the model is not told why a call was refused
    #[arg(long)]
    no_hooks: bool,
    /// CMD is an editor's agent that speaks the Agent Client Protocol: keep its work in the run, and ask in the editor
    #[arg(long)]
    acp: bool,
    /// Print no summary, and no refusals as they happen
    #[arg(long, short)]
    quiet: bool,
    /// The command to run under guard, and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    argv: Vec<OsString>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum ModeArg {
    /// Refuse, ask and keep as the policy says
    #[default]
    Enforce,
    /// Refuse nothing, but record and keep
    Observe,
    /// Report changes as done without making them
    DryRun,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum OnAskArg {
    /// Ask on the terminal or an attached `watch`; with neither, and no `[notify] command`, refuse
    #[default]
    Auto,
    /// Hold the call until someone answers, with or without a terminal
    Wait,
    /// Refuse without asking
    Deny,
    /// Allow without asking
    Allow,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum BackendArg {
    /// notify where it works, else ptrace
    #[default]
    #[value(alias = "")]
    Auto,
    /// seccomp user notification: the faster one, from Linux 5.19
    Notify,
    /// Slower, and debuggers do not run under it
    Ptrace,
}

impl BackendArg {
    pub(super) fn chosen(self) -> Option<Backend> {
        match self {
            Self::Auto => None,
            Self::Notify => Some(Backend::Notify),
            Self::Ptrace => Some(Backend::Ptrace),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FailOn {
    /// A call was refused
    Refusal,
    /// `changes` would list a finding
    Finding,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if control::is_traced() {
        return run_inside_run(&args);
    }
    Ok(start(args)?.unwrap_or(crate::CANNOT_RUN.into()))
}

/// `None` if the supervisor failed, which has been explained by then.
pub(super) fn start(mut args: Args) -> Result<Option<ExitCode>> {
    search::skip_shims(&mut args.argv);
    let store = super::select::store()?;
    let settings = Settings::load(&args.policy, store.root())?;
    settings.warnings.iter().for_each(say);
    let (id, limits) = (record::new_run_id(), settings.store_limits);
    let has_notifier = settings.notify.command.is_some();
    // An editor runs the same command in a terminal, for the user to log in.
    let is_acp = args.acp && !io::stdin().is_terminal();
    let session_projects = (is_acp && args.policy.project.is_empty()).then(|| settings.session_projects());
    let editor = is_acp.then(|| Editor::take_streams(session_projects.clone())).transpose();
    let plan = Plan {
        id: id.clone(),
        argv: args.argv.clone(),
        hooking: hooking(&args, &store, &settings),
        settings,
        store: store.clone(),
        mode: match args.mode {
            ModeArg::Enforce => Mode::Enforce,
            ModeArg::Observe => Mode::Observe,
            ModeArg::DryRun => Mode::DryRun,
        },
        backend: args.backend.chosen(),
        on_ask: match args.on_ask {
            OnAskArg::Auto if has_notifier => OnAsk::Wait,
            OnAskArg::Auto => OnAsk::Auto,
            OnAskArg::Wait => OnAsk::Wait,
            OnAskArg::Deny => OnAsk::Deny,
            OnAskArg::Allow => OnAsk::Allow,
        },
        ask_timeout: args.ask_timeout,
        log: args.log.clone(),
        live_lines: !args.quiet,
        editor: editor.context("cannot take the editor's streams")?,
        session_projects,
    };
    let mut summing = Summing::new(store.clone(), id.clone(), !args.quiet || !args.fail_on.is_empty());
    let Some(ending) = session::run(plan, &mut summing)? else { return Ok(None) };
    if ending.code() == search::NOT_FOUND {
        let program = args.argv.first().and_then(|program| search::on_path(program.as_ref()).into_iter().next());
        program.and_then(|file| interpreter::missing(&file)).into_iter().for_each(say);
    }
    let status = summarize(&args, summing, &ending).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        if args.fail_on.is_empty() || ending.code() != 0 { ending.code() } else { crate::CANNOT_RUN }
    });
    if ending.unsynced {
        store.run(&id).iter().for_each(session::sync_in_background);
    }
    match store.prune_if_due(&limits) {
        Ok(announcements) => announcements.iter().for_each(say),
        Err(error) => say(format_args!("old runs were not pruned: {:#}", anyhow::Error::from(error))),
    }
    ending.repeat_interrupt();
    Ok(Some(status.into()))
}

fn hooking(args: &Args, store: &Store, settings: &Settings) -> Hooking {
    if let Some(option) = agents::keeping_inside(&args.argv, &settings.home) {
        return option;
    }
    if args.no_hooks {
        return Hooking::default();
    }
    agents::hooking(&args.argv, store.root(), &settings.home).unwrap_or_else(|error| {
        say(format_args!("the model will not be told why a call is refused: {error:#}"));
        Hooking::default()
    })
}

/// Prints the summary, and gives the exit status.
fn summarize(args: &Args, summing: Summing, ending: &Ending) -> Result<u8> {
    let Some(summary) = summing.finish().context("cannot summarize the run")? else { return Ok(ending.code()) };
    let text = if args.quiet { String::new() } else { summary.text() };
    if !text.is_empty() {
        let break_before = if ending.mid_line { "\n" } else { "" };
        let _ = io::stderr().write_all(format!("{break_before}{}\n", text.trim_end()).as_bytes());
    }
    let events = [(FailOn::Refusal, "refusal", summary.refusals()), (FailOn::Finding, "finding", summary.findings())];
    match events.into_iter().find(|(event, _, number)| *number > 0 && args.fail_on.contains(event)) {
        Some((_, name, number)) if ending.code() == 0 => {
            say(format_args!("exit status {FAILED_ON}, for --fail-on {name}: {}", count(number, name)));
            Ok(FAILED_ON)
        }
        _ => Ok(ending.code()),
    }
}

/// A run inside a run cannot write to the store, but the outer guard sees all that it starts. So the command runs
/// under that guard, unless an option asks for something that it would not give.
fn run_inside_run(args: &Args) -> Result<ExitCode> {
    let asks_more = args.policy != PolicyArgs::default()
        || args.mode != ModeArg::Enforce
        || args.on_ask != OnAskArg::Auto
        || args.acp
        || args.log.is_some()
        || !args.fail_on.is_empty();
    let Some((program, arguments)) = args.argv.split_first().filter(|_| !asks_more) else {
        bail!("this is already inside a run, whose options cannot be changed: drop the options, or start from outside");
    };
    say("already inside a run: the command runs under that run's rules, and goes on its record");
    Ok(search::exec(program, arguments))
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let timeout = seconds.or_else(|| text.parse::<SignedDuration>().ok()?.try_into().ok());
    timeout.filter(|timeout| !timeout.is_zero()).ok_or("expected a time above zero, such as 30s, 10m or 1h30m")
}
