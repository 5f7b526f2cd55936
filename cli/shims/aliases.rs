//! The aliases that lead past a shim.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use policy::known;
use record::text::printable;

use super::{Folder, shells};
use crate::agents::search::{self, Kind};
use crate::settings::{read_small_file, real_path};

pub struct Alias {
    /// The command whose shim it misses.
    pub agent: String,
    name: String,
    file: PathBuf,
    line: usize,
}

impl fmt::Display for Alias {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the alias `{}` at {}:{}", printable(&self.name), printable(&self.file), self.line)
    }
}

/// Reads the start-up files instead of asking a shell, which would run all that is in them.
pub fn find(home: &Path, agents: &BTreeSet<String>) -> Vec<Alias> {
    let edited = Folder::all(home).into_iter().flat_map(|folder| folder.manifest().rc_files);
    let files: BTreeSet<PathBuf> = shells::usual_files(home).iter().map(|file| real_path(file)).chain(edited).collect();
    let mut aliases = Vec::new();
    for file in files {
        let Ok(Some(content)) = read_small_file(&file) else { continue };
        for (text, line) in String::from_utf8_lossy(&content).lines().zip(1..) {
            for (name, value) in definitions(text) {
                let missed = agents.iter().filter(|agent| misses_shim(&name, &value, agent)).cloned();
                aliases.extend(missed.map(|agent| Alias { agent, name: name.clone(), file: file.clone(), line }));
            }
        }
    }
    aliases
}

/// The name and the value of each alias that `line` defines.
fn definitions(line: &str) -> Vec<(String, String)> {
    let of_command = |words: Vec<OsString>| {
        let operands = words.iter().map(|word| word.to_string_lossy()).skip_while(|word| word != "alias").skip(1);
        match &operands.skip_while(|word| word.starts_with('-')).collect::<Vec<_>>()[..] {
            // fish
            [name, value @ ..] if !name.contains('=') && !value.is_empty() => vec![(name.to_string(), value.join(" "))],
            all => all.iter().filter_map(|it| it.split_once('=')).map(|(name, it)| (name.into(), it.into())).collect(),
        }
    };
    policy::shell_commands(line.as_bytes()).into_iter().flat_map(of_command).collect()
}

/// An alias of the agent's own name must be seen to reach the guard. Any other counts only if it is seen not to.
fn misses_shim(name: &str, value: &str, agent: &str) -> bool {
    let commands = policy::shell_commands(value.as_bytes());
    let starts: Vec<bool> = commands.iter().filter_map(|words| is_guarded_start(words, agent)).collect();
    starts.contains(&false) || name == agent && starts.is_empty()
}

/// `None` if the command does not start the agent.
fn is_guarded_start(mut words: &[OsString], agent: &str) -> Option<bool> {
    let mut is_launched = false;
    loop {
        let (first, rest) = words.split_first()?;
        let program = search::expand_home(first.into());
        let known = known::agent_named(agent.as_bytes());
        let is_package = known.is_some_and(|it| !it.package.is_empty() && first.to_string_lossy().contains(it.package));
        let is_agents_file = known::agent_at(&program).is_some_and(|it| it.program == agent);
        if program.ends_with("agent-trace") {
            return Some(true);
        } else if first == agent {
            return Some(!is_launched);
        } else if program.ends_with(agent) || is_package || is_agents_file && first.as_encoded_bytes().contains(&b'/') {
            return Some(search::candidates(&program).first().is_some_and(|it| it.kind != Kind::Program));
        }
        is_launched |= policy::launched(words).is_some();
        let after_builtin = (first == "exec" || first == "command").then_some(rest);
        match policy::launched(words).or_else(|| policy::wrapped(words)).or(after_builtin) {
            Some(inner) => words = inner,
            // Such as `op run -- claude`, which will search `PATH`.
            None => return rest.iter().any(|word| word == agent || word == "agent-trace").then_some(true),
        }
    }
}
