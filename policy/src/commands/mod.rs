//! The built-in rules on commands, matched at `execve`.

mod arguments;
mod checks;
mod git;
mod launcher;
mod rules;
mod script;
mod shell;
mod sql;
mod started;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use arguments::Arguments;
pub use git::GitCall;
pub use launcher::{launched, wrapped};
pub(crate) use launcher::{layers, tool_name};
use rules::Site;
pub use script::{framed_command, inline_script};
pub use shell::commands as shell_commands;
pub use sql::is_database_client;

use crate::builtin::Builtin;
use crate::paths::{base_name, last_name};
use crate::{Actor, Profile, Risk};

impl Risk {
    pub fn of(argv: &[OsString]) -> Option<Self> {
        rules::risk_of_line(argv, Site::HERE)
    }
}

/// The built-in rule that holds this command, if any.
pub(crate) fn judge(program: &Path, argv: &[OsString], actor: &dyn Actor, profile: Profile) -> Option<Builtin> {
    // The second try is for a program that is called by another name, as through a symlink.
    let risk = Risk::of(argv).or_else(|| {
        let is_dashed_git = GitCall::parse(argv).is_some();
        rules::risk_of_tool(last_name(program), argv.get(1..)?, Site::HERE).filter(|_| !is_dashed_git)
    });
    let risk = risk.filter(|risk| risk.info().profile.is_none_or(|only| only == profile))?;
    let started_by = actor.lineage().next().and_then(GitCall::parse);
    if matches!(risk, Risk::GitResetHard | Risk::GitClean) && started_by.is_some_and(|call| call.resets_harmlessly()) {
        return None;
    }
    // `npx prisma migrate reset` is several programs. The first was asked about, or this one would not be running.
    // A server that the run started has such a command above it, which nobody was asked about.
    let is_settled = !matches!(risk, Risk::TmuxServer | Risk::ScreenServer)
        && actor.lineage().any(|earlier| Risk::of(earlier) == Some(risk));
    (!is_settled).then(|| Builtin::ask(risk.info().name, risk.info().reason))
}

/// Whether `argv` is the caller's own command once more, as when `#!/usr/bin/env node` starts node.
pub(crate) fn continues(argv: &[OsString], actor: &dyn Actor) -> bool {
    let innermost = |argv| {
        let (program, words) = launcher::layers(argv).last()?.split_first()?;
        Some((launcher::tool_name(program.as_bytes()), words))
    };
    actor.lineage().next().is_some_and(|own| innermost(own) == innermost(argv))
}

/// The lines against which a user's pattern is tried: as given, with the program's bare name, without an interpreter,
/// and without git's leading options.
pub(crate) fn spellings(argv: &[OsString]) -> Vec<Vec<u8>> {
    let line = |program: &[u8], words: &[OsString]| {
        std::iter::once(program).chain(words.iter().map(|word| word.as_bytes())).collect::<Vec<_>>().join(&b' ')
    };
    let mut lines = Vec::new();
    for (program, words) in launcher::layers(argv).filter_map(<[OsString]>::split_first) {
        let program = program.as_bytes();
        let mut names = vec![program, base_name(program), launcher::tool_name(program)];
        names.dedup();
        lines.extend(names.into_iter().map(|name| line(name, words)));
    }
    lines.extend(GitCall::parse(argv).map(|call| line(format!("git {}", call.command).as_bytes(), &call.rest)));
    if lines.is_empty() {
        lines.push(Vec::new());
    }
    lines
}

/// The command that lists the migrations which `argv` would apply. It runs the project's code.
pub fn pending_migrations_command(argv: &[OsString]) -> Option<Vec<OsString>> {
    launcher::layers(argv).find_map(|layer| {
        let (program, words) = layer.split_first()?;
        let tool = launcher::tool_name(program.as_bytes());
        Some([&argv[..argv.len() - words.len()], &rules::pending_migrations(tool, words)?].concat())
    })
}
