//! The editor's sessions, and which of them a question is put to. One agent process serves them all, so a call does
//! not show its session.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Idle,
    /// The user has stopped the turn, and it is yet to end.
    Cancelled,
    Busy,
}

/// The one that was last at work comes last.
#[derive(Default)]
pub struct Sessions(Vec<(String, State)>);

impl Sessions {
    /// The session that most likely caused what is happening now.
    pub fn current(&self) -> Option<(&str, State)> {
        self.0.iter().max_by_key(|(_, state)| *state).map(|(id, state)| (id.as_str(), *state))
    }

    pub fn state(&self, id: &str) -> Option<State> {
        self.0.iter().find(|(known, _)| known == id).map(|(_, state)| *state)
    }

    pub fn set(&mut self, id: &str, state: State) {
        self.remove(id);
        self.0.push((id.to_owned(), state));
    }

    /// Like `set`, but opens no session.
    pub fn change(&mut self, id: &str, change: impl FnOnce(State) -> State) {
        if let Some(state) = self.state(id) {
            self.set(id, change(state));
        }
    }

    pub fn remove(&mut self, id: &str) {
        self.0.retain(|(known, _)| known != id);
    }
}
