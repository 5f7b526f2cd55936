//! Which files the run made, and where the old ones stood before it moved them.
//!
//! Birth times cannot tell new from old, so this is learnt from the run's own calls, once each is known to be done.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use policy::Place;
use policy::paths::{ancestors, is_within, rebased};
use rustc_hash::{FxHashMap, FxHashSet};
use tracer::Stat;

use crate::disk::{Inode, fingerprint, inode};

/// Beyond this many, a file's move within one place is not remembered: it changes no default verdict.
const MOST_PLAIN_MOVES: usize = 100_000;

#[derive(Default)]
pub struct Origins {
    made: FxHashSet<u64>,
    /// Those with a secret's name, as the run closed them. Someone else may type a real secret into one.
    closed_secrets: FxHashMap<u64, Stat>,
    /// Present name to first name, for what was renamed or linked. A folder's entry covers what is in it.
    moved: BTreeMap<OsString, PathBuf>,
    /// Names that the run gave to old files by `link`.
    made_names: FxHashSet<u64>,
    /// Paths at which an old secret stood. What git puts back there is the same secret.
    secret_paths: FxHashSet<u64>,
    /// Secrets that their present name does not give away.
    secret_inodes: FxHashSet<Inode>,
    /// The last names that the run has given to those, in lower case.
    secret_names: FxHashSet<Vec<u8>>,
}

/// One end of a rename or link.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub path: &'a Path,
    pub stat: Option<&'a Stat>,
    pub place: Place,
}

pub fn is_disposable(place: Place) -> bool {
    matches!(place, Place::Regenerable | Place::Temp | Place::Cache | Place::Device | Place::AgentState)
}

/// A cache or a regenerable folder, which a tool can fill again.
pub fn is_rebuilt(place: Place) -> bool {
    matches!(place, Place::Regenerable | Place::Cache)
}

fn file_key(stat: &Stat) -> u64 {
    fingerprint((stat.dev, stat.ino, stat.birth_ns))
}

impl Origins {
    pub fn new(secret_inodes: &[Inode]) -> Self {
        Self { secret_inodes: secret_inodes.iter().copied().collect(), ..Self::default() }
    }

    pub fn is_own(&self, stat: &Stat) -> bool {
        let key = file_key(stat);
        // `stat` may have been taken before the run's last write.
        let is_edited = |left: &Stat| stat.ctime > left.ctime && (stat.size, stat.mtime) != (left.size, left.mtime);
        self.made.contains(&key) && !self.closed_secrets.get(&key).is_some_and(is_edited)
    }

    /// The run has left a file with a secret's name in this state, and has no writer on it.
    pub fn closed_secret(&mut self, stat: &Stat) {
        if self.is_own(stat) {
            self.closed_secrets.entry(file_key(stat)).or_insert(*stat);
        }
    }

    pub fn is_closed_secret(&self, stat: &Stat) -> bool {
        !self.closed_secrets.is_empty() && self.closed_secrets.contains_key(&file_key(stat))
    }

    /// Must come before the run's write is released, or that would pass for someone else's.
    pub fn reopening(&mut self, stat: &Stat) {
        if !self.is_own(stat) {
            self.made.remove(&file_key(stat));
        }
        self.closed_secrets.remove(&file_key(stat));
    }

    pub fn is_own_name(&self, path: &Path) -> bool {
        !self.made_names.is_empty() && self.made_names.contains(&fingerprint(path.as_os_str()))
    }

    pub fn is_hidden_secret(&self, file: Inode) -> bool {
        self.secret_inodes.contains(&file)
    }

    /// `name` is in lower case.
    pub fn may_have_given_secret(&self, name: &[u8]) -> bool {
        self.secret_names.contains(name)
    }

    /// Whether a file that appears at `path` takes the place of a secret that the run removed.
    pub fn had_secret_at(&self, path: &Path) -> bool {
        !self.secret_paths.is_empty() && self.secret_paths.contains(&fingerprint(path.as_os_str()))
    }

    pub fn first_path(&self, path: &Path) -> Option<PathBuf> {
        if self.moved.is_empty() {
            return None;
        }
        let first = ancestors(path).find_map(|above| Some(rebased(path, above, self.moved.get(above.as_os_str())?)))?;
        (first != path).then_some(first)
    }

    pub fn holds_moved(&self, root: &Path) -> bool {
        self.moved_within(root).next().is_some() || self.first_path(root).is_some()
    }

    pub fn created(&mut self, path: &Path, stat: &Stat) {
        if !self.had_secret_at(path) {
            self.made.insert(file_key(stat));
            // Without birth times, a new file may have the key of one that is gone.
            self.closed_secrets.remove(&file_key(stat));
        }
    }

    pub fn deleted(&mut self, gone: &End<'_>, last_name: bool) {
        self.note_secret_left(gone);
        if let Some(stat) = gone.stat.filter(|_| last_name) {
            self.made.remove(&file_key(stat));
            self.closed_secrets.remove(&file_key(stat));
        }
        if !self.made_names.is_empty() {
            self.made_names.remove(&fingerprint(gone.path.as_os_str()));
        }
        self.moved.remove(gone.path.as_os_str());
    }

