//! What agent-trace asks of git. A repository may belong to the agent, so nothing that it configures is ever run.
#![forbid(unsafe_code)]

mod at_launch;
mod conversion;
mod ignore_rules;
mod index;
mod installed;
pub mod layout;
mod preview;
mod process;
mod queries;
mod repository;
mod restorable;
mod scratch;
mod worktrees;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

pub use at_launch::AtLaunch;
pub use installed::{Candidate, search_path};
pub use preview::{Loss, losses};
pub use process::Git;
pub use queries::Staged;
pub use repository::{Repository, open_regular};
pub use restorable::Restorable;
pub use scratch::{Refs, Scratch, Target};
pub use worktrees::Worktrees;

/// When the run began, as seconds and nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct LaunchTime(i64, i64);

impl LaunchTime {
    pub fn now() -> Self {
        Self::at(SystemTime::now())
    }

    pub fn at(time: SystemTime) -> Self {
        let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(i64::try_from(time.as_secs()).unwrap_or(i64::MAX), time.subsec_nanos().into())
    }

    /// Goes by the change time, which no program can set.
    pub fn is_after_last_change(self, file: &Metadata) -> bool {
        (file.ctime(), file.ctime_nsec()) < (self.0, self.1)
    }
}

/// These locks guard caches, which a panic cannot leave half written.
fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The items of git's `-z` output.
fn items(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}
