//! Which agents are installed, and whether their bare commands are guarded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use policy::known;

use super::aliases::{self, Alias};
use super::{Folder, scripts};
use crate::agents::is_program_of;
use crate::agents::search::{self, Candidate, Kind};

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
    let mut aliases = aliases::find(home, &names);
    let examine = |name: String| {
        let alias = aliases.iter().position(|alias| alias.agent == name).map(|at| aliases.remove(at));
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
