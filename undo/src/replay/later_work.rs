//! What a run did after the calls that are to be taken back: a turn, a tool call or a window.
//!
//! Later calls stay out of the replay, so their work stands in the way of a step as anyone else's would. They still tell
//! how the chosen calls left a file, and what they kept of it is the base of a merge.

use std::collections::BTreeSet;
use std::fs::File;

use policy::{Kind, Op, Place};
use record::{Call, CallRange, Closed, Entry, FileId, Run, State, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::moves::Moves;

type VersionKey = (FileId, u64, (i64, u32));

/// Files that the chosen calls touched, as later calls and undos kept them.
#[derive(Default)]
pub(crate) struct KeptVersions(FxHashMap<VersionKey, (Run, State)>);

impl KeptVersions {
    pub fn open(&self, state: &State) -> Option<File> {
        let (run, kept) = self.0.get(&(state.id, state.size, state.mtime))?;
        run.open_kept(kept).ok()
    }
}

pub(super) struct LaterWork<'a> {
    run: &'a Run,
    chosen: &'a BTreeSet<u64>,
    pub moves: Moves,
    seq: u64,
    touched: FxHashSet<FileId>,
    /// Files that a chosen call opened for writing, and that have not been seen closed.
    open: FxHashSet<FileId>,
    pub versions: KeptVersions,
    /// Files of the user's, from before the run, that later calls deleted.
    pub deleted: Vec<(Text, State)>,
}

impl<'a> LaterWork<'a> {
    pub fn new(run: &'a Run, chosen: &'a BTreeSet<u64>) -> record::Result<Self> {
        let (seq, touched, open, versions, deleted) = Default::default();
        Ok(Self { run, chosen, moves: Moves::read(run, chosen)?, seq, touched, open, versions, deleted })
    }

    /// The lines to replay in place of `entry`.
    pub fn filter(&mut self, mut entry: Entry) -> Vec<Entry> {
        if let Entry::Call(call) = &entry {
            self.seq = call.seq;
        }
        let has_begun = self.chosen.first().is_some_and(|&first| self.seq >= first);
        match &mut entry {
            Entry::Call(call) if self.chosen.contains(&call.seq) => {
                self.touched.extend(call.before.iter().map(|state| state.id));
                self.open.extend(call.before.iter().filter(|_| call.op == Op::Write).map(|state| state.id));
                self.moves.follow_call(call);
            }
            Entry::Call(call) if has_begun || self.chosen.is_empty() => return self.later_call(call),
            Entry::Outcome(outcome) if self.chosen.contains(&outcome.seq) => {
                self.touched.extend(outcome.after.iter().map(|state| state.id));
                self.open.extend(outcome.after.iter().filter(|state| state.open).map(|state| state.id));
            }
            Entry::Closed(closed) if has_begun => {
                if !self.open.contains(&closed.after.id) {
                    return Vec::new();
                }
                if !closed.after.open && !closed.nameless {
                    self.open.remove(&closed.after.id);
                }
                self.moves.follow(&mut closed.path, self.seq);
            }
            _ => {}
        }
        vec![entry]
    }

    /// What a later call finds is how the chosen calls left it, though no line may have said so yet.
    fn later_call(&mut self, call: &Call) -> Vec<Entry> {
        if !call.is_released_change() {
            return Vec::new();
        }
        self.note_versions(self.run, call);
        let is_scratch = matches!(call.place, Some(Place::Git | Place::Regenerable | Place::Cache | Place::Temp));
        let deleted = call.before.iter().filter(|_| call.op == Op::Delete && !call.own && !is_scratch);
        self.deleted.extend(deleted.filter(|it| it.kind == Kind::File).map(|it| (call.path.clone(), it.clone())));
        let found = call.before.iter().map(|state| (&call.path, state)).chain(call.to.iter().zip(&call.replaced));
        let closed = found.filter(|(_, state)| self.open.remove(&state.id)).map(|(path, state)| {
            let mut path = path.clone();
            self.moves.follow(&mut path, call.seq.saturating_sub(1));
            Entry::Closed(Closed { path, after: State { open: false, ..state.clone() }, crc32: None, nameless: false })
        });
        closed.collect()
    }

    fn note_versions(&mut self, run: &Run, call: &Call) {
        for state in call.before.iter().chain(&call.replaced) {
            if state.kept.is_some() && self.touched.contains(&state.id) {
                let key = (state.id, state.size, state.mtime);
                self.versions.0.entry(key).or_insert_with(|| (run.clone(), state.clone()));
            }
        }
    }

    /// Before the run's own journal is read: `undo` counts as the chosen calls' work.
    pub fn count_in(&mut self, undo: &Run) -> record::Result<()> {
        for entry in undo.all_entries()?.flatten() {
            if let Entry::Outcome(outcome) = entry {
                self.touched.extend(outcome.after.map(|state| state.id));
            }
        }
        Ok(())
    }

    /// Once the run's own journal has been read.
    pub fn read_undo(&mut self, undo: &Run) -> record::Result<()> {
        for entry in undo.all_entries()?.flatten() {
            if let Entry::Call(call) = entry {
                self.note_versions(undo, &call);
            }
        }
        Ok(())
    }
}

pub(crate) fn range_of(calls: &BTreeSet<u64>) -> Option<CallRange> {
    Some(CallRange { first: *calls.first()?, last: *calls.last()? })
}

/// Of a run's `undos`, those that count as the `chosen` calls' own work: one that took back some of them, one made by
/// path in their midst, the redo of such, and the latest if they were killed. Any other is later work.
pub(super) fn undos_within(run: &Run, chosen: &BTreeSet<u64>, undos: &[Run]) -> record::Result<Vec<Run>> {
    let Some(whole) = range_of(chosen).filter(|_| !undos.is_empty()) else { return Ok(Vec::new()) };
    let last_time = run.all_entries()?.flatten().find_map(|entry| match entry {
        Entry::Call(call) if call.seq == whole.last => Some(call.time),
        _ => None,
    });
    let (mut within, mut killed) = (Vec::<Run>::new(), Vec::new());
    for undo in undos {
        let (mut range, mut has_ended) = (None, false);
        for entry in undo.all_entries()?.flatten() {
            match entry {
                Entry::TakesBack(calls) => range = Some(calls),
                Entry::End(_) => has_ended = true,
                _ => {}
            }
        }
        let undoes = undo.start().undoes.as_deref();
        let counts = match range {
            Some(part) => part != whole && whole.first <= part.first && part.last <= whole.last,
            None if undoes == Some(run.id()) => last_time.is_some_and(|last| undo.start().time < last),
            None => within.iter().any(|earlier| Some(earlier.id()) == undoes),
        };
        if has_ended {
            killed.clear();
        }
        if counts {
            within.push(undo.clone());
        } else if !has_ended {
            killed.push(undo.clone());
        }
    }
    within.extend(killed);
    within.sort_by(|a, b| a.id().cmp(b.id()));
    Ok(within)
}
