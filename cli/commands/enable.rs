//! `enable` and `disable`: whether an agent's bare command is guarded.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use policy::known;
use record::text::printable;

use crate::agents::install::lasting_executable;
use crate::agents::search::{self, Kind};
use crate::session::control;
use crate::shims::install::{Edit, Plan};
use crate::shims::{Folder, aliases, coverage, editors, remove};
use crate::{say, settings};

/// Scripts, start-up files and the agents themselves call these, and each call would become a run.
const EVERYDAY_TOOLS: &str = "basename cat chmod chown cp curl cut date dd diff dirname echo false find grep head id kill \
    less ln ls make mkdir mktemp mv printf ps pwd readlink realpath rg rm rmdir rsync scp screen sed sleep sort ssh \
    stat su tail tar tee test tmux touch tr true uname uniq wc wget which xargs";

#[derive(clap::Args)]
#[command(after_help = "Exits with status 1 if you say no, or if a start-up file has to be changed by hand.")]
pub struct Args {
    /// The commands to guard [default: the known agents that are installed]
    #[arg(value_name = "AGENT")]
    agents: Vec<String>,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Exits with status 1 if something could not be removed.")]
pub struct DisableArgs {
    /// The commands to stop guarding [default: all]
    #[arg(value_name = "AGENT")]
    agents: Vec<String>,
    /// It never asks, but a script may well give both commands the same flag
    #[arg(long, short, hide = true)]
    yes: bool,
}

pub fn enable(args: Args) -> Result<ExitCode> {
    refuse_inside_run("enable")?;
    let (home, guard) = (settings::home()?, lasting_executable()?);
    let folder = Folder::current(&home);
    let names = choose(args.agents, &folder)?;
    let mut plan = Plan::new(&home, &names, &guard)?;
    let editors = editors::settings(&folder, &names, &guard)?;

    print(&describe_agents(&names));
    let has_changes = !plan.is_empty();
    if has_changes {
        print(&describe_changes(&plan));
        if !args.yes && !user_agrees()? {
            print("Nothing was changed.\n");
            return Ok(ExitCode::FAILURE);
        }
        plan.apply()?;
    }
    print(&match (has_changes, plan.by_hand.is_empty()) {
        (false, true) => "Nothing to change.\n".to_owned(),
        (true, true) => format!("Done. It holds in new shells. For one that is open, run: {}\n", plan.reload),
        (_, false) => "Not finished: some shells stay unguarded until you add the line below yourself.\n".to_owned(),
    });
    print(&format!("\n{editors}"));
    for alias in aliases::find(&home, &names) {
        say(format_args!("{alias} goes past the shim: remove it, or make it call plain `{}`", alias.agent));
    }
    for (Edit { file, line }, why) in &plan.by_hand {
        say(format_args!("{why:#}. Add this line to the end of {} yourself:\n  {line}", printable(file)));
    }
    Ok(if plan.by_hand.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn disable(args: DisableArgs) -> Result<ExitCode> {
    refuse_inside_run("disable")?;
    let removal = remove::remove(&settings::home()?, &args.agents);
    for name in &removal.commands {
        print(&format!("Removed the shim for {}.\n", printable(name)));
    }
    for file in &removal.rc_files {
        print(&format!("Removed our line from {}.\n", printable(file)));
    }
    if removal.had_wrappers {
        print("Removed the wrappers for VS Code. If its settings name them, take those settings out.\n");
    }
    if !removal.commands.is_empty() {
        print("A shell that is open may need `hash -r`.\n");
    }
    if removal.failures.is_empty() {
        for name in args.agents.iter().filter(|name| !removal.commands.contains(*name)) {
            print(&format!("{} was not enabled.\n", printable(name)));
        }
        if args.agents.is_empty() && removal.commands.is_empty() && removal.rc_files.is_empty() {
            print("No agent was enabled.\n");
        }
    }
    removal.failures.iter().for_each(|failure| say(format_args!("{failure:#}")));
    Ok(if removal.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn refuse_inside_run(command: &str) -> Result<()> {
    ensure!(!control::is_traced(), "`{command}` does not work inside a run, which may not change what is guarded");
    Ok(())
}

/// A reader that has gone must not stop the work half-way.
fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// Includes those that are enabled already, whose shims may name an agent-trace that has moved.
fn choose(given: Vec<String>, folder: &Folder) -> Result<BTreeSet<String>> {
    let mut names = folder.enabled();
    if given.is_empty() {
        let installed = coverage::installed();
        names.extend(installed.agents);
        for (name, file) in installed.namesakes.iter().filter(|(name, _)| !names.contains(*name)) {
            print(&format!(
                "{} is left out, as it seems to be another program. If it is the agent: agent-trace enable {name}\n",
                printable(file)
            ));
        }
    }
    for name in given {
        if !names.contains(&name) {
            check_name(&name)?;
        }
        names.insert(name);
    }
    ensure!(
        !names.is_empty(),
        "no known agent is on PATH; name the command to guard, as in `agent-trace enable claude`"
    );
    Ok(names)
}

fn check_name(name: &str) -> Result<()> {
    let (bytes, shown) = (name.as_bytes(), printable(name));
    let is_plain = bytes.first().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(byte));
    ensure!(is_plain, "`{shown}` is not a command's name; give it as you type it, without a folder");
    let starts_others =
        known::runs_anything(bytes) || known::wrapper(bytes).is_some() || known::launcher(bytes).is_some();
    ensure!(
        name != "agent-trace" && !starts_others && !known::has_word(EVERYDAY_TOOLS, bytes),
        "`{shown}` is not an agent, and too much else depends on it to give it a shim"
    );
    ensure!(
        known::agent_named(bytes).is_some() || !search::on_path(Path::new(name)).is_empty(),
        "`{shown}` is not a known agent, and is not on PATH"
    );
    Ok(())
}

fn describe_agents(names: &BTreeSet<String>) -> String {
    let width = names.iter().map(String::len).max().unwrap_or_default();
    let mut text = "Commands to guard:\n".to_owned();
    for name in names {
        let found = search::candidates(name.as_ref());
        let first = |kind| found.iter().find(|it| it.kind == kind).map(|it| printable(&it.file));
        let real = first(Kind::Program).unwrap_or_else(|| "not on PATH yet".into());
        let passed = first(Kind::HomeMadeShim).map(|own| format!(" (your own {own} and its options will not be used)"));
        text += &format!("  {:width$}  {real}{}\n", printable(name), passed.unwrap_or_default());
    }
    text
}

fn describe_changes(plan: &Plan) -> String {
    let list = |file: &Path| format!("  {}{}\n", printable(file), if file.exists() { "" } else { " (new)" });
    let mut text: String = plan.scripts().map(list).collect();
    if !text.is_empty() {
        text.insert_str(0, "Files to write:\n");
    }
    for edits in plan.edits.chunk_by(|one, next| one.line == next.line) {
        text += &format!("Start-up files that get the line `{}`:\n", edits[0].line);
        text.extend(edits.iter().map(|edit| list(&edit.file)));
    }
    text
}

fn user_agrees() -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on, so nothing was changed; --yes goes ahead");
    io::stderr().write_all(b"Go ahead? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
