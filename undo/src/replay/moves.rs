//! Where later work has moved the files that the chosen calls changed, so that they are taken back where they are now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use policy::paths::rebased;
use policy::{Kind, Op, Place};
use record::{Call, Entry, Run, Text};
use rustc_hash::FxHashMap;

/// By former path: each rename's `seq`, and the new path.
#[derive(Default)]
pub(super) struct Moves(FxHashMap<PathBuf, Vec<(u64, PathBuf)>>);

/// By new path: each rename's `seq`, and the former path.
#[derive(Default)]
pub(crate) struct FormerPaths(FxHashMap<PathBuf, Vec<(u64, PathBuf)>>);

impl FormerPaths {
    /// The paths that `path` had before each of its moves, latest first.
    pub fn of(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let earlier = |path: &Path, seq: u64| {
            let moves = path.ancestors().take_while(|_| !self.0.is_empty()).flat_map(|to| {
                let before = self.0.get(to).into_iter().flatten().filter(move |(when, _)| *when < seq);
                before.map(move |(when, from)| (*when, rebased(path, to, from)))
            });
            moves.max()
        };
        std::iter::successors(earlier(path, u64::MAX), move |(seq, path)| earlier(path, *seq)).map(|(_, path)| path)
    }
}

/// For each name that the chosen calls touched: whether something stood there at first, and whether something does now.
#[derive(Default)]
struct Names(FxHashMap<PathBuf, (bool, bool)>);

impl Names {
    fn set(&mut self, path: &Text, before: bool, after: bool) {
        self.0.entry(path.as_path().to_owned()).or_insert((before, after)).1 = after;
    }

    fn see(&mut self, call: &Call) {
        self.set(&call.path, call.before.is_some(), !matches!(call.op, Op::Delete | Op::Rename));
        if let Some(to) = &call.to {
            self.set(to, call.replaced.is_some(), true);
        }
    }

    /// Follows a later rename of a folder, or of a file that was only edited. To move a name that the chosen calls gave
    /// is a conflict, and a name that is in use again was only a temporary one, or a step in saving the file.
    fn is_followed(&mut self, call: &Call, to: &Text) -> bool {
        let (from, is_folder) = (call.path.as_path(), call.before.as_ref().is_some_and(|it| it.kind == Kind::Folder));
        let is_followed = self.0.get(from).map_or(is_folder, |&names| names == (true, true));
        if is_folder {
            let inside: Vec<_> = self.0.extract_if(|path, _| is_followed && path.starts_with(from)).collect();
            self.0.extend(inside.into_iter().map(|(path, names)| (rebased(&path, from, to.as_path()), names)));
        } else if is_followed {
            self.0.insert(to.as_path().to_owned(), (true, true));
        }
        is_followed && from.symlink_metadata().is_err()
    }
}

impl Moves {
    pub fn read(run: &Run, chosen: &BTreeSet<u64>) -> record::Result<Self> {
        let (mut moves, mut names) = (Self::default(), Names::default());
        for entry in run.all_entries()?.flatten() {
            let Entry::Call(call) = entry else { continue };
            let is_move = call.op == Op::Rename && !matches!(call.place, Some(Place::Git | Place::Regenerable));
            match &call.to {
                _ if !call.is_released_change() => {}
                _ if chosen.contains(&call.seq) => names.see(&call),
                Some(to) if is_move && !names.0.is_empty() && names.is_followed(&call, to) => {
                    moves.0.entry(call.path.as_path().into()).or_default().push((call.seq, to.as_path().into()));
                }
                _ => {}
            }
        }
        Ok(moves)
    }

    pub fn reversed(self) -> FormerPaths {
        let mut former = FormerPaths::default();
        for (from, moves) in self.0 {
            moves.into_iter().for_each(|(seq, to)| former.0.entry(to).or_default().push((seq, from.clone())));
        }
        former
    }

    pub fn follow_call(&self, call: &mut Call) {
        let others =
            call.folder_times.iter_mut().map(|it| &mut it.0).chain(call.git_files.iter_mut().map(|it| &mut it.0));
        for path in std::iter::once(&mut call.path).chain(&mut call.to).chain(others) {
            self.follow(path, call.seq);
        }
    }

    /// Turns `path`, as it was just after the call `seq`, into what it is now.
    pub fn follow(&self, path: &mut Text, mut seq: u64) {
        while let Some((when, moved)) = self.next(path.as_path(), seq) {
            (seq, *path) = (when, moved.into());
        }
    }

    fn next(&self, path: &Path, seq: u64) -> Option<(u64, PathBuf)> {
        let moves = path.ancestors().filter_map(|from| {
            let (when, to) = self.0.get(from)?.iter().find(|(when, _)| *when > seq)?;
            Some((*when, rebased(path, from, to)))
        });
        moves.min()
    }
}
