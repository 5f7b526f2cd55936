//! The front's use of the terminal: relays the command's pty, and breaks in with questions and live lines.
//!
//! While a question shows, keys go to the prompt and the command's output is held back. Without a pty the command has
//! the real terminal, and the console only borrows the keyboard for as long as a question shows.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use guard::QueueView;
use nix::sys::signal::Signal;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::escapes::BELL;
use super::keys::{Input, Keyboard};
use super::prompt::{Decision, Prompt};
use super::pty::Pty;
use super::screen::Screen;
use super::tty::Terminal;
use super::view::View;

/// With this much unwritten, the other side is left to wait.
const BACKLOG: usize = 64 * 1024;
/// How much the command may print behind a question before it has to wait.
const HELD_OUTPUT: usize = 8 << 20;
/// More than a pty buffers: the limit for emptying one while others keep writing.
const LAST_OUTPUT: usize = 1 << 20;
/// A shell's `fg` sends no signal to a job that is running, so the foreground has to be looked for.
const FOREGROUND_CHECK: Duration = Duration::from_millis(200);
/// How long a live line waits for the command to end its own line.
const LINE_WAIT: Duration = Duration::from_millis(300);

pub enum ConsoleEvent {
    Decided {
        id: String,
        decision: Decision,
    },
    /// The first key since a question timed out.
    KeyPressed,
}

pub struct Console {
    terminal: Terminal,
    pty: Option<Pty>,
    /// Until the last process closes its side.
    pty_open: bool,
    /// While the command runs and is not suspended.
    active: bool,
    screen: Screen,
    keyboard: Keyboard,
    queue_view: QueueView,
    prompt: Option<Prompt>,
    view: View,
    /// The question that a background job last told of.
    announced: String,
    /// The bell and a notification, for when the question is drawn: the command may be within a sequence until then.
    alert: Vec<u8>,
    last_key_signal: Option<(Signal, i32)>,
    to_terminal: Vec<u8>,
    to_command: Vec<u8>,
    held_output: Vec<u8>,
    notices: Vec<u8>,
    notices_since: Option<Instant>,
}

impl Console {
    pub fn new(terminal: Terminal, pty: Option<Pty>) -> Self {
        Self {
            screen: Screen::new(terminal.size()),
            pty_open: pty.is_some(),
            terminal,
            pty,
            active: false,
            keyboard: Keyboard::default(),
            queue_view: QueueView::default(),
            prompt: None,
            view: View::default(),
            announced: String::new(),
            alert: Vec::new(),
            last_key_signal: None,
            to_terminal: Vec::new(),
            to_command: Vec::new(),
            held_output: Vec::new(),
            notices: Vec::new(),
            notices_since: None,
        }
    }

    pub fn terminal(&self) -> &Terminal {
        &self.terminal
    }

    /// Takes up the terminal, at the start and after `suspend`.
    pub fn resume(&mut self) {
        self.active = true;
    }

    /// After an unannounced stop, in which the shell may have changed the terminal's modes and size.
    pub fn refresh(&mut self) {
        if self.terminal.is_raw() && self.terminal.is_foreground() {
            let _ = self.terminal.make_raw(self.pty.is_none());
        }
        self.resize();
    }

    /// Shows all that the command has written, and leaves the terminal as it was found.
    pub fn suspend(&mut self) {
        self.active = false;
        self.close_prompt();
        while self.to_terminal.len() < LAST_OUTPUT && self.read_output() {}
        self.show_notices();
        let _ = self.terminal.write_all(&std::mem::take(&mut self.to_terminal));
        self.terminal.restore();
    }

    /// Whether the command's last output left the cursor within a line.
    pub fn is_mid_line(&self) -> bool {
        self.screen.is_mid_line()
    }

    /// The signal that the last key raised in this process group on the pty, and that the real terminal, being raw,
    /// did not raise in our own.
    pub fn withheld_signal(&self, group: i32) -> Option<Signal> {
        self.last_key_signal.filter(|(_, to)| *to == group && self.terminal.has_job_control()).map(|(signal, _)| signal)
    }

    pub fn resize(&mut self) {
        self.screen.resize(self.terminal.size());
        if let Some(pty) = &self.pty {
            pty.resize_like(&self.terminal);
            self.view.forget();
        }
    }

