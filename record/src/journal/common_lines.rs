//! Reads the lines that make up nearly all of a long journal, several times faster than serde does.
//!
//! It takes only what the writer gives for an ordinary `call`, `outcome` or `closed` line: the fields in their order,
//! with no spaces and no escapes. Any other line, and so any damage, is left to serde, which defines the format.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::{Call, Closed, Detail, Entry, FileId, Kept, Outcome, State, Text};

/// Rules and system calls that are on most lines, and so are worth not allocating.
const USUAL_WORDS: [&str; 10] =
    ["project", "unlinkat", "openat", "regenerable", "mkdirat", "utimensat", "rename", "unlink", "undo", "linkat"];

pub(super) fn parse(line: &str) -> Option<Entry> {
    // With these ruled out, a string ends at the next quote and stands for itself.
    if line.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'\\')) {
        return None;
    }
    let mut rest = Rest(line);
    let entry = if rest.skip(r#"{"call":{"seq":"#) {
        Entry::Call(rest.call()?)
    } else if rest.skip(r#"{"outcome":{"seq":"#) {
        Entry::Outcome(rest.outcome()?)
    } else {
        Entry::Closed(rest.after(r#"{"closed":{"path":"#)?.closed()?)
    };
    (rest.0 == "}}").then_some(entry)
}

/// What is left of the line.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn call(&mut self) -> Option<Box<Call>> {
        let seq = self.number()?;
        let time = self.after(r#","time":"#)?.string()?.parse().ok()?;
        let op = self.after(r#","op":"#)?.variant()?;
        let path = self.after(r#","path":"#)?.text()?;
        let mut call = Box::new(Call::at(time, op, path));
        call.seq = seq;
        call.to = self.optional(r#","to":"#, Self::text)?;
        call.verdict = self.after(r#","verdict":"#)?.variant()?;
        call.wanted = self.after(r#","wanted":"#)?.variant()?;
        call.rule = self.after(r#","rule":"#)?.word()?;
        call.syscall = self.after(r#","syscall":"#)?.word()?;
        call.process = self.after(r#","process":"#)?.number()?;
        call.place = self.optional(r#","place":"#, Self::variant)?;
        call.to_place = self.optional(r#","to_place":"#, Self::variant)?;
        call.own = self.skip(r#","own":true"#);
        call.git = self.skip(r#","git":true"#);
        call.detail = self.optional(r#","detail":"#, Self::detail)?;
        if self.skip(r#","before":"#) {
            call.before = Some(self.state()?);
        }
        if self.skip(r#","replaced":"#) {
            call.replaced = Some(self.state()?);
        }
        call.made = self.optional(r#","made":"#, |rest| rest.state().map(Box::new))?;
        call.root = self.optional(r#","root":"#, Self::text)?;
        call.reason = self.optional(r#","reason":"#, Self::owned)?;
        call.allow_flag = self.optional(r#","allow_flag":"#, Self::owned)?;
        call.answer = self.optional(r#","answer":"#, Self::variant)?;
        Some(call)
    }

    fn outcome(&mut self) -> Option<Outcome> {
        let seq = self.number()?;
        let done = self.skip(r#","done":true"#) || self.after(r#","done":false"#).map(|_| false)?;
        Some(Outcome { seq, done, after: self.optional(r#","after":"#, Self::state)? })
    }

    fn closed(&mut self) -> Option<Closed> {
        Some(Closed {
            path: self.text()?,
            after: self.after(r#","after":"#)?.state()?,
            crc32: self.optional(r#","crc32":"#, Self::number)?,
            nameless: false,
        })
    }

    fn detail(&mut self) -> Option<Detail> {
        let detail = if self.skip(r#"{"makes":"#) {
            Detail::Makes(self.variant()?)
        } else if self.skip(r#"{"mode":"#) {
            Detail::Mode(self.number()?)
        } else {
            return self.variant();
        };
        self.skip("}").then_some(detail)
    }

    fn state(&mut self) -> Option<State> {
        let state = State {
            kind: self.after(r#"{"kind":"#)?.variant()?,
            id: FileId(self.after(r#","id":["#)?.number()?, self.after(",")?.number()?, self.after(",")?.number()?),
            mode: self.after(r#"],"mode":"#)?.number()?,
            uid: self.after(r#","uid":"#)?.number()?,
            gid: self.after(r#","gid":"#)?.number()?,
            size: self.after(r#","size":"#)?.number()?,
            mtime: (self.after(r#","mtime":["#)?.number()?, self.after(",")?.number()?),
            links: self.after(r#"],"links":"#)?.number()?,
            target: self.optional(r#","target":"#, Self::text)?,
            xattrs: self.skip(r#","xattrs":[]"#).then(Vec::new),
            kept: self.optional(r#","kept":"#, Self::kept)?,
            unkept: self.optional(r#","unkept":"#, Self::variant)?,
            open: self.skip(r#","open":true"#),
        };
        self.skip("}").then_some(state)
    }

    fn kept(&mut self) -> Option<Kept> {
        let kept = Kept {
            file: self.after(r#"{"file":"#)?.owned()?,
            how: self.after(r#","how":"#)?.variant()?,
            crc32: self.optional(r#","crc32":"#, Self::number)?,
            anchor: self.optional(r#","anchor":"#, Self::owned)?,
        };
        self.skip("}").then_some(kept)
    }

    /// Inlined, the comparison with a constant takes a few instructions.
    #[inline(always)]
    fn skip(&mut self, expected: &str) -> bool {
        let is_next = self.0.as_bytes().get(..expected.len()) == Some(expected.as_bytes());
        if is_next {
            self.0 = &self.0[expected.len()..];
        }
        is_next
    }

    #[inline(always)]
    fn after(&mut self, expected: &str) -> Option<&mut Self> {
        self.skip(expected).then_some(self)
    }

    /// `Some(None)` if `key` does not come next.
    #[inline(always)]
    fn optional<T>(&mut self, key: &str, value: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.skip(key) { value(self).map(Some) } else { Some(None) }
    }

    /// Not a negative one, nor one of twenty digits.
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let digits = self.0.bytes().take(19).take_while(u8::is_ascii_digit);
        let (length, value) =
            digits.fold((0, 0), |(length, value), digit| (length + 1, value * 10 + u64::from(digit - b'0')));
        if length == 0 || (length > 1 && self.0.starts_with('0')) {
            return None;
        }
        self.0 = &self.0[length..];
        value.try_into().ok()
    }

    fn string(&mut self) -> Option<&'a str> {
        let inside = self.after("\"")?.0;
        let (string, rest) = inside.split_at(memchr::memchr(b'"', inside.as_bytes())?);
        self.0 = &rest[1..];
        Some(string)
    }

    fn owned(&mut self) -> Option<String> {
        self.string().map(str::to_owned)
    }

    fn text(&mut self) -> Option<Text> {
        Text::decode(self.owned()?)
    }

    fn word(&mut self) -> Option<Cow<'static, str>> {
        let word = self.string()?;
        Some(USUAL_WORDS.into_iter().find(|usual| *usual == word).map_or_else(|| word.to_owned().into(), Cow::Borrowed))
    }

    /// One that holds no data.
    fn variant<T: DeserializeOwned>(&mut self) -> Option<T> {
        T::deserialize(StrDeserializer::<Error>::new(self.string()?)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATE: &str = r#"{"kind":"file","id":[65024,12,1798378206276060830],"mode":420,"uid":0,"gid":7,"size":2,"mtime":[1798378206,276060830],"links":1"#;
    const CALL: &str = r#"{"call":{"seq":2,"time":"2026-12-27T13:30:06.384352162Z","op":"rename","path":"/p/a""#;
    const VERDICT: &str = r#""verdict":"allow","wanted":"ask","rule":"project","syscall":"renameat2","process":3"#;

    /// Between them, these have every field that is read here.
    fn lines() -> Vec<String> {
        let kept = r#""kept":{"file":"kept/1.kept","how":"copy","crc32":9,"anchor":"kept/2.kept"}"#;
        let asked = r#""root":"/p","reason":"why","allow_flag":"--allow 'x'","answer":"timed-out""#;
        vec![
            format!(r#"{CALL},{VERDICT}}}}}"#),
            format!(
                r#"{CALL},"to":"/é{}ff",{VERDICT},"place":"agent-state","to_place":"git","own":true,"git":true}}}}"#,
                '\u{fffd}'
            ),
            format!(
                r#"{CALL},{VERDICT},"detail":"exchange","before":{STATE},{kept}}},"replaced":{STATE},"open":true}}}}}}"#
            ),
            format!(r#"{CALL},{VERDICT},"detail":{{"makes":"file"}},"made":{STATE}}},{asked}}}}}"#),
            format!(
                r#"{CALL},{VERDICT},"detail":{{"mode":493}},"before":{STATE},"target":"t","xattrs":[],"unkept":"disposable"}}}}}}"#
            ),
            r#"{"outcome":{"seq":10,"done":false}}"#.into(),
            format!(r#"{{"outcome":{{"seq":10,"done":true,"after":{STATE}}}}}}}"#),
            format!(r#"{{"closed":{{"path":"/p/a","after":{STATE}}},"crc32":4294967295}}}}"#),
        ]
    }

    #[test]
    fn what_the_writer_gives_is_read_here() {
        for line in lines() {
            let entry: Entry = serde_json::from_str(&line).unwrap();
            assert_eq!(parse(&serde_json::to_string(&entry).unwrap()), Some(entry), "{line}");
        }
    }

    #[test]
    fn no_edit_of_a_line_is_read_otherwise_than_by_serde() {
        let pieces = ["", "0", "9", "99", "-", ".", "e", "\"", "\\", ",", "}", "]", " ", "\0", "\u{fffd}"];
        for line in lines() {
            for (at, old) in line.char_indices() {
                for (piece, end) in pieces.iter().flat_map(|piece| [(piece, at), (piece, at + old.len_utf8())]) {
                    let edited = [&line[..at], piece, &line[end..]].concat();
                    if let Some(entry) = parse(&edited) {
                        assert_eq!(serde_json::from_str(&edited).ok(), Some(entry), "{edited}");
                    }
                }
            }
        }
    }
}
