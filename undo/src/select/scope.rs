//! Whether the options and the defaults cover a name.

use std::path::Path;

use policy::{Kind, Place};
use record::replay::SlotId;

use super::Selection;

impl Selection<'_> {
    /// For a file that may be in neither tree.
    pub fn is_in_scope(&self, slot: SlotId, path: &Path) -> bool {
        self.is_covered(slot, self.is_named(path, false))
    }

    pub(super) fn is_covered(&self, id: SlotId, is_named: bool) -> bool {
        let slot = self.tree.slot(id);
        let by_default = match slot.place {
            _ if self.replayed.is_redo() => true,
            // An agent that is still running may count on the temp folders that it made during a turn.
            Some(Place::Temp) if self.scope.calls.is_some() && self.replayed.ended.is_none() => slot.first.is_some(),
            Some(Place::AgentState) => slot.first.is_some() && self.was_destroyed_state(id),
            place => place != Some(Place::Cache),
        };
        let is_in_window = self.scope.calls.is_none() || slot.marked;
        // The policy counts any write to a pipe or a socket, even of its time, as one to a device.
        let is_stream =
            slot.first.or(slot.now).is_some_and(|node| matches!(self.tree.node(node).kind, Kind::Fifo | Kind::Socket));
        is_in_window
            && (slot.place != Some(Place::Device) || is_stream)
            && if self.scope.paths.is_some() { is_named } else { by_default }
    }

    /// A folder that was moved and then removed has no present path, so all that it held counts with it.
    fn was_destroyed_state(&self, slot: SlotId) -> bool {
        let folder_of = |&slot: &SlotId| self.positions.first(self.tree.slot(slot).folder);
        let is_gone =
            |&slot: &SlotId| self.tree.slot(slot).first.is_some_and(|node| self.positions.now(node).is_none());
        let gone_folders = std::iter::successors(folder_of(&slot), folder_of).take_while(is_gone);
        [slot].into_iter().chain(gone_folders).any(|slot| self.is_among(slot, &self.replayed.authors.destroyed_state))
    }
}
