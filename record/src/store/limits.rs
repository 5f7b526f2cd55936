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

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub free: u64,
    size: u64,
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
        self.free < self.low_mark(limits)
    }
}

impl Store {
    pub fn free_space(&self) -> Result<Disk> {
        let found = rustix::fs::statvfs(&self.root).doing("measure the disk of", &self.root)?;
        Ok(match found.f_blocks.saturating_mul(found.f_frsize) {
            // ramfs, and tmpfs without a limit, report no size.
            0 => Disk { free: u64::MAX, size: u64::MAX },
            size => Disk { free: found.f_bavail.saturating_mul(found.f_frsize), size },
        })
    }
}
