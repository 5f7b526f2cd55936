//! What a decision needs to know about the machine. The caller supplies it, so that this crate does no I/O.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Actor;

/// A fact that takes a process to find out. Fetch it, then ask again; a second need may follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// What the repository at this top level had committed at launch.
    Committed(PathBuf),
    /// What the repository at this top level tracked at launch.
    Tracked(PathBuf),
    /// The same for one folder alone, which is quicker in a large repository.
    TrackedIn(PathBuf),
    /// Whether git ignores this folder.
    Ignored(PathBuf),
    /// Whether git holds this file's present content.
    Restorable(PathBuf),
    /// Whether every worktree in this folder is a clean linked one.
    CleanWorktrees(PathBuf),
    /// Whether git would add this file, which it does not track.
    MeantForGit(PathBuf),
    /// Whether there is a repository in this folder.
    Repositories(PathBuf),
    /// Where git keeps its helper programs.
    GitExecPath,
}

/// Asked while a call is held, so no answer may take long.
pub trait Facts {
    /// Whether `file` was in the commit that `HEAD` named at launch.
    fn was_committed(&self, file: &Path) -> Result<bool, Need>;
    fn holds_tracked_file(&self, folder: &Path) -> Result<bool, Need>;
    fn is_ignored(&self, folder: &Path) -> Result<bool, Need>;
    /// Whether each worktree at or below `folder` is a linked one with no uncommitted work, and none is a project itself.
    fn holds_only_clean_worktrees(&self, _folder: &Path) -> Result<bool, Need> {
        Ok(false)
    }
    fn is_git(&self, actor: &dyn Actor) -> Result<bool, Need>;
    /// Whether `actor` runs `program`, a name on the launch `PATH` or a path, as installed before the run.
    fn is_program(&self, actor: &dyn Actor, program: &str) -> bool;

    /// As [`Self::is_program`], but a known program also counts where it is installed off `PATH`.
    fn is_owner(&self, actor: &dyn Actor, program: &str) -> bool {
        self.is_program(actor, program)
    }

    /// As [`Self::is_owner`], unless `program` is only another name for a shell or an interpreter.
    fn is_tool(&self, actor: &dyn Actor, program: &str) -> bool {
        self.is_owner(actor, program)
    }

    /// A file, or the start of a large one. Without it, a file that may be a secret is one.
    fn content(&self, _file: &Path) -> Option<Vec<u8>> {
        None
    }

    /// Whether `file` lies in a repository that does not ignore it.
    fn is_meant_for_git(&self, _file: &Path) -> Result<bool, Need> {
        Ok(false)
    }

    /// Whether there is a repository in `folder`. The way down to `path` is looked at most closely.
    fn holds_repository(&self, _folder: &Path, _path: &Path) -> Result<bool, Need> {
        Ok(true)
    }
}

/// Asked once, while the policy is built.
pub trait Host {
    fn var(&self, name: &str) -> Option<OsString>;
    /// The absolute `path` freed of symlinks, as far as it exists.
    fn resolve(&self, path: &Path) -> Resolved;
    /// The entries of a small folder; none if it cannot be read.
    fn list(&self, folder: &Path) -> Vec<PathBuf>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub path: PathBuf,
    pub exists: bool,
}

/// The strict answer to each slow question. Who a program is comes from `known`, as far as that can tell at once.
pub(crate) struct Strict<'a> {
    pub known: Option<&'a dyn Facts>,
}

impl Facts for Strict<'_> {
    fn was_committed(&self, _: &Path) -> Result<bool, Need> {
        Ok(false)
    }

    fn holds_tracked_file(&self, _: &Path) -> Result<bool, Need> {
        Ok(true)
    }

    fn is_ignored(&self, _: &Path) -> Result<bool, Need> {
        Ok(false)
    }

    fn is_git(&self, actor: &dyn Actor) -> Result<bool, Need> {
        Ok(self.known.is_some_and(|facts| facts.is_git(actor) == Ok(true)))
    }

    fn is_program(&self, actor: &dyn Actor, program: &str) -> bool {
        self.known.is_some_and(|facts| facts.is_program(actor, program))
    }
}

/// A caller that no exception or rule names.
pub(crate) struct Anyone;

impl Actor for Anyone {
    fn exe(&self) -> &Path {
        Path::new("")
    }

    fn script(&self) -> Option<&Path> {
        None
    }

    fn lineage(&self) -> Box<dyn Iterator<Item = &[OsString]> + '_> {
        Box::new(std::iter::empty())
    }
}
