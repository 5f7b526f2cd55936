//! What was committed and tracked when the run began, and what git ignores.
//!
//! The agent can commit `.env`, or untrack `build/`, before we first look. So at launch each project's `HEAD` is read and
//! its index is opened: git replaces an index by renaming, so the open file stays as it was. git is asked about those
//! two later, if at all. For any other repository the reflog tells where `HEAD` stood.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use policy::Need;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ignore_rules::{IgnoreRules, is_tagged};
use super::repository::{Head, is_object_id, open_regular};
use super::{Git, LaunchTime, Repository, items, lock};

/// In a repository with an index above this size, git is asked about so many single folders before it lists them all.
const SINGLE_FOLDERS: (u64, usize) = (128 << 10, 4);

/// Paths relative to a top level. None if git failed.
type Listing = Option<Arc<FxHashSet<OsString>>>;

pub struct AtLaunch {
    time: LaunchTime,
    projects: Vec<Snapshot>,
    /// By top level.
    committed_files: Mutex<FxHashMap<PathBuf, Listing>>,
    tracked_folders: Mutex<FxHashMap<PathBuf, Listing>>,
    /// By folder: these two are asked on every call below one.
    holds_tracked: Mutex<FxHashMap<OsString, bool>>,
    ignored: Mutex<FxHashMap<OsString, bool>>,
    rules: IgnoreRules,
}

struct Snapshot {
    top: PathBuf,
    head: Head,
    index: Option<File>,
}

impl AtLaunch {
    pub fn new(projects: &[Repository], time: LaunchTime) -> Self {
        let snapshot = |repository: &Repository| Snapshot {
            top: repository.top.clone(),
            head: repository.head().0,
            index: open_regular(&repository.index_path()),
        };
        Self {
            time,
            projects: projects.iter().map(snapshot).collect(),
            committed_files: Mutex::default(),
            tracked_folders: Mutex::default(),
            holds_tracked: Mutex::default(),
            ignored: Mutex::default(),
            rules: IgnoreRules::default(),
        }
    }

    pub fn was_committed(&self, file: &Path) -> Result<bool, Need> {
        Ok(self.look_up(file, &self.committed_files, Need::Committed)?.contains(&Some(true)))
    }

    pub fn holds_tracked_file(&self, folder: &Path) -> Result<bool, Need> {
        if let Some(&known) = lock(&self.holds_tracked).get(folder.as_os_str()) {
            return Ok(known);
        }
        let listed =
            || self.look_up(folder, &self.tracked_folders, Need::Tracked).map_err(|need| self.narrow(need, folder));
        let holds = Repository::at(folder).is_some() || listed()?.iter().any(|found| *found != Some(false));
        lock(&self.holds_tracked).insert(folder.into(), holds);
        Ok(holds)
    }

    fn narrow(&self, need: Need, folder: &Path) -> Need {
        let index = if let Need::Tracked(top) = &need { self.index(top) } else { None };
        let is_large = index.is_some_and(|index| index.metadata().is_ok_and(|file| file.len() > SINGLE_FOLDERS.0));
        let is_early = lock(&self.holds_tracked).len() < SINGLE_FOLDERS.1;
        if is_large && is_early { Need::TrackedIn(folder.to_owned()) } else { need }
    }

    pub fn is_ignored(&self, folder: &Path) -> Result<bool, Need> {
        lock(&self.ignored).get(folder.as_os_str()).copied().ok_or_else(|| Need::Ignored(folder.to_owned()))
    }

    /// The run is about to change or make the file at `path`. It is read only if it may hold ignore rules.
    pub fn before_change(&self, path: &Path) {
        self.rules.before_change(path);
    }

    /// Whether `path` is listed by the innermost repository, and by the project's, which a `git init` must not hide.
    fn look_up(
        &self,
        path: &Path,
        listings: &Mutex<FxHashMap<PathBuf, Listing>>,
        need: fn(PathBuf) -> Need,
    ) -> Result<Vec<Option<bool>>, Need> {
        let tops = self.tops_of(path);
        let listings = lock(listings);
        let look = |(top, relative): &(PathBuf, &Path)| {
            let listing = listings.get(top).ok_or_else(|| need(top.clone()))?;
            Ok(listing.as_ref().map(|listing| listing.contains(relative.as_os_str())))
        };
        tops.iter().map(look).collect()
    }

