//! The real terminal, and its modes.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

pub struct Terminal {
    fd: OwnedFd,
    /// Which of standard input, output and error lead to it.
    streams: [bool; 3],
    /// The modes to go back to, while it is raw.
    saved: Option<Termios>,
}

impl Terminal {
    /// The terminal behind any of the standard streams.
    pub fn find() -> Option<Self> {
        let streams = [stdin(), stdout(), stderr()];
        let first = streams.into_iter().find(|stream| termios::isatty(stream))?;
        let device = |stream| fs::fstat(stream).ok().map(|stat| stat.st_rdev);
        let is_same = |stream| {
            termios::isatty(stream)
                && (device(stream) == device(first) || is_controlling(stream) && is_controlling(first))
        };
        Some(Self { fd: reopen(first).ok()?, streams: streams.map(is_same), saved: None })
    }

    pub fn streams(&self) -> [bool; 3] {
        self.streams
    }

    /// Whether the keyboard is this command's alone. In a pipeline a pager may be reading it, and a command started
    /// with `&` must leave it to the shell or script.
    pub fn is_ours_alone(&self) -> bool {
        let is_pipe = |stream| {
            let kind = fs::fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
            matches!(kind, Ok(FileType::Fifo | FileType::Socket))
        };
        self.streams[0] && self.is_foreground() && !is_pipe(stdout()) && !is_pipe(stderr())
    }

    pub fn has_job_control(&self) -> bool {
        is_controlling(self.as_fd())
    }

    pub fn is_foreground(&self) -> bool {
        match termios::tcgetpgrp(&self.fd) {
            Ok(group) => group == rustix::process::getpgrp(),
            // It is not our controlling terminal, so nobody is in the background.
            Err(error) => error == Errno::NOTTY,
        }
    }

    /// Whether some program is reading it key by key.
    pub fn is_read_by_key(&self) -> bool {
        reads_by_key(self.as_fd())
    }

    pub fn size(&self) -> Size {
        let size = termios::tcgetwinsize(&self.fd).ok().filter(|size| size.ws_row > 0 && size.ws_col > 0);
        size.map_or(Size { rows: 24, columns: 80 }, |size| Size { rows: size.ws_row, columns: size.ws_col })
    }

    pub fn is_raw(&self) -> bool {
        self.saved.is_some()
    }

    /// Passes every key through as it is, and keeps what was typed ahead. With `shared`, others still write to the
    /// terminal, so its treatment of output stays.
    pub fn make_raw(&mut self, shared: bool) -> io::Result<()> {
        let saved = self.saved.clone().map_or_else(|| termios::tcgetattr(&self.fd), Ok)?;
        let mut raw = saved.clone();
        raw.make_raw();
        raw.control_modes = saved.control_modes;
        if shared {
            raw.output_modes = saved.output_modes;
        }
        termios::tcsetattr(&self.fd, OptionalActions::Now, &raw)?;
        self.saved = Some(saved);
        Ok(())
    }

    /// Puts the modes back, unless the shell has taken the terminal meanwhile and set its own.
    pub fn restore(&mut self) {
        if let Some(saved) = self.saved.take().filter(|_| self.is_foreground()) {
            let _ = termios::tcsetattr(&self.fd, OptionalActions::Now, &saved);
        }
    }

    /// Writes everything, waiting for a slow terminal.
    pub fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(&self.fd, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&self.fd, PollFlags::OUT)], None)),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore();
    }
}

/// Waits until something is ready or the deadline has passed, and says what is ready for each interest.
pub fn poll_until(mut interests: Vec<PollFd>, deadline: Option<Instant>) -> io::Result<Vec<PollFlags>> {
    let left =
        deadline.and_then(|deadline| Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok());
    rustix::io::retry_on_intr(|| poll(&mut interests, left.as_ref()))?;
    Ok(interests.iter().map(PollFd::revents).collect())
}

pub fn reads_by_key(terminal: BorrowedFd) -> bool {
    termios::tcgetattr(terminal).is_ok_and(|modes| !modes.local_modes.contains(termios::LocalModes::ICANON))
}

fn is_controlling(stream: BorrowedFd) -> bool {
    termios::tcgetsid(stream).is_ok()
}

/// Opens the terminal afresh, since `O_NONBLOCK` on an inherited descriptor would reach the shell too. After `su` its
/// name may be closed to us; a blocking copy then has to do.
fn reopen(stream: BorrowedFd) -> io::Result<OwnedFd> {
    let name = if is_controlling(stream) { "/dev/tty".into() } else { format!("/proc/self/fd/{}", stream.as_raw_fd()) };
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    fs::open(name, flags, Mode::empty()).or_else(|_| stream.try_clone_to_owned())
}
