//! Keeps the calls on one path in order, while those on unrelated paths go on side by side.
//!
//! A call resolves its paths with no lock held, and then *claims* them. The claim lasts until the call's outcome is
//! known. It fails if another claim bears on those paths, or if one that did has ended since the resolving began.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::footprint::Footprint;
use super::patience::Patience;
use super::released::Released;

/// A call that takes so long to resolve that more changes than this go by is resolved again.
const MOST_REMEMBERED: usize = 16_384;

#[derive(Default)]
pub struct Order {
    /// Of calls that are being judged, by number.
    pub claims: Vec<(u64, Footprint)>,
    pub unconfirmed: Vec<Unconfirmed>,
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

    pub fn is_any(&self, matters: impl Fn(&Footprint) -> bool) -> bool {
        self.claims.iter().any(|(_, footprint)| matters(footprint))
            || self.unconfirmed.iter().any(|it| matters(&it.call.footprint))
    }

    pub fn is_claimed(&self, number: u64) -> bool {
        self.claims.iter().any(|(other, _)| *other == number)
    }

    pub fn claim(&mut self, footprint: Footprint) -> u64 {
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