    /// Those two top levels, each with `path` as it reads from there.
    fn tops_of<'a>(&self, path: &'a Path) -> Vec<(PathBuf, &'a Path)> {
        let innermost = path.parent().and_then(Repository::around).map(|repository| repository.top);
        let tops = innermost.into_iter().chain(self.projects.iter().map(|project| project.top.clone()));
        let mut tops: Vec<_> = tops.filter_map(|top| path.strip_prefix(&top).ok().map(|inner| (top, inner))).collect();
        tops.dedup();
        tops
    }

    pub fn fetch_committed(&self, git: Option<&Git>, top: &Path) {
        let list = |git: &Git| -> io::Result<_> {
            let Some(commit) = self.commit(git, top) else { return Ok(FxHashSet::default()) };
            let output = git.call(top, "ls-tree -r -z --full-tree").args([commit]).output()?;
            // That a symlink is committed says nothing of its target.
            let files = items(&output).filter(|entry| entry.starts_with(b"100"));
            Ok(files.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1)).map(os_string).collect())
        };
        let listing = git.and_then(|git| list(git).ok()).map(Arc::new);
        lock(&self.committed_files).insert(top.to_owned(), listing);
    }

    pub fn fetch_tracked(&self, git: Option<&Git>, top: &Path) {
        let list = |git: &Git| -> io::Result<_> {
            let mut folders = FxHashSet::default();
            for file in items(&self.list_tracked(git, top, None)?) {
                for folder in Path::new(OsStr::from_bytes(file)).ancestors().skip(1).map(Path::as_os_str) {
                    if folders.contains(folder) {
                        break;
                    }
                    folders.insert(folder.to_owned());
                }
            }
            Ok(folders)
        };
        let listing = git.and_then(|git| list(git).ok()).map(Arc::new);
        lock(&self.tracked_folders).insert(top.to_owned(), listing);
    }

    pub fn fetch_tracked_in(&self, git: Option<&Git>, folder: &Path) {
        let holds = |(top, relative): &(PathBuf, &Path)| {
            let inside = [relative.as_os_str().as_bytes(), b"/"].concat();
            let files = git.and_then(|git| self.list_tracked(git, top, Some(&inside)).ok());
            files.is_none_or(|files| items(&files).any(|file| file.starts_with(&inside)))
        };
        let holds = self.tops_of(folder).iter().any(holds);
        lock(&self.holds_tracked).insert(folder.into(), holds);
    }

    fn list_tracked(&self, git: &Git, top: &Path, inside: Option<&[u8]>) -> io::Result<Vec<u8>> {
        let with_tree = self.commit(git, top).map(|commit| format!("--with-tree={commit}"));
        let call = git.call(top, "ls-files -z").env("GIT_LITERAL_PATHSPECS", "1").args(with_tree).args(["--"]);
        let call = call.args(inside.map(OsStr::from_bytes));
        match self.index(top) {
            Some(index) => call.index(index)?.output(),
            None => call.output(),
        }
    }

    pub fn fetch_ignored(&self, git: Option<&Git>, folder: &Path) {
        let answers = match folder.parent().and_then(Repository::around) {
            Some(repository) => git.and_then(|git| {
                let namesakes = self.namesakes(&repository.top, folder);
                let ask = |folders: &[PathBuf]| self.rules.check(git, &repository, folders).ok();
                ask(&namesakes).or_else(|| ask(&[folder.to_owned()]))
            }),
            // Outside git, a tool's own mark on its output does as well.
            None => Some(vec![(folder.to_owned(), is_tagged(folder))]),
        };
        let mut ignored = lock(&self.ignored);
        for (folder, answer) in answers.into_iter().flatten().chain([(folder.to_owned(), false)]) {
            ignored.entry(folder.into()).or_insert(answer);
        }
    }

    /// `folder`, and those of its name beside other tracked files: a monorepo's hundred `dist` take one git call.
    fn namesakes(&self, top: &Path, folder: &Path) -> Vec<PathBuf> {
        const MOST_FOLDERS: usize = 20_000;
        let tracked = lock(&self.tracked_folders).get(top).cloned().flatten().unwrap_or_default();
        let name = folder.file_name().unwrap_or_default();
        let others = tracked.iter().take(MOST_FOLDERS).map(|parent| top.join(parent).join(name));
        others
            .filter(|other| fs::symlink_metadata(other).is_ok_and(|it| it.is_dir()))
            .chain([folder.to_owned()])
            .collect()
    }

    fn snapshot(&self, top: &Path) -> Option<&Snapshot> {
        self.projects.iter().find(|project| project.top == top)
    }

    pub(super) fn index(&self, top: &Path) -> Option<&File> {
        self.snapshot(top)?.index.as_ref()
    }

    /// What `HEAD` named at launch.
    fn commit(&self, git: &Git, top: &Path) -> Option<String> {
        match self.snapshot(top).map(|snapshot| &snapshot.head) {
            Some(Head::Commit(id)) => return Some(id.clone()),
            Some(Head::Unborn) => return None,
            Some(Head::Unknown) | None => {}
        }
        let (head, files) = Repository::at(top)?.head();
        let is_unmoved = files.iter().flat_map(fs::metadata).all(|file| self.time.is_after_last_change(&file));
        match head {
            Head::Commit(id) if is_unmoved => Some(id),
            Head::Unborn => None,
            Head::Unknown if is_unmoved => git
                .call(top, "rev-parse -q --verify HEAD")
                .line()
                .ok()?
                .into_string()
                .ok()
                .filter(|id| is_object_id(id)),
            _ => {
                let reflog = git.call(top, "log -g --date=unix --format=%H%gd HEAD --").output().ok()?;
                String::from_utf8_lossy(&reflog).lines().find_map(|entry| {
                    let (id, time) = entry.strip_suffix('}')?.split_once("HEAD@{")?;
                    (time.parse::<i64>().ok()? < self.time.0).then(|| id.to_owned())
                })
            }
        }
    }
}

fn os_string(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}
