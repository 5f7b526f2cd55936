//! Replays a journal into its net effect.
//!
//! Nothing is scanned. Each call says what stood at its paths, and so uncovers a little more of two trees at once: the
//! one before the first call given, and the one after the last. See [`Tree`]. A call takes effect when its outcome is
//! known, and calls on related paths take effect in the order in which they were released.

mod apply;
mod changes;
mod outcome;
mod packing;
#[cfg(test)]
mod tests;
mod tool_calls;
mod tree;
mod unfinished;

use apply::{Released, Replay};
pub use changes::{Change, ChangeKind};
pub use outcome::{Checker, Look, shows_on_disk};
pub use packing::Version;
use policy::Verdict;
use policy::paths::is_within;
pub use tool_calls::{MAX_TOOL_INPUT, Matching, ToolInput};
pub use tree::{FolderTime, ForeignChange, Node, NodeId, Positions, Slot, SlotId, Tree};
pub use unfinished::Aftermath;

use crate::{Call, Closed, Entry, FileId, Mode, Outcome, Start, Text};

/// How many lines may wait for an outcome before the oldest is taken as done.
const MOST_WAITING: usize = 1024;

pub struct History {
    replay: Replay,
    waiting: Vec<Waiting>,
    journal: u32,
    is_dry: bool,
}

enum Waiting {
    Call(Box<Released>, Option<Outcome>),
    Closed(Closed),
    FolderTime(Text, (i64, u32)),
}

impl Waiting {
    fn paths(&self) -> impl Iterator<Item = &Text> {
        let (path, to) = match self {
            Self::Call(released, _) => (&released.call.path, released.call.to.as_ref()),
            Self::Closed(closed) => (&closed.path, None),
            Self::FolderTime(path, _) => (path, None),
        };
        std::iter::once(path).chain(to)
    }

    /// The files that it found, by which lines about two names of one file keep their order.
    fn files(&self) -> impl Iterator<Item = FileId> {
        let states = match self {
            Self::Call(released, _) => [released.call.before.as_ref(), released.call.replaced.as_ref()],
            Self::Closed(closed) => [Some(&closed.after), None],
            Self::FolderTime(..) => [None, None],
        };
        states.into_iter().flatten().map(|state| state.id)
    }

    fn bears_on(&self, other: &Self) -> bool {
        let within = |inner: &Text, outer: &Text| is_within(inner.as_path(), outer.as_path());
        self.paths().any(|mine| other.paths().any(|theirs| within(mine, theirs) || within(theirs, mine)))
            || self.files().any(|mine| other.files().any(|theirs| mine == theirs))
    }

    fn unsettled(&self) -> Option<&Call> {
        match self {
            Self::Call(released, None) => Some(&released.call),
            _ => None,
        }
    }
}

impl Call {
    /// Whether it was let through to the kernel, and could change a file.
    pub fn is_released_change(&self) -> bool {
        self.verdict == Verdict::Allow && self.op.changes_files() && self.path.as_path().is_absolute()
    }
}

impl History {
    pub fn new(start: &Start) -> Self {
        Self { replay: Replay::new(), waiting: Vec::new(), journal: 0, is_dry: start.mode == Mode::DryRun }
    }

    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Call(call) => self.apply_call(call, Marks::default()),
            Entry::Outcome(outcome) => self.settle(outcome.clone()),
            Entry::Closed(closed) => self.enqueue(Waiting::Closed(closed.clone())),
            _ => {}
        }
    }

    /// As [`Self::apply`], and sets [`Slot::marked`] on the call's names that `marks` chooses.
    pub fn apply_call(&mut self, call: &Call, marks: Marks) {
        if self.is_dry || !call.is_released_change() {
            return;
        }
        // These hold even if the call fails, and are not given again.
        for (path, mtime) in &call.folder_times {
            self.enqueue(Waiting::FolderTime(path.clone(), *mtime));
        }
        let names = |text: &Text| *text == call.path || Some(text) == call.to.as_ref();
        let raced = self.waiting.iter().any(|earlier| earlier.paths().any(names));
        let released = Box::new(Released { call: call.clone(), journal: self.journal, raced, marks });
        self.waiting.push(Waiting::Call(released, None));
        if self.waiting.len() > MOST_WAITING {
            let oldest = self.waiting.remove(0);
            self.take_effect(oldest);
            self.advance(0);
        }
    }

    /// Later calls come from another journal, which [`Version::journal`] will name by this number. Calls that still
    /// have no outcome are taken as done.
    pub fn switch_journal(&mut self, journal: u32) {
        if journal != self.journal {
            self.drain();
            self.journal = journal;
        }
    }

    /// Settles by the disk the calls that have no outcome, as when the supervisor died. Gives the outcomes found.
    pub fn settle_by_disk(&mut self) -> Vec<Outcome> {
        let found: Vec<_> = self.waiting.iter().filter_map(Waiting::unsettled).filter_map(outcome::by_disk).collect();
        for outcome in &found {
            self.settle(outcome.clone());
        }
        found
    }

    pub fn into_tree(mut self) -> Tree {
        self.drain();
        self.replay.tree
    }

    /// The net effect, by path. A file that was renamed and also changed comes twice.
    pub fn finish(mut self) -> impl Iterator<Item = Change> {
        self.settle_by_disk();
        changes::Changes::new(self.into_tree())
    }

    fn enqueue(&mut self, line: Waiting) {
        self.waiting.push(line);
        self.advance(self.waiting.len() - 1);
    }

    fn settle(&mut self, outcome: Outcome) {
        let is_its_call = |waiting: &Waiting| waiting.unsettled().is_some_and(|call| call.seq == outcome.seq);
        if let Some(index) = self.waiting.iter().rposition(is_its_call)
            && let Waiting::Call(_, slot) = &mut self.waiting[index]
        {
            *slot = Some(outcome);
            self.advance(index);
        }
    }

    /// Applies each line from `index` on that waits neither for its outcome nor for an earlier line.
    fn advance(&mut self, mut index: usize) {
        while let Some(line) = self.waiting.get(index) {
            if line.unsettled().is_some() || self.waiting[..index].iter().any(|earlier| earlier.bears_on(line)) {
                index += 1;
            } else {
                let line = self.waiting.remove(index);
                self.take_effect(line);
            }
        }
    }

    fn drain(&mut self) {
        for line in std::mem::take(&mut self.waiting) {
            self.take_effect(line);
        }
    }

    fn take_effect(&mut self, line: Waiting) {
        match line {
            Waiting::Call(_, Some(Outcome { done: false, .. })) => {}
            Waiting::Call(released, outcome) => self.replay.call(&released, outcome.and_then(|outcome| outcome.after)),
            Waiting::Closed(closed) => self.replay.closed(&closed),
            Waiting::FolderTime(path, mtime) => self.replay.folder_time(&path, mtime),
        }
    }
}

/// Which of a call's two names to mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub path: bool,
    pub to: bool,
}
