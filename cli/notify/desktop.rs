//! A desktop notification for the question that is being shown: by the terminal if it can, else by `notify-send`.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Instant;

use guard::Pending;
use record::text::printable;

use super::dispatch::Dispatch;
use super::program::Programs;
use super::sequences::Sequences;

const TITLE: &str = "agent-trace asks";
const LONGEST_BODY: usize = 200;

pub struct Desktop {
    programs: Programs,
    dispatch: Dispatch,
}

impl Desktop {
    pub fn new(programs: Programs) -> Self {
        Self { programs, dispatch: Dispatch::new() }
    }

    pub fn show(&mut self, first: Option<Arc<Pending>>) {
        self.dispatch.update(first);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.dispatch.deadline(now)
    }

    /// Sends what is due, or gives the sequence to write to the terminal. Many machines have no desktop, so a failure
    /// is not told.
    pub fn step(&mut self, has_terminal: bool, now: Instant) -> Option<String> {
        self.dispatch.reap(now);
        let pending = self.dispatch.next(now)?;
        let mut body = printable(&pending.question.headline);
        if body.len() > LONGEST_BODY {
            body.replace_range(body.floor_char_boundary(LONGEST_BODY).., "…");
        }
        let sequences = Sequences::detect(|name| std::env::var(name).ok()).filter(|_| has_terminal);
        if sequences.is_none_or(|sequences| sequences.through_tmux) {
            let argv = ["notify-send", "--app-name=agent-trace", "--", TITLE, &as_markup(&body)].map(OsString::from);
            if let Ok(child) = self.programs.command(&argv).and_then(|mut command| Ok(command.spawn()?)) {
                self.dispatch.track(child, &pending, now);
            }
        }
        sequences.map(|sequences| sequences.notification(TITLE, &body))
    }
}

/// `notify-send` reads backslash escapes in the body, and the desktop then reads markup.
fn as_markup(text: &str) -> String {
    text.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
