//! Files that the run has opened for writing, until each is seen closed.
//!
//! `close` is not trapped. The timer asks the kernel whether a file still has a writer, and then records the file as
//! the run left it: a later difference is someone else's work, which undo must spare.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::paths::{is_within, rebased};
use rustc_hash::FxHashMap;
use tracer::Stat;

use super::lease::{Found, WriterCheck};
use crate::caller::{Caller, Receipt};
use crate::disk::{self, Inode, inode};
use crate::operation::ResolvedPath;

const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const MOST_UNWATCHED: usize = 32;

/// A name that a file had, and an `O_PATH` descriptor.
pub type Handle = (PathBuf, Arc<OwnedFd>);

#[derive(Default)]
pub struct Writers {
    open: FxHashMap<Inode, OpenFile>,
    /// By thread, a call on an open file that may not have run yet.
    unfinished: FxHashMap<i32, (Inode, Arc<dyn Receipt>)>,
    /// The kernel is being asked about these.
    checking: Vec<Inode>,
    /// The latest files to be opened without a watch, each with its birth time.
    unwatched: VecDeque<(Inode, i64)>,
}

struct OpenFile {
    /// Its names, as far as the run has shown them.
    paths: Vec<PathBuf>,
    /// For when none of those is left but others are.
    handle: Option<Handle>,
    since: Instant,
    next_look: Instant,
}

impl Writers {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_open(&self, stat: &Stat) -> bool {
        self.open.contains_key(&inode(stat))
    }

    pub fn opened(&mut self, stat: &Stat, path: &Path, unfinished: Option<(i32, Arc<dyn Receipt>)>) {
        let file = self.watch(stat, unfinished);
        if !file.paths.iter().any(|known| known == path) {
            file.paths.push(path.to_owned());
        }
    }

    pub fn opened_nameless(&mut self, stat: &Stat, handle: Option<Handle>, unfinished: (i32, Arc<dyn Receipt>)) {
        self.watch(stat, Some(unfinished)).handle = handle;
    }

    /// The journal takes it to be open to the end, so its times need no line either.
    pub fn opened_unwatched(&mut self, stat: &Stat) {
        self.unwatched.truncate(MOST_UNWATCHED - 1);
        self.unwatched.push_front((inode(stat), stat.birth_ns));
    }

    fn watch(&mut self, stat: &Stat, unfinished: Option<(i32, Arc<dyn Receipt>)>) -> &mut OpenFile {
        if let Some((thread, receipt)) = unfinished {
            self.unfinished.insert(thread, (inode(stat), receipt));
        }
        self.unwatched.retain(|(file, _)| *file != inode(stat));
        let now = Instant::now();
        let new = OpenFile { paths: Vec::new(), handle: None, since: now, next_look: now };
        let file = self.open.entry(inode(stat)).or_insert(new);
        (file.since, file.next_look) = (now, now);
        file
    }

    /// An open file is about to lose a name. Later writes show under any others, so it must still be followed.
    pub fn losing_name(&mut self, stat: &Stat, handle: Option<Handle>) {
        if let Some(open) = self.open.get_mut(&inode(stat)) {
            open.handle = handle;
        }
    }

    /// If the file is open, it counts as open until this call on it has run.
    pub fn prolong(&mut self, stat: &Stat, caller: &dyn Caller) -> bool {
        let Some(file) = self.open.get_mut(&inode(stat)) else {
            return self.unwatched.contains(&(inode(stat), stat.birth_ns));
        };
        file.next_look = Instant::now();
        self.unfinished.insert(caller.thread(), (inode(stat), caller.receipt()));
        true
    }

    pub fn thread_moved_on(&mut self, thread: i32) {
        self.unfinished.remove(&thread);
    }

    pub fn linked(&mut self, stat: &Stat, path: &Path) {
        if let Some(file) = self.open.get_mut(&inode(stat)) {
            file.paths.push(path.to_owned());
        }
    }

    /// By name, since a new file may have the inode's number by the time that a delete is settled.
    pub fn forget(&mut self, path: &Path, stat: Option<&Stat>) {
        let Some(key) = stat.map(inode) else { return };
        self.unwatched.retain(|(file, _)| *file != key);
        let Some(file) = self.open.get_mut(&key) else { return };
        file.paths.retain(|known| known != path);
        if file.paths.is_empty() && file.handle.is_none() {
            self.open.remove(&key);
        }
    }

    /// Takes one move, or the two of an exchange: the old name, what stood there, and the new name.
    pub fn renamed<'a>(&mut self, moves: impl Iterator<Item = (&'a Path, Stat, &'a Path)>) {
        let moves: Vec<_> = moves.collect();
        let follow = |file: &mut OpenFile| {
            for path in &mut file.paths {
                if let Some((from, _, to)) = moves.iter().find(|(from, ..)| is_within(path, from)) {
                    *path = rebased(path, from, to);
                }
            }
        };
        if moves.iter().any(|(_, stat, _)| stat.is_folder()) {
            self.open.values_mut().for_each(follow);
            return;
        }
        for (_, stat, _) in &moves {
            self.open.get_mut(&inode(stat)).map(follow);
        }
    }

    /// The files that are due for a check, or `all`.
    pub fn due(&mut self, all: bool) -> Vec<Inode> {
        self.unfinished.retain(|_, (_, receipt)| !receipt.has_returned());
        let now = Instant::now();
        self.open.iter().filter(|(_, file)| all || file.next_look <= now).map(|(&key, _)| key).collect()
    }

    /// `None` while a call on it may not have run yet, or another check is under way.
    pub fn check_for(&self, key: Inode) -> Option<WriterCheck> {
        let is_free = !self.is_being_checked(key) && self.unfinished.values().all(|(file, _)| *file != key);
        let file = self.open.get(&key).filter(|_| is_free)?;
        let handle = file.handle.as_ref().filter(|_| file.paths.is_empty());
        let path = file.paths.last().or(handle.map(|(path, _)| path))?.clone();
        Some(WriterCheck { file: key, path, handle: handle.map(|(_, handle)| Arc::clone(handle)) })
    }

    pub fn begin(&mut self, check: &WriterCheck) {
        self.checking.push(check.file);
        if let Some(file) = self.open.get_mut(&check.file) {
            let now = Instant::now();
            file.next_look = now + (now.duration_since(file.since) / 4).min(LONGEST_PAUSE);
        }
    }

    /// Whether what `check` found still holds. If so, a file that it found closed or lost is forgotten.
    pub fn end(&mut self, check: &WriterCheck, found: &Found, is_moving: bool) -> bool {
        self.checking.retain(|file| *file != check.file);
        let is_there = |file: &OpenFile| check.handle.is_some() || file.paths.contains(&check.path);
        let holds = !is_moving && self.open.get(&check.file).is_some_and(is_there);
        if holds && matches!(found, Found::Closed(..) | Found::Lost) {
            self.open.remove(&check.file);
        }
        holds
    }

    pub fn is_being_checked(&self, file: Inode) -> bool {
        self.checking.contains(&file)
    }
}

pub fn handle_on(file: &ResolvedPath) -> Option<Handle> {
    Some((file.path.clone(), disk::open_handle(file.at()).ok()?.into()))
}
