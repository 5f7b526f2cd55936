//! Paths, lists and durations as a person reads them. Whatever comes out is safe to print.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use policy::paths::{beneath, is_within};
use record::text::{count, printable, size};
use record::{Start, Text};

/// How much of a command line is shown where it shares a line with other things.
pub const COMMAND_WIDTH: usize = 100;

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `path`, then each folder above it but `/`.
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |path| path.iter().rposition(|&byte| byte == b'/').map(|slash| &path[..slash]))
        .filter(|path| !path.is_empty())
}

/// The innermost path that is, or holds, both.
fn common_root<'a>(one: &'a [u8], other: &[u8]) -> &'a [u8] {
    ancestors(one).find(|folder| is_within(as_path(other), as_path(folder))).unwrap_or(b"/")
}

/// Makes `root`, which is empty at first, hold `path` too. Returns whether it changed.
pub fn widen(root: &mut Text, path: &Text) -> bool {
    let wider = match (root.as_bytes(), path.as_bytes()) {
        (same, []) | ([], same) => same,
        (root, path) if is_within(as_path(path), as_path(root)) => root,
        (root, path) => common_root(root, path),
    };
    let has_changed = wider.len() != root.as_bytes().len();
    if has_changed {
        *root = OsStr::from_bytes(wider).into();
    }
    has_changed
}

/// `path` from the run's working directory if it lies there, else from home, else in full.
pub fn short(path: &Text, start: &Start) -> String {
    match beneath(path.as_path(), start.cwd.as_path()) {
        Some(rest) if !rest.is_empty() && !is_within(start.home.as_path(), start.cwd.as_path()) => {
            let shown = printable(OsStr::from_bytes(rest));
            // A file named `~` must not read as the home directory.
            if shown.starts_with('~') { format!("./{shown}") } else { shown }
        }
        _ => from_home(path, &start.home),
    }
}

pub fn from_home(path: &Text, home: &Text) -> String {
    match beneath(path.as_path(), home.as_path()).filter(|_| home.as_bytes().len() > 1) {
        Some([]) => "~".into(),
        Some(rest) => format!("~/{}", printable(OsStr::from_bytes(rest))),
        None if path.as_bytes().is_empty() => "(unreadable path)".into(),
        None => path.to_string(),
    }
}

/// `a, b and 7 more`, for `total` things of which the first are `named`.
pub fn some_of(named: &[String], total: u64) -> String {
    match total.saturating_sub(named.len() as u64) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// `3 files, 1.2 kB`.
pub fn amount(files: u64, bytes: u64) -> String {
    if bytes == 0 { count(files, "file") } else { format!("{}, {}", count(files, "file"), size(bytes)) }
}

pub fn clock(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%H:%M:%S").to_string()
}

pub fn date_and_clock(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

/// `40 ms`, `2.5 s`, `3 min 20 s`, `1 h 5 min`.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0 => format!("{:.0} ms", seconds.max(0.0) * 1000.0),
        1..60 => format!("{seconds:.1} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// Printable text as the content or an attribute of an XML or HTML element.
pub fn escape_markup(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // XML has no way to write these.
            '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            c => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_ends_at_a_whole_name() {
        assert_eq!(common_root(b"/p/src/a", b"/p/src2/a"), b"/p");
        assert_eq!(common_root(b"/p/src", b"/p/src/a"), b"/p/src");
        assert_eq!(common_root(b"/a", b"/b"), b"/");
        assert_eq!(common_root(b"/", b"/b"), b"/");
    }

    #[test]
    fn home_is_a_tilde_only_at_a_whole_name() {
        let home = Text::from("/home/al");
        assert_eq!(from_home(&"/home/al/x".into(), &home), "~/x");
        assert_eq!(from_home(&"/home/alice".into(), &home), "/home/alice");
    }
}
