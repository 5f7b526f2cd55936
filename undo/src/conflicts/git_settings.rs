//! A repository's settings go back by themselves, except for those that tell git how to read the rest of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use git::layout::{self, Part};
use git::{Git, Scratch};
use record::replay::SlotId;
use rustc_hash::FxHashSet;

use crate::original::Original;
use crate::reason::Reason;
use crate::select::Selection;
use crate::steps::{Source, Step, StepId, Task};

/// Gives the steps that change how refs or an index are read, and so count as part of a repository's state. Skips one
/// that would take away a setting which the objects need, or state that is not to go back.
pub(super) fn tied_to_state(selection: &Selection, git: Option<&Git>, steps: &mut [Step]) -> FxHashSet<StepId> {
    let mut tied = FxHashSet::default();
    for (id, step) in steps.iter_mut().enumerate().filter(|(_, step)| selection.is_git_config(step.slot)) {
        let (path, first) = (selection.now_path(step.slot), selection.tree.slot(step.slot).first);
        let wanted = first.and_then(|node| Original::open(selection.replayed, node).ok()?.content);
        let Some((git, present)) = git.zip(git::open_regular(&path)) else { continue };
        // If git cannot read the file, the repository is broken until that goes back.
        let (Ok(present), Ok(wanted)) = (format_settings(git, Some(present)), format_settings(git, wanted)) else {
            continue;
        };
        let is_partial = |settings: &BTreeSet<String>| settings.iter().any(|it| it.ends_with(".promisor true"));
        if is_partial(&present) && !is_partial(&wanted) && path.parent().is_some_and(layout::has_partial_packs) {
            step.skip(Reason::NeededByRepository);
        } else if present != wanted {
            tied.insert(id);
            if has_unchosen_state(selection, step) {
                step.skip(Reason::NeededByRepository);
            }
        }
    }
    let folder_of = |step: &Step| selection.name_in_git_folder(step.slot);
    let folders: Vec<_> = tied.iter().filter_map(|&id| Some(folder_of(&steps[id])?.0)).collect();
    let is_patterns =
        |(folder, name): (SlotId, PathBuf)| name == Path::new(layout::SPARSE_PATTERNS) && folders.contains(&folder);
    tied.extend((0..steps.len()).filter(|&id| !folders.is_empty() && folder_of(&steps[id]).is_some_and(is_patterns)));
    tied
}

fn format_settings(git: &Git, config: Option<File>) -> io::Result<BTreeSet<String>> {
    config.map_or(Ok(BTreeSet::new()), |config| Scratch::new(git, None)?.format_settings(config))
}

fn has_unchosen_state(selection: &Selection, step: &Step) -> bool {
    let state = selection.membership(step.slot).map(|(group, _)| (group, Part::State));
    let mut slots = selection.slots.iter().copied();
    slots.any(|slot| selection.membership(slot) == state && !selection.is_chosen(slot) && selection.differs(slot))
}

/// A worktree's folder moves back together with the file that tells git where it is. Otherwise git would prune it.
pub(super) fn tie_worktrees(selection: &Selection, steps: &mut [Step]) {
    let is_address = |step: &Step| {
        selection.tree.name(step.slot) == layout::WORKTREE_ADDRESS
            && selection.membership(step.slot).is_some_and(|(_, part)| part == Part::Settings)
    };
    let addresses: Vec<_> = (0..steps.len()).filter(|&id| is_address(&steps[id])).collect();
    for address in addresses {
        let path = selection.now_path(steps[address].slot);
        let Some(work_tree) = path.parent().and_then(layout::work_tree) else { continue };
        let moves_it = |step: &Step| match &step.task {
            Task::Put { source: Source::Move(from), .. } => {
                selection.is_folder(step.node) && Path::starts_with(&work_tree, selection.now_path(from.slot))
            }
            _ => false,
        };
        for folder in (0..steps.len()).filter(|&id| moves_it(&steps[id])).collect::<Vec<_>>() {
            steps[folder].needs.push(address);
            steps[address].needs.push(folder);
        }
    }
}
