//! The supervisor's part in `--acp`: acts on what the front has learnt from the editor.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use guard::{Guard, QuestionQueue};
use record::text::printable;

use crate::acp::News;
use crate::settings::SessionProjects;

#[derive(Default)]
pub struct EditorState {
    projects: Option<SessionProjects>,
    has_had_session: AtomicBool,
    /// What the model is to be told with the latest prompt. `None` before the first.
    for_model: Mutex<Option<Vec<String>>>,
}

impl EditorState {
    pub fn new(projects: Option<SessionProjects>) -> Self {
        Self { projects, ..Self::default() }
    }

    /// May wait for the guard's lock.
    pub fn learn(&self, news: News, guard: &Guard, queue: &QuestionQueue) {
        match news {
            News::CanAsk => queue.terminal_found(),
            News::CannotAsk => queue.terminal_gone(),
            News::Prompt(turn) => {
                *self.for_model.lock().unwrap_or_else(PoisonError::into_inner) = Some(guard.turn(turn))
            }
            News::Folders(folders) => {
                let is_first = !self.has_had_session.swap(true, Ordering::Relaxed);
                for root in self.projects.iter().flat_map(|it| it.adopt(guard.policy(), &folders, is_first)) {
                    guard.note(format!("the editor opened a session in {}, which made it a project", printable(root)));
                }
            }
        }
    }

    /// The answer to a hook that reports a prompt, if the editor has reported it first.
    pub fn lines_for_prompt_hook(&self) -> Option<Vec<String>> {
        self.for_model.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(std::mem::take)
    }
}
