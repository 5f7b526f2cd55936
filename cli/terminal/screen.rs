//! Follows the program's output, so that a question can borrow the screen and give it back.
//!
//! While the program is on the main screen, the question goes on the alternate one, and the terminal itself restores
//! everything. A program on the alternate screen is drawn over, then repainted from a model of it. Input modes (mouse,
//! focus, keyboard) are never touched, so there is nothing of them to restore.

use std::panic;

use super::escapes::{CANCEL, Splitter, Token, control_parts};
use super::tty::Size;

const ASCII_CHARSET: &[u8] = b"\x1b(B";

pub struct Screen {
    splitter: Splitter,
    size: Size,
    modes: Modes,
    /// The alternate screen's content, while the program is on it.
    model: Option<vt100::Parser>,
}

#[derive(Default)]
struct Modes {
    alternate: bool,
    cursor_hidden: bool,
    /// The terminal shows nothing until the program ends its frame.
    synchronized: bool,
    mid_line: bool,
    /// The sequences that last set them.
    scroll_region: Vec<u8>,
    charset: Vec<u8>,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        Self { splitter: Splitter::default(), size, modes: Modes::default(), model: None }
    }

    pub fn is_alternate(&self) -> bool {
        self.modes.alternate
    }

    pub fn is_mid_line(&self) -> bool {
        self.modes.mid_line
    }

    pub fn is_mid_sequence(&self) -> bool {
        !self.splitter.unfinished().is_empty()
    }

    /// Call with everything that the program shows, in order.
    pub fn follow(&mut self, output: &[u8]) {
        let mut unmodelled = 0;
        for (place, &byte) in output.iter().enumerate() {
            let Some(token) = self.splitter.push(byte) else { continue };
            let was_alternate = self.modes.alternate;
            self.modes.apply(token);
            if self.modes.alternate != was_alternate {
                self.model = self.modes.alternate.then(|| vt100::Parser::new(self.size.rows, self.size.columns, 0));
                unmodelled = place + 1;
            }
        }
        self.with_model(|model| model.process(&output[unmodelled..]));
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
        // The terminal drops the region too.
        self.modes.scroll_region.clear();
        self.with_model(|model| model.screen_mut().set_size(size.rows, size.columns));
    }

    /// What to write before drawing a question.
    pub fn borrow(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.is_mid_sequence() {
            out.push(CANCEL);
        }
        if self.modes.synchronized {
            out.extend(b"\x1b[?2026l");
        }
        if !self.modes.alternate {
            out.extend(b"\x1b[?1049h");
        }
        out.extend([ASCII_CHARSET, b"\x1b[m\x1b[?25l"].concat());
        out
    }

    /// What to write afterwards.
    pub fn give_back(&mut self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.modes.alternate {
            // Setting a region moves the cursor, and placing the cursor may change the attributes.
            let region = self.modes.scroll_region.clone();
            out.extend(b"\x1b[r\x1b[H\x1b[J");
            self.with_model(|model| {
                let screen = model.screen();
                let parts = [
                    screen.contents_formatted(),
                    region,
                    screen.cursor_state_formatted(),
                    screen.attributes_formatted(),
                ];
                out.extend(parts.concat());
            });
        } else {
            out.extend(b"\x1b[?1049l");
        }
        out.extend(&self.modes.charset);
        out.extend(if self.modes.cursor_hidden { b"\x1b[?25l" } else { b"\x1b[?25h" });
        out.extend(self.splitter.unfinished());
        out
    }

    /// vt100 panics on some output, such as a wide character cut by a resize. That only costs the model, and the
    /// program is asked to redraw in any case.
    fn with_model(&mut self, action: impl FnOnce(&mut vt100::Parser)) {
        let Some(model) = &mut self.model else { return };
        let hook = panic::take_hook();
        panic::set_hook(Box::new(|_| ()));
        let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| action(model)));
        panic::set_hook(hook);
        if outcome.is_err() {
            *model = vt100::Parser::new(self.size.rows, self.size.columns, 0);
        }
    }
}

impl Modes {
    fn apply(&mut self, token: Token) {
        match token {
            Token::Byte(b'\n') => self.mid_line = false,
            Token::Byte(b' '..) | Token::Sequence([0x80..=0xff, ..]) => self.mid_line |= !self.alternate,
            Token::Byte(_) => {}
            Token::Sequence(b"\x1bc") => *self = Self::default(),
            Token::Sequence(sequence @ [_, b'(', ..]) => sequence.clone_into(&mut self.charset),
            Token::Sequence(sequence) => match control_parts(sequence) {
                Some((parameters, b'r')) if !parameters.contains(['?', '$']) => {
                    sequence.clone_into(&mut self.scroll_region)
                }
                Some((parameters, last @ (b'h' | b'l'))) => {
                    for mode in parameters.strip_prefix('?').unwrap_or_default().split(';') {
                        self.set(mode, last == b'h');
                    }
                }
                _ => {}
            },
        }
    }

    fn set(&mut self, mode: &str, on: bool) {
        match mode {
            "25" => self.cursor_hidden = !on,
            "47" | "1047" | "1049" => self.alternate = on,
            "2026" => self.synchronized = on,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECES: [&str; 12] = [
        "text ",
        "é漢",
        "\r\n",
        "\x1b[1;31m",
        "\x1b[m",
        "\x1b[3;4H",
        "\x1b[K",
        "\x1b[?25l",
        "\x1b[?25h",
        "\x1b[2;5r",
        "\x1b]0;title\x07",
        "\x1b[44m",
    ];

    proptest! {
        #[test]
        fn a_question_at_any_byte_leaves_no_trace(
            alternate: bool,
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..24),
            cut: prop::sample::Index,
        ) {
            let output = [if alternate { "\x1b[?1049h" } else { "" }, &pieces.concat()].concat().into_bytes();
            let (before, after) = output.split_at(cut.index(output.len() + 1));
            let mut screen = Screen::new(Size { rows: 8, columns: 200 });
            screen.follow(before);
            let interrupted = [before, &screen.borrow(), b"\x1b[H\x1b[JQUESTION", &screen.give_back(), after].concat();
            let shown = |bytes: &[u8]| {
                let mut terminal = vt100::Parser::new(8, 200, 0);
                terminal.process(bytes);
                terminal.screen().contents_formatted().escape_ascii().to_string()
            };
            prop_assert_eq!(shown(&interrupted), shown(&output));
        }
    }
}
