//! The select stage: which names to take back, and which of them must change together. Hardly reads the disk.

mod scope;
#[cfg(test)]
mod tests;
mod together;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use git::layout::{self, Part, Role};
use policy::Kind;
use record::replay::{NodeId, Positions, SlotId, Tree};
use rustc_hash::FxHashSet;

use crate::replay::Replayed;
use crate::scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GroupId(u32);

/// A folder that goes back whole or not at all.
pub(crate) struct Group {
    pub path: PathBuf,
    /// Else a regenerable folder or a cache.
    pub is_repository: bool,
    /// The folders that stand at `path`, at first and now.
    pub roots: Vec<NodeId>,
    pub existed: bool,
    /// The repository that existed still does, so a new one at its path is another.
    survives: bool,
}

/// The names that an old file had at first, and those that it has now.
#[derive(Default)]
pub(crate) struct Names {
    pub first: Vec<SlotId>,
    pub now: Vec<SlotId>,
}

pub(crate) struct Selection<'a> {
    pub replayed: &'a Replayed,
    scope: &'a Scope,
    pub tree: &'a Tree,
    pub positions: &'a Positions,
    /// Every slot in either tree, each after that of its folder.
    pub slots: Vec<SlotId>,
    pub files: BTreeMap<NodeId, Names>,
    groups: Vec<Group>,
    membership: Vec<Option<(GroupId, Part)>>,
    /// By slot: it lies in a git folder that is new.
    in_new_root: Vec<bool>,
    chosen: Vec<bool>,
    /// Old folders that hold a chosen slot, at any depth.
    needed: FxHashSet<NodeId>,
    /// Old folders that hold a slot which `--path` names by its first path alone.
    needed_at_first_path: FxHashSet<NodeId>,
}

pub(crate) fn select<'a>(replayed: &'a Replayed, scope: &'a Scope) -> Selection<'a> {
    let tree = &replayed.tree;
    let count = tree.slot_ids().len();
    let (slots, files, groups, needed, needed_at_first_path) = Default::default();
    let (positions, membership, chosen) = (&replayed.positions, vec![None; count], vec![false; count]);
    let in_new_root = vec![false; count];
    let mut selection = Selection {
        replayed,
        scope,
        tree,
        positions,
        slots,
        files,
        groups,
        membership,
        in_new_root,
        chosen,
        needed,
        needed_at_first_path,
    };
    selection.walk();
    selection.choose_what_belongs_together();
    for slot in selection.slots.iter().filter(|slot| selection.chosen[slot.index()]) {
        if tree.slot(*slot).first.is_some() {
            note_folders_above(tree, selection.positions, *slot, &mut selection.needed);
        }
    }
    selection
}

