//! What agent-trace decides about a call. Pure: no I/O, no clock.
#![forbid(unsafe_code)]

mod action;

pub use action::*;
