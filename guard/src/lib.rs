//! Judges each held call, backs up what it would destroy, and records it.
//!
//! Start at `pipeline`, which shows the whole order of a call. `dispatch` runs it, parks the calls that must wait,
//! and answers the kernel. This crate prints nothing: it tells a [`Host`] what happens.
#![forbid(unsafe_code)]

// The stages, in order. None imports another.
mod resolve;

mod judge;

mod masking;

mod bulk;

mod approve;

mod backup;

mod commit;

mod outcome;

// What runs them.
mod dispatch;
mod guard;
mod jobs;
mod parking;
mod pipeline;
mod pool;
mod reads;
mod timer;

// Connections and statements, which pass the stages by.
mod servers;

// What they share.
mod call;
mod caller;
mod command;
mod context;
mod disk;
mod facts;
mod host;
mod key_folders;
mod operation;
mod origins;
mod questions;
mod scope;
mod survey;
#[cfg(test)]
mod testing;
mod trees;

pub use caller::Caller;
pub use command::recordable;
pub use commit::{MASKED_NOTE, PLAIN_NOTE};
pub use facts::{Lookups, Preview, holds, is_file_of};
pub use guard::Guard;
pub use host::{Agents, Event, Host};
pub use judge::PROBE;
pub use pipeline::Setup;
pub use questions::{Answer, AnswerError, Choice, OnAsk, Pending, Question, QuestionQueue, QueueView, Reach};
pub use resolve::InheritedOutput;

/// A thread that panicked under a lock has had its call refused, and the others go on.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
