//! The resolve stage: what a call would do, given what is on the disk. A call that can do no harm stops here.

mod dry_run;
mod operations;
mod signals;
mod spelling;

use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, MutexGuard};

use policy::{Kind, Op, Verdict};
use record::{Call, Mode, Text};
use rustix::fs::Access;
use rustix::fs::{MemfdFlags, memfd_create};
use tracer::{Request, Stat};

use self::dry_run::DryRunTree;
pub use self::operations::Unresolved;
use self::spelling::Spellings;
use crate::call::{Judged, Line, Reply, Skip, Stop, Substitute};
use crate::caller::Syscall;
use crate::context::Context;
use crate::disk::{Inode, inode};
use crate::lock;
use crate::operation::{Lookup, Operation, OperationKind};

pub struct Resolver {
    mode: Mode,
    inherited: Vec<InheritedOutput>,
    spellings: Spellings,
    dry_run: Option<Mutex<DryRunTree>>,
    /// A dry run takes one call at a time, since no claim shows a change to the pretended tree.
    turn: Mutex<()>,
}

impl Resolver {
    pub fn new(mode: Mode, inherited: Vec<InheritedOutput>) -> Self {
        let dry_run = (mode == Mode::DryRun).then(Mutex::default);
        Self { mode, inherited, dry_run, spellings: Spellings::default(), turn: Mutex::default() }
    }

    pub fn take_turn_if_dry_run(&self) -> Option<MutexGuard<'_, ()>> {
        self.dry_run.as_ref().map(|_| lock(&self.turn))
    }

    /// Also gives what the call's paths led to.
    pub fn resolve(&self, call: &dyn Syscall) -> (Result<Operation, Unresolved>, Vec<Lookup>) {
        operations::of(call, self.dry_run.as_ref().map(lock).as_deref(), &self.spellings)
    }

    /// Where case is ignored, a file is a secret if its name in lower case is one's.
    pub fn name_as_secret(&self, mut operation: Operation, context: &Context) -> Operation {
        let path = &operation.file.path;
        if operation.kind == OperationKind::Read
            && self.spellings.ignores_case(path)
            && let Some(name) = path.file_name()
            && !context.policy.may_be_secret(name.as_bytes())
            && context.policy.may_be_secret(name.to_ascii_lowercase().as_bytes())
        {
            let lower = path.with_file_name(name.to_ascii_lowercase());
            operation.file = operation.file.respelled(lower);
        }
        operation
    }

    /// The environment of a process outside the run reads as empty. It may hold secrets, and `ps` opens every one.
    pub fn hide_environment(&self, operation: &Operation) -> Result<(), Stop> {
        // The run's own processes are unguarded, and do not come this far.
        if operation.kind != OperationKind::Read || !operation.file.is_environment() || self.mode == Mode::Observe {
            return Ok(());
        }
        Err(match memfd_create("environ", MemfdFlags::CLOEXEC) {
            Ok(empty) => Stop::Substitute(Substitute::File(empty), None),
            Err(errno) => Stop::Fail(errno.raw_os_error()),
        })
    }

    /// The run may write to its output through the descriptor, or `/dev/stdout`. By its name it is a file like any other.
    pub fn pass_inherited_output(&self, request: &Request, mut operation: Operation) -> Result<Operation, Skip> {
        let (Request::Open { path, .. } | Request::Truncate { path, .. } | Request::Times { path }) = request else {
            return Ok(operation);
        };
        let file = &operation.file;
        let is_it = |output: &&InheritedOutput| file.stat.is_some_and(|stat| inode(&stat) == output.file);
        let Some(output) = self.inherited.iter().find(is_it) else { return Ok(operation) };
        let by_descriptor = path.is_descriptor() || file.via().iter().any(|link| link.starts_with("/proc"));
        match operation.kind {
            OperationKind::Read => Ok(operation),
            _ if file.kind() == Some(Kind::File) && !by_descriptor => Ok(operation),
            OperationKind::Write { truncates: true, .. } | OperationKind::Resize
                if output.has_content && self.dry_run.is_none() =>
            {
                // That needs no right, and keeps what is cut.
                operation.kind = OperationKind::Resize;
                Ok(operation)
            }
            _ => Err(Skip::InheritedOutput),
        }
    }

    /// The end of a call that the kernel would fail with `errno` or, for 0, leave without effect. The kernel gives
    /// the answer, since mounts, rights and security modules can each put another error first.
    pub fn futile(&self, request: &Request, errno: i32) -> Stop {
        match errno {
            _ if self.dry_run.is_none() || request.only_reads() => Skip::Futile.into(),
            // What is futile in a dry run's pretended tree may not be in the real one.
            0 => Stop::Substitute(Substitute::Success, None),
            errno => Stop::Fail(errno),
        }
    }

    /// A change whose target cannot be known is refused. A read is not.
    pub fn unreadable(&self, call: &dyn Syscall, changes: bool, why: String) -> Stop {
        if !call.is_waiting() {
            return Stop::Fail(libc::EACCES);
        }
        if !changes {
            return Skip::UnknownRead.into();
        }
        let (syscall, process) = (call.syscall(), call.process().ok());
        let id = process.as_ref().map_or(0, |process| process.id);
        let call = Call::new(likely_op(syscall), Text::default(), "unreadable", syscall, id);
        let line = Box::new(Line { call: Call { wanted: Verdict::Deny, reason: Some(why), ..call }, process });
        if self.mode == Mode::Observe { Stop::Unchecked(line) } else { Stop::Refuse(line) }
    }

    /// In a dry run, notes the call as done in the pretended tree, and returns what the caller gets instead.
    pub fn pretend(&self, judged: &Judged<'_>, context: &Context) -> Option<Reply> {
        self.dry_run
            .as_ref()
            .map(lock)
            .filter(|tree| !tree.lets_through(judged, context))
            .map(|mut tree| tree.pretend(judged))
    }
}