    /// `from.stat` is the file under its new name; `to.stat` is what it replaced.
    pub fn renamed(&mut self, from: &End<'_>, to: &End<'_>, exchange: bool) {
        let going = self.take_along(from, to);
        let coming = if exchange { self.take_along(to, from) } else { Vec::new() };
        self.note_secret_left(from);
        if self.made_names.remove(&fingerprint(from.path.as_os_str())) && to.stat.is_none() {
            self.made_names.insert(fingerprint(to.path.as_os_str()));
        } else {
            self.made_names.remove(&fingerprint(to.path.as_os_str()));
        }
        let refills_secret = self.secret_paths.contains(&fingerprint(to.path.as_os_str()));
        let replaces_old = to.stat.is_some_and(|replaced| !self.is_own(replaced));
        if let Some(stat) = from.stat.filter(|_| replaces_old || refills_secret) {
            // Temp-and-rename is an edit: the file at this name is still the old one.
            if !exchange || stat.is_file() {
                self.made.remove(&file_key(stat));
            }
            if to.stat.is_some_and(|replaced| self.is_hidden_secret(inode(replaced))) {
                self.secret_inodes.insert(inode(stat));
            }
        } else if !exchange {
            self.moved.remove(to.path.as_os_str());
        }
        self.moved.extend(going.into_iter().chain(coming).map(|(now, first)| (now.into(), first)));
    }

    pub fn linked(&mut self, from: &End<'_>, to: &End<'_>) {
        if from.stat.is_some_and(|stat| !self.is_own(stat)) {
            self.made_names.insert(fingerprint(to.path.as_os_str()));
        }
        if !is_disposable(from.place) && from.place != Place::Git {
            self.moved.insert(to.path.into(), self.first_path(from.path).unwrap_or_else(|| from.path.to_owned()));
        }
    }

    /// Takes out the entries within `from`, and returns them as they read once it is called `to`.
    fn take_along(&mut self, from: &End<'_>, to: &End<'_>) -> Vec<(PathBuf, PathBuf)> {
        let first = self.first_path(from.path);
        let within: Vec<PathBuf> = self.moved_within(from.path).map(Path::to_owned).collect();
        let mut entries: Vec<(PathBuf, PathBuf)> = within
            .iter()
            .filter_map(|path| Some((rebased(path, from.path, to.path), self.moved.remove(path.as_os_str())?)))
            .collect();
        let matters = match from.stat {
            // The run's own work is remembered only where the move would otherwise stop it from being kept.
            Some(stat) if self.is_own(stat) => !is_disposable(from.place) && is_disposable(to.place),
            _ => first.is_some() || from.place != to.place || self.moved.len() < MOST_PLAIN_MOVES,
        };
        if matters {
            entries.push((to.path.to_owned(), first.unwrap_or_else(|| from.path.to_owned())));
        }
        entries
    }

    fn moved_within(&self, root: &Path) -> impl Iterator<Item = &Path> {
        // By bytes, `a.txt` sorts between `a` and `a/b`.
        let itself = self.moved.get_key_value(root.as_os_str());
        let below = self.moved.range::<OsStr, _>((Bound::Excluded(root.join("").as_os_str()), Bound::Unbounded));
        itself.into_iter().chain(below).map(|(path, _)| Path::new(path)).take_while(move |path| is_within(path, root))
    }

    fn old_secret<'a>(&self, end: &End<'a>) -> Option<&'a Stat> {
        end.stat.filter(|stat| end.place == Place::Secret && !self.is_own(stat))
    }

    /// Must come before the call is released: an ordinary read of the new name does not wait for its outcome.
    pub fn may_gain_a_name(&mut self, end: &End<'_>, new_path: &Path) {
        self.secret_inodes.extend(self.old_secret(end).map(inode));
        if end.stat.is_some_and(|stat| self.is_hidden_secret(inode(stat))) {
            self.secret_names.extend(new_path.file_name().map(|name| name.as_encoded_bytes().to_ascii_lowercase()));
        }
    }

    fn note_secret_left(&mut self, end: &End<'_>) {
        if self.old_secret(end).is_some() {
            self.secret_paths.insert(fingerprint(end.path.as_os_str()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moved_folder_takes_along_what_was_moved_into_it_and_not_its_neighbours() {
        let mut origins = Origins::default();
        let end = |path| End { path: Path::new(path), stat: None, place: Place::Project };
        for (from, to) in [("/x", "/a/b"), ("/y", "/a.txt"), ("/z", "/a0"), ("/a", "/c")] {
            origins.renamed(&end(from), &end(to), false);
        }
        for (now, first) in [("/c/b", "/x"), ("/c/d", "/a/d"), ("/a.txt", "/y"), ("/a0", "/z")] {
            assert_eq!(origins.first_path(Path::new(now)), Some(first.into()), "{now}");
        }
        assert!(!origins.holds_moved(Path::new("/a")));
    }
}
