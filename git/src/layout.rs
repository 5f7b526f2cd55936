//! Where things lie in a repository's folder. What they hold is for git to say: see [`crate::Scratch`].
//!
//! A *git folder* has a `HEAD`: the repository's own folder, and one inside it for each worktree and submodule.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::repository::{is_object_id, open_regular};

/// A folder that has all of these is a repository, even if it is not called `.git`.
pub const REPOSITORY_ENTRIES: [&str; 3] = ["HEAD", "objects", "refs"];
/// The entries in which a repository keeps its history.
pub const HISTORY_ENTRIES: [&str; 7] = ["objects", "refs", PACKED_REFS, "reftable", "worktrees", "HEAD", "index"];
pub const PACKED_REFS: &str = "packed-refs";
pub const TABLE_LIST: &str = "reftable/tables.list";
/// Lists the commits whose parents were not fetched.
pub const SHALLOW: &str = "shallow";
pub const SPARSE_PATTERNS: &str = "info/sparse-checkout";
/// In a worktree's git folder, it says where the worktree is.
pub const WORKTREE_ADDRESS: &str = "gitdir";

/// The part of a repository that a file or folder belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A git folder.
    Top,
    /// Its entries are the git folders of worktrees, whatever they are called.
    Worktrees,
    /// On the way to the git folders of submodules, whose names may hold slashes.
    Modules,
    /// Only ever added to.
    Objects,
    /// Refs, `HEAD`, logs, the index and an operation in progress. These are only valid together.
    State,
    /// Files that are each valid alone.
    Settings,
}

impl Part {
    /// The part of `name`, in a folder that belongs to this part. `has_head`: it holds a file called `HEAD`.
    pub fn of_entry(self, name: &OsStr, is_folder: bool, has_head: impl FnOnce() -> bool) -> Self {
        match (self, name.as_bytes()) {
            (Self::Top, b"objects" | b"lfs" | b"annex") => Self::Objects,
            (Self::Top, b"config" | b"config.worktree" | b"description" | b"gitdir" | b"hooks" | b"info") => {
                Self::Settings
            }
            (Self::Top, bytes) if policy::known::is_agent_folder_in_git(bytes) || is_scratch(name.as_ref()) => {
                Self::Settings
            }
            (Self::Top, b"worktrees") if is_folder => Self::Worktrees,
            (Self::Top, b"modules") if is_folder => Self::Modules,
            (Self::Worktrees, _) if is_folder => Self::Top,
            (Self::Modules, _) if is_folder => [Self::Modules, Self::Top][usize::from(has_head())],
            (Self::Top | Self::Worktrees | Self::Modules, _) => Self::State,
            (part, _) => part,
        }
    }
}

/// What a file or folder does for the state of its git folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One ref under `refs`, which `git gc` may move into `packed-refs`.
    LooseRef,
    /// `packed-refs` and the reftable files, which git rewrites even when no ref moves.
    RefTable,
    /// `HEAD`, and a worktree's own refs, which are never packed.
    Head,
    /// git is at work right now.
    Lock,
    Log,
    Index,
    /// The bulk of a split index. It is named for its content, and git sets its time whenever it reads it.
    SharedIndex,
    Other,
}

impl Role {
    /// `name` is relative to the git folder.
    pub fn of(name: &Path) -> Self {
        match name.as_os_str().as_bytes() {
            b"index.lock" | b"packed-refs.lock" | b"reftable/tables.list.lock" => Self::Lock,
            b"HEAD" => Self::Head,
            b"index" => Self::Index,
            b"packed-refs" => Self::RefTable,
            name if name.starts_with(b"sharedindex.") => Self::SharedIndex,
            _ if ["refs/bisect", "refs/worktree", "refs/rewritten"].iter().any(|it| name.starts_with(it)) => Self::Head,
            _ if name.starts_with("refs") => Self::LooseRef,
            _ if name.starts_with("reftable") => Self::RefTable,
            _ if name.starts_with("logs") => Self::Log,
            _ => Self::Other,
        }
    }

