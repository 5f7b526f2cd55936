//! What the supervisor and its clients say to each other: one JSON value on each line.

use guard::{Choice, Pending, QueueView};
use record::{ToolCall, Turn};
use serde::{Deserialize, Serialize};

use super::undo::{UndoReply, UndoRequest};
use crate::acp::News;

/// The longest line that the supervisor reads.
pub const MAX_REQUEST: usize = 64 * 1024;

/// The first line on a connection to the control socket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Pending,
    Answer {
        id: String,
        choice: Choice,
    },
    /// Goes on with `Report`s one way and `Order`s the other.
    Watch,
    Stop,
    /// Lasts until the connection closes.
    Pause,
    Hook(ToolCall),
    Turn(Turn),
    /// A note for the next hook to pass on.
    TellModel(String),
    /// From inside the run. It waits for the user's answer.
    Undo(Box<UndoRequest>),
    /// Succeeds if the client is in this run's tree.
    Inside,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Done,
    Pending(Vec<Pending>),
    Lines(Vec<String>),
    Undone(UndoReply),
    Failed(String),
}

/// From the supervisor to the front or a `watch`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// A run that an earlier release started may still be live, and knows this name.
    #[serde(rename = "board")]
    Queue(QueueView),
    Refusal(String),
    /// To `watch` only.
    Change(String),
    /// So many lines were dropped, because the reader fell behind.
    Skipped(u64),
    /// To the front only.
    Progress(Progress),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Started {
        supervisor: i32,
        command: i32,
    },
    Stopped {
        signal: i32,
    },
    CommandEnded,
    /// An `Order::Editor` has been acted on.
    Acknowledged,
    /// The command's exit is on record. With `alone`, nothing was left running and the supervisor is exiting.
    Finished {
        status: Status,
        alone: bool,
        /// The record holds more than started programs, and the supervisor leaves its last sync to the front.
        unsynced: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Exited(i32),
    Killed(i32),
}

impl Status {
    /// As a shell gives it.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(signal) => 128 + signal,
        }
    }
}

/// From the front or a `watch` to the supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Answer {
        id: String,
        choice: Choice,
    },
    RefuseAll,
    KeyPressed,
    /// From the front only.
    TerminalGone,
    /// From the front only.
    Editor(News),
    /// From the front only: for the command, or for its whole process group.
    Signal {
        signal: i32,
        group: bool,
    },
}

impl Order {
    pub fn from_prompt(id: &str, decision: crate::terminal::Decision) -> Self {
        match decision {
            crate::terminal::Decision::Answer(choice) => Self::Answer { id: id.to_owned(), choice },
            crate::terminal::Decision::RefuseAll => Self::RefuseAll,
        }
    }
}

pub fn encode(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
