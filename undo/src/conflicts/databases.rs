//! An SQLite database and its logs go back together or not at all: a log beside another version of its database
//! corrupts that when it is next opened.

use std::ffi::OsString;
use std::fs::File;

use policy::Kind;
use record::State;
use record::replay::{NodeId, SlotId};
use rustc_hash::FxHashMap;

use crate::checkpoints::Checkpoint;
use crate::disk::{Disk, FolderEntry};
use crate::inspect::Inspector;
use crate::reason::{Cause, Reason};
use crate::replay::as_mtime;
use crate::select::Selection;
use crate::sqlite;
use crate::steps::{Status, Step, StepId, Task};

pub(super) fn keep_together(
    selection: &Selection,
    inspector: &mut Inspector,
    inodes: &FxHashMap<NodeId, FolderEntry>,
    steps: &mut [Step],
) {
    let needed = steps.iter().enumerate().filter(|(_, step)| !sqlite::is_log_index(selection.tree, step.slot));
    let by_slot: FxHashMap<_, _> = needed.map(|(id, step)| (step.slot, id)).collect();
    let mut in_use = FxHashMap::default();
    for step in steps {
        step.needs.extend(sqlite::related_files(selection.tree, step.slot).filter_map(|other| by_slot.get(&other)));
        let is_file = selection.tree.node(step.node).kind == Kind::File;
        let written_at = match &step.task {
            _ if !is_file => None,
            Task::Put { at, .. } => Some(at),
            Task::Repair { content: true, .. } => inodes.get(&step.node),
            _ => None,
        };
        let taken_from = step.vacated().filter(|_| is_file && step.is_due()).map(|name| &name.at);
        let is = |disk: &mut Disk, at, test: fn(&File) -> bool| disk.open_to_read(at).is_ok_and(|file| test(&file));
        let is_move = matches!(step.task, Task::Put { .. });
        let log = written_at.and_then(|at| someone_elses_log(selection, inspector, at)).or_else(|| {
            let at = taken_from?;
            someone_elses_log(selection, inspector, at).filter(|_| is(inspector.disk, at, sqlite::is_database))
        });
        if let Some(log) = log {
            step.skip(Reason::DatabaseLogWritten(log));
        } else if written_at.is_some_and(|at| is_log_of_changed_database(selection, inspector, &by_slot, step.slot, at))
        {
            step.skip(Reason::DatabaseChanged);
        } else if is_move && taken_from.is_some_and(|at| is(inspector.disk, at, sqlite::is_open)) {
            step.skip(Reason::DatabaseInUse);
        }
        let is_conflict = step.reason().is_some_and(|reason| reason.cause() == Cause::Conflict);
        if let Some(database) = database_in_use(selection, inspector.disk, step.slot) {
            let reason = in_use.entry(database).or_insert_with(|| reason_for(selection, inspector, database));
            if step.is_due() || is_conflict {
                step.status = Status::skipped_for(reason.clone());
            }
        } else if is_conflict && sqlite::is_log_index(selection.tree, step.slot) {
            step.status = Status::Skipped(None);
        }
    }
}

/// The database that `slot` belongs to, if a program has it open: that would go on with the old log.
fn database_in_use(selection: &Selection, disk: &mut Disk, slot: SlotId) -> Option<SlotId> {
    let tree = selection.tree;
    sqlite::related_files(tree, slot).next()?;
    let database = tree.child(tree.slot(slot).folder, sqlite::database_of(tree.name(slot)))?;
    let is_locked = selection.is_present(database)
        && disk.open_to_read(&FolderEntry::of(tree, database)).is_ok_and(sqlite::is_locked);
    is_locked.then_some(database)
}

/// Undo may advise to stop the program and try again only if it will know the database afterwards.
fn reason_for(selection: &Selection, inspector: &mut Inspector, database: SlotId) -> Reason {
    let (tree, run) = (selection.tree, &selection.replayed.runs[0]);
    let slots = [database].into_iter().chain(sqlite::related_files(tree, database));
    let files: Vec<_> = slots.filter_map(|slot| Some((slot, tree.slot(slot).now?))).collect();
    let as_left =
        files.iter().filter_map(|&(slot, node)| Some((selection.now_path(slot).into(), tree.last_state(node)?)));
    // The digest is taken first, so that a write in between shows in the inspection.
    let checkpoint = Checkpoint::expected(&selection.now_path(database), as_left.collect());
    let is_unchanged =
        files.iter().all(|&(slot, node)| sqlite::is_log_index(tree, slot) || inspector.inspect(slot, node).is_by_run());
    // A program in a live run records its own checkpoint.
    match is_unchanged && (run.is_live() || checkpoint.and_then(|checkpoint| checkpoint.save(run)).is_ok()) {
        true => Reason::DatabaseInUse,
        false => Reason::DatabaseInUseAndChanged,
    }
}

/// Whether `at` is a log whose database is not to go back, and has been written to since.
fn is_log_of_changed_database(
    selection: &Selection,
    inspector: &mut Inspector,
    with_steps: &FxHashMap<SlotId, StepId>,
    slot: SlotId,
    at: &FolderEntry,
) -> bool {
    let (tree, name) = (selection.tree, sqlite::database_of(&at.name));
    let recorded = tree.child(tree.slot(slot).folder, name);
    if name == at.name || recorded.is_some_and(|database| with_steps.contains_key(&database)) {
        return false;
    }
    let database = FolderEntry { folder: at.folder, name: name.into() };
    let is_newer = |found: State| found.kind == Kind::File && found.mtime >= as_mtime(selection.replayed.since);
    inspector.look(&database).ok().flatten().is_some_and(is_newer)
        && database.occupant(tree).is_none_or(|(slot, node)| {
            selection.is_among(slot, &selection.replayed.authors.changed_later)
                || !inspector.inspect(slot, node).is_by_run()
        })
        && inspector.disk.open_to_read(&database).is_ok_and(|file| sqlite::is_database(&file))
}

/// The name of a log of `database` that the run did not leave, and that has been written to since.
fn someone_elses_log(selection: &Selection, inspector: &mut Inspector, database: &FolderEntry) -> Option<OsString> {
    let since = selection.replayed.since.as_second();
    let is_written = |found: State| found.kind == Kind::File && found.size > 0 && found.mtime.0 >= since;
    let mut logs =
        sqlite::log_names(&database.name).into_iter().map(|name| FolderEntry { folder: database.folder, name });
    logs.find(|log| {
        log.occupant(selection.tree).is_none() && inspector.look(log).ok().flatten().is_some_and(is_written)
    })
    .map(|log| log.name)
}
