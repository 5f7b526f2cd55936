//! Takes a recorded run back, and destroys nothing in doing so.
//!
//! `take_back` shows the order of the stages. An undo is a run of its own, which records each call and backs up what
//! it destroys, as the guard does. So a redo is the undo of an undo, and the next undo finishes one that was killed.
#![forbid(unsafe_code)]

mod apply;
mod chain;
mod checkpoints;
mod conflicts;
mod disk;
mod error;
mod folder_times;
mod inspect;
mod lock;
mod merge;
mod original;
mod plan;
mod progress;
mod reason;
mod recorder;
mod replay;
mod result;
mod scope;
mod select;
mod sqlite;
mod steps;
#[cfg(test)]
mod testing;
mod trusted_git;

pub use chain::latest_undo;
use disk::Disk;
pub use error::{Error, Result};
use inspect::Inspector;
pub use lock::UndoLock;
pub use progress::{Progress, Stage};
pub use reason::Cause;
use record::{Run, Start, Store};
use recorder::Recorder;
pub use result::{Action, Remark, UndoResult, Verb};
pub use scope::Scope;

/// What [`apply`] would do. Changes nothing.
pub fn preview(store: &Store, run: &Run, scope: &Scope, progress: Progress) -> Result<UndoResult> {
    take_back(store, run, scope, None, progress)
}

/// Takes `run` back: if it is itself an undo, that is a redo. A live run must be paused meanwhile.
///
/// `start` opens the journal of the new run, which is begun only if something has to change.
pub fn apply(
    _: &UndoLock,
    store: &Store,
    run: &Run,
    scope: &Scope,
    start: Start,
    progress: Progress,
) -> Result<UndoResult> {
    take_back(store, run, scope, Some(Start { undoes: Some(run.id().to_owned()), ..start }), progress)
}

/// Without a `start` for its journal, this is a preview.
fn take_back(store: &Store, run: &Run, scope: &Scope, start: Option<Start>, progress: Progress) -> Result<UndoResult> {
    let mut replayed = replay::replay(store, run, scope)?;
    if scope.calls.is_some() {
        merge::merge_later_work(&mut replayed);
    }
    let selection = select::select(&replayed, scope);

    let range = scope.calls.as_ref().and_then(replay::range_of);
    let recorder = start.map(|start| Recorder::new(store.clone(), start, replayed.settled.clone()).of_calls(range));
    let mut disk = Disk::new(&replayed, recorder);
    let git = selection.needs_git().then(|| trusted_git::find(&replayed.original_run)).flatten();
    let mut inspector = Inspector::new(&selection, &mut disk, git);
    let (draft, placement) = plan::draft(&selection, &mut inspector, progress);
    let mut plan = conflicts::resolve(&selection, &mut inspector, draft, &placement);
    plan.times = folder_times::to_restore(&selection, &mut disk, &plan.steps, &placement);

    let applied = !disk.is_preview();
    if applied {
        apply::carry_out(&selection, &mut disk, &mut plan, progress);
    }
    let recorded_as = disk.finish(plan.has_problems().into());
    Ok(result::describe(&selection, plan, applied, recorded_as))
}
