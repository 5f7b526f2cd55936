//! The front, the terminal and the ways to answer, through real ptys and the real binary.
#![allow(clippy::unwrap_used)]

mod answering;
mod faults;
mod job_control;
mod notifying;
mod options;
mod prompt;
mod reach;
mod review;
mod streams;
mod window;

use fixture::{Fixture, Value, wait_for};

/// Waits until this many questions are pending, and returns them.
#[track_caller]
fn pending(fixture: &Fixture, number: usize) -> Vec<Value> {
    wait_for("the questions are pending", || {
        let questions = fixture.agent_trace(&["pending", "--json"]).ok().json();
        questions.as_array().filter(|questions| questions.len() == number).cloned()
    })
}

/// Waits until exactly one question is pending, and returns its id.
#[track_caller]
fn question_id(fixture: &Fixture) -> String {
    pending(fixture, 1)[0]["id"].as_str().unwrap().to_owned()
}

/// Waits for the pid that a script writes to `file`.
#[track_caller]
fn pid_in(fixture: &Fixture, file: &str) -> i32 {
    wait_for("the pid is written", || {
        std::fs::read_to_string(fixture.path(file)).ok()?.strip_suffix('\n')?.parse().ok()
    })
}

fn stat(pid: i32) -> Option<procfs::process::Stat> {
    procfs::process::Process::new(pid).and_then(|process| process.stat()).ok()
}

fn is_running(pid: i32) -> bool {
    stat(pid).is_some_and(|stat| stat.state != 'Z')
}

fn signal(pid: i32, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal).unwrap();
}
