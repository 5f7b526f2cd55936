//! `--acp`, between stand-ins for an editor and an agent.
#![allow(clippy::unwrap_used)]

mod editor;
mod questions;
mod sessions;
mod streams;

use fixture::Fixture;

/// All that has reached the agent.
fn heard(fixture: &Fixture) -> String {
    fixture.read(fixture.tmp().join("heard"))
}
