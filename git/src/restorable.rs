//! Whether git holds a file's present content, answered from a copy of each repository's index.
//!
//! A yes stays true however the index changes, since the object stays. Before a no, the index is checked for a change.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use policy::Need;
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Index, Stamp};
use super::{AtLaunch, Git, Repository, lock};

/// How long a folder is taken to stay in the same repository.
const FOLDER_MEMORY: Duration = Duration::from_millis(250);
/// A loop that touches and deletes must not cost a git call for each file.
const MOST_HASHINGS: u32 = 4;

#[derive(Default)]
pub struct Restorable {
    folders: Mutex<Folders>,
    /// Worktrees that are being removed. Their `.git` may go before their files do.
    remembered: Mutex<FxHashMap<OsString, Repository>>,
    /// By top level.
    copies: Mutex<FxHashMap<PathBuf, Copy>>,
    /// Held while git runs, so that many callers share one call.
    fetching: Mutex<()>,
}

#[derive(Default)]
struct Folders {
    since: Option<Instant>,
    repositories: FxHashMap<OsString, Option<Arc<Repository>>>,
}

struct Copy {
    index: Arc<Index>,
    version: Version,
    hashings: u32,
    /// Files whose need has just been met. They get an answer even if the index has changed again.
    fetched_for: FxHashSet<PathBuf>,
}

/// The index file's inode, size and time.
type Version = Option<(u64, Stamp)>;

fn version(repository: &Repository) -> Version {
    fs::metadata(repository.index_path()).ok().map(|file| (file.ino(), Stamp::of(&file)))
}

impl Restorable {
    pub fn holds(&self, path: &Path, size: u64, mtime: (i64, u32)) -> Result<bool, Need> {
        let Some(repository) = path.parent().and_then(|folder| self.repository(folder)) else { return Ok(false) };
        let need = || Need::Restorable(path.to_owned());
        let mut copies = lock(&self.copies);
        let copy = copies.get_mut(&repository.top).ok_or_else(need)?;
        let answer = answer(&copy.index, &repository, path, Stamp::new(size, mtime));
        if copy.fetched_for.remove(path) || answer == Some(true) {
            return Ok(answer == Some(true));
        }
        let could_learn_more =
            answer.is_none() && copy.hashings < MOST_HASHINGS || copy.version != version(&repository);
        if could_learn_more { Err(need()) } else { Ok(false) }
    }

    pub fn fetch(&self, git: Option<&Git>, path: &Path, at_launch: &AtLaunch) {
        let Some(repository) = path.parent().and_then(|folder| self.repository(folder)) else { return };
        let _one_at_a_time = lock(&self.fetching);
        let version = version(&repository);
        let current = lock(&self.copies)
            .get(&repository.top)
            .filter(|copy| copy.version == version)
            .map(|copy| (copy.index.clone(), copy.hashings));
        let (mut index, mut hashings) = current.unwrap_or_else(|| {
            (Arc::new(git.and_then(|git| read(git, &repository.top, version, at_launch)).unwrap_or_default()), 0)
        });
        if let Ok(None) = fs::symlink_metadata(path).map(|file| answer(&index, &repository, path, Stamp::of(&file)))
            && let Some(git) = git.filter(|_| hashings < MOST_HASHINGS)
        {
            // On failure the files stay in doubt, which counts as not restorable.
            let _ = Arc::make_mut(&mut index).hash_doubtful(git, &repository.top);
            hashings += 1;
        }
        let mut copies = lock(&self.copies);
        let mut fetched_for = copies.remove(&repository.top).map(|copy| copy.fetched_for).unwrap_or_default();
        fetched_for.insert(path.to_owned());
        copies.insert(repository.top.clone(), Copy { index, version, hashings, fetched_for });
    }

    /// Keeps a worktree's index for when git can no longer find its repository.
    pub(super) fn remember(&self, worktree: Repository, index: Index) {
        let version = version(&worktree);
        let copy = Copy { index: index.into(), version, hashings: 0, fetched_for: FxHashSet::default() };
        lock(&self.copies).insert(worktree.top.clone(), copy);
        lock(&self.remembered).insert(worktree.top.clone().into(), worktree);
    }

    fn repository(&self, folder: &Path) -> Option<Arc<Repository>> {
        let mut folders = lock(&self.folders);
        if folders.since.is_none_or(|since| since.elapsed() > FOLDER_MEMORY) {
            *folders = Folders { since: Some(Instant::now()), ..Folders::default() };
        }
        let mut passed = Vec::new();
        let found = folder.ancestors().find_map(|folder| match folders.repositories.get(folder.as_os_str()) {
            Some(known) => Some(known.clone()),
            None => {
                passed.push(folder);
                let remembered = || lock(&self.remembered).get(folder.as_os_str()).cloned();
                Repository::at(folder).or_else(remembered).map(|repository| Some(Arc::new(repository)))
            }
        });
        let found = found.flatten();
        folders.repositories.extend(passed.into_iter().map(|folder| (folder.into(), found.clone())));
        found
    }
}

/// The present index, with the files that the run has moved or untracked under the names that they had at launch.
fn read(git: &Git, top: &Path, version: Version, at_launch: &AtLaunch) -> Option<Index> {
    let mut index = Index::read(git, top, &[], version.map(|(_, stamp)| stamp.mtime)).ok()?;
    let is_replaced = |first: &&fs::File| first.metadata().ok().map(|it| it.ino()) != version.map(|(inode, _)| inode);
    if let Some(first) = at_launch.index(top).filter(is_replaced) {
        // On failure those files count as not restorable.
        let _ = index.add_earlier(git, top, first);
    }
    Some(index)
}

fn answer(index: &Index, repository: &Repository, path: &Path, stamp: Stamp) -> Option<bool> {
    let entry = path.strip_prefix(&repository.top).ok().and_then(|relative| index.entries.get(relative.as_os_str()));
    entry.map_or(Some(false), |entry| entry.holds(stamp))
}
