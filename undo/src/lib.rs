//! Takes a recorded run back, and destroys nothing in doing so.
//!
//! 1. [`family`] replays the run, and every undo of it so far, into the tree that is wanted and the tree that they left.
//! 2. [`layout`] chooses the names to take back, and finds those that must change together.
//! 3. [`plan`] checks each against the disk, and orders the steps. Whatever someone else has touched is held back.
//! 4. [`apply`] carries the steps out as a run of its own, which records and keeps before each, as the guard does.
//!
//! So a redo is the undo of an undo, and an undo that was killed is just more history for the next one.
#![forbid(unsafe_code)]

mod apply;
mod attributes;
mod content;
mod disk;
mod family;
mod git;
mod hands;
mod layout;
mod links;
mod outcome;
mod plan;
mod recorder;
mod wording;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use policy::PathPatterns;
use record::{Run, Start, Store};

pub use family::{founder, latest_undo};
pub use outcome::{Action, Cause, Outcome, Remark, Verb};

use family::Replayed;
use hands::Hands;
use layout::Layout;
use recorder::Recorder;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] record::Error),
    #[error("run {run} has no record {seq}: its last is {last}")]
    NoSuchRecord { run: String, seq: u64, last: u64 },
    #[error("cannot take the store's undo lock: {0}")]
    Lock(io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// How much of a run to take back. The default is all of it.
#[derive(Default)]
pub struct Scope {
    /// Go back only to just before this record.
    pub to: Option<u64>,
    /// Only the names that these calls touched, as they were before the first of the calls.
    pub calls: Option<BTreeSet<u64>>,
    pub paths: Option<PathPatterns>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Checking,
    Restoring,
}

/// Told the stage, how many of its items are done, and how many it has.
pub type Progress<'a> = &'a dyn Fn(Stage, u64, u64);

/// The right to change files. One process has it at a time.
pub struct Turn {
    _lock: File,
}

impl Turn {
    /// Calls `on_wait` if another undo has to finish first.
    pub fn take(store: &Store, on_wait: impl FnOnce()) -> Result<Self> {
        let mut options = File::options();
        let lock = options.write(true).create(true).mode(0o600).open(store.root().join("undo.lock"));
        let lock = lock.map_err(Error::Lock)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(Error::Lock(error)),
            Err(TryLockError::WouldBlock) => {
                on_wait();
                lock.lock().map_err(Error::Lock)?;
            }
        }
        Ok(Self { _lock: lock })
    }
}

/// What [`apply`] would do. Changes nothing.
pub fn preview(store: &Store, run: &Run, scope: &Scope, progress: Progress) -> Result<Outcome> {
    let replayed = Replayed::read(store, run, scope)?;
    let layout = Layout::new(&replayed, scope);
    let plan = plan::make(&layout, &mut Hands::new(&layout, None), progress);
    Ok(Outcome::of(&layout, plan, false))
}

/// Takes `run` back: if it is itself an undo, that is a redo. A live run must be paused meanwhile.
///
/// `start` opens the journal of the new run, which is begun only if something has to change.
pub fn apply(_: &Turn, store: &Store, run: &Run, scope: &Scope, start: Start, progress: Progress) -> Result<Outcome> {
    let replayed = Replayed::read(store, run, scope)?;
    let layout = Layout::new(&replayed, scope);
    let start = Start { undoes: Some(run.id().to_owned()), ..start };
    let mut hands = Hands::new(&layout, Some(Recorder::new(store.clone(), start, replayed.settled.clone())));
    let mut plan = plan::make(&layout, &mut hands, progress);
    apply::carry_out(&layout, &mut plan, &mut hands, progress);
    Ok(Outcome { recorded_as: hands.finish(), ..Outcome::of(&layout, plan, true) })
}