    /// Whether git may move what this holds to another file.
    pub fn stores_refs(self) -> bool {
        matches!(self, Self::LooseRef | Self::RefTable)
    }
}

pub fn is_config(name: &Path) -> bool {
    name == Path::new("config") || name == Path::new("config.worktree")
}

/// A file that git rewrites without reading it.
pub fn is_scratch(name: &Path) -> bool {
    let names = ["FETCH_HEAD", "COMMIT_EDITMSG", "gc.log", "gc.pid", "info/refs"];
    names.iter().any(|scratch| name == Path::new(scratch))
}

/// A ref, or its log, that holds nobody's work: an editor fetches unasked, and git only leaves the others as hints.
pub fn is_incidental(name: &Path) -> bool {
    let name = name.strip_prefix("logs").unwrap_or(name);
    ["refs/remotes", "refs/prefetch", "ORIG_HEAD", "AUTO_MERGE", "FETCH_HEAD"].iter().any(|it| name.starts_with(it))
}

/// Whether the last fetch brought the tag `name`, with this object.
pub fn is_fetched_tag(git_folder: &Path, name: &Path, object: &str) -> bool {
    let Ok(tag) = name.strip_prefix("refs/tags") else { return false };
    let described = format!("\ttag '{}' of ", tag.display());
    text_of(&git_folder.join("FETCH_HEAD")).lines().any(|line| line.starts_with(object) && line.contains(&described))
}

/// `repository`, and the git folders of its worktrees and submodules at any depth.
pub fn git_folders(repository: &Path) -> Vec<PathBuf> {
    let (mut found, mut folders) = (Vec::new(), vec![(repository.to_owned(), Part::Top)]);
    while let Some((folder, part)) = folders.pop() {
        for (path, _) in entries(&folder).filter(|&(_, is_folder)| is_folder) {
            let inner = part.of_entry(path.file_name().unwrap_or_default(), true, || path.join("HEAD").is_file());
            if matches!(inner, Part::Top | Part::Worktrees | Part::Modules) {
                folders.push((path, inner));
            }
        }
        found.extend((part == Part::Top).then_some(folder));
    }
    found
}

