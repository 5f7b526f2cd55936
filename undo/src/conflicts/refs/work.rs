//! What has been written in a repository since the moment to go back to, and not by a recorded call.

use std::path::{Path, PathBuf};

use git::Git;
use git::layout::{self, Role};
use record::State;
use record::replay::NodeId;
use rustix::fs::CWD;

use super::tags;
use crate::reason::Reason;
use crate::replay::{Replayed, as_mtime};

/// The git folders whose packed refs or reftable someone has rewritten, which may or may not have moved a ref. An error
/// if someone has plainly worked there. `node` is `repository` in the replayed tree.
pub(super) fn repacked_folders(
    replayed: &Replayed,
    git: Option<&Git>,
    repository: &Path,
    node: Option<NodeId>,
) -> Result<Vec<PathBuf>, Reason> {
    let tree = &replayed.tree;
    let as_left = |name: &Path| {
        tree.last_state(name.iter().try_fold(node?, |folder, name| tree.slot(tree.child(folder, name)?).now)?)
    };
    let mut repacked = Vec::new();
    for folder in layout::git_folders(repository) {
        for (name, role) in layout::state_files(&folder).into_iter().filter(|(name, _)| !layout::is_incidental(name)) {
            let path = folder.join(&name);
            let in_repository = path.strip_prefix(repository).unwrap_or(&path);
            let Ok(Some(found)) = State::read(CWD, &path) else { continue };
            if found.mtime < as_mtime(replayed.since) || as_left(in_repository).is_some_and(|it| it.leads_to(&found)) {
                continue;
            }
            let is_work = match role {
                // The run's own later work stands in the way only of the steps on the same files.
                Role::LooseRef | Role::Head | Role::Log if replayed.authors.changed_later.contains(&path) => false,
                Role::LooseRef => !tags::is_fetched(git, &folder, &name, layout::text_of(&path).trim()),
                Role::Head | Role::Lock => true,
                // It tells of a ref that has been moved and then packed.
                Role::Log => replayed.has_later_entry(&path),
                Role::RefTable | Role::Index | Role::SharedIndex | Role::Other => false,
            };
            if is_work {
                return Err(Reason::RefChanged(in_repository.to_owned()));
            }
            if role == Role::RefTable && repacked.last() != Some(&folder) {
                repacked.push(folder.clone());
            }
        }
    }
    Ok(repacked)
}
