//! What the run made may be all that is left of what it destroyed, as `a.gz` is of `a`. So it stays while an old file
//! cannot come back.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use git::layout::Part;
use policy::{Kind, Place};
use record::replay::{NodeId, SlotId};
use record::{State, Text};
use rustc_hash::FxHashSet;

use super::dependencies::Dependents;
use crate::disk::is_temporary_name;
use crate::original::Original;
use crate::reason::Reason;
use crate::select::Selection;
use crate::sqlite;
use crate::steps::{Plan, Source, Step, StepId, Task};

const ARCHIVES: [&str; 8] = [".tar", ".tgz", ".zip", ".7z", ".gz", ".bz2", ".xz", ".zst"];

/// Skips the removals if a file is lost already. Otherwise they are put off until all files are back.
pub(super) fn spare(selection: &Selection, plan: &mut Plan) {
    let mut removals = removals(selection, &plan.steps);
    if removals.is_empty() {
        return;
    }
    let lost = lost_files(selection, plan);
    // To name a folder that held a lost file is to ask for that file, not to give up what is left of it.
    let folders: FxHashSet<_> = lost.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let asked_back: FxHashSet<_> = folders.into_iter().filter(|folder| selection.is_named(folder, true)).collect();
    if selection.is_by_path() {
        removals.retain(|&id| {
            let (step, path) = (&plan.steps[id], selection.now_path(plan.steps[id].slot));
            !selection.is_named(&path, selection.is_folder(step.node))
                || path.ancestors().any(|it| asked_back.contains(it))
        });
    }
    if !lost.is_empty() || !selection.replayed.damage.is_empty() {
        plan.last_removals = removals;
        return keep_what_the_run_made(selection, plan);
    }
    plan.last_removals = likely_copies(selection, plan, &removals);
    keep_what_the_run_made(selection, plan);
    if plan.steps.iter().any(|step| step.is_due() && restores_content(selection, step)) {
        plan.last_removals = removals;
    }
}

/// Skips [`Plan::last_removals`], and the steps that depend on them.
pub(crate) fn keep_what_the_run_made(selection: &Selection, plan: &mut Plan) {
    let (removals, mut groups) = (std::mem::take(&mut plan.last_removals), BTreeSet::new());
    if removals.is_empty() {
        return;
    }
    for id in removals {
        let step = &mut plan.steps[id];
        let group = selection.membership(step.slot).map(|(group, _)| group).filter(|_| step.is_due());
        groups.extend(group);
        if group.is_some() || selection.is_folder(step.node) {
            step.skip_quietly();
        } else {
            step.skip(Reason::MayBeOnlyCopy);
        }
    }
    plan.findings.extend(groups.into_iter().map(|id| (selection.group(id).path.clone(), Reason::MayBeOnlyCopy)));
    Dependents::of(&plan.steps).spread_skips(&mut plan.steps);
}

/// Whether `step` gives back the content of a file that cannot be made again.
pub(crate) fn restores_content(selection: &Selection, step: &Step) -> bool {
    matches!(step.task, Task::Put { source: Source::LinkOrCopy, .. } | Task::Repair { content: true, .. })
        && is_precious(selection, step.slot, step.node)
}

fn is_precious(selection: &Selection, slot: SlotId, node: NodeId) -> bool {
    selection.tree.node(node).kind == Kind::File
        && !matches!(selection.tree.slot(slot).place, Some(Place::Cache | Place::Regenerable))
}

/// The steps that only remove what the run made, leaving out those without which the rest would be inconsistent.
fn removals(selection: &Selection, steps: &[Step]) -> FxHashSet<StepId> {
    let tree = selection.tree;
    let only_removes =
        |step: &Step| matches!(step.task, Task::Remove { successor: None, .. }) && !tree.node(step.node).old;
    let group_of = |step: &Step| selection.membership(step.slot).filter(|&(_, part)| part != Part::Settings);
    let restoring = steps.iter().filter(|step| step.is_due() && !only_removes(step));
    let restored_groups: FxHashSet<_> = restoring.filter_map(group_of).map(|(group, _)| group).collect();
    let can_stay = |step: &Step| {
        !is_temporary_name(tree.name(step.slot))
            && group_of(step).is_none_or(|(id, _)| !restored_groups.contains(&id))
            && sqlite::related_files(tree, step.slot).all(|other| tree.slot(other).first.is_none())
    };
    (0..steps.len()).filter(|&id| steps[id].is_due() && only_removes(&steps[id]) && can_stay(&steps[id])).collect()
}