/// The files of `git_folder` that have a role, by their names in there.
pub fn state_files(git_folder: &Path) -> Vec<(PathBuf, Role)> {
    let (mut found, mut folders) = (Vec::new(), vec![git_folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for (path, is_folder) in entries(&folder) {
            let name = path.strip_prefix(git_folder).unwrap_or(&path);
            match Role::of(name) {
                Role::Other => {}
                _ if is_folder => folders.push(path),
                role => found.push((name.to_owned(), role)),
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

/// The git folder that holds `path`, and its name in there.
pub fn locate(path: &Path) -> Option<(&Path, &Path)> {
    let is_git_folder = |it: &&Path| it.join("HEAD").is_file() && common_folder(it).join("objects").is_dir();
    let git_folder = path.ancestors().skip(1).find(is_git_folder)?;
    Some((git_folder, path.strip_prefix(git_folder).ok()?))
}

/// Where the branches and objects are: for a worktree, in the git folder two levels up.
pub fn common_folder(git_folder: &Path) -> &Path {
    let above = git_folder.parent().filter(|it| it.ends_with("worktrees") && git_folder.join("commondir").exists());
    above.and_then(Path::parent).unwrap_or(git_folder)
}

/// The files that `git gc` may replace, and from which the checked-out branch and the packed refs are read now.
/// Some may not exist, and that says something too.
pub fn files_that_gc_replaces(git_folder: &Path) -> Vec<PathBuf> {
    let common = common_folder(git_folder);
    if !common.join(TABLE_LIST).exists() {
        let head = text_of(&git_folder.join("HEAD"));
        let branch = symbolic_target(&head).filter(|name| name.starts_with("refs/") && !name.contains(".."));
        return branch.into_iter().chain([PACKED_REFS]).map(|name| common.join(name)).collect();
    }
    let folders = std::iter::once(git_folder).chain((common != git_folder).then_some(common));
    let is_table = |path: &PathBuf| path.extension().is_some_and(|it| it == "ref" || it == "log" || it == "list");
    folders.flat_map(|it| entries(&it.join("reftable"))).map(|(path, _)| path).filter(is_table).collect()
}

/// The top of the work tree that belongs to `git_folder`, unless that is a submodule's.
pub fn work_tree(git_folder: &Path) -> Option<PathBuf> {
    let dot_git = match text_of(&git_folder.join(WORKTREE_ADDRESS)).trim_end() {
        "" => git_folder.to_owned(),
        linked => git_folder.join(linked).canonicalize().ok()?,
    };
    dot_git.parent().filter(|_| dot_git.ends_with(".git")).map(Path::to_owned)
}

/// Whether a fetch has left out objects, for git to fetch when they are needed.
pub fn has_partial_packs(git_folder: &Path) -> bool {
    entries(&git_folder.join("objects/pack")).any(|(path, _)| path.extension() == Some("promisor".as_ref()))
}

pub fn is_lock(path: &Path) -> bool {
    path.extension() == Some("lock".as_ref()) && path.iter().any(|name| name.as_bytes().ends_with(b".git"))
}

/// Where the `.git` file of a worktree or a submodule leads.
pub fn linked_repository(file: &Path) -> Option<PathBuf> {
    let text = std::fs::read(Some(file).filter(|file| file.is_file())?).ok()?;
    file.parent()?.join(OsStr::from_bytes(text.strip_prefix(b"gitdir: ")?.trim_ascii_end())).canonicalize().ok()
}

/// The branch that a symbolic ref names.
pub fn symbolic_target(text: &str) -> Option<&str> {
    text.trim().strip_prefix("ref: ")
}

/// The objects that a ref or a reflog names. An id of zeros stands for none.
pub fn objects_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.lines().flat_map(|line| line.split(' ').take(2));
    words.filter(|word| is_object_id(word) && word.bytes().any(|byte| byte != b'0'))
}

/// The second in which the last entry of the reflog at `path` was made.
pub fn last_logged(path: &Path) -> Option<i64> {
    text_of(path).lines().next_back()?.split('\t').next()?.rsplit(' ').nth(1)?.parse().ok()
}

/// The bytes that rewriting may have added to the reflog at `path`: a tab for each entry without a message.
pub fn log_padding(path: &Path) -> u64 {
    text_of(path).matches("\t\n").count() as u64
}

/// Where in its repository an object lies while it is loose.
pub fn loose_object_path(id: &str) -> Option<PathBuf> {
    id.split_at_checked(2).map(|(first, rest)| Path::new("objects").join(first).join(rest))
}

/// Empty if there is no such file.
pub fn text_of(path: &Path) -> String {
    open_regular(path).map(text_in).unwrap_or_default()
}

pub fn text_in(mut file: impl std::io::Read) -> String {
    let mut bytes = Vec::new();
    let _ = file.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Each with whether it is a folder.
fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, bool)> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The folders that hold a `HEAD` are marked with `*`.
    fn part(path: &str) -> Part {
        let count = path.split('/').count();
        path.split('/').enumerate().fold(Part::Top, |part, (depth, name)| {
            part.of_entry(name.trim_end_matches('*').as_ref(), depth + 1 < count, || name.ends_with('*'))
        })
    }

    #[test]
    fn a_name_means_something_only_in_a_git_folder() {
        for path in ["modules/config*/HEAD", "modules/a/objects*/index", "worktrees/hooks/HEAD", "rebase-merge/info"] {
            assert_eq!(part(path), Part::State, "{path}");
        }
        assert_eq!(part("modules/refs/logs*/modules/info*/objects/pack/x"), Part::Objects);
        assert_eq!(part("modules/objects*/config"), Part::Settings);
    }
}
