//! Escapes, and which characters are special.
//!
//! A backslash makes the next character plain, and `\xNN` stands for any byte, so every name has a printable pattern.

use std::fmt::Write;

/// Longer than any path that one call can name, even with every byte escaped.
const LONGEST: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    Plain(u8),
    /// One of `*?[]{},!^-`, not escaped.
    Special(u8),
}

impl Token {
    pub(super) fn byte(self) -> u8 {
        let (Self::Plain(byte) | Self::Special(byte)) = self;
        byte
    }
}

/// Reads escapes, and drops trailing spaces that are not escaped.
pub(super) fn tokens(pattern: &str) -> Result<Vec<Token>, &'static str> {
    if pattern.len() > LONGEST {
        return Err("it is too long");
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).and_then(|value| u8::try_from(value).ok());
    let mut tokens = Vec::new();
    let mut rest = pattern.as_bytes();
    let trailing_spaces = pattern.len() - pattern.trim_end_matches(' ').len();
    while rest.len() > trailing_spaces {
        let (token, after) = match rest {
            [b'\\', b'x', high, low, after @ ..] => match digit(*high).zip(digit(*low)) {
                Some((high, low)) => (Token::Plain(high << 4 | low), after),
                None => (Token::Plain(b'x'), &rest[2..]),
            },
            [b'\\', byte, after @ ..] => (Token::Plain(*byte), after),
            [b'\\'] | [] => return Err("it ends in a backslash; write `\\\\` for a plain one"),
            [byte, after @ ..] if b"*?[]{},!^-".contains(byte) => (Token::Special(*byte), after),
            [byte, after @ ..] => (Token::Plain(*byte), after),
        };
        tokens.push(token);
        rest = after;
    }
    if tokens.is_empty() { Err("it is empty") } else { Ok(tokens) }
}

pub(super) fn bytes(tokens: &[Token]) -> Vec<u8> {
    tokens.iter().map(|token| token.byte()).collect()
}

/// Braces offer alternatives only around a comma, so `{{name}}` is a plain name.
pub(super) fn has_alternatives(tokens: &[Token]) -> bool {
    let marks: Vec<u8> =
        tokens.iter().filter(|token| matches!(token, Token::Special(b'{' | b',' | b'}'))).map(|t| t.byte()).collect();
    marks.windows(2).any(|pair| pair == b"{,") && !marks.windows(2).any(|pair| pair == b"{{")
}

pub(super) fn has_wildcard(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| matches!(token, Token::Special(b'*' | b'?' | b'['))) || has_alternatives(tokens)
}

/// The printable pattern that matches just these bytes.
pub fn escape_pattern(name: &[u8]) -> String {
    fn hex(pattern: &mut String, bytes: &[u8]) {
        for byte in bytes {
            let _ = write!(pattern, "\\x{byte:02x}");
        }
    }
    let mut pattern = String::new();
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '*' | '?' | '[' | '{' | '\\' => pattern.extend(['\\', c]),
                '!' if pattern.is_empty() => pattern.push_str("\\!"),
                c if crate::steers_display(c) => hex(&mut pattern, c.encode_utf8(&mut [0; 4]).as_bytes()),
                c => pattern.push(c),
            }
        }
        hex(&mut pattern, chunk.invalid());
    }
    if pattern.ends_with(' ') {
        pattern.pop();
        pattern.push_str("\\ ");
    }
    pattern
}