/// A file that the run inherited open for writing.
#[derive(Clone, Copy)]
pub struct InheritedOutput {
    pub file: Inode,
    /// It holds content from before it was opened, as after `>>`.
    pub has_content: bool,
}

/// Whether the guard itself fails a call that is bound to fail for what stands at its paths. If it were released, a
/// process outside the run could change that first, and the call would destroy a file that was never kept.
///
/// Where a folder is read-only or on another disk, the kernel may have another error to give first, and so answers.
pub fn is_failed_here(request: &Request, errno: i32, lookups: &[Lookup]) -> bool {
    let device_if_writable = |lookup: &Lookup| {
        let folder = lookup.path.as_ref()?.parent()?;
        rustix::fs::access(folder, Access::WRITE_OK).ok()?;
        Some(Stat::of(folder).ok()??.dev)
    };
    let may_destroy = match request {
        Request::Unlink { path } => !path.has_trailing_slash(),
        // With its source missing, the destination has not been looked at.
        Request::Rename { from, to, .. } => {
            lookups.len() == 2 && !from.has_trailing_slash() && !to.has_trailing_slash()
        }
        Request::Open { path, write, truncate, .. } => (*write || *truncate) && !path.has_trailing_slash(),
        _ => false,
    };
    may_destroy && matches!(errno, libc::ENOENT | libc::EEXIST | libc::EISDIR | libc::ENOTDIR | libc::ENOTEMPTY) && {
        let mut devices = lookups.iter().map(device_if_writable);
        devices.next().flatten().is_some_and(|first| devices.all(|other| other == Some(first)))
    }
}

/// The op of a call whose arguments are unknown, from its name.
fn likely_op(syscall: &str) -> Op {
    const WORDS: [(&str, Op); 14] = [
        ("ioctl", Op::Delete),
        ("unlink", Op::Delete),
        ("rmdir", Op::Delete),
        ("rename", Op::Rename),
        ("symlink", Op::Create),
        ("link", Op::Link),
        ("mk", Op::Create),
        ("chmod", Op::Chmod),
        ("chown", Op::Chown),
        ("exec", Op::Exec),
        ("listen", Op::Listen),
        ("connect", Op::Connect),
        ("kill", Op::Signal),
        ("sig", Op::Signal),
    ];
    WORDS.iter().find(|(word, _)| syscall.contains(word)).map_or(Op::Write, |(_, op)| *op)
}

#[cfg(test)]
mod tests;
