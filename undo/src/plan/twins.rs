//! Finds another name of a deleted hard link, where the store holds no anchor to its inode.
//!
//! The tree is never scanned. What is tried is the names that earlier records show, and the file's own folder.

use std::path::Path;

use record::State;

use super::Planner;
use crate::disk::{Folder, Spot};

impl Planner<'_, '_> {
    /// A name that no replayed call touched, under which the file stands as it was `last` seen.
    pub(super) fn find_twin(&mut self, first: &State, last: &State, home: Folder) -> Option<(Spot, State)> {
        let recorded = self.layout.replayed.linked_names.get(&first.id).map_or(&[][..], Vec::as_slice);
        let by_record = recorded.iter().find_map(|path| self.present_spot(path).and_then(|at| self.as_twin(at, last)));
        by_record.or_else(|| self.neighbour(home, last).and_then(|at| self.as_twin(at, last)))
    }

    fn as_twin(&mut self, at: Spot, last: &State) -> Option<(Spot, State)> {
        let found = self.hands.look(&at).ok()?.filter(|found| found.id == last.id && last.leads_to(found))?;
        self.occupant(&at).is_none().then_some((at, found))
    }

    /// Where a path of the wanted tree is now, wherever its folders have been moved.
    fn present_spot(&mut self, path: &Path) -> Option<Spot> {
        let mut folder = Folder::ROOT;
        for name in path.parent()?.iter().skip(1) {
            folder = match folder.node().and_then(|node| self.tree.child(node, name)) {
                Some(slot) => Folder::Known(self.tree.slot(slot).first?),
                None => self.hands.folders.add(Spot { folder, name: name.into() }),
            };
        }
        Some(Spot { folder, name: path.file_name()?.into() })
    }

    fn neighbour(&mut self, folder: Folder, last: &State) -> Option<Spot> {
        if !self.listings.contains_key(&folder) {
            let at = self.hands.folders.spot(folder).filter(|_| !self.makers.contains_key(&folder));
            let names = at.and_then(|at| self.hands.list(&at).ok()).unwrap_or_default();
            let by_inode = |name| {
                let at = Spot { folder, name };
                Some((self.hands.look(&at).ok()??.id.1, at))
            };
            let files = names.into_iter().filter_map(by_inode).collect();
            self.listings.insert(folder, files);
        }
        self.listings.get(&folder)?.get(&last.id.1).cloned()
    }
}
