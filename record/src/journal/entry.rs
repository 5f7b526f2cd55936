//! The lines of a journal, format version 1.
//!
//! A `call` line is written before the call is released, and says what stood at its paths. The kernel may still fail
//! the call, so an `outcome` line follows once the disk has been checked, and before any later call on the same path
//! or on a folder above it. A file opened for writing gets a `closed` line when nothing has it open any more.
//! Caches and regenerable folders get less: see [`Buffered`]. The run's own files there count as open to the end.

use std::borrow::Cow;

use jiff::Timestamp;
use policy::{Op, Place, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{State, Text};

/// One line: an object with a single key, which names its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Start(Box<Start>),
    Process(Process),
    Call(Box<Call>),
    Outcome(Outcome),
    Closed(Closed),
    ToolCall(ToolCall),
    Turn(Turn),
    TakesBack(CallRange),
    Buffered(Buffered),
    Note(Note),
    Exit(Exit),
    End(End),
}

/// The first line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    pub version: u32,
    pub id: String,
    pub time: Timestamp,
    pub argv: Vec<Text>,
    pub cwd: Text,
    pub home: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Text>,
    /// Those that further `--project` flags name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_projects: Vec<Text>,
    pub mode: Mode,
    pub profile: String,
    /// `notify` or `ptrace`; empty for an undo.
    pub backend: String,
    /// What this back end could not see on this machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blind_spots: Vec<String>,
    /// The `--only` patterns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// Set when this run is an undo or a redo: the run that it takes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    /// The process that writes this journal.
    pub pid: i32,
}

impl Start {
    /// The project, else the working directory: where the run's patterns start.
    pub fn base(&self) -> &Text {
        self.project.as_ref().unwrap_or(&self.cwd)
    }

    pub fn projects(&self) -> impl Iterator<Item = &Text> {
        self.project.iter().chain(&self.other_projects)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Enforce,
    Observe,
    DryRun,
}

/// One program in one process: an exec starts another. Written before the first line that names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub id: u64,
    pub pid: i32,
    /// The program that forked this one, or that this one replaced. Absent for the run's command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    pub exe: Text,
    /// With tokens masked, and cut short when very long.
    pub argv: Vec<Text>,
    /// An agent's tool call, as named in the process's environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub seq: u64,
    pub time: Timestamp,
    pub op: Op,
    /// Absolute. The program for `exec`, the address for `listen`, `connect` and `query`,
    /// empty when it could not be read.
    pub path: Text,
    /// The new name, for `rename` and `link`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Text>,
    /// What happened: `allow` or `deny`. In a dry run, `allow` means that the call was only reported as done.
    pub verdict: Verdict,
    /// What the policy said.
    pub wanted: Verdict,
    pub rule: Cow<'static, str>,
    pub syscall: Cow<'static, str>,
    /// A `process` line's id.
    pub process: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to_place: Option<Place>,
    /// The run itself made what stood at `path`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
    /// The caller was given a copy with placeholders for the secret values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
    /// The caller is git.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub git: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// What stood at `path`; absent if nothing did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<State>,
    /// What stood at `to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<State>,
    /// For an undo's `create`: the file, which was made whole before this call gives it a name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made: Option<Box<State>>,
    /// The modification time of a folder whose entries this call is the first of the run to change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folder_times: Vec<(Text, (i64, u32))>,
    /// For a change of git's refs or index: the files that held the refs then, each absent if it did not exist. One with
    /// the path `to` is what the rename puts there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git_files: Vec<(Text, Option<State>)>,
    /// The root of the recursive delete, or other step, to which a held call belongs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<Text>,
    /// Why the policy did not simply allow it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The flag that would allow it, ready for a shell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_flag: Option<String>,
    /// How a question about it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answered>,
}

impl Call {
    /// An allowed call made now, with nothing yet known of its files. The journal gives it its number.
    pub fn new(op: Op, path: Text, rule: impl Into<Cow<'static, str>>, syscall: &'static str, process: u64) -> Self {
        Self { rule: rule.into(), syscall: syscall.into(), process, ..Self::at(Timestamp::now(), op, path) }
    }

