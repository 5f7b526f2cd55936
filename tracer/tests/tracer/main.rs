//! The tracer on real processes, with the test as their supervisor. Every test runs on both back ends.
#![allow(clippy::unwrap_used)]

mod answers;
mod generated_paths;
mod launching;
mod paths;
mod processes;
mod requests;
mod scene;
