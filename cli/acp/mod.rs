//! `--acp`: the front stands between an editor and an agent that speak the Agent Client Protocol.
//!
//! The agent gets pipes of its own, and only the front keeps the editor's streams. So whatever arrives on those is the
//! editor's, and may answer a question. Nothing here waits until the run has ended.

mod conversation;
mod message;
mod permission;
mod sessions;
mod streams;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use conversation::{Conversation, WITHHELD};
pub use conversation::{Event, News};
use guard::Pending;
use memchr::memmem;
use message::{INVALID_REQUEST, encode};
use rustix::event::PollFd;
use rustix::stdio::{dup2_stdin, dup2_stdout, stdin, stdout};
use serde_json::Value;
use streams::{Input, LONGEST_LINE, Line, Output};

use crate::settings::SessionProjects;
use crate::terminal::poll_until;

/// With this much unwritten to the editor, the agent is left to wait.
const BACKLOG: usize = 1 << 20;
/// More reads than it takes to empty a pipe: the limit for emptying one while others keep writing.
const LAST_READS: usize = 32;
/// How long the last words of an agent that was killed wait for an editor that does not read.
const STALL_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    Editor,
    Agent,
}

pub struct Editor {
    from_editor: Input,
    to_editor: Output,
    from_agent: Input,
    to_agent: Output,
    conversation: Conversation,
    first: Option<Arc<Pending>>,
    /// How much `News` the supervisor has yet to act on.
    unacknowledged: usize,
}

impl Editor {
    /// Takes standard input and output, and leaves pipes in their place for the command to inherit.
    pub fn take_streams(projects: Option<SessionProjects>) -> io::Result<Self> {
        let (from_editor, to_editor) = (stdin().try_clone_to_owned()?, stdout().try_clone_to_owned()?);
        let ((agents_input, to_agent), (from_agent, agents_output)) = (io::pipe()?, io::pipe()?);
        dup2_stdin(agents_input)?;
        dup2_stdout(agents_output)?;
        Ok(Self {
            from_editor: Input::new(from_editor),
            to_editor: Output::new(to_editor),
            from_agent: Input::new(from_agent),
            to_agent: Output::new(to_agent),
            conversation: Conversation::new(projects),
            first: None,
            unacknowledged: 0,
        })
    }

    pub fn show(&mut self, first: Option<Arc<Pending>>) {
        self.conversation.show(first.as_deref());
        self.first = first;
    }

    /// The supervisor has acted on one piece of `News`.
    pub fn acknowledge(&mut self) {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let interests = [
            self.from_editor.interest().filter(|_| self.has_room_for(Sender::Editor)),
            self.from_agent.interest().filter(|_| self.has_room_for(Sender::Agent)),
            self.to_editor.interest(),
            self.to_agent.interest().filter(|_| self.unacknowledged == 0),
        ];
        interests.into_iter().flatten()
    }

    /// Moves what can be moved.
    pub fn step(&mut self) -> Vec<Event> {
        for sender in [Sender::Editor, Sender::Agent] {
            if self.has_room_for(sender) {
                self.read(sender);
            }
        }
        if !self.from_editor.is_open() {
            self.to_agent.end();
        }
        if !self.from_agent.is_open() {
            self.to_editor.end();
        }
        self.to_editor.write();
        if !self.to_editor.is_open() {
            self.from_agent.close();
        }
        if !self.from_editor.is_open() || !self.from_agent.is_open() {
            self.conversation.end();
        }
        if let Some(first) = self.first.as_ref().filter(|_| self.to_editor.backlog() < BACKLOG) {
            self.conversation.ask(first);
        }
        self.send_own_messages();
        let events = std::mem::take(&mut self.conversation.events);
        self.unacknowledged += events.iter().filter(|event| matches!(event, Event::News(_))).count();
        if self.unacknowledged == 0 {
            self.to_agent.write();
        }
        events
    }

    /// Passes on what the agent wrote before it ended. This waits for the editor, as the agent would have.
    pub fn finish(mut self, was_killed: bool) {
        self.show(None);
        self.send_own_messages();
        for _ in 0..LAST_READS {
            if !self.read(Sender::Agent) {
                break;
            }
        }
        self.from_agent.close().into_iter().for_each(|line| self.pass(line, Sender::Agent));
        while let Some(interest) = self.to_editor.interest() {
            let ready = poll_until(vec![interest], was_killed.then(|| Instant::now() + STALL_TIME));
            if !ready.is_ok_and(|ready| !ready[0].is_empty()) {
                break;
            }
            self.to_editor.write();
        }
    }

    /// An agent whose call is held may not be reading, and the answer must get past what the editor has sent to it.
    fn has_room_for(&self, sender: Sender) -> bool {
        match sender {
            Sender::Editor => self.to_agent.backlog() < LONGEST_LINE,
            // Only our own errors can make that backlog so long.
            Sender::Agent => self.to_editor.backlog() < BACKLOG && self.to_agent.backlog() < 3 * LONGEST_LINE,
        }
    }

    /// False if there was nothing to read.
    fn read(&mut self, sender: Sender) -> bool {
        let input = if sender == Sender::Editor { &mut self.from_editor } else { &mut self.from_agent };
        input.read().map(|lines| lines.into_iter().for_each(|line| self.pass(line, sender))).is_some()
    }

    fn pass(&mut self, line: Line, sender: Sender) {
        self.send_own_messages();
        let (onward, back, name) = match sender {
            Sender::Editor => (&mut self.to_agent, &mut self.to_editor, "editor"),
            Sender::Agent => (&mut self.to_editor, &mut self.to_agent, "agent"),
        };
        let why = match &line {
            Line::TooLong => format!("a line from the {name} was dropped: it is over {} MiB", LONGEST_LINE >> 20),
            Line::Whole(line) => match message::filter(line, |message| match sender {
                Sender::Editor => self.conversation.judge_editors(message),
                Sender::Agent => self.conversation.judge_agents(message),
            }) {
                Some(filtered) => {
                    filtered.back.iter().for_each(|errors| back.push(errors));
                    return onward.push(&filtered.onward);
                }
                None if sender == Sender::Agent && may_call_withheld_method(line) => {
                    "a line from the agent was dropped: it is not JSON, and names an `fs` or `terminal` method".into()
                }
                None => return onward.push(line),
            },
        };
        back.push(&encode(&message::error(Value::Null, INVALID_REQUEST, &why)));
        self.conversation.events.push(Event::Notice(why));
    }

    fn send_own_messages(&mut self) {
        self.conversation.for_editor.drain(..).for_each(|message| self.to_editor.push(&encode(&message)));
    }
}

/// An editor's parser may make sense of more than ours does, such as two messages on one line.
fn may_call_withheld_method(line: &[u8]) -> bool {
    let holds = |text: &str| memmem::find(line, text.as_bytes()).is_some();
    holds("\"method\"") && WITHHELD.iter().any(|name| holds(&format!("\"{name}/")) || holds(&format!("\"{name}\\")))
}
