//! The conflicts stage: finds what each step depends on, and skips every step that depends on a skipped one.

mod databases;
mod dependencies;
mod git_settings;
mod groups;
mod later_work;
mod only_copies;
mod open_files;
mod refs;
mod repositories;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub(crate) use only_copies::{keep_what_the_run_made, restores_content};
use policy::Place;
use rustc_hash::FxHashSet;

use crate::inspect::Inspector;
use crate::reason::{Cause, Reason};
use crate::select::Selection;
use crate::steps::{Draft, Placement, Plan, Status, Step};

pub(crate) fn resolve(selection: &Selection, inspector: &mut Inspector, draft: Draft, placement: &Placement) -> Plan {
    let Draft { mut steps, inodes } = draft;
    dependencies::require_free_names(selection.tree, inspector, placement, &mut steps);
    later_work::explain(selection, inspector, &mut steps);
    databases::keep_together(selection, inspector, &inodes, &mut steps);
    let data_in_use = open_files::spare(selection, inspector.disk, &inodes, &mut steps);
    git_settings::tie_worktrees(selection, &mut steps);
    let mut reviews = repositories::review(selection, inspector, placement, &mut steps);
    let mut findings = groups::skip_dependents_and_groups(selection, inspector, placement, &mut steps, &mut reviews);
    later_work::explain_refs(selection, &mut findings);
    findings.extend(data_in_use);
    let ref_files = reviews.into_values().flatten().flatten().collect();
    drop_harmless_conflicts(selection, &mut steps);
    findings.extend(destroyed_foreign_changes(selection, &steps));
    findings.extend(inspector.first_hidden().map(|path| (path.to_owned(), Reason::HiddenFromPreview)));
    let mut plan = Plan { steps, inodes, times: Vec::new(), ref_files, findings, last_removals: FxHashSet::default() };
    only_copies::spare(selection, &mut plan);
    plan
}

/// A leftover in a temp folder costs the user nothing, a git object has the same content whoever wrote it, and git
/// never reads its scratch files again.
fn drop_harmless_conflicts(selection: &Selection, steps: &mut [Step]) {
    for step in steps {
        let is_conflict = step.reason().is_some_and(|reason| reason.cause() == Cause::Conflict);
        let is_scratch = || selection.name_in_git_folder(step.slot).is_some_and(|(_, it)| git::layout::is_scratch(&it));
        if is_conflict
            && (groups::removes_temp_file(selection.tree, step) || selection.is_object(step.slot) || is_scratch())
        {
            step.status = Status::Skipped(None);
        }
    }
}

/// Someone else's file that the run went on to delete is in neither tree, and so has no step to report it.
fn destroyed_foreign_changes(selection: &Selection, steps: &[Step]) -> Vec<(PathBuf, Reason)> {
    let with_steps: FxHashSet<_> = steps.iter().map(|step| step.slot).collect();
    let mut destroyed = BTreeSet::new();
    for (slot, foreign_change) in selection.tree.foreign_changes() {
        let is_gone = |node| !selection.is_folder(node) && selection.positions.now(node).is_none();
        let is_scratch = matches!(selection.tree.slot(slot).place, Some(Place::Temp | Place::Regenerable | Place::Git));
        if foreign_change.journal == 0
            && foreign_change.found.is_some_and(is_gone)
            && selection.is_in_scope(slot, foreign_change.path.as_path())
            && !is_scratch
            && !with_steps.contains(&slot)
        {
            destroyed.insert((&foreign_change.path, foreign_change.seq));
        }
    }
    destroyed.into_iter().map(|(path, seq)| (path.as_path().to_owned(), Reason::WrittenThenDestroyed(seq))).collect()
}
