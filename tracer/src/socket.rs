//! Finds the address on which a caller is about to listen, or to which it connects.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::proc;
use crate::request::{Address, Base, Last, PathArg, Request};

/// `None` if the descriptor is no socket, so that the call will fail.
pub(crate) fn listen_request(thread: i32, descriptor: i32) -> Option<Request> {
    let address = match protocol_name(thread, descriptor) {
        Err(Errno::NOENT | Errno::OPNOTSUPP | Errno::NODATA) => return None,
        Err(error) => {
            let why = format!("cannot inspect a socket of process {thread}: {error}");
            return Some(Request::Unreadable { changes: true, why });
        }
        Ok(protocol) if protocol.starts_with(b"UNIX") => None,
        // Containers often forbid borrowing a descriptor. The widest address is then assumed.
        Ok(protocol) => bound_address(thread, descriptor).unwrap_or_else(|_| {
            let is_v6 = protocol.windows(2).any(|pair| pair == b"v6");
            Some(if is_v6 { (Ipv6Addr::UNSPECIFIED, 0).into() } else { (Ipv4Addr::UNSPECIFIED, 0).into() })
        }),
    };
    Some(Request::Listen { address })
}

/// `None` if the call will fail, or is not about an IP or a Unix address.
pub(crate) fn connect_request(thread: i32, descriptor: i32, bytes: &[u8]) -> Option<Request> {
    let (family, rest) = bytes.split_first_chunk()?;
    let protocol = match protocol_name(thread, descriptor) {
        Err(Errno::NOENT | Errno::OPNOTSUPP | Errno::NODATA) => return None,
        other => other.ok(),
    };
    let is_unix = protocol.map(|name| name.starts_with(b"UNIX"));
    let is_tcp = protocol.is_none_or(|name| name.starts_with(b"TCP") || name.starts_with(b"MPTCP"));
    let port = || rest.first_chunk().copied().map(u16::from_be_bytes);
    let address = match (i32::from(u16::from_ne_bytes(*family)), is_unix) {
        (libc::AF_UNIX, Some(true) | None) => match rest {
            [] => return None,
            [0, name @ ..] => Address::Abstract(name.to_vec()),
            path => Address::Path(PathArg::new(Base::Cwd, path.split(|&byte| byte == 0).next()?.into(), Last::Follow)),
        },
        (libc::AF_INET, Some(false) | None) if bytes.len() >= size_of::<libc::sockaddr_in>() => {
            Address::Ip { address: (*rest[2..].first_chunk::<4>()?, port()?).into(), is_tcp }
        }
        (libc::AF_INET6, Some(false) | None) => {
            let ip = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
            let scope = rest[22..].first_chunk().copied().map_or(0, u32::from_ne_bytes);
            Address::Ip { address: SocketAddrV6::new(ip, port()?, 0, scope).into(), is_tcp }
        }
        _ => return None,
    };
    Some(Request::Connect { descriptor, address })
}

fn protocol_name(thread: i32, descriptor: i32) -> Result<[u8; 32], Errno> {
    let mut name = [0; 32];
    rustix::fs::getxattr(format!("/proc/{thread}/fd/{descriptor}"), "system.sockprotoname", &mut name).map(|_| name)
}

/// The same open file as the thread's descriptor.
pub(crate) fn borrow(thread: i32, descriptor: i32) -> io::Result<OwnedFd> {
    let _ids = crate::users::borrow_ids(thread);
    let pid = Pid::from_raw(proc::thread_group(thread)?).ok_or(Errno::SRCH)?;
    let file = pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, descriptor, PidfdGetfdFlags::empty())?;
    // A thread can have a table of descriptors that is not its process's.
    let is_same =
        rustix::fs::stat(format!("/proc/{thread}/fd/{descriptor}"))?.st_ino == rustix::fs::fstat(&file)?.st_ino;
    if is_same { Ok(file) } else { Err(Errno::BADF.into()) }
}

fn bound_address(thread: i32, descriptor: i32) -> io::Result<Option<SocketAddr>> {
    Ok(SocketAddr::try_from(rustix::net::getsockname(borrow(thread, descriptor)?)?).ok())
}
