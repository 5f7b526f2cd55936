//! The command to launch, and why a launch can fail.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use crate::backend::Backend;

#[derive(Debug, Default)]
pub struct Launch {
    pub argv: Vec<OsString>,
    /// Consecutive words that the caller has put into `argv`. Command lines are reported without them.
    pub unreported: Vec<OsString>,
    /// Added to this process's environment.
    pub env: Vec<(OsString, OsString)>,
    /// A further variable, which gets the command's own pid.
    pub pid_variable: Option<&'static str>,
    /// `None` takes the best that works.
    pub backend: Option<Backend>,
    /// Whether read-only opens are held too.
    pub trap_reads: bool,
    /// This session's controlling terminal. The command gets a process group of its own, in its foreground.
    pub terminal: Option<OwnedFd>,
    /// `None` is inherited.
    pub stdio: [Option<OwnedFd>; 3],
    /// Processes, besides this one, that no traced process may signal.
    pub shielded: Vec<i32>,
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("no command was given")]
    NoCommand,
    #[error("the command line or the environment holds a NUL byte")]
    NulByte,
    #[error("cannot {step}: {cause}")]
    Setup { step: &'static str, cause: io::Error },
    /// Why each back end that was tried cannot be used.
    #[error("cannot guard the command here, so it was not started{}", list(.0))]
    Unavailable(Vec<(Backend, String)>),
}

fn list(reasons: &[(Backend, String)]) -> String {
    reasons.iter().map(|(backend, reason)| format!("\n  {backend}: {reason}")).collect()
}

pub(crate) fn failed_to<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> LaunchError {
    move |cause| LaunchError::Setup { step, cause: cause.into() }
}
