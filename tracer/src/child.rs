//! The command's process between fork and exec, and the supervisor's handle on it.

use std::ffi::{CStr, CString, OsString};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;

use libc::sock_filter;
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::backend::{Method, Trap};
use crate::command::{Launch, LaunchError, failed_to};
use crate::sys::{self, seccomp};

/// The marked call is an `unlinkat` of a relative name in this folder, which is no descriptor.
const PROOF_FOLDER: i32 = -0x7ace;
const PROOF_NAME: &CStr = c"agent-trace-proof";
pub(crate) const PROOF_ERRNO: i32 = libc::ENOTRECOVERABLE;
pub(crate) const PROOF_CALLS: usize = 2;
const SETUP_FAILED: i32 = 125;

pub(crate) fn is_proof(trap: &Trap) -> bool {
    libc::c_long::from(trap.number) == libc::SYS_unlinkat && trap.args[0] as i32 == PROOF_FOLDER
}

/// All that the child needs, gathered before the fork.
pub(crate) struct Plan<'a> {
    launch: &'a Launch,
    argv: Vec<CString>,
    env: Vec<CString>,
    ignored_sigchld: bool,
}

impl<'a> Plan<'a> {
    pub fn new(launch: &'a Launch) -> Result<Plan<'a>, LaunchError> {
        if launch.argv.is_empty() {
            return Err(LaunchError::NoCommand);
        }
        let c_string = |text: OsString| CString::new(text.into_vec()).map_err(|_| LaunchError::NulByte);
        let inherited = std::env::vars_os().filter(|(name, _)| {
            launch.env.iter().all(|(added, _)| added != name) && launch.pid_variable.is_none_or(|added| name != added)
        });
        let env = inherited.chain(launch.env.iter().cloned()).map(|(mut entry, value)| {
            entry.extend(["=".as_ref(), value.as_os_str()]);
            c_string(entry)
        });
        Ok(Plan {
            launch,
            argv: launch.argv.iter().cloned().map(c_string).collect::<Result<_, _>>()?,
            env: env.collect::<Result<_, _>>()?,
            // While it is ignored, the kernel throws exit statuses away.
            ignored_sigchld: sys::signal::stop_ignoring(libc::SIGCHLD).map_err(failed_to("reset SIGCHLD"))?,
        })
    }

    pub fn fork(&self, method: Method, filter: &[sock_filter]) -> io::Result<Child> {
        let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let mut ours = Some(ours);
        let pid = sys::process::fork(|| {
            ours = None;
            match self.prepare(method, filter, theirs.as_fd()) {
                Ok(()) => self.exec(),
                Err(complaint) => {
                    // If the supervisor is not there to hear it, the status has to do.
                    let _ = net::send(&theirs, complaint.as_bytes(), SendFlags::NOSIGNAL);
                    SETUP_FAILED
                }
            }
        })?;
        Ok(Child { pid, socket: ours.ok_or(io::ErrorKind::NotConnected)?, is_ours_to_end: true })
    }

    fn prepare(&self, method: Method, filter: &[sock_filter], socket: BorrowedFd) -> Result<(), String> {
        nix::sys::prctl::set_dumpable(true).map_err(cannot("become dumpable"))?;
        nix::sys::prctl::set_no_new_privs().map_err(cannot("set no_new_privs"))?;
        if method == Method::Notify {
            let listener = seccomp::install_with_listener(filter).map_err(explain_listener)?;
            send_descriptor(socket, listener.as_fd()).map_err(cannot("hand over the listener"))?;
        } else {
            if rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut [0])) != Ok(1) {
                return Err("the supervisor has gone".into());
            }
            if method == Method::FilteredStops && has_outer_listener() {
                return Err("another supervisor's listener could hide calls".into());
            }
            seccomp::install(filter).map_err(cannot("install a seccomp filter"))?;
        }
        self.prove()?;
        self.take_terminal().map_err(cannot("put the command in the terminal's foreground"))?;
        self.take_streams().map_err(cannot("set up the standard streams"))?;
        sys::signal::set_ignored(libc::SIGCHLD, self.ignored_sigchld).map_err(cannot("restore SIGCHLD"))?;
        sys::signal::set_ignored(libc::SIGPIPE, sys::signal::inherited_sigpipe_ignored())
            .map_err(cannot("restore SIGPIPE"))?;
        // The second marked call tells the supervisor that all of the above has worked.
        self.prove()
    }

    fn prove(&self) -> Result<(), String> {
        match sys::process::unlinkat(PROOF_FOLDER, PROOF_NAME) {
            Err(error) if error.raw_os_error() == Some(PROOF_ERRNO) => Ok(()),
            _ => Err("a test call did not get the supervisor's answer".into()),
        }
    }

    fn take_terminal(&self) -> io::Result<()> {
        let Some(terminal) = &self.launch.terminal else { return Ok(()) };
        rustix::process::setpgid(None, None)?;
        // A background group that takes the terminal is stopped, unless it blocks this signal.
        let mask = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        rustix::termios::tcsetpgrp(terminal, rustix::process::getpid())?;
        Ok(mask.thread_set_mask()?)
    }

    fn take_streams(&self) -> io::Result<()> {
        let [input, output, error] = &self.launch.stdio;
        input.as_ref().map(rustix::stdio::dup2_stdin).transpose()?;
        output.as_ref().map(rustix::stdio::dup2_stdout).transpose()?;
        error.as_ref().map(rustix::stdio::dup2_stderr).transpose()?;
        for given in self.launch.stdio.iter().chain([&self.launch.terminal]).flatten() {
            if std::os::fd::AsRawFd::as_raw_fd(given) > libc::STDERR_FILENO {
                rustix::io::fcntl_setfd(given, rustix::io::FdFlags::CLOEXEC)?;
            }
        }
        Ok(())
    }

    /// Returns only on failure, with the status that `env` would give.
    fn exec(&self) -> i32 {
        let program = &self.argv[0];
        let pid = self.launch.pid_variable.and_then(|name| CString::new(format!("{name}={}", std::process::id())).ok());
        let env: Vec<_> = self.env.iter().chain(&pid).collect();
        let Err(error) = nix::unistd::execvpe(program, &self.argv, &env);
        let message = format!("agent-trace: cannot run {:?}: {}\n", program.to_string_lossy(), error.desc());
        let _ = rustix::io::write(rustix::stdio::stderr(), message.as_bytes());
        if error == Errno::ENOENT { 127 } else { 126 }
    }
}

