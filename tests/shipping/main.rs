//! What a new user meets first: `doctor`, help, completions and the manual pages.
#![allow(clippy::unwrap_used)]

mod doctor;
mod help;
