//! What agent-trace knows of particular agents and tools: the data of `known/*.toml`, and ways to look things up in it.

mod filter;
mod types;

use std::path::{Path, PathBuf};

pub use data::*;
pub(crate) use filter::NameFilter;
pub use types::*;

use crate::paths::{bytes, is_one_of, last_name, names};

#[allow(clippy::needless_update)]
mod data {
    use super::types::*;
    use crate::Profile;

    include!(concat!(env!("OUT_DIR"), "/known.rs"));
}

/// Whether `name` matches `pattern`, in which a `*` at either end stands for anything.
pub(crate) fn matches(pattern: &str, name: &[u8]) -> bool {
    match pattern.as_bytes() {
        [b'*', middle @ .., b'*'] => middle.is_empty() || name.windows(middle.len()).any(|part| part == middle),
        [b'*', end @ ..] => name.ends_with(end),
        [start @ .., b'*'] => name.starts_with(start),
        whole => name == whole,
    }
}

pub fn matches_any(patterns: &[&str], name: &[u8]) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

pub fn has_word(words: &str, word: &[u8]) -> bool {
    words.split_whitespace().any(|listed| listed.as_bytes() == word)
}

/// Whether a program of this name runs a project's tasks, as `make` does.
pub fn is_task_runner(name: &[u8]) -> bool {
    is_one_of(name, TASK_RUNNERS)
}

/// The agent that any program of this name is taken for.
pub fn agent(program: &[u8]) -> Option<&'static Agent> {
    agent_named(program).filter(|agent| agent.signature.is_empty())
}

/// A program of this name need not be that agent: see [`Agent::signature`].
pub fn agent_named(program: &[u8]) -> Option<&'static Agent> {
    AGENTS.iter().find(|agent| agent.program.as_bytes() == program)
}

/// The agent that an executable or a script at this path may be, going by the path alone.
pub fn agent_at(path: &Path) -> Option<&'static Agent> {
    let name = last_name(path);
    let name = name.strip_prefix(b".").unwrap_or(name);
    let lies_in = |folder: &str| !folder.is_empty() && matches(&format!("*/{folder}/*"), bytes(path));
    let is_named = |agent: &Agent| match name.strip_prefix(agent.program.as_bytes()) {
        // A released binary may have its platform after the name.
        Some(rest) => matches!(rest, [] | [b'.', ..]) || matches("*-linux*", rest),
        None => is_one_of(name, agent.aliases),
    };
    AGENTS.iter().find(|agent| is_named(agent) || lies_in(agent.package) || lies_in(agent.versions_folder))
}

/// The agent after which a folder or file on the way to this piece of agents' state is named, if any is.
pub fn owner_of_state(path: &Path) -> Option<&'static Agent> {
    names(bytes(path)).find_map(|name| agent_named(name.split(|&byte| byte == b'.').find(|word| !word.is_empty())?))
}

/// Whether this piece of an agent's state is a transcript, memory or instructions.
pub fn is_agent_document(path: &Path) -> bool {
    names(bytes(path)).any(|name| matches_any(AGENT_DOCUMENTS, name))
}

pub fn wrapper(program: &[u8]) -> Option<&'static Wrapper> {
    WRAPPERS.iter().find(|wrapper| wrapper.program.as_bytes() == program)
}

/// `program` may end in a version, as `python3.12` does.
pub fn launcher(program: &[u8]) -> Option<&'static Launcher> {
    LAUNCHERS.iter().find(|launcher| is_one_of(unversioned(program), launcher.programs))
}

fn unversioned(program: &[u8]) -> &[u8] {
    &program[..program.iter().rposition(|byte| !byte.is_ascii_digit() && *byte != b'.').map_or(0, |last| last + 1)]
}

/// Whether a program of this name does whatever it is told: a shell, an interpreter or git.
pub fn runs_anything(program: &[u8]) -> bool {
    [SHELLS, INTERPRETERS, &["git"]].iter().any(|names| is_one_of(unversioned(program), names))
}

pub fn install(program: &str) -> Option<&'static Install> {
    INSTALLS.iter().find(|install| install.program == program)
}

/// The variable in which the agent `exe` names the tool call to the commands that it starts.
pub fn tool_call_variable(exe: &Path) -> Option<&'static str> {
    // A released binary may have its platform after the name.
    let agent = AGENTS
        .iter()
        .find(|agent| !agent.tool_call_variable.is_empty() && last_name(exe).starts_with(agent.program.as_bytes()));
    agent.map(|agent| agent.tool_call_variable)
}

/// Whether an agent keeps state under this name at the top of a `.git`.
pub fn is_agent_folder_in_git(name: &[u8]) -> bool {
    is_one_of(name, AGENT_STATE_IN_GIT)
}

pub(crate) fn variable(name: &str) -> Option<&'static Variable> {
    VARIABLES.iter().find(|variable| variable.name == name)
}

/// Where the folder that `name` moves is when it is not set.
pub fn default_folder(name: &str, home: &Path) -> Option<PathBuf> {
    Some(home.join(variable(name)?.default.strip_prefix('~')?.trim_start_matches('/')))
}

/// The variables that can lead an agent to state outside its home: the XDG ones, then the agents' own.
pub fn agent_state_variables() -> Vec<&'static str> {
    let mut names: Vec<_> = VARIABLES.iter().map(|it| it.name).filter(|name| name.starts_with("XDG_")).collect();
    for name in AGENT_HOMES.iter().chain(AGENT_STATE).filter_map(|path| path.strip_prefix('$')?.split('/').next()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The one path that a tool which honours its variable takes `template` for. `value_of` reads the environment.
pub fn expand(template: &str, home: &Path, value_of: impl Fn(&str) -> Option<std::ffi::OsString>) -> Option<PathBuf> {
    let (start, rest) = template.split_once('/').unwrap_or((template, ""));
    let base = match start.strip_prefix('$') {
        Some(name) => value_of(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
            .or_else(|| default_folder(name, home))?,
        None if start == "~" => home.to_owned(),
        None => PathBuf::from("/"),
    };
    Some(if rest.is_empty() { base } else { base.join(rest) })
}

impl Command {
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| is_one_of(name, command.programs))
    }

    /// The subcommand `word`, if it is listed apart.
    pub(crate) fn subcommand(&self, word: &[u8]) -> Option<&'static Self> {
        Self::named(&[self.programs.first()?.as_bytes(), b" ", word].concat()).filter(|_| !word.contains(&b' '))
    }
}

impl Risk {
    pub fn info(self) -> &'static RiskInfo {
        // The variants are generated in the order of this list.
        &RISKS[self as usize]
    }
}
