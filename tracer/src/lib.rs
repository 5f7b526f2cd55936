//! Holds a process tree's system calls and says what they aim at. It evaluates no rule.
//!
//! ```text
//! table → filter → back end → dispatch → decode → HeldCall → Handler
//!                                                  ├ path:    what the call names, on the host
//!                                                  └ process: who makes it
//! ```

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("the tracer supports Linux on x86-64 and aarch64");

mod backend;
mod child;
mod command;
mod context;
mod decode;
mod dispatch;
mod filter;
mod held;
mod launch;
mod listeners;
mod memory;
mod namespaces;
mod path;
mod proc;
mod process;
mod receipt;
mod remote;
mod request;
mod shield;
mod signals;
mod socket;
mod standby;
pub mod sys;
mod table;
mod targets;
mod users;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backend::{Backend, CommandEvent};
pub use command::{Launch, LaunchError};
pub use held::HeldCall;
pub use launch::{Handler, Probe, Tracee, launch, probe};
pub use listeners::{Endpoint, Listener, listeners, short_name};
pub use path::{Glance, Reach, ResolveError, Stat, Target};
pub use process::{Process, descendants, descends_from, kill_descendants};
pub use receipt::Receipt;
pub use request::{Address, Outsider, PathArg, Request};
pub use standby::Standby;
pub use sys::lease::{has_writers, is_open_elsewhere};
pub use sys::uring::has_io_uring;
pub use table::{Abi, SYSCALLS, Syscall};
pub use targets::{SENTINEL_NAME, SUPERVISOR_NAME, is_left_running, processes_of_run, signal_name};
pub use users::lacks_ptrace_capability;

/// Calls must still be answered after a panic elsewhere, if only with a refusal.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
