//! Which files make up one SQLite database, told by their names.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use policy::Kind;
use record::replay::{NodeId, SlotId, Tree};
use rustix::process::{Flock, FlockType, fcntl_getlk};

const HEADER: &[u8; 16] = b"SQLite format 3\0";
const LOGS: [&str; 2] = ["-wal", "-journal"];
const SUFFIXES: [&str; 4] = ["", "-wal", "-journal", "-shm"];

fn with_suffix(database: &OsStr, suffix: &str) -> OsString {
    OsString::from_iter([database, suffix.as_ref()])
}

pub(crate) fn database_of(name: &OsStr) -> &OsStr {
    let stem = SUFFIXES[1..].iter().find_map(|suffix| name.as_bytes().strip_suffix(suffix.as_bytes()));
    stem.map_or(name, OsStr::from_bytes)
}

pub(crate) fn log_names(database: &OsStr) -> [OsString; 2] {
    LOGS.map(|suffix| with_suffix(database, suffix))
}

/// Whether the name is that of a log or its index, beside a recorded database.
pub(crate) fn is_log(tree: &Tree, slot: SlotId) -> bool {
    tree.child(tree.slot(slot).folder, database_of(tree.name(slot))).is_some_and(|database| database != slot)
}

/// The index of a write-ahead log, which holds no data: the first connection makes it anew.
pub(crate) fn is_log_index(tree: &Tree, slot: SlotId) -> bool {
    let (name, folder) = (tree.name(slot), tree.slot(slot).folder);
    name.as_bytes().ends_with(b"-shm") && tree.child(folder, &with_suffix(database_of(name), "-wal")).is_some()
}

/// A connection holds a lock on the database for as long as it uses the log.
pub(crate) fn is_locked(database: impl AsFd) -> bool {
    matches!(fcntl_getlk(database, &Flock::from(FlockType::WriteLock)), Ok(Some(_)))
}

pub(crate) fn is_database(file: &File) -> bool {
    let mut start = [0; HEADER.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == *HEADER
}

/// Whether this is a database that a program has open. SQLite cannot go on with one that is renamed.
pub(crate) fn is_open(file: &File) -> bool {
    is_database(file) && (is_locked(file) || tracer::has_writers(file.as_fd()).unwrap_or(false))
}

/// The other recorded names that would belong to one database with `slot`.
pub(crate) fn related_files(tree: &Tree, slot: SlotId) -> impl Iterator<Item = SlotId> {
    let (folder, database) = (tree.slot(slot).folder, database_of(tree.name(slot)));
    let is_file = move |&other: &SlotId| {
        let other = tree.slot(other);
        other.first.into_iter().chain(other.now).all(|node| tree.node(node).kind == Kind::File)
    };
    let named = SUFFIXES.into_iter().filter_map(move |suffix| tree.child(folder, &with_suffix(database, suffix)));
    named.filter(move |&other| other != slot && is_file(&slot)).filter(is_file)
}

/// Whether the run left changes in this database's write-ahead log. The next reader moves them into the database.
pub(crate) fn has_changes_in_log(tree: &Tree, database: SlotId) -> bool {
    let log = tree.child(tree.slot(database).folder, &with_suffix(tree.name(database), "-wal"));
    let is_changed = |log: &NodeId| !tree.node(*log).old || tree.node(*log).written;
    let log = log.and_then(|log| tree.slot(log).now).filter(is_changed);
    log.and_then(|log| tree.last_state(log)).is_some_and(|last| last.size > 0)
}
