//! The copies of old files that were opened for writing and may stay as they were, as a database does in a query.
//!
//! The run's end drops such a copy, so it is worth no refusal and no other run's files. It cannot go sooner: if the file
//! changes after all, undo looks for it under the first call's line. So it is taken out of the store's size instead.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use record::{BackupWriter, Kept};
use rustc_hash::FxHashMap;
use tracer::Stat;

use super::copies::would_be_dropped;
use crate::disk::{Inode, inode};
use crate::lock;

#[derive(Default)]
pub struct Untouched(Mutex<FxHashMap<Inode, (PathBuf, Stat, Kept)>>);

impl Untouched {
    pub fn add(&self, path: &Path, stat: &Stat, kept: &Kept) {
        lock(&self.0).entry(inode(stat)).or_insert_with(|| (path.to_owned(), *stat, kept.clone()));
    }

    /// Exempts the copies of files that are still unchanged, and `coming` bytes for another. Looks at each file.
    pub fn exempt(&self, writer: &BackupWriter, coming: u64) {
        let all: Vec<_> = lock(&self.0).values().cloned().collect();
        let (untouched, changed): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|(path, then, _)| would_be_dropped(path, then, writer));
        changed.iter().for_each(|(_, then, _)| _ = lock(&self.0).remove(&inode(then)));
        writer.exempt(untouched.iter().map(|(.., kept)| kept), coming);
    }
}
