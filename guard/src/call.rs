//! A call between two stages, and the ways in which it can leave the pipeline early.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use policy::{Decision, Need, Op, Place, Side, Verdict};
use record::{Call, Mode};
use tracer::Process;

use crate::caller::Caller;
use crate::command::prepares_delete;
use crate::disk::{Inode, permissions};
use crate::operation::{Operation, OperationKind};
use crate::scope::{NeedsApproval, SavedAnswer};
use crate::survey::Counted;

/// The rule under which a call is held when what it destroys cannot be kept.
pub const NOT_KEPT: &str = "not-kept";
/// The rule under which the running count holds a delete.
pub const BURST: &str = "delete-burst";

/// An operation with the policy's decision on it.
pub struct Judged<'a> {
    pub caller: &'a dyn Caller,
    pub process: Arc<Process>,
    pub operation: Operation,
    pub decision: Decision,
    /// The run made the file, or at least the name, that the call would destroy.
    pub destroys_own: bool,
    /// The call's line for the journal. Each stage adds what it learns.
    pub line: Call,
}

/// With what the bulk stage found.
pub struct Assessed<'a> {
    pub judged: Box<Judged<'a>>,
    pub concern: Option<Concern>,
    /// The file, if its loss adds to the running count.
    pub counted: Option<Counted>,
}

/// Why a call may not simply go ahead.
pub enum Concern {
    /// The policy asks about this very call.
    Policy,
    /// It is part of a bulk delete that needs a yes.
    Bulk(Arc<NeedsApproval>),
    /// What it destroys cannot be kept, for this reason.
    NotKept(String),
}

/// It needed no answer, or has a yes.
pub struct Approved<'a> {
    pub judged: Box<Judged<'a>>,
    pub counted: Option<Counted>,
    /// In a dry run, what the caller gets in place of the real call.
    pub pretended: Option<Reply>,
}

/// What it destroys is in the store and named in its line, unless nothing is lost or someone has said to go ahead.
pub struct BackedUp<'a>(pub Approved<'a>);

/// Its line is in the journal, so it may be released.
pub struct Committed<'a>(pub Approved<'a>);

/// Why a call leaves the pipeline before its end.
pub enum Stop {
    /// It goes ahead with no line.
    Skip(Skip),
    /// It fails as the kernel would have failed it, with no line.
    Fail(i32),
    /// It fails with `EACCES`, on record.
    Refuse(Box<Line>),
    /// It seems to succeed. There is a line if it was judged.
    Substitute(Substitute, Option<Box<Line>>),
    /// It could not be checked, and `observe` refuses nothing. It goes ahead, on record.
    Unchecked(Box<Line>),
    /// It starts again when this is over.
    Wait(Key),
}

/// Every reason for which a call goes ahead with no line in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// A read of something that is no secret.
    OrdinaryRead,
    /// A read whose target cannot be known. Refusing those would stop the program from loading its libraries.
    UnknownRead,
    /// A write to a terminal, a pipe or a device.
    Stream,
    /// A write through a descriptor that the run inherited, which destroys nothing from before the run.
    InheritedOutput,
    /// It sets the times of a file that is being written, whose closing will record them.
    TimesOfOpenFile,
    /// A change to a file that has no name left, and whose backup is safe from it. One with other names gets a
    /// `closed` line.
    DeletedFile,
    /// It touches nothing that is guarded.
    Unguarded,
    /// The kernel will fail it, or do nothing. Calls that could change that wait until it has.
    Futile,
}

/// What a caller gets in place of the call that it made.
#[derive(Debug)]
pub enum Substitute {
    Success,
    /// The open yields this file.
    File(OwnedFd),
}

/// The kernel's answer.
#[derive(Debug)]
pub enum Reply {
    Allow,
    Fail(i32),
    Substitute(Substitute),
}

/// A line for the journal, and the process that it names.
pub struct Line {
    pub call: Call,
    pub process: Option<Arc<Process>>,
}

/// What calls wait for. One job serves all the calls under a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Fact(Need),
    /// Work on this file's backup.
    File(Inode),
    /// The check of the bulk delete by this process.
    BulkCheck(u64),
    /// Another thread's call on the same path, by the number of its claim. The timer ends it.
    Turn(u64),
    /// Ended by an answer, not by the job that measures it.
    Question(u64),
    /// Ended by `Guard::resume`.
    Pause,
    /// The store's periodic pruning, which no call waits for.
    Store,
    /// A sync of the store, after which the call is released as it is.
    Sync,
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Wait(Key::Fact(need))
    }
}

impl From<Skip> for Stop {
    fn from(skip: Skip) -> Self {
        Self::Skip(skip)
    }
}

impl Judged<'_> {
    /// The path that the policy objects to.
    pub fn asked_path(&self) -> &Path {
        match (&self.operation.to, self.decision.blocked) {
            (Some(to), Some((_, Side::To))) => &to.path,
            _ => &self.operation.file.path,
        }
    }

    /// The op of the step to which the call belongs.
    pub fn step_op(&self) -> Op {
        match (&self.operation.kind, self.operation.file.stat) {
            (&OperationKind::Chmod { to, acl: false }, Some(stat))
                if prepares_delete(&self.process, permissions(stat.mode), to) =>
            {
                Op::Delete
            }
            (kind, _) => kind.op(),
        }
    }

    /// Whether it gives a file new content: in place, or by moving a file that the run made over it.
    pub fn is_edit(&self) -> bool {
        let is_file = |file: &crate::operation::ResolvedPath| file.kind() == Some(policy::Kind::File);
        match self.operation.kind {
            OperationKind::Write { reads, .. } => !(reads && self.decision.place == Place::Secret),
            OperationKind::Rename { exchange: false } => {
                self.line.own && is_file(&self.operation.file) && self.operation.to.as_ref().is_some_and(is_file)
            }
            _ => false,
        }
    }

    /// Notes in the line that a question covered the call, and how it was answered.
    pub fn annotate(&mut self, SavedAnswer { scope, answer }: &SavedAnswer, mode: Mode) {
        let line = &mut self.line;
        line.wanted = line.wanted.max(Verdict::Ask);
        line.rule = scope.rule.clone();
        line.reason = Some(scope.reason.clone());
        line.allow_flag = scope.allow_flag.clone();
        line.answer = (mode == Mode::Enforce).then_some(answer.how);
        let root = &scope.paths.root;
        let is_wider = root != line.path.as_path() && line.to.as_ref().is_none_or(|to| root != to.as_path());
        let is_step = scope.op != Op::Exec && (is_wider || scope.paths.trees.is_some());
        line.root = (is_step && scope.rule != NOT_KEPT).then(|| root.as_path().into());
    }

    pub fn into_line(self) -> Box<Line> {
        Box::new(Line { call: self.line, process: Some(self.process) })
    }
}

impl Approved<'_> {
    /// Whether releasing it will change the disk.
    pub fn changes_disk(&self) -> bool {
        self.pretended.is_none() && self.judged.operation.kind.changes_disk()
    }
}
