//! Streams of lines that never wait. The editor's descriptors may be shared, so they are polled and left blocking.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::terminal::poll_until;

/// Twice what the protocol's own SDK accepts.
pub const LONGEST_LINE: usize = 64 << 20;
/// What a pipe holds, and so how much is moved in one step.
const CHUNK: usize = 64 << 10;

pub enum Line {
    /// With its line end. Only the stream's last may lack one.
    Whole(Vec<u8>),
    TooLong,
}

pub struct Input {
    fd: Option<OwnedFd>,
    line: Vec<u8>,
    /// The rest of a line that is too long is being discarded.
    is_skipping: bool,
}

impl Input {
    pub fn new(fd: impl Into<OwnedFd>) -> Self {
        Self { fd: Some(fd.into()), line: Vec::new(), is_skipping: false }
    }

    pub fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.fd.as_ref().map(|fd| PollFd::new(fd, PollFlags::IN))
    }

    /// Reads once, and gives the lines that this completes. `None` if there was nothing to read.
    pub fn read(&mut self) -> Option<Vec<Line>> {
        let fd = self.fd.as_ref().filter(|fd| is_ready(fd, PollFlags::IN))?;
        let mut buffer = [0; CHUNK];
        let bytes = match rustix::io::read(fd, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            Ok(0) | Err(_) => return Some(self.close().into_iter().collect()),
            Ok(length) => &buffer[..length],
        };
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !self.is_skipping {
                self.line.extend(piece);
            }
            if self.line.len() > LONGEST_LINE {
                (self.line, self.is_skipping) = (Vec::new(), true);
                lines.push(Line::TooLong);
            }
            if piece.ends_with(b"\n") && !std::mem::take(&mut self.is_skipping) {
                lines.push(Line::Whole(std::mem::take(&mut self.line)));
            }
        }
        Some(lines)
    }

    /// Gives the line that had no end.
    pub fn close(&mut self) -> Option<Line> {
        self.fd = None;
        (!self.line.is_empty()).then(|| Line::Whole(std::mem::take(&mut self.line)))
    }
}

pub struct Output {
    fd: Option<OwnedFd>,
    unwritten: VecDeque<u8>,
    /// Nothing more is taken, and the stream closes once all is written.
    is_ending: bool,
}

impl Output {
    pub fn new(fd: impl Into<OwnedFd>) -> Self {
        Self { fd: Some(fd.into()), unwritten: VecDeque::new(), is_ending: false }
    }

    pub fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub fn backlog(&self) -> usize {
        self.unwritten.len()
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.fd.as_ref().filter(|_| !self.unwritten.is_empty()).map(|fd| PollFd::new(fd, PollFlags::OUT))
    }

    /// Whatever followed a line with no end would become a part of it.
    pub fn push(&mut self, lines: &[u8]) {
        if !self.is_ending {
            self.unwritten.extend(lines);
            self.is_ending = lines.last().is_some_and(|last| *last != b'\n');
        }
    }

    pub fn end(&mut self) {
        self.is_ending = true;
    }

    pub fn write(&mut self) {
        // A pipe that polls as writable takes `PIPE_BUF` bytes without waiting.
        for _ in 0..CHUNK / libc::PIPE_BUF {
            let bytes = self.unwritten.as_slices().0;
            let Some(fd) = self.fd.as_ref().filter(|fd| !bytes.is_empty() && is_ready(fd, PollFlags::OUT)) else {
                break;
            };
            match rustix::io::write(fd, &bytes[..bytes.len().min(libc::PIPE_BUF)]) {
                Ok(written) => drop(self.unwritten.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(_) => (self.unwritten, self.is_ending) = (VecDeque::new(), true),
            }
        }
        if self.unwritten.is_empty() {
            self.unwritten.shrink_to(CHUNK);
            self.fd.take_if(|_| self.is_ending);
        }
    }
}

fn is_ready(fd: &OwnedFd, flags: PollFlags) -> bool {
    poll_until(vec![PollFd::new(fd, flags)], Some(Instant::now())).is_ok_and(|ready| !ready[0].is_empty())
}