fn cannot<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> String {
    move |cause| failed_to(step)(cause).to_string()
}

fn explain_listener(error: io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::EBUSY) => "another supervisor (WSL2, a container runtime, agent-trace) rules out a listener".into(),
        Some(libc::EINVAL) => "this kernel lacks the seccomp features of Linux 5.19".into(),
        _ => cannot("install a seccomp filter with a listener")(error),
    }
}

/// A call that an outer listener traps never reaches a filtered stop. Which calls those are cannot be asked.
fn has_outer_listener() -> bool {
    seccomp::is_filtered()
        && seccomp::try_listener(&crate::filter::allow_everything())
            .is_err_and(|error| error.raw_os_error() != Some(libc::EINVAL))
}

fn send_descriptor(socket: BorrowedFd, descriptor: BorrowedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let descriptors = [descriptor];
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(socket, &[IoSlice::new(b"listener")], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Dropping it kills and reaps the child, unless it was disowned.
pub(crate) struct Child {
    pid: i32,
    socket: OwnedFd,
    is_ours_to_end: bool,
}

impl Child {
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Becomes readable if the child gives up.
    pub fn socket(&self) -> &OwnedFd {
        &self.socket
    }

    /// Says that someone else reaps the child, or has.
    pub fn disown(&mut self) {
        self.is_ours_to_end = false;
    }

    /// Tells the child that it is traced now.
    pub fn let_go(&self) -> io::Result<()> {
        net::send(&self.socket, b"!", SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub fn receive_listener(&self) -> io::Result<OwnedFd> {
        let mut text = [0; 512];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut text)], &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let listener = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        listener.ok_or_else(|| match &text[..received.bytes] {
            b"" => io::Error::other("the child process ended while it was being set up"),
            b"listener" => io::Error::other("no descriptor is free for the listener"),
            complaint => io::Error::other(String::from_utf8_lossy(complaint)),
        })
    }

    /// Why the child gave up.
    pub fn complaint(&self) -> io::Error {
        self.receive_listener().err().unwrap_or_else(|| io::Error::other("the child process sent a second listener"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.is_ours_to_end && sys::signal::send(self.pid, libc::SIGKILL).is_ok() {
            loop {
                match sys::process::wait(self.pid, 0) {
                    Ok((_, status)) if libc::WIFSTOPPED(status) => {}
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => return,
                }
            }
        }
    }
}
