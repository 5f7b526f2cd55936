//! Gives an old file, symlink or special file back its names, its content and its attributes.
//!
//! Its wanted names will share one inode. In order of preference that is:
//!
//! 1. the file itself, under any name that it still has;
//! 2. a new file that is identical to it, such as an earlier undo leaves;
//! 3. the file itself, by way of a hard link that no record shows;
//! 4. a copy from the store.

use git::layout::Role;
use policy::Place;
use record::replay::{NodeId, SlotId};
use rustc_hash::FxHashSet;

use super::builder::DraftBuilder;
use super::hard_links::{HardLinks, OtherNames};
use super::wanted_file::{FileToRestore, Inode};
use crate::disk::{Disk, FolderEntry, attributes};
use crate::inspect::{DiskState, Inspector, foreign_change};
use crate::progress::{Progress, Stage};
use crate::reason::Reason;
use crate::select::{Names, Selection};
use crate::sqlite;
use crate::steps::{Source, Task};

pub(super) fn plan(selection: &Selection, inspector: &mut Inspector, builder: &mut DraftBuilder, progress: Progress) {
    let (mut reused, mut hard_links) = Default::default();
    for (done, (&node, names)) in (0..).zip(&selection.files) {
        progress(Stage::Checking, done, selection.files.len() as u64);
        plan_file(selection, inspector, builder, &mut reused, &mut hard_links, node, names);
    }
}

/// `reused` has the new files that already stand for an old one.
fn plan_file(
    selection: &Selection,
    inspector: &mut Inspector,
    builder: &mut DraftBuilder,
    reused: &mut FxHashSet<NodeId>,
    hard_links: &mut HardLinks,
    node: NodeId,
    names: &Names,
) {
    let tree = selection.tree;
    let is_users = |&slot: &SlotId| tree.slot(slot).place != Some(Place::Guard);
    let mut all_names = names.first.iter().chain(&names.now).copied();
    let Some(any_name) = all_names.find(|slot| selection.is_chosen(*slot) && is_users(slot)) else { return };
    let chosen = names.first.iter().filter(|&&slot| selection.is_chosen(slot));
    let missing = chosen.filter_map(|&slot| Some((slot, builder.destination(slot)?))).collect();
    let mut file = FileToRestore::new(selection.replayed, node, missing);

    let (staying, mut spare) = sort_present_names(selection, inspector, &mut file, &names.now);
    let moved = move_back(selection, inspector, builder, &mut file, &mut spare);
    builder.staying.extend(&staying);
    builder.must_go.extend(spare);
    if file.missing.is_empty() && !tree.node(node).is_altered() {
        return;
    }

    let was_moved = !moved.is_empty();
    let inspect = |&slot: &SlotId| Inode { at: FolderEntry::of(tree, slot), state: inspector.inspect(slot, node) };
    let mut candidates: Vec<_> = staying.iter().map(inspect).chain(moved).collect();
    let users_name = staying.iter().copied().find(is_users);
    let mut inode = candidates.iter().position(|it| it.state.is_by_run()).map(|index| candidates.swap_remove(index));
    let mut is_parted = false;
    if inode.is_none() {
        // This repair is skipped at once. It is there to report the conflict.
        if let Some((slot, changed)) = users_name.zip(candidates.first()).filter(|_| !was_moved) {
            repair(selection, inspector.disk, builder, &file, slot, changed);
        }
        if let Some(identical) = reuse_identical(selection, inspector, builder, &mut file, reused) {
            return put_missing(selection, inspector, builder, &file, Some(&identical));
        }
        let find = |(_, at): &(_, FolderEntry)| {
            hard_links.find(selection.replayed, inspector, node, names.first.len(), at.folder)
        };
        match file.missing.first().map(find) {
            Some(OtherNames::Found(found)) => inode = Some(*found),
            Some(OtherNames::NotFound) if candidates.is_empty() && file.was_changed() => {
                let step = builder.add(any_name, node, Task::Repair { folder: None, seen: None, content: false });
                builder.step(step).skip(Reason::OtherNamesNotFound);
            }
            Some(OtherNames::NotFound) => is_parted = true,
            // Someone else has changed the file under a name that stays.
            _ => is_parted = candidates.iter().any(|it| it.state.found().is_some()),
        }
    }
    let first_put = builder.draft.steps.len();
    put_missing(selection, inspector, builder, &file, inode.as_ref());
    for step in
        builder.draft.steps[first_put..].iter_mut().filter(|step| is_parted && links_matter(selection, step.slot))
    {
        step.caveat = Some(Reason::NotRejoined.into());
    }
    if let Some(inode) = inode {
        repair(selection, inspector.disk, builder, &file, users_name.unwrap_or(any_name), &inode);
    }
}

