//! What a new user meets first: `doctor`, help, completions and the manual pages. Also what
//! `scripts/transparency` has found.
#![allow(clippy::unwrap_used)]

mod doctor;
mod help;
mod transparency;
