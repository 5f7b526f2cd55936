//! The seccomp user-notification back end. [Receivers](super::receivers) block on the listener, and the launching thread reaps.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use super::{Answer, Channel, CommandEvent, Trap};
use crate::sys::seccomp;

pub(crate) struct Listener(OwnedFd);

impl Listener {
    pub fn new(listener: OwnedFd) -> Listener {
        let listener = Listener(listener);
        // Kernels before 6.6 lack this, and are only slower.
        listener.wake_synchronously(true);
        listener
    }

    /// Whether the kernel agrees to it.
    pub fn wake_synchronously(&self, is_on: bool) -> bool {
        seccomp::wake_synchronously(self.0.as_fd(), is_on).is_ok()
    }

    /// The next call, or `None` if `alarm` becomes readable or is closed first.
    pub fn receive_unless(&self, alarm: BorrowedFd) -> io::Result<Option<Trap>> {
        loop {
            let mut watched = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(&alarm, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
            if !watched[0].revents().contains(PollFlags::IN) {
                return Ok(None);
            }
            if let Some(trap) = self.receive()? {
                return Ok(Some(trap));
            }
        }
    }

    /// `None` if the wait was cut short, or the caller went away.
    pub fn receive(&self) -> io::Result<Option<Trap>> {
        match seccomp::receive(self.0.as_fd()) {
            Ok(libc::seccomp_notif { id, pid, data, .. }) => {
                Trap::new(id, pid as i32, data.arch, data.nr as u32, data.args)
                    .map(Some)
                    .ok_or_else(|| io::Error::other("the filter trapped a call of an unknown architecture"))
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether no process uses the filter any more.
    pub fn is_deserted(&self) -> bool {
        self.shows(PollFlags::HUP)
    }

    /// Whether calls wait to be received.
    pub fn has_calls(&self) -> bool {
        self.shows(PollFlags::IN)
    }

    fn shows(&self, event: PollFlags) -> bool {
        let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().contains(event)
    }

    fn send_file(&self, id: u64, file: &OwnedFd, flags: i32) -> io::Result<()> {
        let own_flags = OFlags::from_bits_retain(flags as u32) | OFlags::CLOEXEC;
        let reopened = rustix::fs::open(format!("/proc/self/fd/{}", file.as_raw_fd()), own_flags, Mode::empty())?;
        seccomp::respond_with_file(self.0.as_fd(), id, reopened.as_fd(), flags & libc::O_CLOEXEC)
    }
}

impl Channel for Listener {
    fn is_waiting(&self, trap: &Trap) -> bool {
        seccomp::is_pending(self.0.as_fd(), trap.id)
    }

    fn answer(&self, trap: &Trap, answer: Answer) {
        let (errno, flags) = match answer {
            Answer::Allow | Answer::AllowIdChange => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Fail(errno) => (errno, 0),
            Answer::Succeed => (0, 0),
            Answer::Open { file, flags } => match self.send_file(trap.id, &file, flags) {
                Ok(()) => return,
                Err(error) => return self.answer(trap, Answer::failure(&error)),
            },
        };
        // This fails only if the caller has gone.
        let _ = seccomp::respond(self.0.as_fd(), trap.id, errno, flags);
    }
}

/// The launching thread's work, which needs to know of each call.
pub(crate) trait Reaper: Send + Sync {
    /// Called before the call can be answered.
    fn on_receipt(&self, trap: &Trap);
    /// Returns when the last descendant has ended.
    fn reap_all(&self, report: &dyn Fn(CommandEvent)) -> io::Result<()>;
}
