//! Small readers for `/proc`. They take a process or thread id, and put up with names that are not UTF-8.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::str::FromStr;

use procfs::FromRead;
use procfs::process::Stat;

pub(crate) fn read(id: i32, file: &str) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(4096);
    // Through `take`, std does not ask for the size, which `/proc` does not know.
    std::fs::File::open(format!("/proc/{id}/{file}"))?.take(u64::MAX).read_to_end(&mut content)?;
    Ok(content)
}

pub(crate) fn stat(id: i32) -> io::Result<Stat> {
    Stat::from_read(read(id, "stat")?.as_slice()).map_err(io::Error::other)
}

/// With the times of this thread alone.
pub(crate) fn thread_stat(thread: i32) -> io::Result<Stat> {
    Stat::from_read(read(thread, &format!("task/{thread}/stat"))?.as_slice()).map_err(io::Error::other)
}

/// The NUL-terminated words of `cmdline` or `environ`.
pub(crate) fn words(id: i32, file: &str) -> io::Result<Vec<OsString>> {
    let content = read(id, file)?;
    let word = |word: &[u8]| OsString::from_vec(word.strip_suffix(b"\0").unwrap_or(word).to_vec());
    Ok(content.split_inclusive(|&byte| byte == 0).map(word).collect())
}

pub(crate) fn variable(environment: &[OsString], name: &str) -> Option<OsString> {
    let mut entries = environment.iter().map(|entry| entry.as_encoded_bytes());
    let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(OsString::from_vec(value.to_vec()))
}

/// The names in a folder that are numbers.
pub(crate) fn numbered_entries(folder: &str) -> impl Iterator<Item = i32> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub(crate) fn thread_group(thread: i32) -> io::Result<i32> {
    Fields::read(thread, "status")?.number("Tgid").ok_or_else(|| io::Error::other("no Tgid in /proc/PID/status"))
}

pub(crate) fn own_pid() -> i32 {
    std::process::id() as i32
}

/// A file of `Key: value` lines.
pub(crate) struct Fields(String);

impl Fields {
    pub fn read(id: i32, file: &str) -> io::Result<Fields> {
        Ok(Fields(String::from_utf8_lossy(&read(id, file)?).into_owned()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
    }

    /// The first number of the value.
    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.text(key)?.split_whitespace().next()?.parse().ok()
    }

    pub fn in_radix(&self, key: &str, radix: u32) -> Option<u64> {
        u64::from_str_radix(self.text(key)?, radix).ok()
    }
}
