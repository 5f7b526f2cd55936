//! The processes that keep a run live after its command has exited.

use record::{RunInfo, RunState, Start, Straggler};

/// Those that are running now, parents first. None while the command itself runs.
pub fn of(run: &RunInfo) -> Vec<Straggler> {
    if run.state == RunState::Live && run.status.is_some() { processes(&run.start) } else { Vec::new() }
}

pub fn processes(start: &Start) -> Vec<Straggler> {
    let found = tracer::processes_of_run(start.pid).into_iter().filter_map(tracer::Outsider::find);
    found.map(|process| Straggler { pid: process.pid, argv: guard::recordable(&process.argv) }).collect()
}
