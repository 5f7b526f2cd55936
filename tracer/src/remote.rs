//! Tells the calls that may reach a network or FUSE mount, which can hang.
//!
//! The ptrace back end has one thread that must see every stop, so it hands those calls to another. It goes by the
//! path as written: a symlink into such a mount is missed.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use crate::held::HeldCall;
use crate::path::remote_mount_points;

const LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Remote {
    points: Vec<Vec<u8>>,
    listed: Option<Instant>,
    /// Their last change was there, and its outcome is looked at during their next call.
    threads: FxHashSet<i32>,
}

impl Remote {
    pub fn may_hang(&mut self, call: &HeldCall) -> bool {
        if self.listed.is_none_or(|listed| listed.elapsed() > LIFETIME) {
            (self.points, self.listed) = (remote_mount_points(), Some(Instant::now()));
        }
        if self.points.is_empty() {
            return false;
        }
        let is_there = call.request().paths().any(|path| call.caller().is_written_within(path, &self.points));
        match call.request().only_reads() || call.request().paths().next().is_none() {
            true => is_there || self.threads.contains(&call.thread()),
            false if is_there => {
                self.threads.insert(call.thread());
                true
            }
            false => self.threads.remove(&call.thread()),
        }
    }
}
