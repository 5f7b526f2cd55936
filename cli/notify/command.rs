//! The user's `[notify] command`: started once for each question, with the question on its standard input.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use guard::Pending;
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use record::text::printable_json;
use rustix::fs::{MemfdFlags, memfd_create};
use serde_json::Value;

use super::dispatch::Dispatch;
use super::here_documents::without_bodies;
use super::program::Programs;

/// How often to look for the end of what a command left running.
const ORPHAN_CHECK: Duration = Duration::from_secs(1);

/// For a subreaper that has no other children.
pub struct Notifier {
    argv: Vec<OsString>,
    programs: Programs,
    dispatch: Dispatch,
    has_children: bool,
    /// The failures that have been told.
    failures: Vec<String>,
}

impl Notifier {
    pub fn new(argv: Vec<OsString>, programs: Programs) -> Self {
        Self { argv, programs, dispatch: Dispatch::new(), has_children: false, failures: Vec::new() }
    }

    pub fn update(&mut self, waiting: Vec<Arc<Pending>>) {
        self.dispatch.update(waiting);
    }

    /// Starts and reaps what is due. Gives the failures that are unlike any before.
    pub fn step(&mut self, now: Instant) -> Vec<String> {
        let mut failures = self.dispatch.reap(now);
        while let Some(pending) = self.dispatch.next(now) {
            match self.start(&pending) {
                Ok(child) => self.dispatch.track(child, &pending, now),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        self.reap_orphans();
        let known = self.failures.len();
        for failure in failures {
            if !self.failures.contains(&failure) {
                self.failures.push(failure);
            }
        }
        self.failures[known..].iter().map(|why| format!("the [notify] command failed: {why}")).collect()
    }

    pub fn is_idle(&self) -> bool {
        self.dispatch.deadline(Instant::now()).is_none()
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.dispatch.deadline(now).or(self.has_children.then(|| now + ORPHAN_CHECK))
    }

    fn start(&self, pending: &Pending) -> Result<Child> {
        let mut question = serde_json::to_value(pending)?;
        mask(&mut question);
        // Unlike a pipe, a file takes any length from a program that never reads it.
        let input = File::from(memfd_create("question", MemfdFlags::CLOEXEC)?);
        input.write_all_at(format!("{}\n", printable_json(&question.to_string())).as_bytes(), 0)?;
        self.programs.command(&self.argv)?.stdin(input).spawn().context("it could not be started")
    }

    fn reap_orphans(&mut self) {
        self.has_children = loop {
            let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
            match waitid(Id::All, peek).map(|status| status.pid()) {
                Ok(Some(pid)) if !self.dispatch.tracks(pid.as_raw()) && waitpid(pid, None).is_ok() => {}
                other => break other.is_ok(),
            }
        };
    }
}

/// The question may leave the machine. A rule or a command to preview holds a command line as it was given.
fn mask(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(mask),
        Value::Array(items) if !items.iter().all(Value::is_string) => items.iter_mut().for_each(mask),
        Value::Array(words) => mask_words(words),
        Value::String(_) => mask_words(std::slice::from_mut(value)),
        _ => {}
    }
}

fn mask_words(words: &mut [Value]) {
    let argv: Vec<OsString> = words.iter().filter_map(Value::as_str).map(|word| without_bodies(word).into()).collect();
    for (word, masked) in words.iter_mut().zip(policy::mask_tokens(&argv)) {
        *word = masked.to_string_lossy().into();
    }
}
