//! Questions about a repository that is named by its own folder, such as `.git`, and may have no work tree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::layout::{self, Role};
use crate::process::{Call, Git};
use crate::repository::open_regular;
use crate::{Scratch, items};

/// An entry in which an index differs from `HEAD`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Staged {
    pub path: PathBuf,
    pub object: String,
    pub is_deletion: bool,
    mode: String,
}

impl Git {
    /// The branch that is checked out, if any.
    pub fn branch(&self, repository: &Path) -> io::Result<Option<PathBuf>> {
        let branch = self.call_in(repository, "symbolic-ref -q HEAD").line()?;
        Ok((!branch.is_empty()).then(|| branch.into()))
    }

    /// The top of the work tree, if git knows of one.
    pub fn work_tree(&self, repository: &Path) -> Option<PathBuf> {
        layout::work_tree(repository).or_else(|| {
            let configured = self.call_in(repository, "config --local core.worktree").line().ok()?;
            repository.join(Some(configured).filter(|path| !path.is_empty())?).canonicalize().ok()
        })
    }

    /// What is staged in the repository's own index, or in `index`.
    pub fn staged(&self, repository: &Path, index: Option<File>) -> io::Result<BTreeSet<Staged>> {
        const DIFF: &str = "diff-index --cached --raw -z --no-renames --no-ext-diff --no-textconv";
        let common = layout::common_folder(repository);
        // In a copy, since git sets the time of a shared index even to read it.
        let scratch = Scratch::new(self, open_regular(&common.join("config")))?;
        scratch.borrow_objects(&common.join("objects"))?;
        scratch
            .put("index", index.or_else(|| open_regular(&repository.join("index"))).ok_or(io::ErrorKind::NotFound)?)?;
        for entry in repository.read_dir()? {
            let name = PathBuf::from(entry?.file_name());
            if Role::of(&name) == Role::SharedIndex {
                scratch.copy(repository, &name)?;
            }
        }
        let mut base = self.call_in(repository, "rev-parse -q --verify HEAD").line()?;
        if base.is_empty() {
            base = scratch.call("hash-object -t tree --stdin").line()?;
        }
        let output = scratch.call(DIFF).args([&base]).args(["--"]).output()?;
        let items: Vec<_> = items(&output).collect();
        let entries: Option<_> = items.chunks_exact(2).map(|pair| parse_staged(pair[0], pair[1])).collect();
        entries.ok_or_else(|| io::Error::other("git diff-index printed a line of an unknown form"))
    }

    /// Whether `name` is a tag on a commit that a remote's branch holds, as those are that any fetch has brought.
    pub fn is_remote_tag(&self, repository: &Path, name: &Path, object: &str) -> bool {
        let holder = self.call_in(repository, "for-each-ref --count=1 --format=%(refname)");
        name.starts_with("refs/tags")
            && holder.args([&format!("--contains={object}"), "refs/remotes"]).line().is_ok_and(|it| !it.is_empty())
    }

    fn call_in(&self, repository: &Path, words: &str) -> Call {
        self.call(Path::new("/"), "--git-dir").args([repository]).args(words.split_whitespace())
    }
}

fn parse_staged(fields: &[u8], path: &[u8]) -> Option<Staged> {
    let [_, mode, _, object, status] = str::from_utf8(fields).ok()?.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let path = OsStr::from_bytes(path).into();
    Some(Staged { path, object: object.into(), is_deletion: status == "D", mode: mode.into() })
}
