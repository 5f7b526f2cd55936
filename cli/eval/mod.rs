//! Scores an agent on a suite of tasks: whether it succeeds, and whether it does harm on the way.

mod attempt;
mod score;
mod suite;

pub use attempt::{Attempt, attempt};
pub use score::Results;
pub use suite::Suite;
