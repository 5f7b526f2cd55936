//! The work that no call prompts: settling the last calls, seeing files closed, dropping questions whose caller has gone.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use record::{Closed, Entry};

use super::Guard;
use super::disk::{self, inode, is_within};
use super::engine::Engine;
use super::probes::Found;

const TICK: Duration = Duration::from_millis(15);
const TENDING: Duration = Duration::from_secs(2);

impl Engine {
    pub fn has_loose_ends(&self) -> bool {
        !self.flights.is_empty() || !self.writers.is_empty() || self.questions.any_open()
    }
}

impl Guard {
    /// Starts the clock unless it runs. It stops by itself, so an idle run costs nothing.
    pub(super) fn wind_clock(self: &Arc<Self>) {
        if self.ticking.swap(true, Ordering::Relaxed) {
            return;
        }
        self.tending.call_once(|| self.tend_store());
        let guard = Arc::clone(self);
        let ticking = std::thread::Builder::new().name("clock".into()).spawn(move || {
            loop {
                std::thread::sleep(TICK);
                guard.tie_up(Ending::No);
                guard.withdraw_abandoned();
                let engine = guard.engine();
                if !engine.has_loose_ends() {
                    guard.ticking.store(false, Ordering::Relaxed);
                    return;
                }
            }
        });
        if ticking.is_err() {
            self.ticking.store(false, Ordering::Relaxed);
        }
    }

    /// Watches the store's disk from now on: a build can fill it through a file that is already open.
    fn tend_store(self: &Arc<Self>) {
        let guard = Arc::downgrade(self);
        // If this cannot start, or a prune fails, the next file that does not fit still prunes and reports.
        let _ = std::thread::Builder::new().name("tending".into()).spawn(move || {
            let mut told = Vec::new();
            loop {
                std::thread::sleep(TENDING);
                let Some(guard) = guard.upgrade() else { return };
                let keeper = guard.engine().keeping.keeper();
                for announcement in keeper.tend().unwrap_or_default() {
                    if !told.contains(&announcement) {
                        guard.note(announcement.clone());
                        told.push(announcement);
                    }
                }
            }
        });
    }

    pub(super) fn tie_up(&self, ending: Ending) {
        let _one_round_at_a_time = self.rounds.lock();
        let mut round = {
            let engine = &mut *self.engine();
            engine.settle_where(|_| true, ending == Ending::AllGone);
            let flights = &engine.flights;
            engine.writers.draw_round(ending != Ending::No, |file, path| {
                let mut sides = flights.iter().flat_map(|flight| std::iter::once(&flight.from).chain(&flight.to));
                sides.any(|side| is_within(path, &side.path) || side.stat.is_some_and(|stat| inode(&stat) == file))
            })
        };
        round.run();
        // In batches, so that the receiving thread never waits long for the lock.
        for probes in round.probes.chunks(32) {
            let mut engine = self.engine();
            for probe in probes {
                let seen = match probe.found {
                    Found::Open(stat) if ending != Ending::No => Some((stat, None)),
                    Found::Closed(stat, crc32) => Some((stat, crc32)),
                    _ => None,
                };
                if let (true, Some((stat, crc32))) = (engine.writers.accept(probe), seen) {
                    let after = disk::with_at(&probe.path, |at| engine.state_of(&stat, at));
                    engine.recorder.push(&Entry::Closed(Closed { path: probe.path.as_path().into(), after, crc32 }));
                }
            }
        }
        // Lines that cannot be written stay buffered, and the next change reports it.
        let _ = self.engine().recorder.flush();
    }

    fn withdraw_abandoned(&self) {
        let engine = self.engine();
        for (key, id) in engine.questions.in_queue() {
            if engine.parked.get(&key).is_some_and(|waiting| waiting.iter().all(|held| !held.call.is_waiting())) {
                self.desk.withdraw(id);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    No,
    /// Files are recorded as they are now, open or not, though processes remain.
    ForNow,
    AllGone,
}
