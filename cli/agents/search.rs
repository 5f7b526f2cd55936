//! Finds a program on `PATH` behind the shims that lead back to agent-trace, and executes it without going round in
//! circles.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use record::text::printable;
use rustix::fs::Access;

use super::interpreter;
use super::starts::{self, MOST_STARTS};
use crate::say;

/// With the command's name after it, the second line of each shim that `enable` makes.
pub const SHIM_MARK: &str = "# agent-trace shim for ";
pub const NOT_FOUND: u8 = 127;
const NOT_EXECUTED: u8 = 126;
/// A longer script is a program in its own right.
const MOST_SHIM_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Program,
    /// Made by `enable`.
    Shim,
    /// The user's own script, which gives agent-trace its own name, or a path to the agent of that name.
    HomeMadeShim,
}

pub struct Candidate {
    pub file: PathBuf,
    pub kind: Kind,
}

/// The files that a shell would try for `program`, in order. A path to a shim is followed by those for its name, and a
/// home-made shim by the file that it names.
pub fn candidates(program: &Path) -> Vec<Candidate> {
    let Some(name) = program.file_name() else { return Vec::new() };
    let examine = |file: PathBuf| {
        let (kind, named) = kind_of(&file, name);
        let named = named.map(expand_home).filter(|file| file.is_absolute() && is_executable(file));
        [Candidate { kind, file }].into_iter().chain(named.map(|file| Candidate { kind: kind_of(&file, name).0, file }))
    };
    let mut found = Vec::new();
    if program.as_os_str() != name {
        found.extend(examine(program.to_owned()));
        if found[0].kind == Kind::Program {
            return found;
        }
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    // An empty entry is the working directory, and bash expands a `~` as it searches.
    let files = std::env::split_paths(&folders).map(|folder| Path::new(".").join(expand_home(folder)).join(name));
    found.extend(files.filter(|file| is_executable(file)).flat_map(examine));
    found
}

/// `path` as a shell reads it, if it starts with the home directory.
pub fn expand_home(path: PathBuf) -> PathBuf {
    let rest = ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home).ok());
    rest.and_then(|rest| Some(tracer::sys::passwd::home_dir()?.join(rest))).unwrap_or(path)
}

/// The same, less the shims.
pub fn on_path(program: &Path) -> Vec<PathBuf> {
    candidates(program).into_iter().filter(|it| it.kind == Kind::Program).map(|it| it.file).collect()
}

/// Puts an agent's real file in place of its shim. Other commands are spared the search.
pub fn skip_shims(argv: &mut [OsString]) {
    let is_agent = |name: &OsStr| policy::known::agent_named(name.as_encoded_bytes()).is_some();
    let Some(program) = argv.first_mut().filter(|word| Path::new(word).file_name().is_some_and(is_agent)) else {
        return;
    };
    let mut found = candidates(Path::new(program));
    if let Some(real @ 1..) = found.iter().position(|it| it.kind == Kind::Program) {
        *program = found.swap_remove(real).file.into();
    }
}

/// Whether `program` is a path, and its name has a shim to which it could lead back.
pub fn is_behind_shim(program: &Path) -> bool {
    let name = program.file_name().filter(|name| program.as_os_str() != *name);
    name.is_some_and(|name| candidates(name.as_ref()).iter().any(|it| it.kind != Kind::Program))
}

/// Becomes `program`. If that fails, says why and gives a shell's status.
pub fn exec(program: &OsStr, arguments: &[OsString]) -> ExitCode {
    let (name, found) = (printable(program), candidates(program.as_ref()));
    let mut programs = found.iter().filter(|it| it.kind == Kind::Program).map(|it| it.file.as_path()).peekable();
    let has_program = programs.peek().is_some();
    let chosen = starts::choose(programs);
    let error = match chosen {
        Some(file) => Command::new(file)
            .arg0(program)
            .args(arguments)
            .env(starts::FILES_VARIABLE, starts::with(file))
            .env(starts::PID_VARIABLE, std::process::id().to_string())
            .exec(),
        None if has_program => {
            say(format_args!("{name} was not started: it has started itself {MOST_STARTS} times, so this is a loop"));
            return NOT_EXECUTED.into();
        }
        None if !found.is_empty() => {
            say(format_args!("{name} is not installed: PATH has only a shim for it"));
            return NOT_FOUND.into();
        }
        None => Command::new(program).args(arguments).exec(),
    };
    say(chosen.and_then(interpreter::missing).unwrap_or_else(|| format!("{name}: {error}")));
    ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTED })
}

