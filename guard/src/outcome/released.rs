//! A call that has been released, and what the disk shows of it. No lock is held while the disk is looked at.

use std::path::PathBuf;
use std::sync::Arc;

use policy::{Kind, Place};
use record::replay::{Checker, Look, shows_on_disk};
use record::{Kept, KeptHow, State};
use rustix::fs::{Access, AtFlags};
use tracer::Stat;

use super::footprint::Footprint;
use crate::call::Judged;
use crate::caller::Receipt;
use crate::disk::{self, file_stat};
use crate::operation::OperationKind;
use crate::origins::{End, is_rebuilt};

pub struct Released {
    pub seq: u64,
    pub thread: i32,
    pub receipt: Arc<dyn Receipt>,
    pub footprint: Footprint,
    /// Of its path, and of the new name or else the path again.
    places: [Place; 2],
    /// The run made the file, or is about to.
    is_own: bool,
    /// A link made for this call alone, which must go again if the call fails.
    pub link: Option<(Kept, State)>,
}

/// What became of a call.
pub struct Finding {
    pub done: bool,
    /// The thread is known to have left it.
    pub returned: bool,
    /// Nothing shows whether it has run, and it is taken to be about to.
    pub is_in_flight: bool,
    /// What stands where the call leaves the file.
    pub now: Option<Stat>,
    /// The same for the journal, where that wants it. The store's links are still in its count.
    pub after: Option<State>,
    /// The files that it has brought out of a cache or a regenerable folder.
    pub brought_out: Vec<(PathBuf, Stat)>,
}

impl Released {
    pub fn new(Judged { caller, decision, line, .. }: Judged<'_>, footprint: Footprint) -> Self {
        let linked = |mut state: State| Some((state.kept.take().filter(|kept| kept.how == KeptHow::Link)?, state));
        Self {
            seq: line.seq,
            thread: caller.thread(),
            receipt: caller.receipt(),
            places: [decision.place, decision.to_place.unwrap_or(decision.place)],
            is_own: line.own || matches!(footprint.kind, OperationKind::Create(_)),
            link: line.before.into_iter().chain(line.replaced).find_map(linked),
            footprint,
        }
    }

    pub fn from(&self) -> End<'_> {
        let side = &self.footprint.from;
        End { path: &side.path, stat: side.stat.as_ref(), place: self.places[0] }
    }

    pub fn to(&self) -> Option<End<'_>> {
        let side = self.footprint.to.as_ref()?;
        Some(End { path: &side.path, stat: side.stat.as_ref(), place: self.places[1] })
    }

    /// Whether it leaves a file of the run's own in a cache or a regenerable folder, whose closing nobody watches for.
    pub fn leaves_unwatched(&self) -> bool {
        self.is_own && self.places.into_iter().all(is_rebuilt)
    }

    /// Out of turn, such a call could destroy a file that is not kept.
    pub fn destroys(&self) -> bool {
        use OperationKind::{Create, Delete, Rename, Write};
        matches!(self.footprint.kind, Delete | Rename { .. } | Create(_) | Write { truncates: true, .. })
    }

    /// `None` if it may have yet to run. `was_open`: its file had a writer already. `is_overdue`: the next call on its
    /// file is about to go ahead, so this is the last chance to see it.
    pub fn look(&self, mut returned: bool, was_open: bool, is_overdue: bool) -> Option<Finding> {
        use OperationKind::{Create, Delete, Link, Rename, Write};
        let Footprint { kind, from, .. } = &self.footprint;
        let (mut shows, mut now) = self.check_disk();
        // Another writer can change a file's times, so those alone do not show that a chmod, or a second open, has run.
        let is_conclusive = is_overdue
            || matches!(kind, Create(_) | Delete | Rename { .. } | Link)
            || (kind.changes_content() && from.stat.is_some() && !was_open);
        let mut is_in_flight = false;
        if !(returned || shows && is_conclusive) {
            returned = self.receipt.has_returned();
            if !returned && !matches!(kind, Write { truncates: false, .. }) {
                return None;
            }
            ((shows, now), is_in_flight) = (self.check_disk(), !returned);
        }
        let done = shows || (now.is_some() && self.may_be_done_unseen());
        let after = now.filter(|_| done && !matches!(kind, Delete | Rename { .. })).map(|now| self.state(&now));
        let brought_out = if done { self.brought_out(now) } else { Vec::new() };
        Some(Finding { done, returned, is_in_flight, now, after, brought_out })
    }

    fn state(&self, now: &Stat) -> State {
        disk::with_at(self.footprint.last_path(), |(folder, name)| {
            let mut state = State::from_stat(file_stat(now), folder, name);
            if matches!(self.footprint.kind, OperationKind::Xattr | OperationKind::Chmod { .. }) {
                state.xattrs = record::read_own_xattrs(folder, name).ok();
            }
            state
        })
    }

    fn brought_out(&self, now: Option<Stat>) -> Vec<(PathBuf, Stat)> {
        let Footprint { kind, from, to: Some(to), .. } = &self.footprint else { return Vec::new() };
        let moved = match self.places.map(is_rebuilt) {
            [true, false] => now.map(|now| (to.path.clone(), now)),
            [false, true] if *kind == (OperationKind::Rename { exchange: true }) => {
                to.stat.map(|swapped| (from.path.clone(), swapped))
            }
            _ => None,
        };
        let (mut ahead, mut files) = (Vec::from_iter(moved), Vec::new());
        while let Some((path, stat)) = ahead.pop() {
            match record::kind_of(stat.mode) {
                Kind::File => files.push((path, stat)),
                Kind::Folder => {
                    let inner = disk::entries_of(&path, usize::MAX).into_iter().map(|name| path.join(name));
                    ahead.extend(inner.filter_map(|path| Stat::of(&path).ok()?.map(|stat| (path, stat))));
                }
                _ => {}
            }
        }
        files
    }

    /// Whether the call's effect shows, and what stands where it leaves the file.
    fn check_disk(&self) -> (bool, Option<Stat>) {
        let Footprint { kind, from, .. } = &self.footprint;
        let look =
            |found: &std::io::Result<Option<Stat>>| Look::from(found.as_ref().map(|it| it.as_ref().map(file_stat)));
        let (found, before) = (Stat::of(self.footprint.last_path()), from.stat.as_ref().map(file_stat));
        let look_at_path = || look(&Stat::of(&from.path));
        let shows = shows_on_disk(kind.op(), before.as_ref(), look(&found), look_at_path, Checker::Guard);
        (shows == Some(true), found.ok().flatten())
    }

    /// Whether a call that left no sign may have succeeded all the same.
    fn may_be_done_unseen(&self) -> bool {
        match self.footprint.kind {
            OperationKind::Write { .. } => disk::with_at(&self.footprint.from.path, |(folder, name)| {
                rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty()).is_ok()
            }),
            // Before Linux 6.13 two changes within one clock tick leave the same ctime.
            OperationKind::Resize | OperationKind::Xattr | OperationKind::Chmod { acl: true, .. } => true,
            _ => false,
        }
    }
}
