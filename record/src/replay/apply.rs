//! Applies to the tree a call that happened.
//!
//! What the call says it found overrides the tree, and a difference is put down to someone else. Files are compared by
//! kind, size, time and mode, not by inode: an undo in between gives a file a new one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use policy::{Kind, Op, Place};
use rustc_hash::FxHashMap;

use super::Marks;
use super::tree::{ForeignChange, NodeId, SlotId, Tree};
use crate::{Call, Closed, Detail, FileId, KeptHow, State, Text};

pub(super) struct Released {
    pub call: Call,
    pub journal: u32,
    /// Another call on the same name was under way, so what this one found may be stale.
    pub raced: bool,
    pub marks: Marks,
}

pub(super) struct Replay {
    pub tree: Tree,
    /// Only files with several names: no other can turn up under a name that is new to the tree.
    by_inode: FxHashMap<FileId, NodeId>,
    /// The folder that was looked up last, and its path. Forgotten when any folder loses its name.
    last_folder: Option<NodeId>,
    last_path: Vec<u8>,
}

impl FileId {
    /// Leaves out the device, whose number may change at a reboot.
    pub fn is_same_inode(self, other: Self) -> bool {
        self.1 == other.1 && (self.2 == other.2 || self.2 == 0 || other.2 == 0)
    }
}

impl State {
    /// Whether the two agree in all that a change of content or mode would move.
    pub fn looks_like(&self, other: &Self) -> bool {
        self.kind == other.kind
            && match self.kind {
                Kind::File => (self.size, self.mtime, self.mode) == (other.size, other.mtime, other.mode),
                Kind::Symlink => self.target == other.target || self.target.is_none() || other.target.is_none(),
                _ => self.mode == other.mode,
            }
    }

    /// Whether `later` can be this very file, with nobody but its recorded writer having touched it.
    pub fn leads_to(&self, later: &Self) -> bool {
        self.looks_like(later)
            || ((self.open || later.open) && self.kind == later.kind && self.id.is_same_inode(later.id))
    }
}

/// Resolved paths hold no dots, and a damaged one must not lead out of the tree.
fn is_name(component: &[u8]) -> bool {
    !matches!(component, b"" | b"." | b"..")
}

fn components(path: &[u8]) -> impl Iterator<Item = &OsStr> {
    path.split(|&byte| byte == b'/').filter(|name| is_name(name)).map(OsStr::from_bytes)
}

/// The path of the folder, and the last name.
fn split(mut path: &[u8]) -> Option<(&[u8], &OsStr)> {
    loop {
        let slash = memchr::memrchr(b'/', path)?;
        let (folder, name) = (&path[..slash], &path[slash + 1..]);
        if is_name(name) {
            return Some((folder, OsStr::from_bytes(name)));
        }
        path = folder;
    }
}

impl Replay {
    pub fn new() -> Self {
        Self { tree: Tree::new(), by_inode: FxHashMap::default(), last_folder: None, last_path: Vec::new() }
    }

    pub fn call(&mut self, released: &Released, after: Option<State>) {
        let call = &released.call;
        if self.link_from_store(released) {
            return;
        }
        let Some((slot, is_new)) = self.name(&call.path, call.place, released.marks.path, released) else { return };
        match (call.op, &call.to) {
            (Op::Create, _) => self.create(slot, is_new, after, released),
            (Op::Rename | Op::Link, Some(to)) => {
                if let Some(to) = self.name(to, call.to_place.or(call.place), released.marks.to, released) {
                    self.give_name((slot, is_new), to, after, released);
                }
            }
            (Op::Delete, _) => {
                let is_first_sight = is_new && call.before.as_ref().is_some_and(|before| self.is_lone(before));
                if let Some(node) = self.observe(slot, is_new, call.before.as_ref(), released) {
                    if !is_first_sight {
                        self.note_kept(node, call.before.as_ref(), released.journal);
                    }
                    self.set(slot, None, call);
                }
            }
            (Op::Write | Op::Chmod | Op::Chown, _) => {
                if let Some(node) = self.observe(slot, is_new, call.before.as_ref(), released) {
                    self.alter(node, after, released);
                }
            }
            _ => {}
        }
    }

    /// No other name leads to it. At a new name its state becomes a node's first, with all that was kept.
    fn is_lone(&self, state: &State) -> bool {
        state.kept.as_ref().is_none_or(|kept| kept.anchor.is_none()) && !self.by_inode.contains_key(&state.id)
    }

