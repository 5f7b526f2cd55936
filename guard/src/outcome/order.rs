//! Keeps the calls on one path in order, while those on unrelated paths go on side by side.
//!
//! A call resolves its paths with no lock held, and then *claims* them. The claim lasts until the call's outcome is
//! known. It fails if another claim bears on those paths, or if one that did has ended since the resolving began.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::paths::is_within;

use super::footprint::Footprint;
use super::patience::Patience;
use super::released::Released;
use crate::operation::Operation;

/// A call that takes so long to resolve that more changes than this go by is resolved again.
const MOST_REMEMBERED: usize = 16_384;
/// How long a call that waits for a folder keeps later calls out of it, unless it gets its turn sooner.
const RESERVATION: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Order {
    /// Of calls that are being judged, by number.
    pub claims: Vec<(u64, Footprint)>,
    pub unconfirmed: Vec<Unconfirmed>,
    reserved: Vec<Reservation>,
    /// The latest changes to have ended, while a call that is being resolved may have missed them.
    ended: VecDeque<Footprint>,
    ended_in_all: u64,
    /// For each call that is being resolved, `ended_in_all` when that began.
    resolving: Vec<u64>,
    last_number: u64,
}

pub struct Unconfirmed {
    /// That of its claim.
    pub number: u64,
    pub call: Arc<Released>,
    pub patience: Patience,
    /// Others have waited long enough: it has most likely failed, and its thread is busy elsewhere.
    pub is_overdue: bool,
    /// When a look at the disk began that has not come back.
    pub looked_at: Option<Instant>,
}

struct Reservation {
    number: u64,
    folder: PathBuf,
    since: Instant,
}

impl Order {
    pub fn begin_resolving(&mut self) -> u64 {
        self.resolving.push(self.ended_in_all);
        self.ended_in_all
    }

    pub fn end_resolving(&mut self, since: u64) {
        if let Some(index) = self.resolving.iter().position(|&other| other == since) {
            self.resolving.swap_remove(index);
        }
        let needed = self.resolving.iter().min().map_or(0, |oldest| self.ended_in_all - oldest);
        self.ended.drain(..self.ended.len().saturating_sub(needed as usize));
    }

    /// Whether a change that `matters` has ended since the resolving began, which may then be out of date.
    pub fn has_ended_since(&self, since: u64, matters: impl Fn(&Footprint) -> bool) -> bool {
        let count = (self.ended_in_all - since) as usize;
        count > self.ended.len() || self.ended.iter().rev().take(count).any(matters)
    }

    /// The number of a claim or a released call that `matters`, and must be waited for.
    pub fn in_the_way(&self, matters: impl Fn(&Footprint) -> bool) -> Option<u64> {
        let released = self.unconfirmed.iter().filter(|it| !it.is_overdue).map(|it| (it.number, &it.call.footprint));
        let claimed = self.claims.iter().map(|(number, footprint)| (*number, footprint));
        released.chain(claimed).find(|(_, footprint)| matters(footprint)).map(|(number, _)| number)
    }

    /// The same for a change. If it must wait for a folder, later calls inside queue behind it, or they could starve it.
    pub fn in_the_way_of(&mut self, operation: &Operation) -> Option<u64> {
        self.reserved.retain(|it| it.since.elapsed() < RESERVATION);
        let is_inside = |it: &&Reservation| {
            operation.paths().any(|file| is_within(&file.path, &it.folder))
                && operation.paths().all(|file| file.path != it.folder)
        };
        if let Some(reservation) = self.reserved.iter().find(is_inside) {
            return Some(reservation.number);
        }
        let number = self.in_the_way(|earlier| earlier.bears_on(operation))?;
        for folder in operation.paths().filter(|file| file.is_folder()) {
            if self.reserved.iter().all(|it| it.folder != folder.path) {
                self.last_number += 1;
                let (number, folder) = (self.last_number, folder.path.clone());
                self.reserved.push(Reservation { number, folder, since: Instant::now() });
            }
        }
        Some(number)
    }

    /// The number of a released call that `matters`, and that another thread has been looking at for too `long`.
    pub fn stuck(&self, long: Duration, matters: impl Fn(&Footprint) -> bool) -> Option<u64> {
        let is_stuck = |it: &&Unconfirmed| !it.is_overdue && it.looked_at.is_some_and(|since| since.elapsed() > long);
        self.unconfirmed.iter().filter(is_stuck).find(|it| matters(&it.call.footprint)).map(|it| it.number)
    }

    pub fn is_any(&self, matters: impl Fn(&Footprint) -> bool) -> bool {
        self.claims.iter().any(|(_, footprint)| matters(footprint))
            || self.unconfirmed.iter().any(|it| matters(&it.call.footprint))
    }

    pub fn is_claimed(&self, number: u64) -> bool {
        self.claims.iter().any(|(other, _)| *other == number)
            || self.reserved.iter().any(|it| it.number == number && it.since.elapsed() < RESERVATION)
    }

    pub fn claim(&mut self, footprint: Footprint) -> u64 {
        self.reserved.retain(|it| footprint.sides().all(|side| side.path != it.folder));
        self.last_number += 1;
        self.claims.push((self.last_number, footprint));
        self.last_number
    }

    pub fn take_claim(&mut self, number: u64) -> Option<Footprint> {
        Some(self.claims.swap_remove(self.claims.iter().position(|(other, _)| *other == number)?).1)
    }

    pub fn released(&mut self, number: u64, call: Released) {
        let (call, patience) = (call.into(), Patience::default());
        self.unconfirmed.push(Unconfirmed { number, call, patience, is_overdue: false, looked_at: None });
    }

    /// A change is over, and the disk shows what it did.
    pub fn end(&mut self, footprint: &Footprint) {
        self.ended_in_all += 1;
        if !self.resolving.is_empty() {
            self.ended.drain(..usize::from(self.ended.len() == MOST_REMEMBERED));
            self.ended.push_back(footprint.clone());
        }
    }
}