    #[inline]
    pub(super) fn at(time: Timestamp, op: Op, path: Text) -> Self {
        Self {
            seq: 0,
            time,
            op,
            path,
            to: None,
            verdict: Verdict::Allow,
            wanted: Verdict::Allow,
            rule: Cow::Borrowed(""),
            syscall: Cow::Borrowed(""),
            process: 0,
            place: None,
            to_place: None,
            own: false,
            masked: false,
            git: false,
            detail: None,
            before: None,
            replaced: None,
            made: None,
            folder_times: Vec::new(),
            git_files: Vec::new(),
            root: None,
            reason: None,
            allow_flag: None,
            answer: None,
        }
    }
}

/// What an op alone does not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// `create`: what is made.
    Makes(policy::Kind),
    /// `write`: the content is cut, at open or by `truncate`.
    Truncate,
    /// `write`: opened to append.
    Append,
    /// `write`: only the times are set.
    Times,
    /// `write`: only an extended attribute is set or removed.
    Xattr,
    /// `rename`: the two names swap.
    Exchange,
    /// `chmod`: the new permission bits, or those that grant as much as a new ACL.
    Mode(u32),
    /// `exec`: the new program's arguments.
    Argv(Vec<Text>),
    /// `listen`: on every interface.
    AllInterfaces,
    /// `connect`: to a name service, or by a datagram socket.
    Lookup,
    /// `connect`: by the agent's own process.
    ByAgent,
    /// `query`: the statement with `?` for each literal, and the database that it harms, if that is one and is known.
    Statement { text: String, database: Option<String> },
    /// `signal`: its name, such as `SIGKILL`.
    Signal(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Answered {
    /// Yes, for this root and command.
    Once,
    /// Yes, for the rest of the run.
    Run,
    /// Yes, and saved as a rule.
    Always,
    No,
    TimedOut,
    /// There was no terminal or `watch` to ask on.
    Nobody,
    /// `--on-ask allow` or `--on-ask deny` answered.
    Flag,
    /// The caller ended, or something failed, while the call was held.
    Abandoned,
}

/// What the disk showed after a released call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    pub seq: u64,
    /// False when the kernel failed the call.
    pub done: bool,
    /// What a create, write, chmod or chown left at `path`. With `open` set, it may change further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<State>,
}

/// A file that the run wrote, as the run left it. `after.id` says which; `path` is its name by now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Closed {
    pub path: Text,
    /// With `open` set, the run was ending and there was no telling who else had written to it.
    pub after: State,
    /// CRC-32 of a small file's content, which shows a later edit that keeps its size and time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32: Option<u32>,
    /// The file is not closed, but about to be changed through a descriptor whose name is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nameless: bool,
}

/// An agent's hook reported the start or the end of one of its tool calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub time: Timestamp,
    pub ended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub tool: String,
    /// The command or path that the tool was given, with tokens masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
}

/// An agent's hook reported a prompt of the user's. The turn lasts until the next such line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub time: Timestamp,
    /// Its start, with tokens masked.
    pub prompt: String,
}

/// In the undo of a turn, a tool call or a window: the `seq` of the first and of the last call that it takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CallRange {
    pub first: u64,
    pub last: u64,
}

/// Until the next such line, calls in these folders are released before their lines are written. A journal that breaks
/// off meanwhile may lack the last of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Buffered {
    /// Caches and regenerable folders.
    pub folders: Vec<Text>,
}

/// Something that the summary must tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub time: Timestamp,
    pub text: String,
}

/// The run's command has exited. Processes that it left behind may add lines after this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exit {
    pub time: Timestamp,
    /// 128+N for a signal.
    pub status: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<Straggler>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Straggler {
    pub pid: i32,
    pub argv: Vec<Text>,
}

impl Straggler {
    /// Whether it is git tidying a repository, which ends by itself.
    pub fn is_git_maintenance(&self) -> bool {
        let [program, command, ..] = &self.argv[..] else { return false };
        program.as_path().ends_with("git")
            && policy::known::matches_any(policy::known::GIT_MAINTENANCE_COMMANDS, command.as_bytes())
    }
}

/// The last process has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct End {
    pub time: Timestamp,
}
