//! `undo` and `redo`: a preview, a confirmation on a terminal, and the work itself.

use std::cell::{Cell, OnceCell};
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use policy::escape_pattern;
use record::text::{command_line, printable};
use record::{Mode, Run, RunInfo, Store, Text};
use rustix::termios::{QueueSelector, tcflush};
use undo::{Scope, Stage, UndoLock, UndoResult};

use super::changes::expected as path_patterns;
use super::output::{as_json, write_to};
use super::select::{local_time, select_run, store};
use super::turns::Part;
use crate::session::undo::{UndoRequest, note_for_model, ranges_of, start_of_undo};
use crate::session::{control, left_running};
use crate::{is_broken_pipe, say, settings};

/// A supervisor outlasts its command by a moment.
const TIME_TO_END: Duration = Duration::from_secs(2);
const TIME_FOR_GIT: Duration = Duration::from_secs(120);
const LONG_WORK: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of one [default: the latest run in this project, else the latest of all]
    run: Option<String>,
    /// Go back only to the state just before this record, as numbered by `log`
    #[arg(long, value_name = "SEQ", conflicts_with_all = ["turn", "call"])]
    to: Option<u64>,
    /// Only what this destructive window touched, as numbered by `timeline`
    #[arg(long, value_name = "ID", conflicts_with_all = ["to", "turn", "call"])]
    window: Option<u64>,
    #[command(flatten)]
    part: Part,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct RedoArgs {
    /// The undo to take back, or the run that was undone [default: the latest undo in this project, else of all]
    run: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// Change the files, without asking
    #[arg(long)]
    apply: bool,
    /// Only paths that match, as in .gitignore and relative to the run's project (./ is this folder); may be repeated
    #[arg(long, value_name = "PATTERN")]
    path: Vec<String>,
    /// List every path
    #[arg(long, short)]
    verbose: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let store = store()?;
    let run = select_run(&store, args.run.as_deref())?;
    if args.run.is_none() && args.options.apply {
        check_not_moved(&store, &run)?;
    }
    if run.start().mode == Mode::DryRun {
        say("that was a dry run, which changed nothing");
    }
    let calls = args.window.map(|id| report::window_calls(&run, id)).transpose()?;
    ensure!(
        calls.as_ref().is_none_or(|calls| !calls.is_empty()),
        "all calls in that window were refused: it changed nothing"
    );
    let calls = args.part.calls(&run)?.or(calls.map(Vec::into_iter).map(Iterator::collect));
    let scope = Scope { to: args.to, calls, paths: None };
    take_back(&store, &run, scope, &args.options)
}

pub fn redo(args: RedoArgs) -> anyhow::Result<ExitCode> {
    let store = store()?;
    let undo = match args.run.as_deref().map(|id| store.run(id)).transpose()? {
        Some(undo) if undo.start().undoes.is_some() => undo,
        Some(run) => {
            undo::latest_undo(&store, &run)?.with_context(|| format!("run {} has not been undone", run.id()))?
        }
        None => latest_undo(&store)?,
    };
    let start = undo.start();
    let undone = printable(start.undoes.as_deref().unwrap_or_default());
    say(format_args!(
        "run {}, the undo of {undone}, {}: {}",
        undo.id(),
        local_time(start.time),
        command_line(&start.argv, 60)
    ));
    take_back(&store, &undo, Scope::default(), &args.options)
}

/// A project that has been moved seems to have no runs, and `latest` is then another project's.
fn check_not_moved(store: &Store, latest: &Run) -> anyhow::Result<()> {
    let here = settings::current_project().map(Text::from);
    if here.is_none() || latest.start().projects().any(|project| Some(project) == here.as_ref()) {
        return Ok(());
    }
    let mut projects = store.runs()?.into_iter().filter_map(|run| run.start.project);
    match projects.find(|project| is_gone(project) && Some(project) != latest.start().project.as_ref()) {
        Some(gone) => bail!(
            "this project has no runs. If it used to be {gone}, move it back first; otherwise name the run to undo"
        ),
        None => Ok(()),
    }
}

