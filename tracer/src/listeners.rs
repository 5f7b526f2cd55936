//! Finds where certain programs listen, without connecting to anything.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use procfs::net::TcpState;

use crate::{Stat, proc};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Tcp(SocketAddr),
    /// The socket file's device and inode.
    File((u64, u64)),
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub endpoint: Endpoint,
    pub program: Vec<u8>,
    pub pid: i32,
}

/// The kernel's name for a process: that of the file which was executed, cut to 15 bytes.
pub fn short_name(pid: i32) -> Option<Vec<u8>> {
    Some(proc::read(pid, "comm").ok()?.trim_ascii_end().to_vec())
}

/// The sockets on which programs with a wanted name listen. Another user's descriptors cannot be seen, so such a
/// program is credited with all of that user's TCP ports, unless the user is root.
pub fn listeners(is_wanted: impl Fn(&[u8]) -> bool) -> Vec<Listener> {
    let named = proc::numbered_entries("/proc").filter_map(|pid| Some((pid, short_name(pid)?)));
    let programs: Vec<_> = named.filter(|(_, name)| is_wanted(name)).collect();
    if programs.is_empty() {
        return Vec::new();
    }
    let mut tcp: Vec<_> = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten().collect();
    tcp.retain(|socket| socket.state == TcpState::Listen);
    let unix = proc::read(proc::own_pid(), "net/unix").unwrap_or_default();
    let unix: Vec<_> = unix.split(|&byte| byte == b'\n').filter_map(unix_listener).collect();
    let mut found = Vec::new();
    for (pid, program) in programs {
        let inodes = socket_inodes(pid);
        let user = proc::Fields::read(pid, "status").ok().and_then(|status| status.number::<u32>("Uid"));
        let user = user.filter(|&user| inodes.is_empty() && user != 0 && user != rustix::process::getuid().as_raw());
        let ports = tcp.iter().filter(|socket| inodes.contains(&socket.inode) || Some(socket.uid) == user);
        let files = unix.iter().filter(|(inode, _)| inodes.contains(inode)).filter_map(|(_, path)| {
            Some(Endpoint::File(Stat::of(&Path::new(&format!("/proc/{pid}/cwd")).join(path)).ok()??.identity()))
        });
        let endpoints = ports.map(|socket| Endpoint::Tcp(socket.local_address)).chain(files);
        found.extend(endpoints.map(|endpoint| Listener { endpoint, program: program.clone(), pid }));
    }
    found
}

fn socket_inodes(pid: i32) -> Vec<u64> {
    let _ids = crate::users::borrow_ids(pid);
    let inode = |descriptor| {
        let link = std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
        link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    proc::numbered_entries(&format!("/proc/{pid}/fd")).filter_map(inode).collect()
}

/// The inode and path in a line of `/proc/net/unix`. procfs's own reader cuts a path at its first space.
fn unix_listener(line: &[u8]) -> Option<(u64, &Path)> {
    const ACCEPTS: &[u8] = b"00010000";
    let (mut fields, mut rest) = ([&line[..0]; 7], line);
    for field in &mut fields {
        rest = rest.trim_ascii_start();
        (*field, rest) = rest.split_at(rest.iter().position(|&byte| byte == b' ')?);
    }
    let inode = str::from_utf8(fields[6]).ok()?.parse().ok()?;
    (fields[3] == ACCEPTS).then(|| (inode, Path::new(OsStr::from_bytes(&rest[1..]))))
}
