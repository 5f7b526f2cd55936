//! A run's processes, and how its questions reach a person.
//!
//! ```text
//! front          owns the terminal, passes on signals, returns the command's status
//! ├ notifier     only with a `[notify] command`, which it starts outside the run
//! └ sentinel     sleeps; ends the tree if the supervisor dies, even after the front has gone
//!   └ supervisor judges every call, and serves the control socket
//!     └ command
//! ```

pub mod control;
mod descriptors;
mod editor;
mod front;
mod host;
pub mod jobs;
pub mod left_running;
mod lineage;
mod link;
mod notifier;
mod protocol;
mod sentinel;
mod server;
mod service;
mod spawn;
mod summing;
mod supervisor;
pub mod undo;

pub use front::{Ending, run};
pub use link::Link;
pub use protocol::{Order, Report};
pub use spawn::sync_in_background;
pub use summing::Summing;
pub use supervisor::Plan;

/// Holds the run's id, in the command's environment.
pub const RUN_VARIABLE: &str = "AGENT_TRACE_RUN";
