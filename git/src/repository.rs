//! Finding a repository and reading its `HEAD`, without running git.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use policy::ProjectFolders;

/// The repository that `GIT_DIR` named at launch. No `.git` need lead to it.
static NAMED: OnceLock<Option<Repository>> = OnceLock::new();

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub top: PathBuf,
    pub git_folder: PathBuf,
    /// Differs from `git_folder` in a linked worktree.
    pub common_folder: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Head {
    Commit(String),
    /// Nothing is committed yet.
    Unborn,
    /// Only git can tell, as with the reftable format.
    Unknown,
}

impl Repository {
    /// The repository that git would use in `cwd`, with our environment. A bare one is its own top level.
    pub fn discover(cwd: &Path) -> Option<Self> {
        let ceilings = std::env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
        let ceilings: Vec<PathBuf> =
            std::env::split_paths(&ceilings).filter(|it| it.is_absolute()).flat_map(fs::canonicalize).collect();
        let mut folders = cwd.ancestors().take_while(|it| *it == cwd || !ceilings.iter().any(|ceiling| ceiling == it));
        let named = NAMED.get_or_init(|| Self::from_environment(cwd)).clone();
        named.or_else(|| folders.find_map(|folder| Self::at(folder).or_else(|| Self::bare_at(folder))))
    }

    fn from_environment(cwd: &Path) -> Option<Self> {
        let folder = |name| fs::canonicalize(cwd.join(std::env::var_os(name).filter(|it| !it.is_empty())?)).ok();
        let named_top = folder("GIT_WORK_TREE");
        let git_folder = match folder("GIT_DIR") {
            Some(file) if file.is_file() => linked_folder(&file)?,
            Some(folder) => folder,
            None => named_top.as_ref().and_then(|_| Self::around(cwd))?.git_folder,
        };
        let top = named_top.or_else(|| configured_top(&git_folder)).unwrap_or_else(|| cwd.to_owned());
        Self::new(&top, &git_folder)
    }

    fn bare_at(folder: &Path) -> Option<Self> {
        let is_bare = is_git_folder(folder) && !folder.iter().any(|name| name == ".git");
        is_bare.then(|| Self::new(folder, folder))?
    }