    pub fn show(&mut self, queue_view: QueueView) {
        if queue_view.away && !self.queue_view.away {
            self.notice("agent-trace: no answer came, so questions are refused until you press a key");
        }
        if queue_view.first != self.queue_view.first {
            self.alert = vec![BELL];
        }
        self.queue_view = queue_view;
    }

    /// Sends a terminal's notification about the question that `show` gave.
    pub fn notify(&mut self, sequence: String) {
        self.alert.extend(sequence.into_bytes());
    }

    /// Shows a line between the command's own, unless a full-screen program has the terminal.
    pub fn notice(&mut self, line: &str) {
        let is_taken = match &self.pty {
            Some(pty) => self.screen.is_alternate() || pty.is_read_by_key(),
            None => !self.terminal.is_raw() && self.terminal.is_read_by_key(),
        };
        if !is_taken && self.notices.len() < BACKLOG {
            self.notices.extend(line.lines().flat_map(|line| line.bytes().chain(*b"\r\n")));
            self.notices_since.get_or_insert_with(Instant::now);
        }
    }

    /// What to poll: the terminal, then perhaps the pty.
    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let flags = |read: bool, write: &[u8]| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, read);
            flags.set(PollFlags::OUT, !write.is_empty());
            flags
        };
        let wants_keys = match self.terminal.is_raw() {
            true => self.prompt.is_some() || self.to_command.len() < BACKLOG,
            false => self.queue_view.away,
        };
        let mut interests = vec![PollFd::new(&self.terminal, flags(wants_keys, &self.to_terminal))];
        let has_room = self.to_terminal.len() < BACKLOG && self.held_output.len() < HELD_OUTPUT;
        if let Some(pty) = self.pty.as_ref().filter(|_| self.pty_open && (has_room || !self.to_command.is_empty())) {
            interests.push(PollFd::new(pty, flags(has_room, &self.to_command)));
        }
        interests
    }

    /// When `step` must be called even if nothing is ready.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let foreground = (self.wants_keyboard() && !self.terminal.is_raw()).then(|| now + FOREGROUND_CHECK);
        let notices = self.notices_since.filter(|_| self.prompt.is_none() && !self.screen.is_mid_sequence());
        let prompt = self.prompt.as_ref().and_then(|prompt| prompt.deadline(now));
        [foreground, notices.map(|since| since + LINE_WAIT), prompt, self.keyboard.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Moves what can be moved. `ready` answers `interests`. An error means that the terminal has closed.
    pub fn step(&mut self, ready: &[PollFlags], now: Instant) -> io::Result<Vec<ConsoleEvent>> {
        let is_ready = |place: usize, flags| ready.get(place).is_some_and(|ready| ready.intersects(flags));
        if is_ready(0, PollFlags::HUP | PollFlags::ERR) {
            return Err(Errno::IO.into());
        }
        let mut events = Vec::new();
        if is_ready(0, PollFlags::IN) {
            self.read_keys(now, &mut events)?;
        }
        if is_ready(1, PollFlags::IN | PollFlags::HUP) {
            self.read_output();
        }
        self.update_prompt(now, &mut events)?;
        if self.notices_since.is_some_and(|since| !self.screen.is_mid_line() || now >= since + LINE_WAIT) {
            self.show_notices();
        }
        if let Some(pty) = &self.pty
            && write_some(pty, &mut self.to_command).is_err()
        {
            self.to_command.clear();
        }
        write_some(&self.terminal, &mut self.to_terminal)?;
        // A slow terminal has not shown the question yet.
        if let Some(prompt) = self.prompt.as_mut().filter(|_| !self.to_terminal.is_empty()) {
            prompt.hold_off(now);
        }
        Ok(events)
    }

    fn wants_keyboard(&self) -> bool {
        self.active && (self.pty.is_some() || self.queue_view.first.is_some())
    }

    fn read_keys(&mut self, now: Instant, events: &mut Vec<ConsoleEvent>) -> io::Result<()> {
        if !self.terminal.is_raw() {
            // The input is someone else's to read. It only shows that a person is back.
            events.extend(std::mem::take(&mut self.queue_view.away).then_some(ConsoleEvent::KeyPressed));
            return Ok(());
        }
        let mut buffer = [0; 4096];
        let bytes = match rustix::io::read(&self.terminal, &mut buffer) {
            Ok(length) => &buffer[..length],
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Err(Errno::IO) if !self.terminal.is_foreground() => {
                self.close_prompt();
                self.terminal.restore();
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(prompt) = &mut self.prompt {
            for input in self.keyboard.decode(bytes, now) {
                match input {
                    Input::Key(key) => prompt.press(key, now),
                    Input::Report(report) if self.pty.is_some() => self.to_command.extend(report),
                    Input::Report(_) => {}
                }
            }
        } else if let Some(pty) = &self.pty {
            if self.queue_view.away
                && self.keyboard.decode(bytes, now).iter().any(|input| matches!(input, Input::Key(_)))
            {
                self.queue_view.away = false;
                events.push(ConsoleEvent::KeyPressed);
            }
            self.last_key_signal =
                pty.signal_for(bytes).and_then(|signal| Some((signal, pty.foreground()?.as_raw_pid())));
            self.to_command.extend(bytes);
        }
        Ok(())
    }

    /// False when there was nothing to read.
    fn read_output(&mut self) -> bool {
        let Some(pty) = &self.pty else { return false };
        let mut buffer = [0; 4096];
        match rustix::io::read(pty, &mut buffer) {
            Ok(length @ 1..) if self.prompt.is_some() => self.held_output.extend(&buffer[..length]),
            Ok(length @ 1..) => self.write(&buffer[..length]),
            Err(Errno::AGAIN | Errno::INTR) => return false,
            Ok(0) | Err(_) => self.pty_open = false,
        }
        self.pty_open
    }

    fn write(&mut self, output: &[u8]) {
        self.screen.follow(output);
        self.to_terminal.extend(output);
    }

    fn show_notices(&mut self) {
        if self.prompt.is_some() || self.screen.is_mid_sequence() || self.notices_since.take().is_none() {
            return;
        }
        if self.screen.is_mid_line() {
            self.write(b"\r\n");
        }
        let notices = std::mem::take(&mut self.notices);
        self.write(&notices);
    }

    fn update_prompt(&mut self, now: Instant, events: &mut Vec<ConsoleEvent>) -> io::Result<()> {
        let lone_key = self.keyboard.expire(now);
        if self.wants_keyboard() && !self.terminal.is_raw() && self.terminal.is_foreground() {
            self.terminal.make_raw(self.pty.is_none())?;
            self.resize();
        }
        let Some(pending) = self.queue_view.first.clone().filter(|_| self.active) else {
            self.close_prompt();
            return Ok(());
        };
        if !self.terminal.is_raw() {
            if self.announced != pending.id {
                self.announced.clone_from(&pending.id);
                let line = "\r\nagent-trace: a question waits: bring the job to the foreground, or run `agent-trace watch`\r\n";
                self.to_terminal.extend(line.as_bytes());
            }
            self.to_terminal.append(&mut self.alert);
            return Ok(());
        }
        if self.prompt.is_none() {
            self.keyboard = Keyboard::default();
            if self.pty.is_some() {
                self.to_terminal.extend(self.screen.borrow());
            }
        }
        self.to_terminal.append(&mut self.alert);
        let prompt = match &mut self.prompt {
            Some(prompt) if prompt.id() == pending.id => prompt,
            other => {
                self.view.forget();
                other.insert(Prompt::new(pending, now))
            }
        };
        lone_key.into_iter().for_each(|key| prompt.press(key, now));
        events.extend(prompt.advance(now).map(|decision| ConsoleEvent::Decided { id: prompt.id().into(), decision }));
        let lines = prompt.lines(self.terminal.size(), self.queue_view.behind);
        match self.pty {
            Some(_) => self.view.paint(lines, &mut self.to_terminal),
            None => self.view.append(lines, &mut self.to_terminal),
        }
        Ok(())
    }

    fn close_prompt(&mut self) {
        let was_open = self.prompt.take().is_some();
        let Some(pty) = &self.pty else { return self.terminal.restore() };
        if was_open {
            self.to_terminal.extend(self.screen.give_back());
            if self.screen.is_alternate() {
                pty.ask_for_redraw();
            }
            let held = std::mem::take(&mut self.held_output);
            self.write(&held);
        }
    }
}

/// Writes as much as fits without waiting.
fn write_some(to: impl AsFd, bytes: &mut Vec<u8>) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    match rustix::io::write(to, bytes) {
        Ok(written) => drop(bytes.drain(..written)),
        Err(Errno::AGAIN | Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
