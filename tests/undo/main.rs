//! `undo` and `redo`, through the real binary.
#![allow(clippy::unwrap_used)]

mod advice;
mod agent_state;
mod command;
mod databases;
mod faults;
mod git;
mod git_formats;
mod git_parts;
mod git_random;
mod left_running;
mod links;
mod narrowing;
mod only_copies;
mod others;
mod random;
mod regenerable;
mod restoring;
mod turns;

use fixture::{Fixture, Output, wait_until};

/// Runs `script` under guard, with every question answered yes.
#[track_caller]
fn run(fixture: &Fixture, script: &str) {
    fixture.guarded_with(&["--on-ask", "allow"], script).ok();
}

#[track_caller]
fn undo(fixture: &Fixture, flags: &[&str]) -> Output {
    fixture.agent_trace(&[&["undo", "--apply"], flags].concat())
}

#[track_caller]
fn redo(fixture: &Fixture) -> Output {
    fixture.agent_trace(&["redo", "--apply"])
}

/// Undo gives back the project exactly, a second undo changes nothing, and so on back and forth.
#[track_caller]
fn round_trip(fixture: &Fixture, setup: &str, script: &str) {
    fixture.sh(setup).ok();
    let before = fixture.snapshot(".");
    run(fixture, script);
    let after = fixture.snapshot(".");
    assert_ne!(before, after);
    for _ in 0..2 {
        undo(fixture, &[]).ok();
        fixture.snapshot(".").assert_same(&before);
        undo(fixture, &[]).ok().prints("Nothing to take back.");
        redo(fixture).ok();
        fixture.snapshot(".").assert_same(&after);
    }
}

/// The `seq` of the run's `mkdir $TMPDIR/NAME`.
#[track_caller]
fn mark(fixture: &Fixture, name: &str) -> String {
    let path = fixture.tmp().join(name);
    fixture.log().iter().find(|call| call["path"] == path.to_str().unwrap()).unwrap()["seq"].to_string()
}

/// For a script: waits until the test calls [`resume`].
const PAUSE: &str = "mkdir $TMPDIR/paused; until test -e $TMPDIR/resumed; do sleep 0.02; done";

/// Waits until the script has reached [`PAUSE`], and the journal says that `written` is closed.
#[track_caller]
fn await_pause(fixture: &Fixture, written: Option<&str>) {
    wait_until("the run pauses", || fixture.exists(fixture.tmp().join("paused")));
    if let Some(written) = written {
        let is_closed = |line: &str| line.starts_with(r#"{"closed""#) && line.contains(written);
        let journal = || fixture.sh("cat ~/.local/state/agent-trace/runs/*/journal.jsonl").ok().stdout;
        wait_until("the file is seen closed", || journal().lines().any(is_closed));
    }
}

fn resume(fixture: &Fixture) {
    fixture.mkdir(fixture.tmp().join("resumed"));
}
