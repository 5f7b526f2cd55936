//! The difference between the two trees, path by path: both are walked side by side, in the order of their names.

use std::collections::VecDeque;
use std::path::PathBuf;

use policy::{Kind, Place};
use schemars::JsonSchema;
use serde::Serialize;

use super::tree::{NodeId, Positions, SlotId, Tree};
use crate::{State, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Created,
    Deleted,
    Modified,
    Emptied,
    Renamed,
    /// The permission bits or the owner, and nothing else.
    Mode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: Text,
    pub change: ChangeKind,
    /// The former path, for `Renamed`. What a renamed folder holds is not listed for that alone.
    pub from: Option<Text>,
    pub kind: Kind,
    pub place: Place,
    /// Every call on the path was git's.
    pub by_git: bool,
    /// Someone else changed it between two calls, so the difference is not the run's alone.
    pub foreign: bool,
    /// The last call on the path.
    pub seq: u64,
    /// With the content as it was kept.
    pub before: Option<State>,
    pub after: Option<State>,
}

/// One path's slot in the first tree and in the last.
type Pair = (Option<SlotId>, Option<SlotId>);

/// A path that is a folder in either tree, and how far its slots in each have been read.
struct Level {
    folders: [Option<NodeId>; 2],
    read: [usize; 2],
}

pub(super) struct Changes {
    tree: Tree,
    positions: Positions,
    levels: Vec<Level>,
    path: PathBuf,
    ready: VecDeque<Change>,
}

impl Iterator for Changes {
    type Item = Change;

    fn next(&mut self) -> Option<Change> {
        while self.ready.is_empty() && !self.levels.is_empty() {
            match self.next_pair() {
                Some(pair) => self.visit(pair),
                None => {
                    self.levels.pop();
                    self.path.pop();
                }
            }
        }
        self.ready.pop_front()
    }
}

impl Changes {
    pub(super) fn new(mut tree: Tree) -> Self {
        tree.drop_name_index();
        let levels = vec![Level { folders: [Some(NodeId::ROOT); 2], read: [0; 2] }];
        Self { positions: Positions::of(&tree), tree, levels, path: "/".into(), ready: VecDeque::new() }
    }

    fn next_pair(&mut self) -> Option<Pair> {
        let level = self.levels.last_mut()?;
        let head = |side: usize| self.positions.children(level.folders[side]?).get(level.read[side]).copied();
        let heads = if level.folders[0] == level.folders[1] { [head(0); 2] } else { [head(0), head(1)] };
        let (first, now) = match heads {
            [None, None] => return None,
            [Some(first), Some(now)] if first != now => {
                let order = self.tree.name(first).cmp(self.tree.name(now));
                (order.is_le().then_some(first), order.is_ge().then_some(now))
            }
            [first, now] => (first, now),
        };
        level.read[0] += usize::from(first.is_some());
        level.read[1] += usize::from(now.is_some());
        Some((first, now))
    }

    fn visit(&mut self, (first_slot, now_slot): Pair) {
        let Some(either) = now_slot.or(first_slot) else { return };
        self.path.push(self.tree.name(either));
        let first = first_slot.and_then(|slot| Some((slot, self.tree.slot(slot).first?)));
        let now = now_slot.and_then(|slot| Some((slot, self.tree.slot(slot).now?)));
        self.compare(first, now);
        let folders = [first, now].map(|held| held.map(|(_, node)| node).filter(|&node| self.is_folder(node)));
        if folders == [None; 2] {
            self.path.pop();
        } else {
            self.levels.push(Level { folders, read: [0; 2] });
        }
    }