/// git and package managers link files only to save room.
fn links_matter(selection: &Selection, slot: SlotId) -> bool {
    let is_disposable = matches!(selection.tree.slot(slot).place, Some(Place::Regenerable | Place::Cache));
    !is_disposable && !selection.is_object(slot)
}

/// The file's `present` names that stay, and those that it should not have. A wanted one is no longer missing.
fn sort_present_names(
    selection: &Selection,
    inspector: &mut Inspector,
    file: &mut FileToRestore,
    present: &[SlotId],
) -> (Vec<SlotId>, Vec<SlotId>) {
    let (mut staying, mut spare) = (Vec::new(), Vec::new());
    for &slot in present {
        let at = FolderEntry::of(selection.tree, slot);
        match file.missing.iter().position(|(_, wanted)| *wanted == at) {
            Some(_) if selection.tree.node(file.node).written && inspector.is_asked_back(slot, &at) => {}
            Some(index) => {
                file.missing.swap_remove(index);
                staying.push(slot);
            }
            None if selection.is_chosen(slot) && !selection.is_object(slot) => spare.push(slot),
            None => staying.push(slot),
        }
    }
    (staying, spare)
}

/// Pairs the file's `spare` names with those that it lacks.
fn move_back(
    selection: &Selection,
    inspector: &mut Inspector,
    builder: &mut DraftBuilder,
    file: &mut FileToRestore,
    spare: &mut Vec<SlotId>,
) -> Vec<Inode> {
    let mut moved = Vec::new();
    let is_asked_back =
        |inspector: &mut Inspector, (slot, at): &(SlotId, FolderEntry)| inspector.is_asked_back(*slot, at);
    if selection.tree.node(file.node).written && file.missing.iter().any(|name| is_asked_back(inspector, name)) {
        // The user has moved their version aside from its new name, so the old one comes from the store.
        spare.retain(|&present| !matches!(inspector.inspect(present, file.node), DiskState::Missing));
    }
    while !file.missing.is_empty()
        && let Some(present) = spare.pop()
        && let Some((slot, at)) = file.missing.pop()
    {
        let state = inspector.inspect(present, file.node);
        if let Some(found) = inspector.moved_back(file.node, &state, &at) {
            builder.placement.moved_back.insert(present);
            moved.push(Inode { at, state: DiskState::AsLeft(Some(found)) });
        } else {
            builder.add_move(slot, file.node, at, present, &state);
            moved.push(Inode { at: FolderEntry::of(selection.tree, present), state });
        }
    }
    moved
}

/// A new file under one of the wanted names that differs in nothing from the old one.
fn reuse_identical(
    selection: &Selection,
    inspector: &mut Inspector,
    builder: &mut DraftBuilder,
    file: &mut FileToRestore,
    reused: &mut FxHashSet<NodeId>,
) -> Option<Inode> {
    let tree = selection.tree;
    for (index, (_, at)) in file.missing.iter().enumerate() {
        let Some((present, other)) = at.new_occupant(tree).filter(|(_, other)| !reused.contains(other)) else {
            continue;
        };
        let (last, first) = (tree.last_state(other), tree.first_state(file.node));
        let was_alike =
            last.zip(first).is_some_and(|(last, first)| (last.size, last.mtime) == (first.size, first.mtime));
        // Every `git status` rewrites the index that an earlier undo has put back, and `git gc` the logs.
        let is_restored_index =
            was_alike && matches!(selection.role(present), Role::Index | Role::SharedIndex | Role::Log);
        let state = inspector.inspect(present, other);
        let is_alike = match state.found().filter(|_| state.is_by_run()) {
            Some(found) => {
                !file.attributes_differ(inspector.disk, at, found) && file.content_matches(inspector.disk, at, found)
            }
            None => was_alike && state.is_by_run(),
        };
        if is_alike || is_restored_index {
            builder.staying.insert(present);
            reused.insert(other);
            return Some(Inode { at: file.missing.swap_remove(index).1, state });
        }
    }
    None
}

