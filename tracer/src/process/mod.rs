//! Who makes a call: the program, its command line and where it came from.

mod image;
mod table;
mod tree;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::table::{ExecFile, ID_LIFETIME, Processes};
pub use self::tree::{descendants, descends_from, kill_descendants};
use crate::proc;

/// One program in one process. An exec makes a new one, and so does a fork.
pub struct Process {
    /// Unique in the run.
    pub id: u64,
    pub pid: i32,
    /// The host's name for the executable: for a script, its interpreter.
    pub exe: PathBuf,
    /// The file given to `execve`, if that was not the executable itself.
    pub script: Option<PathBuf>,
    /// As given to `execve`, whatever the program or `#!` made of it.
    pub argv: Vec<OsString>,
    /// The program that forked it, or that it replaced by exec.
    pub parent: Option<Arc<Process>>,
    /// In clock ticks since boot. With the pid, this names the process for good.
    start_time: u64,
    is_fork: bool,
}

impl Process {
    /// One that the tracer has not seen, such as a stand-in in a test.
    pub fn new(id: u64, pid: i32, exe: PathBuf, argv: Vec<OsString>, parent: Option<Arc<Process>>) -> Process {
        Process { id, pid, exe, script: None, argv, parent, start_time: 0, is_fork: false }
    }

    /// The variable as it was at the process's last exec. `None` also once the process has gone.
    pub fn env_var(&self, name: &str) -> Option<OsString> {
        let _ids = crate::users::borrow_ids(self.pid);
        let value = proc::variable(&proc::words(self.pid, "environ").ok()?, name)?;
        (proc::stat(self.pid).ok()?.starttime == self.start_time).then_some(value)
    }

    /// Whether it has not called exec since it was forked, and so still runs its parent's program.
    pub fn is_fork(&self) -> bool {
        self.is_fork
    }

    /// Itself, then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = &Process> {
        std::iter::successors(Some(self), |process| process.parent.as_deref())
    }
}

impl Drop for Process {
    /// Unlinks ancestors in a loop, as a long lineage would overflow the stack.
    fn drop(&mut self) {
        let mut parent = self.parent.take();
        while let Some(mut ancestor) = parent.and_then(Arc::into_inner) {
            parent = ancestor.parent.take();
        }
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "process {} (pid {}, {:?}): {:?}", self.id, self.pid, self.exe, self.argv)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_lineage_is_dropped_without_recursion() {
        let descend = |parent, id| {
            let (exe, argv) = (PathBuf::new(), Vec::new());
            Some(Arc::new(Process { id, pid: 1, exe, script: None, argv, parent, start_time: 0, is_fork: true }))
        };
        let first = descend(None, 0);
        let watched = Arc::downgrade(first.as_ref().unwrap());
        drop((1..200_000).fold(first, descend));
        assert!(watched.upgrade().is_none());
    }
}
