//! Which agents are installed, and whether their bare commands are guarded.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use policy::known;
use record::text::printable;

use super::{Folder, scripts, shells};
use crate::agents::is_program_of;
use crate::agents::search::{self, Candidate, Kind};
use crate::settings::{read_small_file, real_path};

/// The known agents' commands on `PATH`.
#[derive(Default)]
pub struct Installed {
    pub agents: BTreeSet<String>,
    /// Files that have an agent's name, but show no sign of being that agent.
    pub namesakes: Vec<(&'static str, PathBuf)>,
}

pub fn installed() -> Installed {
    let mut installed = Installed::default();
    for agent in known::AGENTS {
        for &name in [agent.program].iter().chain(agent.shared_aliases) {
            match search::on_path(name.as_ref()).into_iter().next() {
                Some(file) if is_program_of(agent, &file) => drop(installed.agents.insert(name.into())),
                Some(file) => installed.namesakes.push((name, file)),
                None => {}
            }
        }
    }
    installed
}

/// What typing a command leads to, with this process's `PATH`.
pub enum Coverage {
    /// With the agent's real file.
    Guarded(PathBuf),
    /// By this script of the user's.
    HomeMade(PathBuf),
    NotInstalled,
    NotEnabled,
    /// It has a shim, in this folder.
    OffPath(PathBuf),
    /// By this file.
    Shadowed(PathBuf),
    Aliased(Alias),
    /// The shim names this executable.
    GuardGone(PathBuf),
}

/// For each agent that is installed or has a shim.
pub fn survey(home: &Path) -> Vec<(String, Coverage)> {
    let folders = Folder::all(home);
    let mut names = installed().agents;
    names.extend(folders.iter().flat_map(Folder::enabled));
    let mut aliases = aliases(home, &names);
    let examine = |name: String| {
        let alias = aliases.iter().position(|alias| alias.name == name).map(|at| aliases.remove(at));
        let coverage = match (on_this_path(&name, &folders), alias) {
            (Coverage::Guarded(_) | Coverage::HomeMade(_), Some(alias)) => Coverage::Aliased(alias),
            (coverage, _) => coverage,
        };
        (name, coverage)
    };
    names.into_iter().map(examine).collect()
}

fn on_this_path(name: &str, folders: &[Folder]) -> Coverage {
    let found = search::candidates(name.as_ref());
    let first = |kind| found.iter().find(|it| it.kind == kind).map(|it| it.file.clone());
    let Some(real) = first(Kind::Program) else { return Coverage::NotInstalled };
    match &found[0] {
        Candidate { kind: Kind::Shim, file } => {
            missing_guard(file).map_or(Coverage::Guarded(real), Coverage::GuardGone)
        }
        Candidate { kind: Kind::HomeMadeShim, file } => Coverage::HomeMade(file.clone()),
        _ if first(Kind::Shim).is_some() => Coverage::Shadowed(real),
        _ => match folders.iter().find(|folder| folder.enabled().contains(name)) {
            Some(folder) => Coverage::OffPath(folder.shims()),
            None => Coverage::NotEnabled,
        },
    }
}

fn missing_guard(shim: &Path) -> Option<PathBuf> {
    let guard = scripts::guard_of(&std::fs::read_to_string(shim).ok()?)?;
    (!search::is_executable(&guard) && search::on_path("agent-trace".as_ref()).is_empty()).then_some(guard)
}

/// An alias that leads past a shim.
pub struct Alias {
    pub name: String,
    file: PathBuf,
    line: usize,
}

impl fmt::Display for Alias {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the alias at {}:{}", printable(&self.file), self.line)
    }
}

/// Reads the start-up files instead of asking a shell, which would run all that is in them.
pub fn aliases(home: &Path, names: &BTreeSet<String>) -> Vec<Alias> {
    let edited = Folder::all(home).into_iter().flat_map(|folder| folder.manifest().rc_files);
    let files: BTreeSet<PathBuf> = shells::usual_files(home).iter().map(|file| real_path(file)).chain(edited).collect();
    let mut aliases = Vec::new();
    for file in files {
        let Ok(Some(content)) = read_small_file(&file) else { continue };
        for (text, line) in String::from_utf8_lossy(&content).lines().zip(1..) {
            let hidden = names.iter().filter(|name| text.contains(*name) && hides(text, name));
            aliases.extend(hidden.map(|name| Alias { name: name.clone(), file: file.clone(), line }));
        }
    }
    aliases
}

/// Whether `line` makes `name` an alias that goes neither through `PATH` nor through agent-trace.
fn hides(line: &str, name: &str) -> bool {
    let words = shlex::split(line).unwrap_or_default();
    let mut operands = words.iter().skip_while(|word| *word != "alias").skip(1).filter(|word| !word.starts_with('-'));
    let value = match operands.clone().next() {
        // fish
        Some(first) if first == name => operands.nth(1).map(String::as_str),
        _ => operands.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')),
    };
    value.is_some_and(|value| !value.contains("agent-trace") && !value.split_whitespace().any(|word| word == name))
}
