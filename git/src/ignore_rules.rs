//! What git ignores now, and what it ignored before the run changed its rules.
//!
//! A file of rules is read just before the run first changes it. git is then asked in a scratch tree that holds those.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};

use super::process::Call;
use super::{Git, Repository, Scratch, items, lock, open_regular};

const MOST_BYTES: u64 = 1 << 20;
const CHECK: &str = "check-ignore --no-index -z --stdin";

/// The earlier content of each file of rules that the run has changed. Empty for one that it made.
#[derive(Default)]
pub(super) struct IgnoreRules(Mutex<FxHashMap<PathBuf, Vec<u8>>>);

impl IgnoreRules {
    pub fn before_change(&self, path: &Path) {
        let bytes = path.as_os_str().as_bytes();
        let names = ["ignore", "/info/exclude", "/.gitignore_global"];
        if names.iter().any(|name| bytes.ends_with(name.as_bytes())) && !lock(&self.0).contains_key(path) {
            let content = read(path);
            lock(&self.0).entry(path.to_owned()).or_insert(content);
        }
    }

    /// Whether each of `folders` is ignored. The run's own rules count only for a folder that is yet to be made.
    pub fn check(&self, git: &Git, repository: &Repository, folders: &[PathBuf]) -> io::Result<Vec<(PathBuf, bool)>> {
        let top = &repository.top;
        let now = ignored(git.call(top, CHECK), top, folders)?;
        let is_unchanged = lock(&self.0).is_empty() || !folders.iter().any(|folder| folder.exists());
        let before = if is_unchanged { None } else { self.ignored_before(git, repository, folders)? };
        let answer = |folder: &PathBuf| match &before {
            // As outside git, a tool's own mark on its output does as well.
            Some(before) if folder.exists() => before.contains(folder) || now.contains(folder) && is_tagged(folder),
            _ => now.contains(folder),
        };
        Ok(folders.iter().map(|folder| (folder.clone(), answer(folder))).collect())
    }

    /// `None` if the run has changed none of the rules for these folders.
    fn ignored_before(
        &self,
        git: &Git,
        Repository { top, common_folder, .. }: &Repository,
        folders: &[PathBuf],
    ) -> io::Result<Option<FxHashSet<PathBuf>>> {
        // By their names in the scratch repository.
        let mut files = FxHashMap::default();
        for folder in folders.iter().flat_map(|folder| folder.strip_prefix(top)).flat_map(Path::ancestors) {
            files.insert(Path::new("tree").join(folder).join(".gitignore"), top.join(folder).join(".gitignore"));
        }
        files.insert("info/exclude".into(), common_folder.join("info/exclude"));
        files.extend(users_rules(git, top).map(|file| ("users-rules".into(), file)));
        if !files.values().any(|file| lock(&self.0).contains_key(file)) {
            return Ok(None);
        }
        let scratch = Scratch::new(git, None)?;
        for (name, file) in files {
            let now = read(&file);
            let content = lock(&self.0).get(&file).cloned().unwrap_or(now);
            scratch.put(name, content.as_slice())?;
        }
        let call = scratch.call("-C tree --git-dir=.. --work-tree=. -c core.excludesFile=../users-rules");
        ignored(call.args(CHECK.split(' ')), top, folders).map(Some)
    }
}

pub(super) fn is_tagged(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").is_file()
}

/// `core.excludesFile`, or its default.
fn users_rules(git: &Git, top: &Path) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let default =
        || Some(variable("XDG_CONFIG_HOME").or(variable("HOME").map(|it| it.join(".config")))?.join("git/ignore"));
    let chosen = git.call(top, "config --path core.excludesFile").line().ok().filter(|file| !file.is_empty());
    chosen.map(|file| top.join(file)).or_else(default)?.canonicalize().ok()
}

fn read(path: &Path) -> Vec<u8> {
    let mut content = Vec::new();
    // git passes over a file that it cannot read.
    let _ = open_regular(path).map(|file| file.take(MOST_BYTES).read_to_end(&mut content));
    content
}

fn ignored(check: Call, top: &Path, folders: &[PathBuf]) -> io::Result<FxHashSet<PathBuf>> {
    // `./` keeps a name from being read as pathspec magic, and the last slash says that it is a folder.
    let spell =
        |folder: &PathBuf| [b"./", folder.strip_prefix(top).unwrap_or(folder).as_os_str().as_bytes(), b"/"].concat();
    let output = check.input(&folders.iter().map(spell).collect::<Vec<_>>().join(&0))?.output()?;
    let listed: FxHashSet<&[u8]> = items(&output).collect();
    Ok(folders.iter().filter(|folder| listed.contains(spell(folder).as_slice())).cloned().collect())
}
