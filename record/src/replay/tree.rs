//! Two trees in one: what stood at each name at first, and what stands there now.
//!
//! A *node* is a file or folder with an identity; a *slot* is a name in a folder node. A folder that is renamed takes
//! its slots along, the names of a hard-linked file hold one node, and whatever no call has named is simply absent.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use hashbrown::HashTable;
use policy::{Kind, Place};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::packing::{Pack, Packed, Version};
use crate::{State, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(NonZeroU32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SlotId(NonZeroU32);

fn number(index: usize) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(u32::try_from(index).unwrap_or(u32::MAX))
}

impl NodeId {
    pub const ROOT: Self = Self(NonZeroU32::MIN);

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl SlotId {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    /// It was there at first. Otherwise a call made it, or someone else brought it.
    pub old: bool,
    /// Someone else changed or brought it between two calls.
    pub foreign: bool,
    /// It was opened for writing, or cut.
    pub written: bool,
    /// Its times were set, so that they prove nothing about its content.
    pub timed: bool,
    /// Its mode, ACL or owner was set.
    pub attributed: bool,
    /// An extended attribute was set or removed.
    pub tagged: bool,
    pub(super) first: Option<Packed>,
    pub(super) last: Option<Packed>,
    pub(super) checksum: Option<u32>,
}

impl Node {
    /// Whether a call changed the file or folder itself, rather than its names.
    pub fn is_altered(&self) -> bool {
        self.written || self.timed || self.attributed || self.tagged
    }
}

#[derive(Debug)]
pub struct Slot {
    pub folder: NodeId,
    pub first: Option<NodeId>,
    pub now: Option<NodeId>,
    /// Absent for a folder that calls only passed through.
    pub place: Option<Place>,
    /// Every call on it was git's.
    pub by_git: bool,
    pub marked: bool,
    /// A call has named it.
    pub named: bool,
    /// The last call that named it.
    pub seq: u32,
    /// The node that left it last, which a racing call may still have seen here.
    pub(super) gone: Option<NodeId>,
    name: Packed,
}

/// What is known of a folder's modification time, which every change of its entries moves.
#[derive(Clone, Copy, Debug, Default)]
pub struct FolderTime {
    pub first: Option<(i64, u32)>,
    /// Known until the next change of an entry.
    pub(super) exact: Option<(i64, u32)>,
    /// The second of the last call that changed an entry.
    pub(super) changed: Option<i64>,
    pub(super) foreign: bool,
}

impl FolderTime {
    /// Whether the recorded calls alone can have left the folder with this time.
    pub fn explains(&self, mtime: (i64, u32)) -> bool {
        const SLACK_SECONDS: i64 = 2;
        let is_soon_after = |changed: i64| mtime.0 <= changed.saturating_add(SLACK_SECONDS);
        !self.foreign && self.exact.map_or(self.changed.is_none_or(is_soon_after), |exact| exact == mtime)
    }
}

pub struct Tree {
    nodes: Vec<Node>,
    slots: Vec<Slot>,
    by_name: HashTable<SlotId>,
    pub(super) pack: Pack,
    /// Where a node's first content was kept by a later call than the one that showed its first state.
    pub(super) contents: FxHashMap<NodeId, Packed>,
    /// For a file with several names: the store's links to its inode, as journal and kept file.
    pub(super) anchors: FxHashMap<NodeId, Vec<(u32, String)>>,
    pub(super) folder_times: FxHashMap<NodeId, FolderTime>,
    pub(super) foreign_changes: FxHashMap<SlotId, ForeignChange>,
    renamed_from: FxHashMap<SlotId, SlotId>,
}

/// A call found at a name something other than what the calls before it had left.
#[derive(Clone, Debug)]
pub struct ForeignChange {
    pub journal: u32,
    pub seq: u64,
    pub path: Text,
    /// What it found; `None` if the name was gone.
    pub found: Option<NodeId>,
}

fn hash(folder: NodeId, name: &[u8]) -> u64 {
    FxBuildHasher.hash_one((folder, name))
}

impl Tree {
    pub(super) fn new() -> Self {
        let mut tree = Self {
            nodes: Vec::new(),
            slots: Vec::new(),
            by_name: HashTable::new(),
            pack: Pack::new(),
            contents: FxHashMap::default(),
            anchors: FxHashMap::default(),
            folder_times: FxHashMap::default(),
            foreign_changes: FxHashMap::default(),
            renamed_from: FxHashMap::default(),
        };
        tree.add_node(Kind::Folder, true);
        tree
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    #[inline]
    pub fn slot(&self, id: SlotId) -> &Slot {
        &self.slots[id.index()]
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn slot_ids(&self) -> impl ExactSizeIterator<Item = SlotId> + use<> {
        (0..self.slots.len()).map(|index| SlotId(number(index)))
    }

    #[inline]
    pub fn name(&self, id: SlotId) -> &OsStr {
        OsStr::from_bytes(self.pack.bytes(self.slot(id).name))
    }

    pub fn child(&self, folder: NodeId, name: &OsStr) -> Option<SlotId> {
        let is_it = |&id: &SlotId| self.slot(id).folder == folder && self.name(id) == name;
        self.by_name.find(hash(folder, name.as_bytes()), is_it).copied()
    }

    /// What the first call on an old node found.
    pub fn first_state(&self, id: NodeId) -> Option<State> {
        Some(self.pack.get(self.node(id).first?)?.state)
    }

    /// What the last call on it left. With `open` set, it may have been written to since.
    pub fn last_state(&self, id: NodeId) -> Option<State> {
        Some(self.pack.get(self.node(id).last?)?.state)
    }

    /// The CRC-32 of the content that the last write left, if the file is small and was seen closed.
    pub fn last_checksum(&self, id: NodeId) -> Option<u32> {
        self.node(id).checksum
    }

    /// An old file's first content, as the call that destroyed it found and kept it.
    pub fn first_content(&self, id: NodeId) -> Option<Version> {
        self.pack.get(self.contents.get(&id).copied().or(self.node(id).first)?)
    }

    /// The store's links to the inode of a file that had several names, each with its journal.
    pub fn anchors(&self, id: NodeId) -> &[(u32, String)] {
        self.anchors.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn folder_time(&self, id: NodeId) -> Option<FolderTime> {
        self.folder_times.get(&id).copied()
    }

    /// The last time that someone else came between two calls on this name.
    pub fn foreign_change(&self, id: SlotId) -> Option<&ForeignChange> {
        self.foreign_changes.get(&id)
    }

    pub fn foreign_changes(&self) -> impl Iterator<Item = (SlotId, &ForeignChange)> {
        self.foreign_changes.iter().map(|(&slot, foreign_change)| (slot, foreign_change))
    }

    /// Each name that renames have led to, with the old name that they began at. The file may have been replaced on
    /// the way, as by an editor that saves it.
    pub fn renames(&self) -> impl Iterator<Item = (SlotId, SlotId)> {
        self.renamed_from.iter().map(|(&to, &from)| (to, from))
    }

    /// Makes `state` the one that an old node is to get back. Its kept content stays as it is.
    pub fn replace_first_state(&mut self, id: NodeId, state: &State) {
        if let Some(first) = self.node(id).first {
            self.contents.entry(id).or_insert(first);
            self.node_mut(id).first = Some(self.pack.put(state, 0));
        }
    }

    /// Counts `state` as the one in which the calls left the node.
    pub fn replace_last_state(&mut self, id: NodeId, state: &State) {
        let last = Some(self.pack.put(state, 0));
        let node = self.node_mut(id);
        (node.last, node.checksum) = (last, None);
    }

    /// Frees what only [`Self::child`] needs.
    pub(super) fn drop_name_index(&mut self) {
        self.by_name = HashTable::new();
    }

    pub(super) fn note_rename(&mut self, from: SlotId, to: SlotId) {
        let origin = self.renamed_from.remove(&from).or(self.slot(from).first.map(|_| from));
        self.renamed_from.extend(origin.map(|origin| (to, origin)));
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }

    pub(super) fn slot_mut(&mut self, id: SlotId) -> &mut Slot {
        &mut self.slots[id.index()]
    }

    pub(super) fn add_node(&mut self, kind: Kind, old: bool) -> NodeId {
        let (foreign, written, timed, attributed, tagged, first, last, checksum) = Default::default();
        self.nodes.push(Node { kind, old, foreign, written, timed, attributed, tagged, first, last, checksum });
        NodeId(number(self.nodes.len() - 1))
    }

    pub(super) fn add_slot(&mut self, folder: NodeId, name: &OsStr) -> SlotId {
        let id = SlotId(number(self.slots.len()));
        let (first, now, gone, place, marked, named, seq) = Default::default();
        let packed = self.pack.put_bytes(name.as_bytes());
        self.slots.push(Slot { folder, first, now, gone, place, by_git: true, marked, named, seq, name: packed });
        let Self { slots, pack, by_name, .. } = self;
        let rehash = |id: &SlotId| hash(slots[id.index()].folder, pack.bytes(slots[id.index()].name));
        by_name.insert_unique(hash(folder, name.as_bytes()), id, rehash);
        id
    }
}

/// Each folder's slots in order, and where each node lies in the two trees.
pub struct Positions {
    /// By folder, then by name.
    sorted: Vec<SlotId>,
    /// Each folder's part of `sorted`.
    ranges: FxHashMap<NodeId, Range<usize>>,
    first: Vec<Option<SlotId>>,
    now: Vec<Option<SlotId>>,
}

impl Positions {
    pub fn of(tree: &Tree) -> Self {
        let mut sorted: Vec<_> = tree.slot_ids().collect();
        // Slots come in long stretches of one folder, which a merge sort takes whole.
        sorted.sort_by_key(|&id| tree.slot(id).folder);
        let (mut ranges, mut start) = (FxHashMap::default(), 0);
        for slots in sorted.chunk_by_mut(|&one, &other| tree.slot(one).folder == tree.slot(other).folder) {
            slots.sort_by_cached_key(|&id| tree.name(id));
            ranges.insert(tree.slot(slots[0]).folder, start..start + slots.len());
            start += slots.len();
        }
        let mut positions = Self { sorted, ranges, first: Vec::new(), now: Vec::new() };
        positions.first = positions.locate(tree, |slot| slot.first);
        positions.now = positions.locate(tree, |slot| slot.now);
        positions
    }

    /// Of several names, one that changed hands wins, so that a rename shows as one.
    fn locate(&self, tree: &Tree, holds: impl Fn(&Slot) -> Option<NodeId>) -> Vec<Option<SlotId>> {
        let mut found = vec![None; tree.node_count()];
        let mut folders = vec![NodeId::ROOT];
        while let Some(folder) = folders.pop() {
            for &id in self.children(folder) {
                let slot = tree.slot(id);
                let Some(node) = holds(slot) else { continue };
                let (is_folder, known) = (tree.node(node).kind == Kind::Folder, &mut found[node.index()]);
                if known.is_none() && is_folder {
                    folders.push(node);
                }
                if known.is_none() || (!is_folder && slot.first != slot.now) {
                    *known = Some(id);
                }
            }
        }
        found
    }

    pub fn children(&self, folder: NodeId) -> &[SlotId] {
        self.ranges.get(&folder).map_or(&[], |range| &self.sorted[range.clone()])
    }

    /// A name that the node had at first.
    pub fn first(&self, node: NodeId) -> Option<SlotId> {
        self.first[node.index()]
    }

    /// A name that the node has now.
    pub fn now(&self, node: NodeId) -> Option<SlotId> {
        self.now[node.index()]
    }

    /// The slot's path at first, or where it is now if its folder is newer than that.
    pub fn first_path(&self, tree: &Tree, slot: SlotId) -> PathBuf {
        path_by(tree, slot, |folder| self.first(folder).or(self.now(folder)))
    }

    /// The slot's path now, or at first if its folder is gone.
    pub fn now_path(&self, tree: &Tree, slot: SlotId) -> PathBuf {
        match self.now(tree.slot(slot).folder) {
            Some(_) => path_by(tree, slot, |folder| self.now(folder)),
            None => self.first_path(tree, slot),
        }
    }
}

fn path_by(tree: &Tree, slot: SlotId, locate: impl Fn(NodeId) -> Option<SlotId>) -> PathBuf {
    let upward: Vec<_> = std::iter::successors(Some(slot), |&slot| locate(tree.slot(slot).folder)).collect();
    std::iter::once(OsStr::new("/")).chain(upward.into_iter().rev().map(|slot| tree.name(slot))).collect()
}