fn is_gone(project: &Text) -> bool {
    !project.as_path().symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn latest_undo(store: &Store) -> anyhow::Result<Run> {
    let (runs, project) = (store.runs()?, settings::current_project().map(Text::from));
    let mut undos = runs.iter().filter(|run| run.start.undoes.is_some());
    let is_here = |undo: &&RunInfo| project.is_some() && undo.start.project == project;
    let latest = undos.clone().find(is_here).or_else(|| undos.next()).map(|undo| store.run(&undo.id)).transpose()?;
    let undo = latest.map(|undo| undo::latest_undo(store, &store.original_run(&undo)?)).transpose()?.flatten();
    undo.context("there is no undo to take back")
}

fn take_back(store: &Store, run: &Run, scope: Scope, options: &Options) -> anyhow::Result<ExitCode> {
    let paths = from_here(&options.path, run);
    let scope = Scope { paths: path_patterns(&paths, run)?, ..scope };
    let original_run = store.original_run(run).unwrap_or_else(|_| run.clone());
    let is_whole = run.start().undoes.is_none() && scope.paths.is_none() && scope.calls.is_none();
    let id = original_run.id();
    let advice = format!("end it with `agent-trace stop {id}`, or take back a part with --turn, --path or --window");
    let obstacle = (is_whole && is_at_work(&original_run)).then(|| format!("run {id} is still live: {advice}"));
    if control::is_traced() && !(options.apply && obstacle.is_some()) {
        return ask_supervisor(run, &scope, paths, options);
    }
    if !options.apply {
        let result = with_progress(|progress| undo::preview(store, run, &scope, progress))?;
        show(&result, options)?;
        explain_result(&result, store, run, &scope);
        if let Some(obstacle) = &obstacle {
            say(obstacle);
        }
        if result.changes_nothing() || obstacle.is_some() || !confirm(options)? {
            return Ok(ExitCode::SUCCESS);
        }
    } else if let Some(obstacle) = obstacle {
        bail!(obstacle);
    }
    let result = apply(store, run, &original_run, &scope)?;
    // A reader that has left must not hide a conflict from the exit status.
    show(&result, options).or_else(|error| if is_broken_pipe(&error) { Ok(()) } else { Err(error) })?;
    explain_result(&result, store, run, &scope);
    if !result.problems.is_empty() && original_run.has_left_processes() {
        say(format_args!("run {id} has left programs running; `agent-trace stop {id}` ends them"));
    }
    if let Some(id) = result.recorded_as.as_ref().filter(|_| !result.changes_nothing()) {
        let reverse = if run.start().undoes.is_some() { format!("undo {id}") } else { format!("redo {}", run.id()) };
        say(format_args!("recorded as run {id}; `agent-trace {reverse}` takes it back"));
    }
    Ok(ExitCode::from(u8::from(!result.problems.is_empty())))
}

fn ask_supervisor(run: &Run, scope: &Scope, paths: Vec<String>, options: &Options) -> anyhow::Result<ExitCode> {
    let reply = control::undo(UndoRequest {
        run: run.id().to_owned(),
        to: scope.to,
        calls: scope.calls.as_ref().map(|calls| ranges_of(run, calls)).transpose()?,
        paths,
        argv: std::env::args_os().map(Text).collect(),
        cwd: folder_or_that_of(run),
        apply: options.apply,
        verbose: options.verbose,
        json: options.json,
    })?;
    write_to(None, |out| out.write_all(reply.output.as_bytes()))?;
    if !options.apply {
        say("this was a preview; add --apply to ask the user for it");
    }
    Ok(ExitCode::from(u8::from(reply.has_problems)))
}

fn folder_or_that_of(run: &Run) -> Text {
    std::env::current_dir().map_or_else(|_| run.start().cwd.clone(), Text::from)
}

/// In a subfolder of the project, `./x` and `../x` start there, as they do in the shell.
fn from_here(patterns: &[String], run: &Run) -> Vec<String> {
    let (base, here) = (run.start().base(), std::env::current_dir().ok());
    if here.as_deref() == Some(base.as_path()) {
        return patterns.to_vec();
    }
    let subfolder = here.filter(|here| here.starts_with(base.as_path()));
    let rebase = |pattern: &String| {
        let (sign, rest) = pattern.split_at(usize::from(pattern.starts_with('!')));
        let starts_with_dots = matches!(rest.split('/').next(), Some("." | ".."));
        if let Some(subfolder) = subfolder.as_ref().filter(|_| starts_with_dots) {
            return format!("{sign}{}/{rest}", escape_pattern(subfolder.as_os_str().as_bytes()));
        }
        if starts_with_dots || (rest.trim_end_matches('/').contains('/') && !rest.starts_with(['/', '~', '*'])) {
            say(format_args!("--path {} starts from {base}, not from here", printable(pattern)));
        }
        pattern.clone()
    };
    patterns.iter().map(rebase).collect()
}

/// "Nothing to take back" must not pass for "it was never kept".
fn explain_result(result: &UndoResult, store: &Store, run: &Run, scope: &Scope) {
    let is_incomplete = result.actions.is_empty() || !result.problems.is_empty();
    if let Some(project) = run.start().project.as_ref().filter(|project| is_incomplete && is_gone(project)) {
        return say(format_args!(
            "the run's project, {project}, is gone; if you moved it, move it back and undo again"
        ));
    }
    if has_work(result) || !result.notes.is_empty() {
        return;
    }
    if scope.paths.is_some() {
        let base = run.start().base();
        say(format_args!("--path starts from {base}; `agent-trace blame PATH` finds the run that touched a path"));
    }
    let was_undone = run.start().undoes.is_some() || store.undos_of(run).is_ok_and(|undos| !undos.is_empty());
    let is_whole = scope.to.is_none() && scope.calls.is_none();
    if was_undone || !is_whole || (scope.paths.is_some() && has_work_left(store, run)) {
        return;
    }
    if let Some(earlier) = last_with_work(store, run) {
        let (id, command) = (earlier.id(), command_line(&earlier.start().argv, 60));
        say(format_args!(
            "that run changed no file that undo takes back; for the last that did, `agent-trace undo {id}`: {command}"
        ));
    }
}

fn has_work(result: &UndoResult) -> bool {
    !result.actions.is_empty() || !result.problems.is_empty()
}

fn has_work_left(store: &Store, run: &Run) -> bool {
    undo::preview(store, run, &Scope::default(), &|_, _, _| {}).is_ok_and(|result| has_work(&result))
}

/// The latest run before `run`, in its project, that has something to take back.
fn last_with_work(store: &Store, run: &Run) -> Option<Run> {
    let runs = store.list().ok()?.runs.into_iter().filter(|other| other.id.as_str() < run.id());
    let alike = runs.filter(|other| other.start.undoes.is_none() && other.start.project == run.start().project);
    alike.filter_map(|other| store.run(&other.id).ok()).find(|other| has_work_left(store, other))
}

/// Whether its command is still running. From inside a run, no other can be paused, so any process counts there.
fn is_at_work(run: &Run) -> bool {
    let has_exited = || run.has_left_processes() && !control::is_traced();
    !has_exited() && stays_live(run) && !has_exited()
}

/// Midway, git has made packs that undo would remove, and is about to delete those that they replace.
fn wait_for_git(run: &Run) -> anyhow::Result<()> {
    let (start, mut has_said) = (Instant::now(), false);
    while let Some(git) = left_running::processes(run.start()).iter().find(|it| it.is_git_maintenance()) {
        let command = command_line(&git.argv, 60);
        ensure!(start.elapsed() < TIME_FOR_GIT, "`{command}` is still running in run {}; try again later", run.id());
        if !std::mem::replace(&mut has_said, true) {
            say(format_args!("waiting for git to finish `{command}`"));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn stays_live(run: &Run) -> bool {
    let start = Instant::now();
    while run.is_live() && start.elapsed() < TIME_TO_END {
        std::thread::sleep(Duration::from_millis(5));
    }
    run.is_live()
}

fn apply(store: &Store, run: &Run, original_run: &Run, scope: &Scope) -> anyhow::Result<UndoResult> {
    let lock = UndoLock::acquire(store, || say("waiting for another undo to finish"))?;
    if original_run.is_live() {
        wait_for_git(original_run)?;
    }
    let _paused = match original_run.is_live().then(|| control::pause(original_run)) {
        Some(Err(error)) if stays_live(original_run) => return Err(error.context("cannot hold the live run's calls")),
        paused => paused,
    };
    let start = start_of_undo(run, std::env::args_os().map(Text).collect(), folder_or_that_of(run));
    let result = with_progress(|progress| undo::apply(&lock, store, run, scope, start, progress))?;
    if let Some(note) = note_for_model(&result).filter(|_| original_run.is_live())
        && let Err(error) = control::tell_model(original_run, note)
    {
        say(format_args!("the model will not be told of this: {error:#}"));
    }
    Ok(result)
}

fn show(result: &UndoResult, options: &Options) -> anyhow::Result<()> {
    write_to(None, |out| {
        if options.json {
            serde_json::to_writer(as_json(out), result)?;
            return writeln!(out);
        }
        result.write_text(out, &std::env::current_dir().unwrap_or_else(|_| "/".into()), options.verbose)
    })
}

/// No is the answer unless a person types yes after seeing the question.
fn confirm(options: &Options) -> anyhow::Result<bool> {
    let stdin = io::stdin();
    if options.json || !(stdin.is_terminal() && io::stdout().is_terminal()) {
        say("this was a preview; add --apply to do it");
        return Ok(false);
    }
    let _ = tcflush(&stdin, QueueSelector::IFlush);
    write_to(None, |out| write!(out, "Apply? What it replaces or removes is kept. [y/N] "))?;
    let mut answer = String::new();
    let is_yes = stdin.read_line(&mut answer).is_ok() && matches!(&*answer.trim().to_lowercase(), "y" | "yes");
    if !is_yes {
        say("nothing was changed");
    }
    Ok(is_yes)
}

/// Shows a bar on a terminal once the work has taken long enough to notice.
fn with_progress<T>(work: impl FnOnce(undo::Progress) -> T) -> T {
    let (start, bar, shown) = (Instant::now(), OnceCell::new(), Cell::new(None));
    work(&|stage, done, total| {
        if start.elapsed() < LONG_WORK {
            return;
        }
        let bar = bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        if shown.replace(Some(stage)) != Some(stage) {
            bar.set_length(total);
            bar.set_message(if stage == Stage::Checking { "checking" } else { "restoring" });
        }
        bar.set_position(done);
    })
}
