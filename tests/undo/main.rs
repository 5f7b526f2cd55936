//! `undo` and `redo`, through the real binary.
#![allow(clippy::unwrap_used)]

mod random;