/// Gives the file the names that it still lacks: as links to `inode`, or else from a copy.
fn put_missing(
    selection: &Selection,
    inspector: &mut Inspector,
    builder: &mut DraftBuilder,
    file: &FileToRestore,
    inode: Option<&Inode>,
) {
    builder.draft.inodes.extend(inode.map(|inode| (file.node, inode.at.clone())));
    for &(slot, ref at) in &file.missing {
        if is_in_place(selection, inspector, file, at, inode) {
            builder.staying.extend(at.occupant(selection.tree).map(|(slot, _)| slot));
            continue;
        }
        let foreign_change = foreign_change(selection.tree, slot, file.node).filter(|_| {
            !matches!(selection.role(slot), Role::Index | Role::SharedIndex) && !inspector.is_asked_back(slot, at)
        });
        let step =
            builder.add(slot, file.node, Task::Put { at: at.clone(), source: Source::LinkOrCopy, occupant: None });
        if let Some(reason) = foreign_change {
            builder.step(step).skip(reason);
        }
        if inode.is_none() {
            file.require_backup(builder.step(step));
        }
    }
}

/// Whether `at` is already a name of `inode`, or someone else has put the wanted content there.
fn is_in_place(
    selection: &Selection,
    inspector: &mut Inspector,
    file: &FileToRestore,
    at: &FolderEntry,
    inode: Option<&Inode>,
) -> bool {
    let Ok(Some(found)) = inspector.look(at) else { return false };
    if inode.and_then(|inode| inode.state.found()).is_some_and(|inode| inode.id == found.id) {
        return true;
    }
    let is_someone_elses = at
        .occupant(selection.tree)
        .is_none_or(|(slot, other)| !selection.tree.node(other).old && !inspector.inspect(slot, other).is_by_run());
    is_someone_elses && file.mode_and_content_match(inspector.disk, at, &found)
}

/// Gives `inode` back the file's content and attributes, where they differ. `slot` is the name to report.
fn repair(
    selection: &Selection,
    disk: &mut Disk,
    builder: &mut DraftBuilder,
    file: &FileToRestore,
    slot: SlotId,
    inode: &Inode,
) {
    let (tree, history) = (selection.tree, selection.tree.node(file.node));
    let Some((first, last)) = tree.first_state(file.node).zip(tree.last_state(file.node)) else { return };
    let is_rewritten = history.written
        && (history.timed || last.open || !last.looks_like(&first) || sqlite::has_changes_in_log(tree, slot));
    let run_changed_it = is_rewritten || history.tagged || attributes::any_differs(&last, &first);
    let content = match inode.state.found() {
        _ if !history.is_altered() => return,
        // git sets the time of an object or shared index that it needs again, so that it is not collected.
        _ if !history.written
            && !history.attributed
            && (selection.is_object(slot) || selection.role(slot) == Role::SharedIndex) =>
        {
            return;
        }
        Some(found) if inode.state.is_by_run() => {
            let content = history.written && !file.content_matches(disk, &inode.at, found);
            if !content && !file.attributes_differ(disk, &inode.at, found) {
                return;
            }
            content
        }
        _ if !run_changed_it || (selection.is_index(slot) && last.looks_like(&first)) => return,
        Some(found) if history.written && file.mode_and_content_match(disk, &inode.at, found) => return,
        Some(found) if !history.written && first.looks_like(found) => return,
        _ => is_rewritten,
    };
    let step = builder.add(slot, file.node, Task::Repair { folder: None, seen: inode.state.seen(), content });
    builder.skip_if_changed(step, &inode.state);
    if content {
        file.require_backup(builder.step(step));
    }
}
