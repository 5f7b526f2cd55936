//! Finds the inode of a deleted hard link, if it lives on, unchanged, under names that no record shows.
//!
//! The store may hold a link to it, the anchor. Without one, as when the store is on another file system, the names that
//! earlier records show are tried, then the file's own folder, and then a limited part of the project. Folders that are
//! closed to their owner come last, since they must be opened for it.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::io;
use std::path::Path;

use policy::Kind;
use record::State;
use record::replay::{NodeId, Tree};
use rustc_hash::{FxHashMap, FxHashSet};

use super::wanted_file::Inode;
use crate::disk::{Disk, Folder, FolderEntry, Folders};
use crate::inspect::{DiskState, Inspector};
use crate::replay::Replayed;

/// The search of the project ends after this many names.
const MOST_SEARCHED: usize = 100_000;

#[derive(Default)]
pub(super) struct HardLinks {
    /// The names found so far, by device and inode number.
    names: FxHashMap<(u64, u64), Vec<FolderEntry>>,
    listed: FxHashSet<Folder>,
    /// The folders of the project that are yet to be listed, once its search has begun.
    ahead: Option<VecDeque<Folder>>,
    /// Those among them that are closed to their owner.
    closed: VecDeque<Folder>,
    /// Permissions have kept a preview out of some folder.
    is_partial: bool,
    searched: usize,
    /// The store's own links, by inode number. Counted on first need.
    in_store: OnceCell<FxHashMap<u64, u32>>,
}

pub(super) enum OtherNames {
    None,
    Found(Box<Inode>),
    NotFound,
    /// They may be where a preview cannot look.
    Hidden,
}

impl HardLinks {
    /// The records show `known_names` of the file `node`, one of which is to be in `folder`.
    pub fn find(
        &mut self,
        replayed: &Replayed,
        inspector: &mut Inspector,
        node: NodeId,
        known_names: usize,
        folder: Folder,
    ) -> OtherNames {
        let tree = &replayed.tree;
        let Some((first, last)) = tree.first_state(node).zip(tree.last_state(node)) else { return OtherNames::None };
        if first.links as usize <= known_names || tree.node(node).foreign {
            return OtherNames::None;
        }
        if let Some(names) = self.by_anchor(replayed, inspector.disk, node, &last) {
            return names;
        }
        let recorded = replayed.hard_links.get(&first.id).map_or(&[][..], Vec::as_slice);
        let by_record = recorded.iter().find_map(|path| {
            let at = present_entry(tree, &mut inspector.disk.folders, path)?;
            untouched_link(tree, inspector.disk, at, &last)
        });
        let found = by_record.or_else(|| self.search(replayed, inspector, folder, &last));
        match found {
            Some(inode) => OtherNames::Found(inode.into()),
            None if self.is_partial => OtherNames::Hidden,
            None => OtherNames::NotFound,
        }
    }

    /// `None` if the store has no link to the inode.
    fn by_anchor(&self, replayed: &Replayed, disk: &mut Disk, node: NodeId, last: &State) -> Option<OtherNames> {
        let look = |(journal, file): &(u32, String)| {
            let at = FolderEntry::of_anchor(replayed.runs.get(*journal as usize)?.kept_path(file)?);
            Some((disk.look(&at).ok()??, at)).filter(|(found, _)| found.id.is_same_inode(last.id))
        };
        let mut anchors: Vec<_> = replayed.tree.anchors(node).iter().filter_map(look).collect();
        let (count, (found, at)) = (anchors.len(), anchors.drain(..).next()?);
        // Later work may have deleted the other names. To repair the inode would then spoil what was kept of them.
        let in_store = || self.in_store.get_or_init(|| replayed.original_run.links_kept_since()).get(&found.id.1);
        Some(if found.links as usize <= count || in_store().is_some_and(|&kept| found.links <= kept) {
            OtherNames::None
        } else if last.leads_to(&found) {
            OtherNames::Found(Inode { at, state: DiskState::AsLeft(Some(found)) }.into())
        } else {
            OtherNames::NotFound
        })
    }

    fn search(&mut self, replayed: &Replayed, inspector: &mut Inspector, near: Folder, last: &State) -> Option<Inode> {
        let tree = &replayed.tree;
        let ahead = self.ahead.get_or_insert_with(|| {
            let inside = replayed.runs[0].start().base().as_path().join("any");
            present_entry(tree, &mut inspector.disk.folders, &inside).map(|at| at.folder).into_iter().collect()
        });
        ahead.push_front(near);
        let mut is_near = true;
        loop {
            let mut names = self.names.get(&(last.id.0, last.id.1)).into_iter().flatten();
            if let Some(inode) = names.find_map(|at| untouched_link(tree, inspector.disk, at.clone(), last)) {
                return Some(inode);
            }
            let may_go_on = std::mem::take(&mut is_near) || self.searched < MOST_SEARCHED;
            let folder = self.ahead.as_mut().filter(|_| may_go_on)?.pop_front().or_else(|| self.closed.pop_front())?;
            if self.listed.insert(folder) && !inspector.is_future(folder) {
                self.list(tree, inspector, folder, last.id.0);
            }
        }
    }

    fn list(&mut self, tree: &Tree, inspector: &mut Inspector, folder: Folder, device: u64) {
        let Some(entry) = inspector.disk.folders.entry(folder) else { return };
        let names = inspector.disk.list(&entry);
        let names = self.unless_failed(inspector, &entry, names).unwrap_or_default();
        self.searched += names.len();
        for at in names.into_iter().map(|name| FolderEntry { folder, name }) {
            let found = inspector.disk.look(&at);
            let Some(found) = self.unless_failed(inspector, &at, found).flatten() else { continue };
            if found.kind != Kind::Folder {
                self.names.entry((found.id.0, found.id.1)).or_default().push(at);
                continue;
            }
            let inner = match at.occupant(tree).filter(|&(_, node)| tree.node(node).kind == Kind::Folder) {
                Some((_, node)) => Folder::Known(node),
                None if found.id.0 == device => inspector.disk.folders.add(at),
                None => continue,
            };
            let is_closed = found.mode & 0o500 != 0o500;
            if is_closed { &mut self.closed } else { self.ahead.get_or_insert_default() }.push_back(inner);
        }
    }

    fn unless_failed<T>(&mut self, inspector: &mut Inspector, at: &FolderEntry, look: io::Result<T>) -> Option<T> {
        look.inspect_err(|error| self.is_partial |= inspector.is_hidden_from_preview(error, at)).ok()
    }
}

/// The inode at `at`, if no replayed call touched that name, and the file is as it was `last` seen.
fn untouched_link(tree: &Tree, disk: &mut Disk, at: FolderEntry, last: &State) -> Option<Inode> {
    let found = disk.look(&at).ok()?.filter(|found| found.id == last.id && last.leads_to(found))?;
    let state = if last.open { DiskState::Unsure(found) } else { DiskState::AsLeft(Some(found)) };
    at.occupant(tree).is_none().then_some(Inode { at, state })
}

/// Where a path of the wanted tree is now, wherever its folders have been moved.
fn present_entry(tree: &Tree, folders: &mut Folders, path: &Path) -> Option<FolderEntry> {
    let mut folder = Folder::ROOT;
    for name in path.parent()?.iter().skip(1) {
        folder = match folder.node().and_then(|node| tree.child(node, name)) {
            Some(slot) => Folder::Known(tree.slot(slot).first?),
            None => folders.add(FolderEntry { folder, name: name.into() }),
        };
    }
    Some(FolderEntry { folder, name: path.file_name()?.into() })
}
