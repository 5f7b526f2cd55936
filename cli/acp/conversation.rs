//! What the editor and the agent say to each other, and what we take out of it and add to it.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use guard::{Choice, Pending};
use record::Turn;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::{INVALID_PARAMS, METHOD_NOT_FOUND, Object, Verdict};
use super::permission::Permission;
use super::sessions::{Sessions, State};
use crate::agents::payload;
use crate::settings::SessionProjects;

/// The capabilities whose methods have the editor read, write or run something, outside the run.
pub const WITHHELD: [&str; 2] = ["fs", "terminal"];

/// For the supervisor, which must have acted on it before the agent hears more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// A session is about to be opened in these.
    Folders(Vec<PathBuf>),
    /// There is a session to ask in.
    CanAsk,
    CannotAsk,
    Prompt(Turn),
}

pub enum Event {
    News(News),
    Answer {
        id: String,
        choice: Choice,
    },
    RefuseAll,
    /// The user has shown that they are there.
    UserActed,
    /// A line for standard error.
    Notice(String),
}

/// A request of the editor's, whose response matters.
enum Awaited {
    Initialize,
    /// With the session's id, unless the agent chooses it.
    Session(String),
    Prompt(String),
}

pub struct Conversation {
    projects: Option<SessionProjects>,
    /// How our requests' ids start. The agent never sees it, so it can neither use such an id nor answer one.
    prefix: String,
    is_v2: bool,
    sessions: Sessions,
    awaited: Vec<(Value, Awaited)>,
    /// The last question that was dealt with, and its request while that is open.
    question: String,
    open: Option<Permission>,
    is_over: bool,
    pub events: Vec<Event>,
    /// Our own messages.
    pub for_editor: Vec<Value>,
}

impl Conversation {
    pub fn new(projects: Option<SessionProjects>) -> Self {
        let random = RandomState::new();
        Self {
            projects,
            prefix: format!("agent-trace-{:016x}{:016x}-", random.hash_one(0), random.hash_one(1)),
            is_v2: false,
            sessions: Sessions::default(),
            awaited: Vec::new(),
            question: String::new(),
            open: None,
            is_over: false,
            events: Vec::new(),
            for_editor: Vec::new(),
        }
    }

    pub fn judge_editors(&mut self, message: &Object) -> Verdict {
        let params = message.object("params");
        let session = params.string("sessionId");
        let awaited = match message.string("method").as_str() {
            "" if message.string("id").starts_with(&self.prefix) => {
                self.take_reply(message);
                return Verdict::Drop;
            }
            "initialize" => {
                self.awaited.extend(message.get("id").map(|id| (id, Awaited::Initialize)));
                let capabilities = params.object("clientCapabilities");
                return message.without(&capabilities, &WITHHELD).map_or(Verdict::Pass, Verdict::Replace);
            }
            "session/new" | "session/load" | "session/resume" | "session/fork" => {
                if let Err(error) = self.open_folders(&params) {
                    return Verdict::Refuse(INVALID_PARAMS, format!("{error:#}"));
                }
                Awaited::Session(session)
            }
            "session/prompt" => {
                let texts = params.objects("prompt").filter_map(|block| block.get::<String>("text"));
                self.open_session(&session, State::Busy);
                self.events.push(Event::News(News::Prompt(payload::turn(&texts.collect::<Vec<_>>().join("\n")))));
                self.events.push(Event::UserActed);
                Awaited::Prompt(session)
            }
            "session/cancel" => {
                self.cancel(&session);
                return Verdict::Pass;
            }
            "session/close" | "session/delete" if self.sessions.state(&session).is_some() => {
                self.cancel(&session);
                self.sessions.remove(&session);
                self.events.extend(self.sessions.current().is_none().then_some(Event::News(News::CannotAsk)));
                return Verdict::Pass;
            }
            _ => return Verdict::Pass,
        };
        self.awaited.extend(message.get("id").map(|id| (id, awaited)));
        Verdict::Pass
    }

    pub fn judge_agents(&mut self, message: &Object) -> Verdict {
        let method = message.string("method");
        match method.split_once('/') {
            Some((capability, _)) if WITHHELD.contains(&capability) => {
                let why = format!("the editor's `{capability}` methods are not offered, as they work outside the run");
                self.events.push(Event::Notice(why.clone()));
                return Verdict::Refuse(METHOD_NOT_FOUND, why);
            }
            Some(("session", "update")) => self.follow_update(&message.object("params")),
            None if method.is_empty() => self.follow_response(message),
            _ => {}
        }
        Verdict::Pass
    }

