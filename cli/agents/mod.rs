//! How to get a hook into each agent, and what the hook is sent and answers. Their names are in `policy/known`.
//!
//! A hook only informs. It tells the record which tool call is running, and the model what was refused. No verdict
//! depends on one, so every failure here ends in a run without hooks, never in a run that does not start.

pub mod clients;
mod codex;
pub mod install;
pub mod interpreter;
mod launch;
pub mod payload;
pub mod plugin;
pub mod probe;
pub mod search;
pub mod starts;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use launch::{Hooking, hooking, is_program_of, keeping_inside};
use record::text::{printable, shell_word};
use search::on_path;

/// How long an agent is told to wait for the hook, which gives up sooner by itself.
const HOOK_SECONDS: u32 = 10;

fn own_executable() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find agent-trace's own executable")
}

/// `path`, if it can stand in JSON and be quoted for any shell.
pub fn plain_text(path: &Path) -> Result<&str> {
    let text = path.to_str().unwrap_or("\0");
    ensure!(
        !text.contains(policy::steers_display),
        "{} is not plain text, so no hook or shim can name it",
        printable(path)
    );
    Ok(text)
}

/// `argv` for an agent to give to a shell. Agents take exit status 2 for a veto, which not even a broken or replaced
/// executable may cast.
fn shell_command(argv: &[&str]) -> String {
    format!("{} || true", argv.iter().map(shell_word).collect::<Vec<_>>().join(" "))
}

/// Where an agent takes `template` to be, which starts with one of its variables.
fn state_path(template: &str, home: &Path) -> PathBuf {
    policy::known::expand(template, home, |name| std::env::var_os(name)).unwrap_or_else(|| home.to_owned())
}

/// Replaces `file` in one step, with its mode and owner, so that a program which is starting reads either version whole.
pub fn write_whole(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    use std::io::Write;
    use std::os::unix::fs::{MetadataExt, fchown};
    let write = || {
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content.as_ref())?;
        if let Ok(old) = file.metadata() {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(file).map_err(|failure| failure.error)
    };
    write().map(drop).with_context(|| format!("cannot write {}", printable(file)))
}
