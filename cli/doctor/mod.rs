//! Finds out what a run would get here, by trying each thing that it relies on.

mod kernel;
mod setup;
mod storage;

use serde::Serialize;
use tracer::Backend;

use crate::session::control;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Runs work, but more slowly or with less.
    Warn,
    /// No run can start.
    Fail,
}

/// All of its text is printable.
#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub found: String,
    /// What that means for a run, or what to do about it.
    pub follows: Option<String>,
}

impl Check {
    fn new(status: Status, name: &'static str, found: impl Into<String>) -> Self {
        Self { name, status, found: found.into(), follows: None }
    }

    fn so(self, follows: impl Into<String>) -> Self {
        Self { follows: Some(follows.into()), ..self }
    }
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub version: &'static str,
    pub can_guard: bool,
    pub inside_run: bool,
    /// The one that a new run would take.
    pub backend: Option<String>,
    pub blind_spots: Vec<String>,
    pub checks: Vec<Check>,
}

/// `chosen` is the back end that the user asks for. This forks, so call it before any thread is started.
pub fn examine(chosen: Option<Backend>) -> Diagnosis {
    let mut checks = vec![kernel::release(), setup::user()];
    let inside_run = control::is_traced();
    checks.push(setup::nesting(inside_run));
    // A trial inside a run would measure that run, and go on its record as a refused write to the store.
    let taken = if inside_run { None } else { try_everything(chosen, &mut checks) };
    checks.extend(setup::agents());
    let (backend, blind_spots) = taken.map(|(backend, probe)| (backend.to_string(), probe.blind_spots)).unzip();
    Diagnosis {
        version: env!("CARGO_PKG_VERSION"),
        can_guard: checks.iter().all(|check| check.status != Status::Fail),
        inside_run,
        backend,
        blind_spots: blind_spots.unwrap_or_default(),
        checks,
    }
}

fn try_everything(chosen: Option<Backend>, checks: &mut Vec<Check>) -> Option<(Backend, tracer::Probe)> {
    let taken = kernel::backends(chosen, checks);
    checks.extend([kernel::yama(), kernel::io_uring()]);
    checks.extend(kernel::other_users());
    let settings = setup::settings(checks);
    storage::examine(settings.as_ref(), checks);
    taken
}
