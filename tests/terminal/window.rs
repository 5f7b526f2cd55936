//! A terminal window: a pty, an emulator that shows its output, and a keyboard.

use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::Instant;

use fixture::{Fixture, TIME_LIMIT};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

pub const ROWS: u16 = 30;
/// The prompt shows this once it takes keys.
pub const CHOICES: &str = "Press one key";

pub struct Window {
    master: OwnedFd,
    emulator: vt100::Parser,
    output: Vec<u8>,
    shell: Child,
}

impl Window {
    /// An interactive bash at its prompt, `$ `.
    pub fn shell(fixture: &Fixture, columns: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let slave = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = fixture.command("setsid");
        command.args(["--ctty", "bash", "--norc", "--noprofile", "-i"]);
        command.envs([("TERM", "xterm"), ("PS1", "$ "), ("HISTFILE", "/dev/null")]);
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        termios::tcsetwinsize(&master, size(columns)).unwrap();
        let mut window = Self {
            master,
            emulator: vt100::Parser::new(ROWS, columns, 0),
            output: Vec::new(),
            shell: command.spawn().unwrap(),
        };
        window.wait_for_shell();
        window
    }

    /// A shell that has been told to run `agent-trace FLAGS -- sh script`, and then to print `status=N`.
    pub fn running(fixture: &Fixture, columns: u16, flags: &str, script: &str) -> Self {
        fixture.write("script", script);
        let mut window = Self::shell(fixture, columns);
        window.enter(&format!("agent-trace {flags} -- sh script; echo status=$?"));
        window
    }

    pub fn press(&mut self, keys: &str) {
        assert_eq!(rustix::io::write(&self.master, keys.as_bytes()), Ok(keys.len()));
    }

    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    /// Waits until a question takes keys, and presses these.
    #[track_caller]
    pub fn answer(&mut self, keys: &str) {
        self.wait_for(CHOICES);
        self.press(keys);
    }

    pub fn resize(&mut self, columns: u16) {
        self.emulator.screen_mut().set_size(ROWS, columns);
        termios::tcsetwinsize(&self.master, size(columns)).unwrap();
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// All that was written to the terminal, with its control codes.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }

    pub fn text(&self) -> String {
        self.screen().contents()
    }

    /// Whether `text` shows, however it is broken over lines.
    pub fn shows(&self, text: &str) -> bool {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        squeezed(&self.text()).contains(&squeezed(text))
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |window| window.shows(text));
    }

    #[track_caller]
    pub fn wait_for_shell(&mut self) {
        self.wait_until("the shell's prompt", |window| window.text().lines().last().map(str::trim) == Some("$"));
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        let mut buffer = [0; 4096];
        while !holds(self) {
            assert!(start.elapsed() < TIME_LIMIT, "timed out waiting for {what:?}; the screen:\n{}", self.text());
            let tick = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
            if poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&tick)) == Ok(1) {
                let length = rustix::io::read(&self.master, &mut buffer).unwrap();
                self.emulator.process(&buffer[..length]);
                self.output.extend(&buffer[..length]);
            }
        }
    }

    /// Closes the terminal under the shell, as closing a window does.
    pub fn hang_up(&mut self) {
        self.master = std::fs::File::open("/dev/null").unwrap().into();
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

fn size(columns: u16) -> Winsize {
    Winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}
