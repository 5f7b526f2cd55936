//! How large the store may grow, and how much of its disk it leaves free.

use super::{BALLAST_BYTES, Store};
use crate::error::{Doing, Result};

const DEFAULT_MIN_FREE: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_bytes: u64,
    pub max_age_days: u32,
    /// With less than this free, the disk is low. The default shrinks to a twentieth of a small disk.
    pub min_free_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 10_000_000_000, max_age_days: 14, min_free_bytes: DEFAULT_MIN_FREE }
    }
}

/// An amount of both things that a disk can run out of.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Space {
    pub bytes: u64,
    pub inodes: u64,
}

impl Space {
    pub const ALL: Self = Self { bytes: u64::MAX, inodes: u64::MAX };

    pub fn is_zero(self) -> bool {
        self.bytes == 0 && self.inodes == 0
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    pub fn max(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }

    fn combine(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self { bytes: how(self.bytes, other.bytes), inodes: how(self.inodes, other.inodes) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub free: u64,
    size: u64,
    free_inodes: u64,
    inodes: u64,
}

impl Disk {
    /// Below this much free space, disposable files are neither kept nor held on to.
    pub fn low_mark(&self, limits: &Limits) -> u64 {
        match limits.min_free_bytes {
            // Giving up the ballast must not make a full disk look roomy.
            DEFAULT_MIN_FREE => (self.size / 20).clamp(4 * BALLAST_BYTES, DEFAULT_MIN_FREE),
            chosen => chosen,
        }
    }

    /// Copies stop here. It lies well under the low mark, or on a low disk every edit would become a question.
    pub fn full_mark(&self, limits: &Limits) -> u64 {
        self.low_mark(limits) / 16
    }

    pub fn is_low(&self, limits: &Limits) -> bool {
        !self.under_low_mark(limits, 0).is_zero()
    }

    /// Whether it is far from low, in bytes and in inodes.
    pub(crate) fn is_ample(&self, limits: &Limits) -> bool {
        self.under(self.low_mark(limits).saturating_add(DEFAULT_MIN_FREE), self.low_inodes() + 10_000).is_zero()
    }

    /// How many more files may be made before the disk counts as nearly full.
    pub(super) fn spare_inodes(&self) -> u64 {
        self.free_inodes.saturating_sub(self.low_inodes() / 4)
    }

    /// What must be freed for a file of `room_for` bytes to leave the disk above its low mark.
    pub(super) fn under_low_mark(&self, limits: &Limits, room_for: u64) -> Space {
        self.under(self.low_mark(limits).saturating_add(room_for), self.low_inodes())
    }

    /// The same for the mark at which in-between versions go. It leaves the run room to write its next one.
    pub(crate) fn short_for_versions(&self, limits: &Limits, room_for: u64) -> Space {
        self.under((self.low_mark(limits) / 4).saturating_add(room_for.saturating_mul(2)), self.low_inodes())
    }

    pub(super) fn under_full_mark(&self, limits: &Limits, room_for: u64) -> Space {
        self.under(self.full_mark(limits).saturating_add(room_for), self.low_inodes() / 4 + u64::from(room_for > 0))
    }

    fn low_inodes(&self) -> u64 {
        (self.inodes / 20).clamp(64, 10_000)
    }

    fn under(&self, bytes: u64, inodes: u64) -> Space {
        Space { bytes, inodes }.minus(Space { bytes: self.free, inodes: self.free_inodes })
    }
}

impl Store {
    pub fn free_space(&self) -> Result<Disk> {
        let found = rustix::fs::statvfs(&self.root).doing("measure the disk of", &self.root)?;
        // btrfs makes inodes as it needs them, and reports none.
        let (free_inodes, inodes) =
            if found.f_files == 0 { (u64::MAX, u64::MAX) } else { (found.f_favail, found.f_files) };
        Ok(match found.f_blocks.saturating_mul(found.f_frsize) {
            // ramfs, and tmpfs without a limit, report no size.
            0 => Disk { free: u64::MAX, size: u64::MAX, free_inodes, inodes },
            size => Disk { free: found.f_bavail.saturating_mul(found.f_frsize), size, free_inodes, inodes },
        })
    }
}
