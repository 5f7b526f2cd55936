//! The simple commands in a shell script. Nothing is expanded.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::known::has_word;

/// They stand before a command, and are no part of it.
const KEYWORDS: &str = "! { if then elif else while until do";

/// The script itself, or a subshell or command substitution in it.
#[derive(Default)]
struct Level {
    /// The command that is being read.
    text: Vec<u8>,
    quote: Option<u8>,
    closer: Option<u8>,
}

pub fn commands(script: &[u8]) -> Vec<Vec<OsString>> {
    let (mut texts, mut outer, mut level) = (Vec::new(), Vec::new(), Level::default());
    let mut bytes = script.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let last = level.text.last().copied();
        match (level.quote, byte) {
            (Some(quote), _) if quote == byte => {
                level.quote = None;
                level.text.push(byte);
            }
            (Some(b'\''), _) => level.text.push(byte),
            (_, b'\\') => {
                level.text.extend(bytes.next().filter(|&it| it != b'\n').into_iter().flat_map(|it| [byte, it]))
            }
            (None, _) if level.closer == Some(byte) => {
                texts.push(std::mem::replace(&mut level, outer.pop().unwrap_or_default()).text);
            }
            (quote, b'`' | b'(') if quote.is_none() || byte == b'`' || last == Some(b'$') => {
                let closer = Some(if byte == b'(' { b')' } else { byte });
                outer.push(std::mem::replace(&mut level, Level { closer, ..Level::default() }));
            }
            (None, b'\'' | b'"') => {
                level.quote = Some(byte);
                level.text.push(byte);
            }
            (None, b'#') if last.is_none_or(|last| last.is_ascii_whitespace()) => {
                while bytes.next_if(|&next| next != b'\n').is_some() {}
            }
            (None, b'&') if matches!(last, Some(b'<' | b'>')) => level.text.push(byte),
            (None, b';' | b'&' | b'|' | b'\n' | b')') => texts.push(std::mem::take(&mut level.text)),
            // `rm>log` is two words, and `2>log` is one.
            (None, b'<' | b'>') if last.is_some_and(|last| !last.is_ascii_digit() && !b"<>".contains(&last)) => {
                level.text.extend([b' ', byte]);
            }
            _ => level.text.push(byte),
        }
    }
    texts.extend(outer.into_iter().chain([level]).map(|level| level.text));
    texts.iter().map(|text| words(text)).filter(|words| !words.is_empty()).collect()
}

/// Less keywords, assignments and redirections.
fn words(text: &[u8]) -> Vec<OsString> {
    let (mut all, mut words) = (shlex::bytes::Shlex::new(text), Vec::new());
    while let Some(word) = all.next() {
        if matches!(word.iter().find(|byte| !byte.is_ascii_digit()), Some(b'<' | b'>')) {
            if matches!(word.last(), Some(b'<' | b'>')) {
                all.next();
            }
        } else if !words.is_empty() || !(has_word(KEYWORDS, &word) || word.contains(&b'=')) {
            words.push(OsString::from_vec(word));
        }
    }
    words
}