    fn compare(&mut self, first: Option<(SlotId, NodeId)>, now: Option<(SlotId, NodeId)>) {
        let stays = |slot: SlotId| self.tree.slot(slot).first == self.tree.slot(slot).now;
        let lost = first.filter(|&(slot, node)| !stays(slot) && self.moved(node).is_none_or(|(from, _)| from != slot));
        let Some((slot, node)) = now else {
            return lost.into_iter().for_each(|(slot, node)| self.push(ChangeKind::Deleted, slot, Some(node), None));
        };
        let moved_from = self.moved(node).filter(|&(_, to)| to == slot).map(|(from, _)| from);
        let is_arrival = moved_from.is_none() && !stays(slot);
        let former_path = moved_from.map(|from| self.positions.first_path(&self.tree, from));
        if let Some(former_path) = former_path.filter(|former| *former != self.path) {
            self.push(ChangeKind::Renamed, slot, Some(node), Some(node));
            if let Some(renamed) = self.ready.back_mut() {
                renamed.from = Some(former_path.into());
            }
        }
        match lost {
            Some((_, old)) if self.is_folder(old) == self.is_folder(node) => self.push_difference(slot, old, node),
            _ => {
                if let Some((slot, old)) = lost {
                    self.push(ChangeKind::Deleted, slot, Some(old), None);
                }
                if !is_arrival {
                    self.push_difference(slot, node, node);
                } else if self.tree.slot(slot).named {
                    self.push(ChangeKind::Created, slot, None, Some(node));
                }
            }
        }
    }

    /// The name that an old node left, and the one that it took.
    fn moved(&self, node: NodeId) -> Option<(SlotId, SlotId)> {
        let (from, to) = (self.positions.first(node)?, self.positions.now(node)?);
        (self.tree.slot(from).now != Some(node) && self.tree.slot(to).first != Some(node)).then_some((from, to))
    }

    fn is_folder(&self, node: NodeId) -> bool {
        self.tree.node(node).kind == Kind::Folder
    }

    fn push_difference(&mut self, slot: SlotId, old: NodeId, new: NodeId) {
        let node = self.tree.node(new);
        if old == new && !node.is_altered() {
            return;
        }
        let (before, after) = (self.tree.first_state(old), self.tree.last_state(new));
        let Some((before, after)) = before.zip(after) else { return };
        let moved_on = (before.size, before.mtime) != (after.size, after.mtime);
        let rewritten = node.written && (node.timed || after.open);
        let change = if node.kind != Kind::Folder && (old != new || moved_on || rewritten) {
            let emptied = after.kind == Kind::File && after.size == 0 && before.size > 0 && !after.open;
            if emptied { ChangeKind::Emptied } else { ChangeKind::Modified }
        } else if (before.mode, before.uid, before.gid) != (after.mode, after.uid, after.gid) {
            ChangeKind::Mode
        } else {
            return;
        };
        self.push(change, slot, Some(old), Some(new));
    }

    fn push(&mut self, change: ChangeKind, slot: SlotId, old: Option<NodeId>, new: Option<NodeId>) {
        let foreign = self.tree.foreign_change(slot).is_some() || new.is_some_and(|new| self.tree.node(new).foreign);
        let (tree, slot) = (&self.tree, self.tree.slot(slot));
        let before = old.and_then(|old| {
            let content = tree.first_content(old)?.state;
            if !tree.contents.contains_key(&old) {
                return Some(content);
            }
            let first = tree.first_state(old)?;
            // A kept link is checked against the time that it had when it was made.
            let mtime = if content.kept.as_ref().is_some_and(|kept| kept.crc32.is_none()) {
                content.mtime
            } else {
                first.mtime
            };
            Some(State { kept: content.kept, unkept: content.unkept, mtime, ..first })
        });
        self.ready.push_back(Change {
            path: self.path.clone().into(),
            change,
            from: None,
            kind: new.or(old).map_or(Kind::File, |node| tree.node(node).kind),
            place: slot.place.unwrap_or(Place::Elsewhere),
            by_git: slot.by_git && slot.named,
            foreign,
            seq: slot.seq.into(),
            before,
            after: new.and_then(|new| tree.last_state(new)),
        });
    }
}