    /// Takes an undo's link from the store to a file that the tree knows. That name in the store is nobody's work.
    fn link_from_store(&mut self, released: &Released) -> bool {
        let call = &released.call;
        let (Op::Link, Some(Place::Guard), Some(before), Some(to)) = (call.op, call.place, &call.before, &call.to)
        else {
            return false;
        };
        let Some(&node) = self.by_inode.get(&before.id) else { return false };
        if let Some((slot, is_new)) = self.name(to, call.to_place, released.marks.to, released) {
            self.observe(slot, is_new, None, released);
            self.see(slot, node, before, released);
            self.set(slot, Some(node), call);
        }
        true
    }

    pub fn folder_time(&mut self, path: &Text, mtime: (i64, u32)) {
        let folder = self.folder(path.as_bytes(), None);
        self.see_folder_time(folder, mtime);
    }

    pub fn closed(&mut self, closed: &Closed) {
        let tree = &self.tree;
        let step = |folder, name| tree.slot(tree.child(folder, name)?).now;
        let by_path = split(closed.path.as_bytes()).and_then(|(folder, name)| {
            step(self.remembered(folder).or_else(|| components(folder).try_fold(NodeId::ROOT, step))?, name)
        });
        let is_it = |&node: &NodeId| tree.last_state(node).is_some_and(|last| last.id.is_same_inode(closed.after.id));
        if let Some(node) = by_path.filter(is_it).or_else(|| self.by_inode.get(&closed.after.id).copied()) {
            self.follow_writer(node, &closed.after);
            self.set_last(node, &closed.after);
            let node = self.tree.node_mut(node);
            (node.checksum, node.written) = (closed.crc32, node.written || closed.nameless);
        }
    }

    fn create(&mut self, slot: SlotId, is_new: bool, after: Option<State>, released: &Released) {
        let held = self.tree.slot(slot).now;
        let is_after = |node| self.tree.last_state(node).zip(after.as_ref()).is_some_and(|(a, b)| a.id == b.id);
        // Two threads can both be seen to create one file.
        let node = held.filter(|&held| released.raced && is_after(held)).unwrap_or_else(|| {
            self.observe(slot, is_new, None, released);
            let kind = match (&after, &released.call.detail) {
                (Some(after), _) => after.kind,
                (None, Some(Detail::Makes(kind))) => *kind,
                _ => Kind::File,
            };
            self.tree.add_node(kind, false)
        });
        if let Some(after) = &after {
            self.set_last(node, after);
        }
        self.set(slot, Some(node), &released.call);
    }

    /// A rename, an exchange or a link.
    fn give_name(&mut self, from: (SlotId, bool), to: (SlotId, bool), after: Option<State>, released: &Released) {
        let call = &released.call;
        let (source, target) = (self.tree.slot(from.0), self.tree.slot(to.0));
        let is_repeat = released.raced && source.now.is_none() && source.gone.is_some() && source.gone == target.now;
        if is_repeat || from.0 == to.0 {
            return;
        }
        let Some(node) = self.observe(from.0, from.1, call.before.as_ref(), released) else { return };
        let replaced = self.observe(to.0, to.1, call.replaced.as_ref(), released);
        if replaced == Some(node) || (call.op == Op::Link && self.tree.node(node).kind == Kind::Folder) {
            return;
        }
        self.set(to.0, Some(node), call);
        if call.op == Op::Link {
            self.by_inode.extend(call.before.iter().chain(&after).map(|state| (state.id, node)));
        } else if call.detail == Some(Detail::Exchange) {
            self.set(from.0, replaced, call);
        } else {
            self.set(from.0, None, call);
            self.tree.note_rename(from.0, to.0);
            if let Some(replaced) = replaced {
                self.note_kept(replaced, call.replaced.as_ref(), released.journal);
            }
        }
    }

    fn alter(&mut self, id: NodeId, after: Option<State>, released: &Released) {
        let call = &released.call;
        match (call.op, &call.detail) {
            (Op::Write, Some(Detail::Times)) => self.tree.node_mut(id).timed = true,
            (Op::Write, Some(Detail::Xattr)) => self.tree.node_mut(id).tagged = true,
            (Op::Chmod | Op::Chown, _) => self.tree.node_mut(id).attributed = true,
            _ => {
                self.note_kept(id, call.before.as_ref(), released.journal);
                let node = self.tree.node_mut(id);
                (node.written, node.checksum) = (true, None);
            }
        }
        if let Some(after) = after.or_else(|| Some(State { open: true, ..call.before.clone()? })) {
            self.set_last(id, &after);
            if after.kind == Kind::Folder && call.detail == Some(Detail::Times) {
                self.tree.folder_times.entry(id).or_default().exact = Some(after.mtime);
            }
        }
    }

