//! The pseudo-terminal that the command runs on.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sys::signal::Signal;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex};

use super::tty::{Terminal, reads_by_key};

/// Our side. It never blocks.
pub struct Pty(OwnedFd);

/// The command's side.
pub struct PtySlave {
    pub fd: OwnedFd,
    /// Which of standard input, output and error it replaces.
    pub streams: [bool; 3],
}

impl Pty {
    /// A pty with the modes and size of `terminal`.
    pub fn like(terminal: &Terminal) -> io::Result<(Self, PtySlave)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = Self(pty::openpt(flags)?);
        pty::unlockpt(&master)?;
        let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
        termios::tcsetattr(&slave, OptionalActions::Now, &termios::tcgetattr(terminal)?)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        master.resize_like(terminal);
        Ok((master, PtySlave { fd: slave, streams: terminal.streams() }))
    }

    /// The kernel tells the command, if the size differs.
    pub fn resize_like(&self, terminal: &Terminal) {
        let _ = termios::tcgetwinsize(terminal).and_then(|size| termios::tcsetwinsize(self, size));
    }

    /// Full-screen programs redraw on this.
    pub fn ask_for_redraw(&self) {
        if let Some(group) = self.foreground() {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::WINCH);
        }
    }

    pub fn foreground(&self) -> Option<Pid> {
        termios::tcgetpgrp(self).ok()
    }

    pub fn is_read_by_key(&self) -> bool {
        reads_by_key(self.as_fd())
    }

    /// The signal that typing `keys` raises in the pty's present modes.
    pub fn signal_for(&self, keys: &[u8]) -> Option<Signal> {
        let modes = termios::tcgetattr(self).ok().filter(|modes| modes.local_modes.contains(LocalModes::ISIG))?;
        let is_typed = |code| modes.special_codes[code] != 0 && keys.contains(&modes.special_codes[code]);
        [(SpecialCodeIndex::VINTR, Signal::SIGINT), (SpecialCodeIndex::VQUIT, Signal::SIGQUIT)]
            .into_iter()
            .find_map(|(code, signal)| is_typed(code).then_some(signal))
    }

    /// Copies output to `terminal` until no process has the pty open, or the terminal closes.
    pub fn copy_output_to(self, terminal: &Terminal) {
        // The terminal is back in its own modes, and adds the carriage returns itself.
        if let Ok(mut modes) = termios::tcgetattr(&self) {
            modes.output_modes.remove(OutputModes::OPOST);
            let _ = termios::tcsetattr(&self, OptionalActions::Now, &modes);
        }
        let _ = rustix::io::ioctl_fionbio(&self, false);
        let mut buffer = [0; 4096];
        loop {
            match rustix::io::read(&self, &mut buffer) {
                Ok(length @ 1..) if terminal.write_all(&buffer[..length]).is_ok() => {}
                Err(Errno::INTR) => {}
                _ => return,
            }
        }
    }
}

impl AsFd for Pty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
