//! Finds the address on which a caller is about to listen.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::proc;
use crate::request::Request;

/// `None` if the descriptor is no socket, so that the call will fail.
pub(crate) fn listen_request(thread: i32, descriptor: i32) -> Option<Request> {
    let mut protocol = [0; 32];
    let link = format!("/proc/{thread}/fd/{descriptor}");
    let address = match rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol) {
        Err(Errno::NOENT | Errno::OPNOTSUPP | Errno::NODATA) => return None,
        Err(error) => {
            let why = format!("cannot inspect a socket of process {thread}: {error}");
            return Some(Request::Unreadable { changes: true, why });
        }
        Ok(_) if protocol.starts_with(b"UNIX") => None,
        // Containers often forbid borrowing a descriptor. The widest address is then assumed.
        Ok(_) => bound_address(thread, descriptor).unwrap_or_else(|_| {
            let is_v6 = protocol.windows(2).any(|pair| pair == b"v6");
            Some(if is_v6 { (Ipv6Addr::UNSPECIFIED, 0).into() } else { (Ipv4Addr::UNSPECIFIED, 0).into() })
        }),
    };
    Some(Request::Listen { address })
}

fn bound_address(thread: i32, descriptor: i32) -> io::Result<Option<SocketAddr>> {
    let pid = Pid::from_raw(proc::thread_group(thread)?).ok_or(Errno::SRCH)?;
    let socket = pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, descriptor, PidfdGetfdFlags::empty())?;
    Ok(SocketAddr::try_from(rustix::net::getsockname(socket)?).ok())
}
