//! The defaults for a repository's own files: what git may do to them, and what other programs may.

use std::path::Path;

use crate::builtin::Builtin;
use crate::commands::GitCall;
use crate::defaults::PlacedTouch;
use crate::paths::{bytes, last_name, names};
use crate::touch::{How, Touch};
use crate::{Kind, Need, Op, Place, known};

impl PlacedTouch<'_> {
    /// Whether the touch takes a part of a repository away.
    pub(crate) fn takes_from_git(&self) -> Result<bool, Need> {
        let Touch { op, kind, path, how, .. } = self.touch;
        if self.base_place != Place::Git || !matches!(op, Op::Delete | Op::Rename) || self.saves_git_setting() {
            return Ok(false);
        }
        // An editor may save by renaming over the file, or by renaming it to a backup that it then deletes.
        if kind == Kind::File && known::matches_any(known::GIT_EDITED_FILES, last_name(path)) {
            return Ok(false);
        }
        // A linked worktree's `.git` is a file that only points at the history.
        let unlinks_pointer = (op, kind, how) == (Op::Delete, Kind::File, How::Plain) && last_name(path) == b".git";
        match path.parent().filter(|_| unlinks_pointer && self.location.is_in_project()) {
            Some(top) => Ok(!self.is_by_git()? && !self.facts.holds_only_clean_worktrees(top)?),
            None => Ok(true),
        }
    }

    /// Whether the touch deletes a folder whose worktrees git could all make again.
    pub(crate) fn removes_clean_worktrees(&self) -> Result<bool, Need> {
        let Touch { op, path, .. } = self.touch;
        Ok(op == Op::Delete && self.touch.is_folder() && self.facts.holds_only_clean_worktrees(path)?)
    }

    /// git may do anything in a project. In another repository it may do what loses nothing.
    pub(crate) fn allowed_to_git(&self) -> Result<Option<Builtin>, Need> {
        let Touch { op, path, .. } = self.touch;
        if !self.is_by_git()? {
            return Ok(None);
        }
        let is_in = |commands: &[&str]| {
            let mut calls = self.actor.lineage().filter_map(GitCall::parse);
            calls.any(|call| commands.contains(&call.command.as_str()))
        };
        let is_harmless = match op {
            Op::Link => true,
            // git never writes to an object. It sets the time of one that it would have made, also in an alternate.
            Op::Write if is_object(path) => true,
            _ => is_index(path) && is_in(known::GIT_LOOKING_COMMANDS),
        };
        Ok(if self.location.is_in_project() || is_harmless {
            Some(Builtin::allow(self.base_place.name()))
        } else {
            is_in(&["receive-pack"]).then_some(Builtin::allow("git-push"))
        })
    }

    pub(crate) fn is_git_lock(&self) -> bool {
        self.base_place == Place::Git && !self.touch.is_folder() && last_name(self.touch.path).ends_with(b".lock")
    }

    /// Editors save by renaming over a file, and these files of a repository are meant to be edited.
    fn saves_git_setting(&self) -> bool {
        let Touch { op, kind, how, path, .. } = self.touch;
        let is_setting = [".git/config", ".git/description"].iter().any(|file| path.ends_with(file))
            || path.parent().is_some_and(|folder| folder.ends_with(".git/hooks") || folder.ends_with(".git/info"));
        is_setting && (op, kind, how) == (Op::Delete, Kind::File, How::Receives(Kind::File))
    }
}

fn is_hex(text: &[u8], lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.iter().all(u8::is_ascii_hexdigit)
}

/// The index, or the shared part of a split one.
fn is_index(path: &Path) -> bool {
    let name = last_name(path);
    name == b"index" || name.strip_prefix(b"sharedindex.").is_some_and(|id| is_hex(id, &[40, 64]))
}

/// A loose object or a pack.
fn is_object(path: &Path) -> bool {
    let mut upwards = names(bytes(path)).rev();
    match (upwards.next(), upwards.next()) {
        (Some(name), Some(b"pack")) => name.ends_with(b".pack"),
        (Some(name), Some(folder)) => is_hex(folder, &[2]) && is_hex(name, &[38, 62]),
        _ => false,
    }
}
