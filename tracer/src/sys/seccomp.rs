//! Installing a filter, and the listener's ioctls.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{c_ulong, sock_filter};

use super::checked;

const SYNC_WAKE_UP: c_ulong = 1;

pub fn install(filter: &[sock_filter]) -> io::Result<()> {
    set_filter(filter, 0).map(drop)
}

/// Once a call has been received, only a fatal signal interrupts its wait.
pub fn install_with_listener(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    new_listener(filter, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
}

/// Installs the filter with a listener, and closes that.
pub fn try_listener(filter: &[sock_filter]) -> io::Result<()> {
    new_listener(filter, 0).map(drop)
}

pub fn is_filtered() -> bool {
    // SAFETY: this request takes no argument and changes nothing.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

fn new_listener(filter: &[sock_filter], flags: c_ulong) -> io::Result<OwnedFd> {
    let listener = set_filter(filter, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags)?;
    // SAFETY: with this flag the call returns a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

fn set_filter(filter: &[sock_filter], flags: c_ulong) -> io::Result<libc::c_long> {
    let len = u16::try_from(filter.len()).map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut() };
    let set = |flags: c_ulong| {
        // SAFETY: `program` describes a live slice, which the kernel only reads.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
    };
    // Without this flag, older kernels slow a filtered process with speculation barriers. gVisor rejects it.
    set(flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW).or_else(|_| set(flags))
}

/// Has the caller and the supervisor hand one core back and forth.
pub fn wake_synchronously(listener: BorrowedFd, is_on: bool) -> io::Result<()> {
    let flags = if is_on { SYNC_WAKE_UP } else { 0 };
    // SAFETY: this request takes its flags by value.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) }).map(drop)
}

pub fn receive(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request fills in one `seccomp_notif`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification) })?;
    Ok(notification)
}

pub fn is_pending(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: the request reads one `u64`.
    retry(|| unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) }).is_ok()
}

pub fn respond(listener: BorrowedFd, id: u64, errno: i32, flags: u32) -> io::Result<()> {
    let response = libc::seccomp_notif_resp { id, val: 0, error: -errno, flags };
    // SAFETY: the request reads one `seccomp_notif_resp`.
    retry(|| unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) })
}

/// Gives the caller a copy of `file`, whose number its call returns.
pub fn respond_with_file(listener: BorrowedFd, id: u64, file: BorrowedFd, descriptor_flags: i32) -> io::Result<()> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: file.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: descriptor_flags as u32,
    };
    // Interrupted half-way, the request would leave the call answered with 0 and no file.
    let mask = nix::sys::signal::SigSet::all().thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)?;
    // SAFETY: the request reads one `seccomp_notif_addfd`.
    let sent =
        retry(|| unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) });
    mask.thread_set_mask()?;
    sent
}

/// A signal can interrupt the wait for the listener's lock, and a lost answer would hang the caller.
fn retry(mut request: impl FnMut() -> i32) -> io::Result<()> {
    loop {
        match checked(request()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map(drop),
        }
    }
}
