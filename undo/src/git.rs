//! What undo knows about git: where a repository is, what in it belongs together, and who has worked in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jiff::Timestamp;
use policy::Kind;
use record::State;
use record::history::{NodeId, SlotId, Tree};
use rustix::fs::CWD;

use crate::layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// The repository's own folder, a submodule's, or one on the way to those.
    Top,
    /// Only ever added to.
    Objects,
    /// Refs, `HEAD`, logs, the index and an operation in progress: restored together or not at all.
    State,
    /// Restored file by file.
    Settings,
}

impl Part {
    pub fn of_entry(self, name: &OsStr, is_folder: bool) -> Self {
        match (self, name.as_bytes()) {
            (Self::Top, b"objects" | b"lfs" | b"annex") => Self::Objects,
            (Self::Top, b"config" | b"description" | b"hooks" | b"info" | b"opencode") => Self::Settings,
            // Scratch files, which git rewrites without reading.
            (Self::Top, b"FETCH_HEAD" | b"COMMIT_EDITMSG" | b"gc.log" | b"gc.pid") => Self::Settings,
            (Self::Top, b"refs" | b"logs") => Self::State,
            (Self::Top, _) if !is_folder => Self::State,
            (part, _) => part,
        }
    }
}

/// A `.git`, or a bare repository whose refs or objects were touched.
pub(crate) fn is_repository(layout: &Layout, slot: SlotId, folder: NodeId) -> bool {
    let is_known = |name: &str| layout.tree.child(folder, name.as_ref()).is_some();
    let is_there =
        |name: &str| layout.positions.now(folder).is_some_and(|now| layout.now_path(now).join(name).exists());
    layout.tree.name(slot) == ".git"
        || (["objects", "refs", "packed-refs"].into_iter().any(is_known)
            && ["HEAD", "objects", "refs"].into_iter().all(|name| is_known(name) || is_there(name)))
}

/// A ref that has been written since `since`, and not by a recorded call. `node` is the history's `repository`.
///
/// Remote-tracking refs are left out: an editor fetches them unasked, and they hold nobody's work.
pub(crate) fn foreign_ref(tree: &Tree, repository: &Path, node: Option<NodeId>, since: Timestamp) -> Option<PathBuf> {
    let child = |folder: Option<NodeId>, name: &OsStr| tree.slot(tree.child(folder?, name)?).now;
    let mut folders = vec![(repository.to_owned(), node, Part::Top)];
    while let Some((folder, node, part)) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let Ok(Some(found)) = State::read(CWD, &path) else { continue };
            let (node, its_part) = (child(node, &name), part.of_entry(&name, found.kind == Kind::Folder));
            if found.kind == Kind::Folder {
                let is_idle = path.ends_with("refs/remotes") || path.ends_with("refs/prefetch") || name == "logs";
                if matches!(its_part, Part::Top | Part::State) && !is_idle {
                    folders.push((path, node, its_part));
                }
            } else if part == Part::State || is_ref_file(&folder, &name) {
                let is_recorded = node.and_then(|node| tree.last_state(node)).is_some_and(|last| last.leads_to(&found));
                if !is_recorded && found.mtime >= (since.as_second(), since.subsec_nanosecond().cast_unsigned()) {
                    return Some(path);
                }
            }
        }
    }
    None
}

/// The index's lock counts too: git is at work this moment.
fn is_ref_file(folder: &Path, name: &OsStr) -> bool {
    matches!(name.as_bytes(), b"HEAD" | b"packed-refs" | b"index.lock") || folder.ends_with("reftable")
}

/// Whether nothing is staged. Such an index holds nobody's work, though `git status` rewrites it all the time.
pub(crate) fn is_index_clean(repository: &Path) -> bool {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.as_bytes().starts_with(b"GIT_")));
    // The run may have configured commands, and none of them is to be started here.
    git.env("GIT_DIR", repository).env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "diff-index"]);
    git.args(["--cached", "--quiet", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "HEAD", "--"]);
    git.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    git.status().is_ok_and(|status| status.success())
}
