//! Calls that wait for something slow. The receiving thread parks them; when it is over each is judged afresh.

use std::sync::Arc;

use policy::Need;
use tracer::HeldCall;

use super::Guard;
use super::disk::{Inode, fingerprint};
use super::questions::Settled;

pub struct Held {
    pub call: HeldCall,
    /// A question about it was answered no. That stands, whatever has changed since it was asked.
    pub refused: Option<Settled>,
}

/// What calls wait for. One job serves all the calls under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Fact(u64),
    /// A copy of this file.
    File(Inode),
    /// The survey of a step.
    Step(u64),
    /// Another thread's call on the same path, by its `seq`.
    Turn(u64),
    /// Ended by an answer, not by its job.
    Question(u64),
    /// Ended by `Guard::resume`.
    Pause,
}

pub type Job = Box<dyn FnOnce(&Arc<Guard>) + Send>;

pub struct Wait {
    pub key: Key,
    /// Runs on a thread of its own, unless calls wait under this key already.
    pub job: Option<Job>,
}

impl Wait {
    pub fn job(key: Key, job: impl FnOnce(&Arc<Guard>) + Send + 'static) -> Self {
        Self { key, job: Some(Box::new(job)) }
    }

    pub fn behind(key: Key) -> Self {
        Self { key, job: None }
    }
}

impl From<Need> for Wait {
    fn from(need: Need) -> Self {
        Self::job(Key::Fact(fingerprint(&need)), move |guard| guard.judge.settings.lookups.fetch(&need))
    }
}
