//! Streams a journal, one line in memory at a time.
//!
//! A line counts once its newline is there. What follows the last newline was cut off by a crash or is still being
//! written, so it is held back; asking again after the end goes on from there, which is how a live run is followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::common_lines;
use crate::error::{Doing, Error, Result};
use crate::text::printable;
use crate::{Entry, FORMAT_VERSION, Start};

/// More than the longest command line needs, with every byte escaped.
pub(crate) const MAX_LINE: usize = 16 << 20;
const KINDS: [&str; 11] =
    ["start", "process", "call", "outcome", "closed", "tool_call", "turn", "takes_back", "note", "exit", "end"];

/// A line that could not be read. Reading goes on after it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{line}: damaged line: {}", printable(file), printable(why))]
pub struct Damage {
    pub file: PathBuf,
    pub line: u64,
    pub why: String,
}

pub struct Entries {
    file: PathBuf,
    input: BufReader<File>,
    line: Vec<u8>,
    /// `line` has been handed out, and is not the start of the next.
    complete: bool,
    too_long: bool,
    unreadable: bool,
    number: u64,
}

impl Entries {
    /// Reads any journal file. [`crate::Run::entries`] has also checked its version.
    pub fn open(file: &Path) -> Result<Self> {
        Self::with_buffer(file, 1 << 16)
    }

    fn with_buffer(file: &Path, size: usize) -> Result<Self> {
        let input = BufReader::with_capacity(size, File::open(file).doing("open", file)?);
        let file = file.to_owned();
        Ok(Self { file, input, line: Vec::new(), complete: false, too_long: false, unreadable: false, number: 0 })
    }

    /// The text of the entry last returned, with its newline.
    pub fn raw_line(&self) -> &[u8] {
        &self.line
    }

    /// The next entry among the lines that `wanted` picks. The others are not parsed.
    pub fn next_where(&mut self, wanted: impl Fn(&[u8]) -> bool) -> Option<Result<Entry, Damage>> {
        loop {
            if let Some(entry) = self.next_line(&wanted)? {
                return Some(entry);
            }
        }
    }

    /// `Some(None)` for a line that is not wanted, or holds nothing that this version knows.
    fn next_line(&mut self, wanted: impl Fn(&[u8]) -> bool) -> Option<Option<Result<Entry, Damage>>> {
        let parsed = match (!self.unreadable).then(|| self.read_line())? {
            Ok(false) => return None,
            Ok(true) if self.too_long => Err(format!("longer than {} MiB", MAX_LINE >> 20)),
            Ok(true) if !wanted(&self.line) => Ok(None),
            Ok(true) => parse(&self.line),
            Err(error) => {
                (self.unreadable, self.number) = (true, self.number + 1);
                Err(format!("cannot read from here on: {error}"))
            }
        };
        Some(parsed.map_err(|why| Damage { file: self.file.clone(), line: self.number, why }).transpose())
    }

    /// False if the file holds no further whole line yet.
    fn read_line(&mut self) -> io::Result<bool> {
        if std::mem::take(&mut self.complete) {
            self.line.clear();
            self.too_long = false;
        }
        loop {
            let buffered = match self.input.fill_buf() {
                Ok([]) => return Ok(false),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                buffered => buffered?,
            };
            let newline = memchr::memchr(b'\n', buffered);
            let length = newline.map_or(buffered.len(), |at| at + 1);
            if self.line.len() + length > MAX_LINE {
                self.line.clear();
                self.too_long = true;
            }
            self.line.extend_from_slice(&buffered[..length]);
            self.input.consume(length);
            if newline.is_some() {
                (self.complete, self.number) = (true, self.number + 1);
                return Ok(true);
            }
        }
    }
}

impl Iterator for Entries {
    type Item = Result<Entry, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_where(|_| true)
    }
}

/// `None` for a blank line, or a kind of entry that a later version has added.
fn parse(line: &[u8]) -> Result<Option<Entry>, String> {
    let line = str::from_utf8(line).map_err(|_| "not UTF-8")?.trim_ascii_end();
    if let Some(entry) = common_lines::parse(line) {
        return Ok(Some(entry));
    }
    serde_json::from_str(line).map(Some).or_else(|error| {
        let is_unknown_kind = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(line)
            .is_ok_and(|keys| keys.len() == 1 && keys.keys().all(|kind| !KINDS.contains(&kind.as_str())));
        if line.is_empty() || is_unknown_kind { Ok(None) } else { Err(describe(&error)) }
    })
}

/// The parser's message without its "line 1", and without most of any long value that it quotes.
fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(message.as_str(), |(what, _)| what);
    format!("{} at column {}", what.chars().take(160).collect::<String>(), error.column())
}

/// The journal's first line. The version is read first, since a later one may have changed all the rest.
pub(crate) fn read_start(file: &Path) -> Result<Start> {
    #[derive(Deserialize)]
    struct Line {
        start: Versioned,
    }
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let no_start = |why: &str| Error::NoStart { path: file.to_owned(), why: why.to_owned() };
    let mut entries = Entries::with_buffer(file, 1 << 12)?;
    if !entries.read_line().doing("read", file)? {
        return Err(no_start("it is empty or cut short"));
    }
    if let Ok(Line { start: Versioned { version } }) = serde_json::from_slice(&entries.line)
        && version > FORMAT_VERSION.into()
    {
        return Err(Error::Newer { path: file.to_owned(), version });
    }
    match parse(&entries.line) {
        Ok(Some(Entry::Start(start))) => Ok(*start),
        Ok(_) => Err(no_start("it is not a `start` entry")),
        Err(why) => Err(no_start(&why)),
    }
}