impl Selection<'_> {
    pub fn is_chosen(&self, slot: SlotId) -> bool {
        self.chosen[slot.index()]
    }

    pub fn is_by_path(&self) -> bool {
        self.scope.paths.is_some()
    }

    pub fn is_named(&self, path: &Path, is_folder: bool) -> bool {
        self.scope.paths.as_ref().is_some_and(|paths| {
            paths.matches(path, is_folder)
                || self.replayed.former_paths.of(path).any(|it| paths.matches(&it, is_folder))
        })
    }

    /// Whether `paths` has the name, as it was at first or as it is now.
    pub fn is_among(&self, slot: SlotId, paths: &FxHashSet<PathBuf>) -> bool {
        !paths.is_empty() && (paths.contains(&self.first_path(slot)) || paths.contains(&self.now_path(slot)))
    }

    pub fn is_needed(&self, folder: NodeId) -> bool {
        self.needed.contains(&folder)
    }

    pub fn is_needed_at_first_path(&self, folder: NodeId) -> bool {
        self.needed_at_first_path.contains(&folder)
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[id.0 as usize]
    }

    /// All of a repository, submodule or worktree that is new counts as its state.
    pub fn membership(&self, slot: SlotId) -> Option<(GroupId, Part)> {
        let (id, part) = self.membership[slot.index()]?;
        let group = self.group(id);
        let is_new = !group.existed || (group.survives && self.in_new_root[slot.index()]);
        Some(match part {
            _ if is_new => (id, Part::State),
            Part::Worktrees | Part::Modules => (id, Part::Top),
            _ => (id, part),
        })
    }

    /// It can go back without the rest of a repository's state.
    pub fn stands_alone(&self, slot: SlotId) -> bool {
        self.membership(slot).is_none_or(|(group, part)| part == Part::Settings || !self.group(group).is_repository)
    }

    /// An object of a repository that existed: it may come back, but never goes.
    pub fn is_object(&self, slot: SlotId) -> bool {
        matches!(self.membership(slot), Some((_, Part::Objects)))
    }

    /// The settings of a git folder that existed.
    pub fn is_git_config(&self, slot: SlotId) -> bool {
        matches!(self.membership(slot), Some((_, Part::Settings)))
            && self.name_in_git_folder(slot).is_some_and(|(_, name)| layout::is_config(&name))
    }

    pub fn is_index(&self, slot: SlotId) -> bool {
        self.tree.name(slot) == "index" && self.role(slot) == Role::Index
    }

    /// A repository's own folder, or that of one of its worktrees or submodules.
    pub fn is_git_folder(&self, slot: SlotId) -> bool {
        matches!(self.membership[slot.index()], Some((_, Part::Top)))
    }

    /// The nearest git folder above `slot`, and the way from there.
    pub fn name_in_git_folder(&self, slot: SlotId) -> Option<(SlotId, PathBuf)> {
        self.membership[slot.index()].filter(|&(group, _)| self.group(group).is_repository)?;
        let (mut names, mut above) = (Vec::new(), slot);
        while names.is_empty() || !self.is_git_folder(above) {
            names.push(self.tree.name(above));
            let folder = self.tree.slot(above).folder;
            above = self.positions.first(folder).or(self.positions.now(folder))?;
        }
        Some((above, names.into_iter().rev().collect()))
    }

    pub fn role(&self, slot: SlotId) -> Role {
        self.name_in_git_folder(slot).map_or(Role::Other, |(_, name)| Role::of(&name))
    }

    /// A chosen name in a repository's state that is not as it was.
    pub fn is_changed_state(&self, slot: SlotId) -> bool {
        let is_state = |(group, part)| matches!(part, Part::State | Part::Top) && self.group(group).is_repository;
        self.membership(slot).is_some_and(is_state) && self.is_chosen(slot) && self.differs(slot)
    }

    pub fn changed_repositories(&self) -> BTreeSet<GroupId> {
        let changed = self.slots.iter().filter(|&&slot| self.is_changed_state(slot));
        changed.filter_map(|&slot| Some(self.membership(slot)?.0)).collect()
    }

    pub fn needs_git(&self) -> bool {
        let is_changed_config = |slot| self.is_git_config(slot) && self.is_chosen(slot) && self.differs(slot);
        self.slots.iter().any(|&slot| self.is_changed_state(slot) || is_changed_config(slot))
    }

    /// Whether the name is in the tree as the run left it.
    pub fn is_present(&self, slot: SlotId) -> bool {
        let slot = self.tree.slot(slot);
        slot.now.is_some() && (slot.folder == NodeId::ROOT || self.positions.now(slot.folder).is_some())
    }

    pub fn is_folder(&self, node: NodeId) -> bool {
        self.tree.node(node).kind == Kind::Folder
    }

    pub fn children(&self, folder: NodeId) -> &[SlotId] {
        self.positions.children(folder)
    }

    pub fn first_path(&self, slot: SlotId) -> PathBuf {
        self.positions.first_path(self.tree, slot)
    }

    pub fn now_path(&self, slot: SlotId) -> PathBuf {
        self.positions.now_path(self.tree, slot)
    }

    pub fn differs(&self, slot: SlotId) -> bool {
        let slot = self.tree.slot(slot);
        slot.first != slot.now || slot.now.is_some_and(|node| self.tree.node(node).is_altered())
    }
}

fn note_folders_above(tree: &Tree, positions: &Positions, slot: SlotId, folders: &mut FxHashSet<NodeId>) {
    let mut next = Some(slot);
    while let Some(slot) = next.filter(|&slot| folders.insert(tree.slot(slot).folder)) {
        next = positions.first(tree.slot(slot).folder);
    }
}
