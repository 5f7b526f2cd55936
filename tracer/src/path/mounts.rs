//! Reads `/proc/PID/mountinfo` as bytes, since mount points need not be UTF-8.

use std::io;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::proc;

#[derive(Debug, PartialEq)]
pub(super) struct Mount {
    pub id: u64,
    /// The file system. On btrfs this is not the device that `stat` gives.
    pub device: u64,
    /// What is mounted, as a path within the file system.
    pub root: Vec<u8>,
    pub point: Vec<u8>,
}

pub(super) fn of(id: i32) -> io::Result<Vec<Mount>> {
    Ok(proc::read(id, "mountinfo")?.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

/// Where the host has file systems that wait for a server or for another program.
pub(crate) fn remote_mount_points() -> Vec<Vec<u8>> {
    const TYPES: [&[u8]; 9] = [b"fuse", b"nfs", b"cifs", b"smb", b"9p", b"ceph", b"afs", b"virtiofs", b"lustre"];
    let is_remote = |line: &&[u8]| {
        let kind = line.split(|&byte| byte == b' ').skip_while(|field| *field != b"-").nth(1).unwrap_or_default();
        kind != b"fusectl" && TYPES.iter().any(|start| kind.starts_with(start))
    };
    let table = proc::read(proc::own_pid(), "mountinfo").unwrap_or_default();
    table.split(|&byte| byte == b'\n').filter(is_remote).filter_map(parse).map(|mount| mount.point).collect()
}

fn parse(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|&byte| byte == b' ');
    let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    let (major, minor) = str::from_utf8(fields.nth(1)?).ok()?.split_once(':')?;
    let device = rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?);
    Some(Mount { id, device, root: unescape(fields.next()?), point: unescape(fields.next()?) })
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                path.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                path.push(*byte);
                rest
            }
            [] => return path,
        };
    }
}

/// What follows `folder` in `path`: nothing, or a part that starts with a slash.
pub(super) fn below<'a>(path: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    path.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder)).filter(|rest| matches!(rest, [] | [b'/', ..]))
}

/// The inverse of [`below`].
pub(super) fn append(folder: &[u8], rest: &[u8]) -> Vec<u8> {
    super::join(folder.to_vec(), rest.strip_prefix(b"/").unwrap_or(rest))
}

/// For each sandbox mount met so far, its name there and on the host. This saves reading the tables again, but gives
/// only a guess, since mount ids are reused.
#[derive(Default)]
pub(super) struct Aliases(FxHashMap<u64, (Vec<u8>, Vec<u8>)>);

impl Aliases {
    const MOST: usize = 256;

    /// `inside` is the file's path within the mount, with which both names end.
    pub fn learn(&mut self, mount: u64, inside: &[u8], label: &[u8], host_name: &[u8]) {
        if self.0.len() >= Aliases::MOST {
            self.0.clear();
        }
        if let (Some(there), Some(here)) = (label.strip_suffix(inside), host_name.strip_suffix(inside)) {
            self.0.insert(mount, (there.to_vec(), here.to_vec()));
        }
    }

    pub fn guess(&self, mount: u64, label: &[u8]) -> Option<Vec<u8>> {
        let (there, here) = self.0.get(&mount)?;
        Some(append(here, below(label, there)?))
    }
}

/// The last names of the host's mount points.
#[derive(Default)]
pub(super) struct MountNames(Option<(Instant, Option<FxHashSet<Vec<u8>>>)>);

impl MountNames {
    const LIFETIME: Duration = Duration::from_millis(250);

    pub fn may_have(&mut self, name: &[u8]) -> bool {
        let last_name = |mount: &Mount| Some(super::components(&mount.point).next_back()?.to_vec());
        let list = || Some(of(proc::own_pid()).ok()?.iter().filter_map(last_name).collect());
        self.0.take_if(|(listed, _)| listed.elapsed() > MountNames::LIFETIME);
        self.0.get_or_insert_with(|| (Instant::now(), list())).1.as_ref().is_none_or(|names| names.contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_keeps_its_odd_bytes() {
        let mount = parse(b"36 35 98:1 /a\\040b /mnt/\xff\\134x rw,noatime master:1 - ext3 /dev/root rw").unwrap();
        let device = rustix::fs::makedev(98, 1);
        assert_eq!(mount, Mount { id: 36, device, root: b"/a b".to_vec(), point: b"/mnt/\xff\\x".to_vec() });
    }

    #[test]
    fn a_sibling_with_a_longer_name_is_not_below() {
        assert_eq!(below(b"/mnt2/a", b"/mnt"), None);
        assert_eq!(append(b"/home", below(b"/mnt/a", b"/mnt").unwrap()), b"/home/a");
        assert_eq!(append(b"/", below(b"/mnt", b"/mnt").unwrap()), b"/");
        assert_eq!(append(b"/home", below(b"/", b"/").unwrap()), b"/home");
    }
}
