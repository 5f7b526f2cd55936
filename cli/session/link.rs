//! A client's end of a connection to a supervisor.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::encode;

pub struct Link {
    stream: UnixStream,
    unparsed: Vec<u8>,
}

impl Link {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, unparsed: Vec::new() }
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        (&self.stream).write_all(&encode(message)?)
    }

    /// Reads once, which waits unless the link has polled as readable. False when the other end has closed.
    pub fn fill(&mut self) -> io::Result<bool> {
        let mut buffer = [0; 16 * 1024];
        match self.stream.read(&mut buffer) {
            Ok(length) => {
                self.unparsed.extend(&buffer[..length]);
                Ok(length > 0)
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The next message of those that `fill` has read.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(end) = self.unparsed.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
        let message = serde_json::from_slice(&self.unparsed[..end]);
        self.unparsed.drain(..=end);
        Ok(Some(message?))
    }

    /// Waits for the next message.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            if !self.fill()? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