    /// The slot of `path`, stamped with the call, and whether it is new to the tree.
    fn name(&mut self, path: &Text, place: Option<Place>, mark: bool, released: &Released) -> Option<(SlotId, bool)> {
        let (folder, name) = split(path.as_bytes())?;
        let folder = self.folder(folder, Some(released));
        let (id, is_new) = self.slot(folder, name);
        let slot = self.tree.slot_mut(id);
        slot.place = slot.place.or(place);
        slot.by_git &= released.call.git;
        slot.marked |= mark;
        slot.named = true;
        if released.journal == 0 {
            slot.seq = u32::try_from(released.call.seq).unwrap_or(u32::MAX);
        }
        Some((id, is_new))
    }

    fn slot(&mut self, folder: NodeId, name: &OsStr) -> (SlotId, bool) {
        self.tree.child(folder, name).map_or_else(|| (self.tree.add_slot(folder, name), true), |id| (id, false))
    }

    fn remembered(&self, folder: &[u8]) -> Option<NodeId> {
        self.last_folder.filter(|_| self.last_path == folder)
    }

    fn folder(&mut self, path: &[u8], released: Option<&Released>) -> NodeId {
        if let Some(folder) = self.remembered(path) {
            return folder;
        }
        let folder = components(path).fold(NodeId::ROOT, |folder, name| {
            let (slot, is_new) = self.slot(folder, name);
            match self.tree.slot(slot).now {
                Some(node) if self.tree.node(node).kind == Kind::Folder => node,
                _ => self.discover(slot, is_new, Kind::Folder, None, released),
            }
        });
        path.clone_into(&mut self.last_path);
        *self.last_folder.insert(folder)
    }

    /// The only way to change what stands at a name now. Gives what stood there.
    fn occupy(&mut self, slot: SlotId, node: Option<NodeId>) -> Option<NodeId> {
        let former = std::mem::replace(&mut self.tree.slot_mut(slot).now, node);
        if former != node && former.is_some_and(|former| self.tree.node(former).kind == Kind::Folder) {
            self.last_folder = None;
        }
        former
    }

    /// Puts into `slot` a node that no recorded call put there.
    fn discover(
        &mut self,
        id: SlotId,
        is_new: bool,
        kind: Kind,
        known: Option<NodeId>,
        by: Option<&Released>,
    ) -> NodeId {
        let is_old = |node| self.tree.node(node).old;
        let old = is_new && is_old(self.tree.slot(id).folder) && known.is_none_or(is_old);
        let node = known.unwrap_or_else(|| self.tree.add_node(kind, old));
        self.occupy(id, Some(node));
        if old {
            self.tree.slot_mut(id).first = Some(node);
        } else {
            by.into_iter().for_each(|released| self.note_foreign_change(id, Some(node), released));
            self.tree.node_mut(node).foreign |= known.is_none();
        }
        node
    }

    fn note_foreign_change(&mut self, slot: SlotId, found: Option<NodeId>, released: &Released) {
        let Released { call, journal, .. } = released;
        let name = Some(self.tree.name(slot));
        let path = call.to.as_ref().filter(|to| to.as_path().file_name() == name).unwrap_or(&call.path).clone();
        self.tree.foreign_changes.insert(slot, ForeignChange { journal: *journal, seq: call.seq, path, found });
    }

    /// Brings `slot` into line with what a call found there.
    fn observe(&mut self, id: SlotId, is_new: bool, seen: Option<&State>, released: &Released) -> Option<NodeId> {
        let slot = self.tree.slot(id);
        let Some(seen) = seen else {
            if slot.now.is_some() && slot.first.is_some() && !released.raced {
                self.note_foreign_change(id, None, released);
            }
            self.occupy(id, None);
            return None;
        };
        let last = |node| self.tree.last_state(node);
        let is_inode = |&node: &NodeId| last(node).is_some_and(|last| last.id.is_same_inode(seen.id));
        let fits = |&node: &NodeId| {
            self.tree.node(node).kind == seen.kind
                && last(node).is_none_or(|last| last.leads_to(seen) || last.id.is_same_inode(seen.id))
        };
        let lingering = slot.gone.filter(|gone| released.raced && seen.kind != Kind::Folder && is_inode(gone));
        let node = match slot.now.filter(fits).or(lingering) {
            Some(node) => node,
            None => {
                let known = self.by_inode.get(&seen.id).copied().filter(fits);
                self.discover(id, is_new, seen.kind, known, Some(released))
            }
        };
        self.occupy(id, Some(node));
        self.see(id, node, seen, released);
        Some(node)
    }

