//! The text of the shims, the wrappers and the files that the shells load.
//!
//! A shim is a script, not a link to agent-trace: a shell passes over a link that leads nowhere, and would start the
//! agent unguarded.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use record::text::{printable, shell_word};

use super::Folder;
use super::shells::Syntax;
use crate::agents::plain_text;
use crate::agents::search::{self, SHIM_MARK};

/// Every script has this line, and no file without it is replaced or removed.
pub(super) const MADE_BY: &str = "# Made by `agent-trace enable`, and removed by `agent-trace disable`.";
/// The agents whose VS Code extension takes a wrapper.
pub(super) const WRAPPED: [&str; 2] = ["claude", "codex"];
const GUARD_ASSIGNMENT: &str = "_agent_trace=";

pub(super) struct Script {
    pub file: PathBuf,
    pub text: String,
    pub mode: u32,
}

pub(super) fn is_ours(content: &[u8]) -> bool {
    memchr::memmem::find(content, MADE_BY.as_bytes()).is_some()
}

/// One word for sh and for fish, which differ on a backslash between single quotes.
pub(super) fn quoted(path: &Path) -> Result<String> {
    Ok(plain_text(path)?.split('\\').map(shell_word).collect::<Vec<_>>().join(r"\\"))
}

pub(super) fn env(folder: &Folder, syntax: Syntax) -> Result<Script> {
    let shims = folder.shims();
    ensure!(
        !plain_text(&shims)?.contains(':'),
        "{} cannot go on PATH, because of its colon; set XDG_DATA_HOME to another folder",
        printable(&shims)
    );
    let template = match syntax {
        Syntax::Posix => include_str!("env.sh"),
        Syntax::Fish => include_str!("env.fish"),
    };
    let text = template.replace("@SHIMS@", &quoted(&shims)?);
    Ok(Script { file: folder.file(syntax.env_file()), text, mode: 0o644 })
}

/// The agent is looked up at each start, so an update may move it.
pub(super) fn shim(folder: &Folder, name: &str, guard: &Path) -> Result<Script> {
    let file = folder.shims().join(name);
    let way_out = format!("remove its shim, and start a new shell: rm {}", quoted(&file)?);
    let head = format!("{SHIM_MARK}{name}\n{MADE_BY}\nset -- {} \"$@\"", shell_word(name));
    Ok(Script { file, text: starter(&head, guard, name, &way_out)?, mode: 0o755 })
}

pub(super) fn wrapper(folder: &Folder, agent: &str, guard: &Path) -> Result<Script> {
    let mut head = MADE_BY.to_owned();
    let real = search::on_path(agent.as_ref()).into_iter().find(|file| file.is_absolute());
    if let Some(last_seen) = real.as_deref().and_then(Path::parent) {
        head += &format!("\n# An editor may have a shorter PATH than a shell.\nPATH=$PATH:{}", quoted(last_seen)?);
    }
    head += &match agent {
        "claude" => "\n# The extension puts its own copy first, if it has one.\n\
            case ${1-} in /*) test -f \"$1\" ;; *) false ;; esac || set -- claude \"$@\""
            .to_owned(),
        _ => format!("\nset -- {agent} \"$@\""),
    };
    let text = starter(&head, guard, agent, "take this wrapper out of the editor's settings")?;
    Ok(Script { file: folder.wrapper(agent), text, mode: 0o755 })
}

/// `head` leaves the whole command in `$@`.
fn starter(head: &str, guard: &Path, name: &str, way_out: &str) -> Result<String> {
    let message = shell_word(format!(
        "agent-trace: {name} was not started, because {} is gone. Install agent-trace again, or to go on without the \
         guard, {way_out}",
        plain_text(guard)?
    ));
    Ok(format!(
        r#"#!/bin/sh
{head}
{GUARD_ASSIGNMENT}{guard}
if [ ! -x "$_agent_trace" ] && ! _agent_trace=$(command -v agent-trace); then
    printf '%s\n' {message} >&2
    exit {status}
fi
exec "$_agent_trace" shim -- "$@"
"#,
        guard = quoted(guard)?,
        status = crate::CANNOT_RUN
    ))
}

/// The agent-trace that a shim with this text names.
pub(super) fn guard_of(shim: &str) -> Option<PathBuf> {
    let word = shim.lines().find_map(|line| line.strip_prefix(GUARD_ASSIGNMENT))?;
    shlex::split(word)?.pop().map(PathBuf::from)
}
