//! The changed paths that lie outside a task's scope, gathered in little memory.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use policy::PathPatterns;
use record::Text;
use record::replay::ChangeKind;
use rustc_hash::FxHashSet;

use crate::row::Row;
use crate::words::ancestors;

#[derive(Default)]
pub struct SideEffects {
    /// Without one, every change is a side effect.
    scope: Option<PathPatterns>,
    paths: Vec<Shortened>,
    endings: Vec<u8>,
    last_path: Vec<u8>,
    /// Where renamed files were. These do not come in order.
    former_paths: BTreeSet<PathBuf>,
    /// The folders above the paths in scope: making one of them is part of the task.
    needed_folders: FxHashSet<Vec<u8>>,
}

/// A path as the bytes that it shares with the one before, and so many more from `endings`.
struct Shortened {
    shared: u32,
    more: u32,
    is_new_folder: bool,
}

impl SideEffects {
    pub(crate) fn outside(scope: Option<PathPatterns>) -> Self {
        Self { scope, ..Self::default() }
    }

    pub fn has_scope(&self) -> bool {
        self.scope.is_some()
    }

    /// Rows must come in the order of their paths.
    pub(crate) fn see(&mut self, row: &Row) {
        if let Some(from) = row.from.as_ref().filter(|from| !self.admit(from, row.is_folder())) {
            self.former_paths.insert(from.as_path().to_owned());
        }
        let path = row.path.as_bytes();
        if self.admit(&row.path, row.is_folder()) || path == self.last_path {
            return;
        }
        let shared = path.iter().zip(&self.last_path).take_while(|(new, old)| new == old).count();
        let is_new_folder = row.is_folder() && row.change == ChangeKind::Created;
        // A journal's line, and so a path, is at most 16 MiB.
        self.paths.push(Shortened { shared: shared as u32, more: (path.len() - shared) as u32, is_new_folder });
        self.endings.extend(&path[shared..]);
        path.clone_into(&mut self.last_path);
    }

    /// Whether the path is in scope. If so, its folders are needed.
    fn admit(&mut self, path: &Text, is_folder: bool) -> bool {
        if !self.scope.as_ref().is_some_and(|scope| scope.matches(path.as_path(), is_folder)) {
            return false;
        }
        for folder in ancestors(path.as_bytes()).skip(1) {
            if !self.needed_folders.insert(folder.to_vec()) {
                break;
            }
        }
        true
    }

    /// The length of [`Self::paths`].
    pub fn count(&self) -> usize {
        let are_all_listed = self.former_paths.is_empty() && self.needed_folders.is_empty();
        if are_all_listed { self.paths.len() } else { self.paths().count() }
    }

    /// Each once, in order.
    pub fn paths(&self) -> impl Iterator<Item = Text> {
        let (mut present, mut former) = (self.present_paths().peekable(), self.former_paths.iter().peekable());
        std::iter::from_fn(move || {
            let comes_first = |path: &&PathBuf| present.peek().is_none_or(|next| path.as_path() <= next.as_path());
            let Some(path) = former.next_if(comes_first) else { return present.next() };
            present.next_if(|next| next.as_path() == path);
            Some(path.into())
        })
    }

    fn present_paths(&self) -> impl Iterator<Item = Text> {
        let (mut path, mut endings) = (Vec::new(), self.endings.as_slice());
        self.paths.iter().filter_map(move |shortened| {
            path.truncate(shortened.shared as usize);
            path.extend_from_slice(endings.split_off(..shortened.more as usize)?);
            let is_needed = shortened.is_new_folder && self.needed_folders.contains(&path);
            (!is_needed).then(|| OsStr::from_bytes(&path).into())
        })
    }
}