    /// The repository that git finds from `folder` only if `GIT_DIR` names it.
    pub(super) fn named_around(folder: &Path) -> Option<&'static Self> {
        let named = NAMED.get()?.as_ref().filter(|_| folder.parent().is_some())?;
        (Self::around(folder).as_ref() == Some(named)).then_some(named)
    }

    /// The innermost repository that holds `folder`, which is free of symlinks.
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }

    pub fn at(top: &Path) -> Option<Self> {
        if let Some(named) = NAMED.get().and_then(Option::as_ref).filter(|named| named.top == top) {
            return Some(named.clone());
        }
        let dot_git = top.join(".git");
        let git_folder = if fs::metadata(&dot_git).ok()?.is_dir() { dot_git } else { linked_folder(&dot_git)? };
        Self::new(top, &git_folder)
    }

    fn new(top: &Path, git_folder: &Path) -> Option<Self> {
        // Sandboxes leave empty placeholders named `.git`.
        fs::symlink_metadata(git_folder.join("HEAD")).ok()?;
        let git_folder = fs::canonicalize(git_folder).ok()?;
        let common_folder = path_in(&git_folder, "commondir").unwrap_or_else(|| git_folder.clone());
        Some(Self { top: top.to_owned(), git_folder, common_folder })
    }

    /// The folders of a project whose root is `root`: this repository's top level, or a part of it.
    /// None of them but `root` is `home` or above it.
    pub fn project_folders(&self, root: &Path, home: &Path) -> ProjectFolders {
        let mut roots = if root == self.top { self.other_worktrees() } else { Vec::new() };
        roots.retain(|top| !home.starts_with(top));
        roots.insert(0, root.to_owned());
        // git must be able to commit from a part of a repository too. A worktree may lie inside its bare repository.
        let mut git_folders = vec![self.git_folder.clone(), self.common_folder.clone()];
        git_folders.retain(|folder| !home.starts_with(folder) && (!root.starts_with(folder) || is_git_folder(folder)));
        ProjectFolders { roots, git_folders }
    }

    pub(super) fn is_linked_worktree(&self) -> bool {
        self.git_folder != self.common_folder
    }

    /// The top levels of the other worktrees, the main one included. Each must point back at this repository.
    pub fn other_worktrees(&self) -> Vec<PathBuf> {
        let records = fs::read_dir(self.common_folder.join("worktrees")).into_iter().flatten().flatten();
        let dot_gits =
            records.filter_map(|record| path_in(&record.path(), "gitdir")).chain([self.common_folder.clone()]);
        let tops = dot_gits.filter_map(|dot_git| Some(dot_git.parent()?.to_owned())).filter(|top| *top != self.top);
        tops.filter(|top| Self::at(top).is_some_and(|other| other.common_folder == self.common_folder)).collect()
    }

    pub(super) fn index_path(&self) -> PathBuf {
        self.git_folder.join("index")
    }

    /// What `HEAD` names now, and the files that say so.
    pub(super) fn head(&self) -> (Head, Vec<PathBuf>) {
        const MOST_SYMBOLIC_REFS: usize = 5;
        let reftables = [&self.git_folder, &self.common_folder].map(|folder| folder.join("reftable/tables.list"));
        if reftables.iter().any(|list| list.exists()) {
            return (Head::Unknown, reftables.into());
        }
        let mut read = vec![self.git_folder.join("HEAD")];
        let mut line = first_line(&read[0]);
        for _ in 0..MOST_SYMBOLIC_REFS {
            let Some(name) = line.as_ref().and_then(|line| line.strip_prefix(b"ref: ")) else { break };
            let loose = self.common_folder.join(OsStr::from_bytes(name));
            let (file, value) = match first_line(&loose) {
                Some(value) => (loose, Some(value)),
                None => (self.common_folder.join("packed-refs"), self.packed_ref(name)),
            };
            read.push(file);
            line = value;
        }
        let head = match line.map(String::from_utf8) {
            None => Head::Unborn,
            Some(Ok(id)) if is_object_id(&id) => Head::Commit(id),
            Some(_) => Head::Unknown,
        };
        (head, read)
    }

    fn packed_ref(&self, name: &[u8]) -> Option<Vec<u8>> {
        let packed = read_at_most(&self.common_folder.join("packed-refs"), 1 << 28)?;
        packed.split(|&byte| byte == b'\n').find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(b" ")?.to_vec()))
    }
}

fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

/// Where a `.git` file leads.
fn linked_folder(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.join(OsStr::from_bytes(first_line(file)?.strip_prefix(b"gitdir: ")?)))
}

/// `core.worktree`, in the form in which git writes it.
fn configured_top(git_folder: &Path) -> Option<PathBuf> {
    let config = read_at_most(&git_folder.join("config"), 1 << 20)?;
    let lines = config.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let mut core = lines.skip_while(|line| *line != b"[core]").skip(1).take_while(|line| !line.starts_with(b"["));
    let value = core.find_map(|line| line.strip_prefix(b"worktree = "))?;
    fs::canonicalize(git_folder.join(OsStr::from_bytes(value))).ok()
}

pub(super) fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Never blocks on a FIFO that stands where a file should.
pub fn open_regular(path: &Path) -> Option<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

fn read_at_most(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    open_regular(path)?.take(limit).read_to_end(&mut content).ok()?;
    Some(content)
}

fn first_line(path: &Path) -> Option<Vec<u8>> {
    Some(read_at_most(path, 8192)?.split(|byte| b"\r\n".contains(byte)).next()?.to_vec())
}

/// The path that the file `name` in `folder` holds.
fn path_in(folder: &Path, name: &str) -> Option<PathBuf> {
    fs::canonicalize(folder.join(OsStr::from_bytes(&first_line(&folder.join(name))?))).ok()
}
