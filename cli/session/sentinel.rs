//! The process between the front and the supervisor. It decides nothing, and does what neither of them can:
//!
//! - As the next subreaper it inherits the tree if the supervisor dies, and ends it, with or without a front.
//! - It stays in the front's process group, and so can tell a signal sent to the group from one sent to the front.
//! - When the front has gone, it copies what processes left behind print from their pty to the terminal.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, setsid};
use rustix::process::{WaitOptions, wait, waitpid};

use super::jobs;
use crate::terminal::{Pty, Terminal};

/// Messages from the front. Any other byte asks about that signal.
const CLOSE_PTY: u8 = 254;
const TAKE_OVER: u8 = 255;
/// `timeout` signals its child and then its group, which should count as one signal.
const GROUP_SIGNAL_MILLIS: u8 = 25;
const REPLY_TIME: Duration = Duration::from_secs(2);
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(2);

/// The front's hold on the sentinel.
pub struct Sentinel {
    pid: Pid,
    socket: UnixStream,
}

impl Sentinel {
    pub fn new(pid: Pid, socket: UnixStream) -> io::Result<Self> {
        socket.set_read_timeout(Some(REPLY_TIME))?;
        Ok(Self { pid, socket })
    }

    /// Whether the whole process group got `signal`, since this was last asked.
    pub fn group_got(&mut self, signal: Signal) -> bool {
        let mut reply = [0; 2];
        let mut asked = self.socket.write_all(&[signal as u8]);
        // A reply may be left over from a time when the sentinel was stopped.
        while asked.is_ok() && reply[0] != signal as u8 {
            asked = self.socket.read_exact(&mut reply);
        }
        asked.is_ok() && reply[1] == 1
    }

    pub fn close_pty(&mut self) {
        let _ = self.socket.write_all(&[CLOSE_PTY]);
    }

    /// The front is leaving, and processes remain. Returns when the sentinel has left the front's job.
    pub fn take_over(mut self) {
        let _ = self.socket.write_all(&[TAKE_OVER]).and_then(|()| self.socket.read_to_end(&mut Vec::new()));
    }

    /// Waits for the sentinel to exit, which follows the supervisor's exit and the end of the tree.
    pub fn wait(self) {
        // A `SIGSTOP` to the job stops it too.
        let _ = kill(self.pid, Signal::SIGCONT);
        if reap(self.pid).is_some_and(|status| status.signaled()) {
            end_orphans();
        }
    }
}

/// The sentinel's life. `lifeline` closes when the supervisor exits.
pub fn keep_watch(supervisor: Pid, lifeline: &UnixStream, front: UnixStream, mut relay: Option<(Pty, Terminal)>) {
    let (copying, copied) = mpsc::channel::<()>();
    let mut front = Some(front);
    while let Some(socket) = &mut front {
        let mut ready = [lifeline.as_fd(), socket.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        if poll(&mut ready, PollTimeout::NONE) == Err(Errno::EINTR) {
            continue;
        }
        if ready[0].any() != Some(false) {
            break;
        }
        let mut message = [0];
        match socket.read_exact(&mut message).map(|()| message[0]) {
            Ok(CLOSE_PTY) => relay = None,
            Ok(TAKE_OVER) => {
                let _ = setsid();
                if let Some((pty, terminal)) = relay.take() {
                    let copying = copying.clone();
                    let _ = std::thread::Builder::new().spawn(move || {
                        pty.copy_output_to(&terminal);
                        drop(copying);
                    });
                }
                front = None;
            }
            Ok(signal) => drop(socket.write_all(&[signal, take_signal(signal).is_some().into()])),
            Err(_) => front = None,
        }
    }
    reap(supervisor);
    end_orphans();
    drop(copying);
    let _ = copied.recv_timeout(LAST_OUTPUT_TIME);
}

fn take_signal(number: u8) -> Option<()> {
    let reader = jobs::reader_of(&Signal::try_from(i32::from(number)).ok()?.into()).ok()?;
    let _ = poll(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], GROUP_SIGNAL_MILLIS);
    reader.read_signal().ok()?.map(drop)
}

fn reap(child: Pid) -> Option<rustix::process::WaitStatus> {
    let child = rustix::process::Pid::from_raw(child.as_raw());
    rustix::io::retry_on_intr(|| waitpid(child, WaitOptions::empty())).ok()?.map(|(_, status)| status)
}

/// Kills and reaps whatever has fallen to this subreaper. Costs one call when nothing has.
fn end_orphans() {
    if wait(WaitOptions::NOHANG).is_ok() {
        tracer::kill_descendants(getpid().as_raw());
        while matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {}
    }
}
