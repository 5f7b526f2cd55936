//! Widens the choice to the names that cannot go back without each other.

use git::layout::Part;
use record::replay::{NodeId, SlotId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Selection;
use crate::sqlite;

impl Selection<'_> {
    /// Both ends of a rename, a database with its logs, and all of a repository's state with its objects.
    pub(super) fn choose_what_belongs_together(&mut self) {
        let (mut repositories, other_names) = (FxHashSet::default(), self.names_of_replaced_files());
        let mut queue: Vec<_> = self.slots.iter().copied().filter(|&slot| self.is_chosen(slot)).collect();
        while let Some(id) = queue.pop() {
            let slot = self.tree.slot(id);
            let mut more = Vec::new();
            if slot.first != slot.now {
                more.extend(slot.first.into_iter().chain(slot.now).flat_map(|node| self.ends_of_move(node)));
            }
            more.extend(other_names.get(&id).into_iter().flatten());
            more.extend(sqlite::related_files(self.tree, id));
            if let Some((group, Part::State | Part::Top)) = self.membership(id)
                && self.group(group).is_repository
                && self.differs(id)
                && repositories.insert(group)
            {
                // A git folder that is gone needs its settings too.
                let is_gone = |slot| self.name_in_git_folder(slot).is_some_and(|(top, _)| !self.is_present(top));
                let belongs = |slot, (its, part)| its == group && (part != Part::Settings || is_gone(slot));
                more.extend(self.slots.iter().filter(|&&it| self.membership(it).is_some_and(|of| belongs(it, of))));
            }
            queue.extend(more.into_iter().filter(|slot| !std::mem::replace(&mut self.chosen[slot.index()], true)));
        }
    }

    /// For `--path`: ties together the old and the new name of a file that was renamed, and replaced before or after.
    fn names_of_replaced_files(&self) -> FxHashMap<SlotId, Vec<SlotId>> {
        let mut names: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (to, from) in self.tree.renames().filter(|_| self.is_by_path()) {
            let is_gone = |node| !self.is_folder(node) && self.positions.now(node).is_none();
            let is_new = |node| !self.tree.node(node).old;
            if self.tree.slot(from).first.is_some_and(is_gone) && self.tree.slot(to).now.is_some_and(is_new) {
                names.entry(from).or_default().push(to);
                names.entry(to).or_default().push(from);
            }
        }
        names
    }

    fn ends_of_move(&self, node: NodeId) -> Vec<SlotId> {
        let was_reassigned = |slot: &SlotId| self.tree.slot(*slot).first != self.tree.slot(*slot).now;
        let ends = [self.positions.first(node), self.positions.now(node)].map(|end| end.filter(was_reassigned));
        match (ends, self.files.get(&node)) {
            ([Some(_), Some(_)], Some(names)) => {
                names.first.iter().chain(&names.now).copied().filter(was_reassigned).collect()
            }
            ([Some(from), Some(to)], None) => vec![from, to],
            _ => Vec::new(),
        }
    }
}
