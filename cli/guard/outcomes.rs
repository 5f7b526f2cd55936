//! Learns from the disk whether a released call happened.
//!
//! A call stays in flight until its effect shows or its thread is known to have left it. It is settled before that
//! thread's next change, before any other call on a related path, or else by the clock.

use std::path::{Path, PathBuf};
use std::time::Duration;

use policy::{Kind, Place};
use record::{Entry, Kept, Outcome, State};
use rustix::fs::{Access, AtFlags};
use rustix::io::Errno;
use tracer::{Receipt, Stat};

use super::disk::{self, is_within, kind_of, same_inode};
use super::engine::Engine;
use super::intent::{Deed, Intent, Spot};
use super::keeping::Harm;
use super::origins::End;

pub struct Flight {
    pub seq: u64,
    pub thread: i32,
    pub receipt: Receipt,
    pub deed: Deed,
    pub from: Side,
    pub to: Option<Side>,
    /// A link made for this call alone, which must go again if the call fails.
    pub link: Option<(Kept, State)>,
    /// Others have waited for it long enough: it has most likely failed, and its thread is busy elsewhere.
    pub is_overdue: bool,
}

pub struct Side {
    pub path: PathBuf,
    pub stat: Option<Stat>,
    pub place: Place,
}

impl Side {
    pub fn end(&self) -> End<'_> {
        End { path: &self.path, stat: self.stat.as_ref(), place: self.place }
    }
}

/// What the disk says of a call.
struct Sign {
    shows: bool,
    now: Option<Stat>,
}

fn look(path: &Path) -> Option<Stat> {
    Stat::of(path).ok().flatten()
}

impl Flight {
    fn bears_on(&self, intent: &Intent) -> bool {
        std::iter::once(&self.from).chain(&self.to).any(|side| {
            intent.spots().any(|spot| {
                is_within(&spot.path, &side.path)
                    || is_within(&side.path, &spot.path)
                    || side.stat.zip(spot.stat).is_some_and(|(a, b)| same_inode(&a, &b))
            })
        })
    }

    /// How long a call on the same path waits for it. Out of turn, some would destroy a file that is not kept.
    fn patience(&self) -> Duration {
        Duration::from_millis(match self.deed {
            Deed::Delete | Deed::Rename { .. } | Deed::Create(_) | Deed::Write { truncates: true, .. } => 2000,
            _ => 100,
        })
    }

    /// Where the file is once the call is done.
    fn last_path(&self) -> &Path {
        &self.to.as_ref().unwrap_or(&self.from).path
    }

    fn sign(&self) -> Sign {
        let found = Stat::of(self.last_path());
        let now = found.as_ref().ok().copied().flatten();
        let is_same = now.zip(self.from.stat).is_some_and(|(now, before)| same_inode(&now, &before));
        let shows = match self.deed {
            Deed::Create(_) | Deed::Link => now.is_some(),
            Deed::Delete => found.is_ok() && !is_same,
            // A copy-up on overlayfs can give the file a new inode.
            Deed::Rename { .. } => is_same || (now.is_some() && matches!(Stat::of(&self.from.path), Ok(None))),
            _ => now.zip(self.from.stat).is_some_and(|(now, was)| {
                (now.ctime, now.mtime, now.size, now.mode, now.uid, now.gid)
                    != (was.ctime, was.mtime, was.size, was.mode, was.uid, was.gid)
            }),
        };
        Sign { shows, now }
    }

    /// Whether a call that left no sign may have succeeded all the same.
    fn may_be_done_unseen(&self) -> bool {
        match self.deed {
            Deed::Write { .. } => disk::with_at(&self.from.path, |(folder, name)| {
                rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty()).is_ok()
            }),
            // Before Linux 6.13 two changes within one clock tick leave the same ctime.
            Deed::Resize | Deed::Xattr | Deed::Chmod { acl: true, .. } => true,
            _ => false,
        }
    }
}

/// What became of the calls in flight that bear on a new one.
pub enum Related {
    None,
    /// They are settled now, so the new call's paths may have been resolved too early.
    Settled,
    /// This one has yet to run.
    Running {
        seq: u64,
        patience: Duration,
    },
}

impl Engine {
    /// `thread` has made another call, so its last one is over.
    pub fn settle_thread(&mut self, thread: i32) {
        self.writers.thread_moved_on(thread);
        while let Some(index) = self.flights.iter().position(|flight| flight.thread == thread) {
            self.try_settle(index, true);
        }
    }

    pub fn settle_related(&mut self, intent: &Intent) -> Related {
        let in_flight = self.flights.len();
        self.settle_where(|flight| flight.bears_on(intent), false);
        match self.flights.iter().find(|flight| !flight.is_overdue && flight.bears_on(intent)) {
            Some(flight) => Related::Running { seq: flight.seq, patience: flight.patience() },
            None if self.flights.len() < in_flight => Related::Settled,
            None => Related::None,
        }
    }

