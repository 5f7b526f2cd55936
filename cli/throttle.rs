//! A limit on how often something happens.

use std::time::{Duration, Instant};

/// A token bucket, kept as the time at which it will be full again.
pub struct Throttle {
    burst: u32,
    interval: Duration,
    full_at: Instant,
}

impl Throttle {
    /// Admits `burst` at once, and then one in each `interval`.
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, full_at: Instant::now() }
    }

    pub fn is_full(&self, now: Instant) -> bool {
        self.full_at <= now
    }

    pub fn admits(&mut self, now: Instant) -> bool {
        let full_at = self.full_at.max(now) + self.interval;
        let has_room = full_at <= now + self.interval * self.burst;
        if has_room {
            self.full_at = full_at;
        }
        has_room
    }
}