    /// Withdraws the open request, unless it is for `first`.
    pub fn show(&mut self, first: Option<&Pending>) {
        if let Some(open) = self.open.take_if(|open| first.is_none_or(|first| first.id != open.pending.id)) {
            self.for_editor.push(open.withdrawal());
            self.for_editor.extend(open.conclusion(None));
        }
    }

    /// Puts the question to the editor, unless that has been done or there is no session yet.
    pub fn ask(&mut self, pending: &Arc<Pending>) {
        let Some((session, state)) = self.sessions.current().filter(|_| self.question != pending.id) else { return };
        self.question.clone_from(&pending.id);
        if state == State::Cancelled {
            return self.events.push(Event::Answer { id: pending.id.clone(), choice: Choice::No });
        }
        let (id, session) = (format!("{}{}", self.prefix, pending.id), session.to_owned());
        let permission = Permission { id, session, pending: pending.clone(), is_v2: self.is_v2 };
        self.for_editor.push(permission.request());
        self.open = Some(permission);
    }

    /// No request can reach the editor any more, or no reply can come.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.is_over, true) {
            self.sessions = Sessions::default();
            self.events.push(Event::News(News::CannotAsk));
        }
    }

    fn open_folders(&mut self, params: &Object) -> anyhow::Result<()> {
        let Some(projects) = &self.projects else { return Ok(()) };
        let more: Vec<PathBuf> = params.get("additionalDirectories").unwrap_or_default();
        let folders = projects.check(params.get("cwd").into_iter().chain(more))?;
        self.events.extend((!folders.is_empty()).then_some(Event::News(News::Folders(folders))));
        Ok(())
    }

    fn open_session(&mut self, id: &str, state: State) {
        if !self.is_over && !id.is_empty() {
            self.events.extend(self.sessions.current().is_none().then_some(Event::News(News::CanAsk)));
            self.sessions.set(id, state);
        }
    }

    fn take_reply(&mut self, reply: &Object) {
        if let Some(open) = self.open.take_if(|open| open.id == reply.string("id")) {
            self.answer(&open, open.choice_in(reply));
        } else if reply.object("result").object("outcome").string("outcome") == "selected" {
            self.events.push(Event::UserActed);
        }
    }

    fn answer(&mut self, permission: &Permission, choice: Choice) {
        self.events.push(Event::Answer { id: permission.pending.id.clone(), choice });
        self.for_editor.extend(permission.conclusion(Some(choice)));
    }

    fn cancel(&mut self, session: &str) {
        self.sessions.change(session, |state| state.min(State::Cancelled));
        if let Some(open) = self.open.take_if(|open| open.session == session) {
            self.answer(&open, Choice::No);
        }
        if self.sessions.current() == Some((session, State::Cancelled)) {
            self.events.push(Event::RefuseAll);
        }
    }

    fn follow_response(&mut self, response: &Object) {
        let id = response.get::<Value>("id");
        let Some(place) = self.awaited.iter().position(|(awaited, _)| Some(awaited) == id.as_ref()) else { return };
        let (result, has_failed) = (response.object("result"), response.has("error"));
        match self.awaited.remove(place).1 {
            Awaited::Initialize => self.is_v2 = result.get::<u64>("protocolVersion").is_some_and(|version| version > 1),
            Awaited::Session(named) if !has_failed => {
                let id = result.get("sessionId").unwrap_or(named);
                self.open_session(&id, self.sessions.state(&id).unwrap_or(State::Idle));
            }
            // In version 2 the response only acknowledges the prompt. In either, a later prompt may be under way.
            Awaited::Prompt(session) if (has_failed || !self.is_v2) && !self.awaits_prompt_in(&session) => {
                self.sessions.change(&session, |_| State::Idle);
            }
            Awaited::Session(_) | Awaited::Prompt(_) => {}
        }
    }

    fn awaits_prompt_in(&self, session: &str) -> bool {
        self.awaited.iter().any(|(_, awaited)| matches!(awaited, Awaited::Prompt(its) if its == session))
    }

    fn follow_update(&mut self, params: &Object) {
        let (session, update) = (params.string("sessionId"), params.object("update"));
        match (update.string("sessionUpdate").as_str(), update.string("state").as_str()) {
            ("state_update", "idle") => self.sessions.change(&session, |_| State::Idle),
            ("state_update", "running") if self.sessions.state(&session) == Some(State::Idle) => {
                self.sessions.set(&session, State::Busy);
            }
            ("tool_call" | "tool_call_update", _) => self.sessions.change(&session, |state| state),
            _ => {}
        }
    }
}
