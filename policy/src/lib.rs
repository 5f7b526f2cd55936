//! What agent-trace decides about a call. Pure: no I/O, no clock.
#![forbid(unsafe_code)]

mod action;
mod paths;
mod pattern;
mod wording;

pub use action::*;
pub use pattern::{CommandPattern, PathPatterns, PatternError, escape_pattern};
use wording::shown;
pub use wording::steers_display;
