//! The words of a decision: what is asked, by whom, and what comes back.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Read,
    Create,
    Write,
    Delete,
    Rename,
    Link,
    Chmod,
    Chown,
    Exec,
    Listen,
    Connect,
    Query,
    Signal,
}

/// What an op does to files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpClass {
    Reads,
    /// Makes a name where there was none.
    Adds,
    /// Changes or removes what was there.
    Alters,
    /// Is about something other than a file, such as a command or an address.
    External,
}

impl Op {
    pub const ALL: [Self; 13] = [
        Self::Read,
        Self::Create,
        Self::Write,
        Self::Delete,
        Self::Rename,
        Self::Link,
        Self::Chmod,
        Self::Chown,
        Self::Exec,
        Self::Listen,
        Self::Connect,
        Self::Query,
        Self::Signal,
    ];

    /// No arm is a wildcard, so that a new op joins neither the file changes nor `all` by accident.
    pub fn class(self) -> OpClass {
        match self {
            Self::Read => OpClass::Reads,
            Self::Create | Self::Link => OpClass::Adds,
            Self::Write | Self::Delete | Self::Rename | Self::Chmod | Self::Chown => OpClass::Alters,
            Self::Exec | Self::Listen | Self::Connect | Self::Query | Self::Signal => OpClass::External,
        }
    }

    pub fn changes_files(self) -> bool {
        matches!(self.class(), OpClass::Adds | OpClass::Alters)
    }

    /// Whether its patterns are paths. These are the ops that `all` stands for.
    pub fn is_on_files(self) -> bool {
        self.class() != OpClass::External
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Create => "create",
            Self::Write => "write",
            Self::Delete => "delete",
            Self::Rename => "rename",
            Self::Link => "link",
            Self::Chmod => "chmod",
            Self::Chown => "chown",
            Self::Exec => "exec",
            Self::Listen => "listen",
            Self::Connect => "connect",
            Self::Query => "query",
            Self::Signal => "signal",
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}

/// The kind of place in which a path lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// The run store, the executable and the policy files.
    Guard,
    Secret,
    StartUp,
    /// A `.git`, or anything in one.
    Git,
    Project,
    Regenerable,
    Temp,
    Cache,
    /// Character devices, `/proc/PID` of a traced process, and what the run inherited open for writing.
    Device,
    AgentState,
    Elsewhere,
}

impl Place {
    pub fn name(self) -> &'static str {
        match self {
            Self::Guard => "guard",
            Self::Secret => "secret",
            Self::StartUp => "start-up",
            Self::Git => "git",
            Self::Project => "project",
            Self::Regenerable => "regenerable",
            Self::Temp => "temp",
            Self::Cache => "cache",
            Self::Device => "device",
            Self::AgentState => "agent-state",
            Self::Elsewhere => "elsewhere",
        }
    }
}

/// What stands at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    File,
    Folder,
    Symlink,
    Fifo,
    Socket,
    CharDevice,
    BlockDevice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// From before the run, and still where it was.
    Old,
    /// From before the run, when it stood at this other path. Both places count.
    Moved(&'a Path),
    /// Made by the run, or about to be.
    Own,
}

/// A resolved path that a call aims at.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// Absolute, free of symlinks, as the host names it.
    pub path: &'a Path,
    /// For what is about to be created, the kind that it will have.
    pub kind: Kind,
    pub origin: Origin<'a>,
    /// Symlinks in final position through which `path` was reached; one named like a secret makes it one.
    pub via: &'a [PathBuf],
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Read(Subject<'a>),
    /// Nothing stands at the path yet.
    Create(Subject<'a>),
    /// Content, times or plain extended attributes. `reads` is set for a read-write open, and `appends` if
    /// nothing that is there can be lost.
    Write {
        subject: Subject<'a>,
        reads: bool,
        appends: bool,
    },
    Delete(Subject<'a>),
    /// `to` is what gets replaced when `replaces` is set, else a path where nothing stands.
    Rename {
        from: Subject<'a>,
        to: Subject<'a>,
        replaces: bool,
        exchange: bool,
    },
    Link {
        from: Subject<'a>,
        to: Subject<'a>,
    },
    /// Permission bits before and after. An ACL is given as the mode that grants as much.
    Chmod {
        subject: Subject<'a>,
        from: u32,
        to: u32,
    },
    Chown(Subject<'a>),
    Exec {
        program: &'a Path,
        argv: &'a [OsString],
        cwd: &'a Path,
    },
    Listen {
        all_interfaces: bool,
    },
    /// To a socket's path, or to `host:port`.
    Connect {
        address: &'a [u8],
    },
    /// A statement that destroys something which the run did not make.
    Query {
        harm: crate::sql::Harm,
        object: &'a crate::sql::Object,
        database: Option<&'a str>,
    },
    /// It would end or stop these processes outside the run.
    Signal(&'a [SignalTarget]),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignalTarget {
    pub pid: i32,
    pub argv: Vec<OsString>,
    /// An earlier run left it running.
    pub is_left_running: bool,
}

/// Who makes a call.
pub trait Actor {
    /// Unique to one program in one process, so that facts about it can be remembered.
    fn id(&self) -> Option<u64> {
        None
    }
    fn exe(&self) -> &Path;
    /// The script that `exe` interprets, when the process was started through a `#!` line.
    fn script(&self) -> Option<&Path>;
    /// Its own command line, then that of each program that led to it, up to the run's command.
    fn lineage(&self) -> Box<dyn Iterator<Item = &[OsString]> + '_>;
    /// The program that started it, if that is known.
    fn parent(&self) -> Option<Box<dyn Actor + '_>> {
        None
    }
    /// The regular file that a path or a word of its command line names.
    fn find(&self, _word: &OsStr) -> Option<ProgramFile> {
        None
    }
}

/// An executable or a script.
#[derive(Clone, Debug)]
pub struct ProgramFile {
    /// Free of symlinks. For a file that the run has moved, where it stood before.
    pub path: PathBuf,
    /// The run made it.
    pub is_own: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    No,
    /// Only where a hard link can do it.
    ByLink,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub verdict: Verdict,
    /// A default's name (`elsewhere`, `secret`), `FILE:LINE`, or the flag as typed.
    pub rule: std::borrow::Cow<'static, str>,
    /// Why, in a few words for a person. Set unless the verdict is a default's plain allow.
    pub reason: Option<String>,
    /// The op that a rule must allow to lift this verdict, and whether on the action's `to` path.
    pub blocked: Option<(Op, Side)>,
    /// A user's rule or flag decided, so thresholds do not apply.
    pub explicit: bool,
    /// Refused in every mode, and no flag or answer lifts it.
    pub absolute: bool,
    /// The subject's place; for a moved one, the more protected of its two places.
    pub place: Place,
    /// The place of a rename's or link's destination.
    pub to_place: Option<Place>,
    /// How to keep what the call destroys: for a rename, what it replaces.
    pub keep: Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Subject,
    To,
}
