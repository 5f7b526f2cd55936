//! Claude Code's test of whether a file can be opened.
//!
//! To show what a shell command changed, Claude Code has git take a snapshot before and after it. It first opens each
//! untracked file, and closes it unread. For a `.env` that git does not ignore, that would be two questions for every
//! command. Such an open is given an empty file instead, so taking a real read for a probe gives nothing away.

use std::path::Path;

/// What the record names as the rule.
pub const RULE: &str = "probe";
/// Its tools open with `O_NOCTTY`, or without `O_NONBLOCK`.
const TELLING_FLAGS: i32 = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;

/// `flags` are those of a read-only open by the program `exe`.
pub fn is_probe(exe: &Path, flags: i32) -> bool {
    let is_claude = exe.ends_with("claude")
        || exe.ends_with("claude.exe")
        || exe.parent().is_some_and(|folder| folder.ends_with("claude/versions"));
    is_claude && flags & TELLING_FLAGS == libc::O_NONBLOCK | libc::O_NOFOLLOW
}
