//! The repositories that become projects while the run goes on.
//!
//! The tree of places is fixed at launch, so these are laid over what it finds. As there, the innermost place applies.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::paths::beneath;
use crate::places::{Holds, Location, Zone};

/// The name of a project's policy file, at its root.
pub const PROJECT_POLICY: &str = "agent-trace.toml";

/// The folders of one project, free of symlinks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProjectFolders {
    /// Its top level first, then its other worktrees.
    pub roots: Vec<PathBuf>,
    /// Its git directory and its common directory.
    pub git_folders: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Projects(RwLock<State>);

#[derive(Debug)]
struct State {
    /// Of every project, those from launch included.
    roots: Arc<[PathBuf]>,
    added: Vec<(PathBuf, Zone)>,
}

impl Projects {
    pub(crate) fn new(roots: &[PathBuf]) -> Self {
        Self(RwLock::new(State { roots: roots.into(), added: Vec::new() }))
    }

    pub(crate) fn roots(&self) -> Arc<[PathBuf]> {
        Arc::clone(&self.state().roots)
    }

    pub(crate) fn add(&self, project: &ProjectFolders) {
        let mut state = self.0.write().unwrap_or_else(PoisonError::into_inner);
        state.roots = state.roots.iter().chain(&project.roots).cloned().collect();
        state.added.extend(project.roots.iter().map(|root| (root.clone(), Zone::Project)));
        state.added.extend(project.git_folders.iter().map(|folder| (folder.clone(), Zone::GitFolder)));
        state.added.extend(project.roots.first().map(|root| (root.join(PROJECT_POLICY), Zone::ProjectPolicy)));
    }

    pub(crate) fn remove_roots(&self, roots: &[PathBuf]) {
        let mut state = self.0.write().unwrap_or_else(PoisonError::into_inner);
        state.roots = state.roots.iter().filter(|root| !roots.contains(root)).cloned().collect();
    }

    /// `location`, as it is with the added projects.
    pub(crate) fn relocate<'a>(&self, mut location: Location<'a>) -> Location<'a> {
        let path: &'a Path = location.path;
        for (root, zone) in &self.state().added {
            if *zone == Zone::Project && beneath(root, path).is_some() {
                location.below.holds = location.below.holds.max(Some(Holds::Project));
            }
            let Some(rest) = beneath(path, root) else { continue };
            let is_inner = rest.len() < location.rest.len() || rest == location.rest && *zone > location.zone;
            if is_inner && location.zone <= Zone::GitFolder {
                (location.zone, location.rest, location.is_added) = (*zone, rest, true);
            }
        }
        location
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
