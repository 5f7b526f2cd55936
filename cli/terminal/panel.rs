//! The terminal of `watch`: lines scroll by, and a question stays below them.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

use guard::Pending;
use rustix::io::Errno;

use super::escapes::BELL;
use super::keys::{Input, Key, Keyboard};
use super::prompt::{Decision, Prompt};
use super::tty::{Size, Terminal};

pub enum PanelEvent {
    Decided { id: String, decision: Decision },
    KeyPressed,
    Quit,
}

pub struct Panel {
    terminal: Terminal,
    keyboard: Keyboard,
    prompt: Option<Prompt>,
    /// The prompt's lines, which end just above the cursor.
    shown: Vec<String>,
    new_lines: Vec<u8>,
}

impl Panel {
    pub fn open(mut terminal: Terminal) -> io::Result<Self> {
        terminal.make_raw(false)?;
        Ok(Self { terminal, keyboard: Keyboard::default(), prompt: None, shown: Vec::new(), new_lines: Vec::new() })
    }

    /// It appears at the next `draw`.
    pub fn add_line(&mut self, line: &str) {
        self.new_lines.extend(line.bytes().chain(*b"\r\n"));
    }

    pub fn draw(&mut self, question: Option<Arc<Pending>>, behind: usize) -> io::Result<()> {
        if self.prompt.as_ref().map(Prompt::id) != question.as_ref().map(|pending| pending.id.as_str()) {
            self.prompt = question.map(|pending| Prompt::new(pending, Instant::now()));
            self.new_lines.extend(self.prompt.is_some().then_some(BELL));
        }
        let size = self.terminal.size();
        let size = Size { rows: size.rows.saturating_sub(1), ..size };
        let lines = self.prompt.as_ref().map(|prompt| prompt.lines(size, behind)).unwrap_or_default();
        if lines == self.shown && self.new_lines.is_empty() {
            return Ok(());
        }
        let mut out = Vec::new();
        if !self.shown.is_empty() {
            write!(out, "\x1b[{}A\r\x1b[J", self.shown.len())?;
        }
        out.append(&mut self.new_lines);
        lines.iter().try_for_each(|line| write!(out, "{line}\r\n"))?;
        self.shown = lines;
        self.terminal.write_all(&out)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let prompt = self.prompt.as_ref().and_then(|prompt| prompt.deadline(Instant::now()));
        prompt.into_iter().chain(self.keyboard.deadline()).min()
    }

    /// An error means that the terminal has closed.
    pub fn step(&mut self, readable: bool) -> io::Result<Vec<PanelEvent>> {
        let now = Instant::now();
        let mut buffer = [0; 1024];
        let length = match readable.then(|| rustix::io::read(&self.terminal, &mut buffer)) {
            None | Some(Err(Errno::AGAIN | Errno::INTR)) => 0,
            Some(Ok(0)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Some(read) => read?,
        };
        let inputs = if length > 0 { self.keyboard.decode(&buffer[..length], now) } else { Vec::new() };
        let keys = inputs.into_iter().filter_map(|input| if let Input::Key(key) = input { Some(key) } else { None });
        let mut events = Vec::new();
        for key in keys.chain(self.keyboard.expire(now)) {
            match (&mut self.prompt, key) {
                (_, Key::Letter(b'q')) | (None, Key::Interrupt) => events.push(PanelEvent::Quit),
                (Some(prompt), key) => prompt.press(key, now),
                (None, _) => events.push(PanelEvent::KeyPressed),
            }
        }
        if let Some(prompt) = &mut self.prompt {
            events.extend(prompt.advance(now).map(|decision| PanelEvent::Decided { id: prompt.id().into(), decision }));
        }
        Ok(events)
    }
}

impl AsFd for Panel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.terminal.as_fd()
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        let _ = self.draw(None, 0);
    }
}