pub fn is_executable(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok()
}

/// With the command that a home-made shim gives to agent-trace.
fn kind_of(file: &Path, name: &OsStr) -> (Kind, Option<PathBuf>) {
    let mut text = Vec::new();
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_SHIM_BYTES);
    if !is_small || File::open(file).and_then(|file| file.take(MOST_SHIM_BYTES).read_to_end(&mut text)).is_err() {
        return (Kind::Program, None);
    }
    let (kind, named) = kind_of_script(&String::from_utf8_lossy(&text), &name.to_string_lossy());
    let is_path = |named: &&PathBuf| named.ends_with(name) && named.as_os_str() != name;
    match named.as_ref().filter(is_path).map(|named| expand_home(named.clone())) {
        // Only the script itself can find an agent whose path it builds.
        Some(agent) if !(agent.is_absolute() && is_executable(&agent)) => (Kind::Program, None),
        _ => (kind, named),
    }
}

fn kind_of_script(text: &str, name: &str) -> (Kind, Option<PathBuf>) {
    let is_own_name = |word: &&String| {
        let is_agents_file = || policy::known::agent_at(word.as_ref()).is_some_and(|agent| agent.program == name);
        !word.starts_with('-') && (Path::new(word).ends_with(name) || word.contains('/') && is_agents_file())
            || word.contains("$0")
            || word.contains("${0")
    };
    let own_name_in = |line: &str| {
        let words = shlex::split(line)?;
        let rest = words.iter().skip_while(|word| !Path::new(word).ends_with("agent-trace")).skip(1);
        let after_dashes = rest.clone().skip_while(|word| *word != "--").nth(1);
        rest.take(1).chain(after_dashes).find(is_own_name).map(PathBuf::from)
    };
    if text.lines().nth(1).and_then(|line| line.strip_prefix(SHIM_MARK)) == Some(name) {
        return (Kind::Shim, None);
    }
    match text.lines().find_map(own_name_in) {
        // A script that looks at the run's variable knows when to stop calling agent-trace.
        Some(command) if !text.contains("AGENT_TRACE_RUN") => (Kind::HomeMadeShim, Some(command)),
        _ => (Kind::Program, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_a_shim_only_if_it_gives_its_own_name_to_agent_trace() {
        for (line, kind) in [
            ("# agent-trace shim for acme", Kind::Shim),
            ("exec agent-trace -- acme \"$@\"", Kind::HomeMadeShim),
            ("~/bin/agent-trace --profile careful -- 'acme' -x \"$@\"\r", Kind::HomeMadeShim),
            ("exec agent-trace acme \"$@\"", Kind::HomeMadeShim),
            ("exec agent-trace -- \"${0##*/}\" \"$@\"", Kind::HomeMadeShim),
            ("# agent-trace shim for other", Kind::Program),
            ("# agent-trace -- acme", Kind::Program),
            ("exec agent-trace -- /opt/acme \"$@\"", Kind::HomeMadeShim),
            ("exec agent-trace -- /opt/acme/other \"$@\"", Kind::Program),
            ("agent-trace hook path acme", Kind::Program),
            ("agent-trace -- make acme", Kind::Program),
            ("[ \"$AGENT_TRACE_RUN\" ] || exec agent-trace -- acme \"$@\"", Kind::Program),
        ] {
            assert!(kind_of_script(&format!("#!/bin/sh\n{line}\n"), "acme").0 == kind, "{line}");
        }
    }
}