    /// `over`: no traced process is left, so every call has returned.
    pub fn settle_where(&mut self, chosen: impl Fn(&Flight) -> bool, over: bool) {
        let mut index = 0;
        while let Some(flight) = self.flights.get(index) {
            if !(chosen(flight) && self.try_settle(index, over)) {
                index += 1;
            }
        }
    }

    fn try_settle(&mut self, index: usize, mut returned: bool) -> bool {
        let flight = &self.flights[index];
        let mut sign = flight.sign();
        // Another writer can change a file's times, so those alone do not show that a chmod, or a second open, has run.
        let conclusive = matches!(flight.deed, Deed::Create(_) | Deed::Delete | Deed::Rename { .. } | Deed::Link)
            || (flight.deed.changes_content() && flight.from.stat.is_some_and(|stat| !self.writers.is_open(&stat)));
        if !(returned || sign.shows && conclusive) {
            returned = flight.receipt.has_returned();
            if !returned && !matches!(flight.deed, Deed::Write { truncates: false, .. }) {
                return false;
            }
            sign = flight.sign();
        }
        let flight = self.flights.remove(index);
        let done = sign.shows || (sign.now.is_some() && flight.may_be_done_unseen());
        let after = if done { self.learn(&flight, sign.now, returned) } else { None };
        if let Some((kept, state)) = flight.link.as_ref().filter(|_| !done) {
            self.keeping.discard(kept, state);
        }
        self.recorder.push(&Entry::Outcome(Outcome { seq: flight.seq, done, after }));
        true
    }

    /// Brings origins and open files up to date with a call that happened. Returns what it left.
    fn learn(&mut self, flight: &Flight, now: Option<Stat>, returned: bool) -> Option<State> {
        let from = &flight.from;
        match (&flight.deed, &flight.to) {
            (Deed::Delete, _) => {
                let last_name = from.stat.is_some_and(|stat| self.is_last_name(&stat));
                self.judge.origins_mut().deleted(&from.end(), last_name);
                self.writers.forget(&from.path, from.stat.as_ref());
                return None;
            }
            (&Deed::Rename { exchange }, Some(to)) => {
                let moved = End { stat: now.as_ref(), ..from.end() };
                self.judge.origins_mut().renamed(&moved, &to.end(), exchange);
                if !exchange {
                    self.writers.forget(&to.path, to.stat.as_ref());
                }
                let swapped = to.stat.filter(|_| exchange).map(|stat| (&*to.path, stat, &*from.path));
                self.writers.renamed(from.stat.map(|stat| (&*from.path, stat, &*to.path)).into_iter().chain(swapped));
                return None;
            }
            (Deed::Link, Some(to)) => {
                self.judge.origins_mut().linked(&from.end(), &to.end());
                self.writers.linked(&now?, &to.path);
            }
            (Deed::Create(_), _) => self.judge.origins_mut().created(&from.path, &now?),
            _ => {}
        }
        let now = now.or_else(|| look(flight.last_path()))?;
        if kind_of(now.mode) == Kind::File && (flight.deed.changes_content() || matches!(flight.deed, Deed::Create(_)))
        {
            let unfinished = (!returned).then(|| (flight.thread, flight.receipt.clone()));
            self.writers.opened(&now, &from.path, unfinished);
        }
        Some(disk::with_at(flight.last_path(), |at| {
            let mut after = self.state_of(&now, at);
            if matches!(flight.deed, Deed::Xattr | Deed::Chmod { .. }) {
                after.xattrs = record::read_own_xattrs(at.0, at.1).ok();
            }
            after
        }))
    }

    /// `stat` is from before the call, and so does not count the link that keeps it.
    fn is_last_name(&self, stat: &Stat) -> bool {
        kind_of(stat.mode) == Kind::Folder || stat.links <= self.keeping.links_held(stat).max(1)
    }

    pub fn state_of(&self, stat: &Stat, at: disk::At<'_>) -> State {
        let mut state = disk::state_of(stat, at);
        state.links = state.links.saturating_sub(self.keeping.links_held(stat)).max(1);
        state.open = self.writers.is_open(stat);
        state
    }
}

/// The user may not make this change, so that failing to keep it loses nothing.
pub fn is_bound_to_fail(spot: &Spot, harm: Harm) -> bool {
    let needs_writable = if harm == Harm::Unlinks { spot.path.parent().unwrap_or(&spot.path) } else { &spot.path };
    // In a user namespace the caller can override the modes of the user's own files.
    let is_ours = look(needs_writable).is_none_or(|stat| stat.uid == rustix::process::geteuid().as_raw());
    !is_ours && matches!(rustix::fs::access(needs_writable, Access::WRITE_OK), Err(Errno::ACCESS | Errno::ROFS))
}
