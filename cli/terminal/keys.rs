//! Tells key presses from the rest of what a terminal sends: pastes, mouse and focus reports, replies to queries.
//!
//! The program's keyboard modes stay on while a question shows, so keys may also come in the kitty or xterm encodings.

use std::time::{Duration, Instant};

use super::escapes::{ESC, Splitter, Token, control_parts};

/// A lone ESC byte is the Esc key if nothing follows it within this time.
const SEQUENCE_TIME: Duration = Duration::from_millis(80);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// In lower case.
    Letter(u8),
    Enter,
    Escape,
    Interrupt,
    /// Any other key, or pasted text.
    Other,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Input {
    Key(Key),
    /// Not typed, and the program may be waiting for it.
    Report(Vec<u8>),
}

#[derive(Default)]
pub struct Keyboard {
    splitter: Splitter,
    pasting: bool,
    /// Bytes that trail a sequence and only look like keys.
    trailing: u8,
    unfinished_since: Option<Instant>,
}

impl Keyboard {
    pub fn decode(&mut self, bytes: &[u8], now: Instant) -> Vec<Input> {
        let mut inputs = Vec::new();
        for &byte in bytes {
            if self.trailing > 0 {
                self.trailing -= 1;
                continue;
            }
            let alt = self.splitter.unfinished() == [ESC];
            inputs.extend(match self.splitter.push(byte) {
                None => None,
                // Ctrl-C gets through even if a paste's end was lost.
                Some(Token::Byte(0x03)) => Some(Input::Key(Key::Interrupt)),
                Some(Token::Sequence(b"\x1b[201~")) if self.pasting => {
                    self.pasting = false;
                    None
                }
                Some(_) if self.pasting => Some(Input::Key(Key::Other)),
                Some(Token::Byte(byte)) => Some(Input::Key(if alt { Key::Other } else { plain_key(byte.into()) })),
                Some(Token::Sequence(b"\x1b[200~")) => {
                    self.pasting = true;
                    Some(Input::Key(Key::Other))
                }
                // The oldest mouse encoding: a button and a position follow.
                Some(Token::Sequence(b"\x1b[M")) => {
                    self.trailing = 3;
                    None
                }
                // A function or keypad key: its letter follows.
                Some(Token::Sequence(b"\x1bO")) => {
                    self.trailing = 1;
                    Some(Input::Key(Key::Other))
                }
                Some(Token::Sequence(sequence)) => decode_sequence(sequence),
            });
        }
        self.unfinished_since = (!self.splitter.unfinished().is_empty()).then_some(now);
        inputs
    }

    /// When `expire` should next be called.
    pub fn deadline(&self) -> Option<Instant> {
        self.unfinished_since.map(|since| since + SEQUENCE_TIME)
    }

    /// The key behind a sequence that never ended.
    pub fn expire(&mut self, now: Instant) -> Option<Key> {
        self.unfinished_since.take_if(|since| now >= *since + SEQUENCE_TIME)?;
        let splitter = std::mem::take(&mut self.splitter);
        Some(if splitter.unfinished() == [ESC] { Key::Escape } else { Key::Other })
    }
}

fn plain_key(code: u32) -> Key {
    match u8::try_from(code) {
        Ok(b'\r' | b'\n') => Key::Enter,
        Ok(ESC) => Key::Escape,
        Ok(letter) if letter.is_ascii_alphabetic() => Key::Letter(letter.to_ascii_lowercase()),
        _ => Key::Other,
    }
}

/// `None` for what concerns nobody: the mouse, a key's release.
fn decode_sequence(sequence: &[u8]) -> Option<Input> {
    let report = || Some(Input::Report(sequence.to_vec()));
    let Some((parameters, last)) = control_parts(sequence) else {
        let is_string = matches!(sequence, [ESC, b']' | b'P' | b'_', ..]);
        return if is_string { report() } else { Some(Input::Key(Key::Other)) };
    };
    let number =
        |field: usize, part: usize| parameters.split(';').nth(field)?.split(':').nth(part)?.parse::<u32>().ok();
    let key = match last {
        b'M' | b'm' => return None,
        b'I' | b'O' | b'R' | b'c' | b'n' | b't' | b'y' => return report(),
        b'u' if parameters.starts_with('?') => return report(),
        // The end of a paste that began before the question did.
        b'~' if parameters == "201" => return report(),
        _ if number(1, 1) == Some(3) => return None,
        _ if number(1, 1) == Some(2) => Key::Other,
        b'u' => modified_key(number(0, 0)?, number(1, 0))?,
        b'~' if number(0, 0) == Some(27) => modified_key(number(2, 0)?, number(1, 0))?,
        _ => Key::Other,
    };
    Some(Input::Key(key))
}

fn modified_key(code: u32, modifiers: Option<u32>) -> Option<Key> {
    const CONTROL: u32 = 4;
    const SHIFT_AND_LOCKS: u32 = 1 | 64 | 128;
    const MODIFIER_KEYS: std::ops::RangeInclusive<u32> = 57441..=57454;
    Some(match (plain_key(code), modifiers.unwrap_or(1).saturating_sub(1) & !SHIFT_AND_LOCKS) {
        _ if MODIFIER_KEYS.contains(&code) => return None,
        (key, 0) => key,
        (Key::Letter(b'c'), CONTROL) => Key::Interrupt,
        _ => Key::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> Vec<Input> {
        let mut keyboard = Keyboard::default();
        bytes.chunks(1).flat_map(|byte| keyboard.decode(byte, Instant::now())).collect()
    }

    #[test]
    fn every_encoding_of_a_key_is_that_key() {
        for yes in ["y", "Y", "\x1b[121u", "\x1b[121;129:1u\x1b[121;129:3u", "\x1b[57441;2u\x1b[121:89;2u"] {
            assert_eq!(decode(yes.as_bytes()), [Input::Key(Key::Letter(b'y'))], "{yes:?}");
        }
        for interrupt in ["\x03", "\x1b[99;5u", "\x1b[27;5;99~"] {
            assert_eq!(decode(interrupt.as_bytes()), [Input::Key(Key::Interrupt)], "{interrupt:?}");
        }
    }

    #[test]
    fn a_letter_inside_something_else_is_no_key() {
        for text in ["\x1b[200~y\x1b[201~", "\x1b[M yy", "\x1bOy", "\x1by", "\x1b[?2026;2$y", "\x1bP>|kitty\x1b\\"] {
            let inputs = decode(text.as_bytes());
            assert!(!inputs.iter().any(|input| matches!(input, Input::Key(Key::Letter(_)))), "{text:?}");
        }
    }

    #[test]
    fn replies_are_kept_whole() {
        for reply in ["\x1b[?62;4c", "\x1b[12;1R", "\x1b[I", "\x1b[?1u", "\x1b]11;rgb:aa/aa/aa\x07"] {
            assert_eq!(decode(reply.as_bytes()), [Input::Report(reply.into())]);
        }
    }
}
