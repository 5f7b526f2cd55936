//! Tells a tag that a fetch brought, which is nobody's work, from one of the user's.

use std::path::Path;

use git::{Git, layout};

/// Without `git`, only the last fetch is known.
pub(super) fn is_fetched(git: Option<&Git>, folder: &Path, name: &Path, object: &str) -> bool {
    layout::is_fetched_tag(folder, name, object) || git.is_some_and(|git| git.is_remote_tag(folder, name, object))
}
