//! Opens that an agent makes of every untracked file, whatever the model asked for.
//!
//! To show what a shell command changed, Claude Code has git take a snapshot before and after it. It first opens each
//! untracked file, and closes it unread. opencode indexes them for its file search, on threads of their own. For a
//! `.env` that git does not ignore, each would be a question about nothing that the model wants. Such an open is given
//! an empty file instead, so taking a real read for a probe gives nothing away.

use std::path::Path;

use tracer::HeldCall;

/// What the record names as the rule.
pub const RULE: &str = "probe";
/// Claude Code's tools open with `O_NOCTTY`, or without `O_NONBLOCK`.
const TELLING_FLAGS: i32 = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;
/// How the names of opencode's indexing threads start: the scan, git's status, and the watcher.
const INDEXING_THREADS: [&str; 3] = ["fff-bg", "fff-git-status", "notify-rs"];

/// `call` is a read-only open by the program `exe`.
pub fn is_probe(exe: &Path, call: &HeldCall) -> bool {
    if is_named(exe, "claude") || exe.parent().is_some_and(|folder| folder.ends_with("claude/versions")) {
        return call.open_flags() & TELLING_FLAGS == libc::O_NONBLOCK | libc::O_NOFOLLOW;
    }
    is_named(exe, "opencode")
        && std::fs::read_to_string(format!("/proc/{}/comm", call.thread()))
            .is_ok_and(|thread| INDEXING_THREADS.iter().any(|start| thread.starts_with(start)))
}

/// npm packages add `.exe` to the name, or a dot before it.
fn is_named(exe: &Path, name: &str) -> bool {
    let file = exe.file_name().unwrap_or_default().to_string_lossy();
    file.trim_start_matches('.').trim_end_matches(".exe") == name
}