/// While a conflict or later work leaves an old file only in the store, these may hold it too: an archive, a file that
/// is named after it, and one with the content of a file that was deleted later.
fn likely_copies(selection: &Selection, plan: &Plan, removals: &FxHashSet<StepId>) -> FxHashSet<StepId> {
    let (tree, replayed) = (selection.tree, selection.replayed);
    let was_deleted_or_emptied = |step: &&Step| {
        let left = tree.slot(step.slot).now.and_then(|node| tree.last_state(node));
        left.is_none_or(|left| left.size == 0) && selection.membership(step.slot).is_none()
    };
    let blocked = not_restored(selection, plan).filter(was_deleted_or_emptied);
    let mut names: FxHashSet<_> = blocked.map(|step| tree.name(step.slot).as_bytes()).collect();
    let is_gone = |(path, state): &&(Text, State)| state.size > 0 && !path.as_path().exists();
    let deleted: Vec<_> = replayed.deleted_later.iter().filter(is_gone).collect();
    names.extend(deleted.iter().filter_map(|(path, _)| Some(path.as_path().file_name()?.as_bytes())));
    // A large file has no checksum, and its size says enough.
    let checksum = |state: &State| record::small_checksum(&replayed.runs[0].open_kept(state).ok()?, state.size);
    let contents: FxHashSet<_> = deleted.iter().map(|(_, state)| (state.size, checksum(state))).collect();
    let has_likely_name = |name: &[u8]| {
        let mut stems = (1..name.len()).filter(|&end| !name[end].is_ascii_alphanumeric()).map(|end| &name[..end]);
        stems.any(|stem| names.contains(stem)) || ARCHIVES.iter().any(|end| name.ends_with(end.as_bytes()))
    };
    let is_copy = |step: &Step| {
        let content = tree.last_state(step.node).filter(|_| !contents.is_empty()).map(|last| {
            let file = git::open_regular(&selection.now_path(step.slot));
            (last.size, file.and_then(|file| record::small_checksum(&file, last.size)))
        });
        is_precious(selection, step.slot, step.node)
            && (has_likely_name(tree.name(step.slot).as_bytes()) || content.is_some_and(|it| contents.contains(&it)))
    };
    removals.iter().copied().filter(|&id| !names.is_empty() && is_copy(&plan.steps[id])).collect()
}

/// The skipped steps that would have given back the content of a file that cannot be made again.
fn not_restored<'a>(selection: &'a Selection, plan: &'a Plan) -> impl Iterator<Item = &'a Step> {
    let is_only_a_link = |step: &Step| matches!(step.task, Task::Put { .. }) && plan.inodes.contains_key(&step.node);
    plan.steps
        .iter()
        .filter(move |step| step.is_skipped() && restores_content(selection, step) && !is_only_a_link(step))
}

/// The old files whose content the run destroyed, and the store does not have.
fn lost_files(selection: &Selection, plan: &Plan) -> Vec<PathBuf> {
    let tree = selection.tree;
    let skipped = not_restored(selection, plan).map(|step| (step.slot, step.node));
    // Planning has not looked at what lies outside the part that is taken back.
    let unchosen = selection.files.iter().filter_map(|(&node, names)| {
        let slot = *names.first.first()?;
        let is_destroyed = names.now.is_empty() || tree.node(node).written;
        let counts = !selection.is_chosen(slot) && tree.slot(slot).place != Some(Place::AgentState);
        (!selection.is_by_path() && is_destroyed && counts && is_precious(selection, slot, node))
            .then_some((slot, node))
    });
    let is_lost = |&(_, node): &(SlotId, NodeId)| {
        Original::open(selection.replayed, node).is_err_and(|reason| !matches!(reason, Reason::Disposable(_)))
    };
    skipped.chain(unchosen).filter(is_lost).map(|(slot, _)| selection.first_path(slot)).collect()
}
