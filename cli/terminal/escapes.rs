//! Splits a terminal's byte stream, in either direction, into plain bytes and whole sequences (ECMA-48).

pub const ESC: u8 = 0x1b;
/// Cancels a sequence that is under way.
pub const CANCEL: u8 = 0x18;
pub const BELL: u8 = 0x07;
/// Images and clipboard contents can be any length. Only their start is remembered.
const LONGEST: usize = 1 << 16;

#[derive(Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// ASCII, or a byte that starts no character.
    Byte(u8),
    /// An escape sequence, or a character of several bytes.
    Sequence(&'a [u8]),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ground,
    Character {
        missing: u8,
    },
    Escape,
    Intermediate,
    Control,
    String,
    StringEscape,
}

#[derive(Default)]
pub struct Splitter {
    state: State,
    sequence: Vec<u8>,
}

impl Splitter {
    /// Takes one byte, and gives the token that it completes.
    pub fn push(&mut self, byte: u8) -> Option<Token<'_>> {
        let next = match (self.state, byte) {
            (State::Ground, _) => return self.start(byte),
            (State::Character { missing: 1 }, 0x80..=0xbf) => State::Ground,
            (State::Character { missing }, 0x80..=0xbf) => State::Character { missing: missing - 1 },
            (State::Character { .. }, _) | (_, CANCEL) => return self.start(byte),
            (State::String, ESC) => State::StringEscape,
            (State::String, BELL) | (State::StringEscape, b'\\') => State::Ground,
            (State::String, _) => State::String,
            (State::StringEscape, _) => {
                self.start(ESC);
                return self.push(byte);
            }
            (_, ESC) => return self.start(byte),
            // Other control codes act at once, even inside a sequence.
            (_, ..=0x1f) => return Some(Token::Byte(byte)),
            (State::Escape, b'[') => State::Control,
            (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') => State::String,
            (State::Escape | State::Intermediate, 0x20..=0x2f) => State::Intermediate,
            (State::Control, 0x20..=0x3f) => State::Control,
            (State::Escape | State::Intermediate | State::Control, _) => State::Ground,
        };
        if self.sequence.len() < LONGEST {
            self.sequence.push(byte);
        }
        self.state = next;
        (next == State::Ground).then_some(Token::Sequence(&self.sequence))
    }

    /// The start of a sequence whose end has not come.
    pub fn unfinished(&self) -> &[u8] {
        if self.state == State::Ground { &[] } else { &self.sequence }
    }

    fn start(&mut self, byte: u8) -> Option<Token<'static>> {
        self.state = match byte {
            ESC => State::Escape,
            0xc2..=0xf4 => State::Character { missing: byte.leading_ones() as u8 - 1 },
            _ => State::Ground,
        };
        if self.state == State::Ground {
            return Some(Token::Byte(byte));
        }
        self.sequence.clear();
        self.sequence.push(byte);
        None
    }
}

/// The parameters and final byte of a control sequence, `ESC [ PARAMETERS FINAL`.
pub fn control_parts(sequence: &[u8]) -> Option<(&str, u8)> {
    let (last, parameters) = sequence.strip_prefix(b"\x1b[")?.split_last()?;
    Some((str::from_utf8(parameters).ok()?, *last))
}