    fn see(&mut self, slot: SlotId, id: NodeId, seen: &State, released: &Released) {
        if seen.kind == Kind::Folder {
            self.see_folder_time(id, seen.mtime);
        }
        let Some(last) = self.tree.last_state(id) else {
            let packed = Some(self.tree.pack.put(seen, released.journal));
            let node = self.tree.node_mut(id);
            (node.first, node.last) = (packed.filter(|_| node.old), packed);
            return self.index(id, seen);
        };
        if !last.leads_to(seen) && !released.raced {
            self.tree.node_mut(id).foreign = true;
            self.note_foreign_change(slot, Some(id), released);
        }
        self.follow_writer(id, seen);
        if seen.xattrs.is_some() && !self.tree.node(id).tagged {
            self.revise_first(id, |first| first.xattrs.is_none(), |first| first.xattrs.clone_from(&seen.xattrs));
        }
        if (last.id, last.open) != (seen.id, seen.open) || !last.looks_like(seen) {
            self.set_last(id, seen);
        }
    }

    /// A file that was open for writing from the first goes on changing with no call, and counts as next seen.
    fn follow_writer(&mut self, id: NodeId, seen: &State) {
        let node = self.tree.node(id);
        if !node.written {
            let timed = node.timed;
            self.revise_first(
                id,
                |first| first.open,
                |first| (first.size, first.mtime) = (seen.size, if timed { first.mtime } else { seen.mtime }),
            );
        }
    }

    fn revise_first(&mut self, id: NodeId, is_due: impl FnOnce(&State) -> bool, revise: impl FnOnce(&mut State)) {
        let Some(packed) = self.tree.node(id).first else { return };
        let Some(mut first) = self.tree.pack.get(packed).filter(|first| is_due(&first.state)) else { return };
        self.tree.contents.entry(id).or_insert(packed);
        revise(&mut first.state);
        self.tree.node_mut(id).first = Some(self.tree.pack.put(&first.state, first.journal));
    }

    fn set_last(&mut self, id: NodeId, state: &State) {
        let node = self.tree.node(id);
        let spent = node.last.filter(|last| node.last != node.first && self.tree.contents.get(&id) != Some(last));
        let bare = State { xattrs: None, kept: None, unkept: None, target: state.target.clone(), ..*state };
        self.tree.node_mut(id).last = Some(self.tree.pack.put_over(&bare, 0, spent));
        self.index(id, state);
    }

    fn index(&mut self, id: NodeId, state: &State) {
        if state.links > 1 && state.kind != Kind::Folder {
            self.by_inode.insert(state.id, id);
        }
    }

    /// Takes what a destroying call kept. The first content counts, by a copy rather than a link if there is a choice.
    fn note_kept(&mut self, id: NodeId, state: Option<&State>, journal: u32) {
        let node = self.tree.node(id);
        let Some(state) = state.filter(|_| node.old) else { return };
        let is_first_content = !node.written;
        if let Some(anchor) = state.kept.as_ref().and_then(|kept| kept.anchor.clone()) {
            let anchors = self.tree.anchors.entry(id).or_default();
            if anchors.last() != Some(&(journal, anchor.clone())) {
                anchors.push((journal, anchor));
            }
        }
        let rank = |state: &State| match &state.kept {
            Some(kept) if kept.how != KeptHow::Link => 3,
            Some(_) => 2,
            None => u8::from(state.unkept.is_some()),
        };
        // Of two links the later is better: it shows the inode's times as they are by now.
        let is_better =
            |known: State| known != *state && (rank(state) > rank(&known) || rank(state) == 2 && rank(&known) == 2);
        if is_first_content && self.tree.first_content(id).is_some_and(|known| is_better(known.state)) {
            let packed = self.tree.pack.put(state, journal);
            self.tree.contents.insert(id, packed);
        }
    }

    fn set(&mut self, id: SlotId, node: Option<NodeId>, call: &Call) {
        let former = self.occupy(id, node);
        let slot = self.tree.slot_mut(id);
        slot.gone = former.or(slot.gone);
        let folder = slot.folder;
        let time = self.tree.folder_times.entry(folder).or_default();
        (time.exact, time.changed) = (None, Some(call.time.as_second()));
    }

    fn see_folder_time(&mut self, folder: NodeId, mtime: (i64, u32)) {
        let time = self.tree.folder_times.entry(folder).or_default();
        if time.changed.is_none() && time.first.is_none() {
            time.first = Some(mtime);
        }
        time.foreign = !time.explains(mtime);
        time.exact = Some(mtime);
    }
}
