//! Two ways to draw a prompt. Each writes only when the lines have changed.

use std::io::Write;

#[derive(Default)]
pub struct View {
    shown: Vec<String>,
}

impl View {
    /// On a screen that is ours.
    pub fn paint(&mut self, lines: Vec<String>, out: &mut Vec<u8>) {
        if lines == self.shown {
            return;
        }
        for (row, line) in (1..).zip(&lines) {
            let _ = write!(out, "\x1b[{row};1H\x1b[K{line}");
        }
        out.extend(b"\x1b[J");
        self.shown = lines;
    }

    /// Among other programs' output, of which nothing may be erased: adds the lines from the first that changed.
    pub fn append(&mut self, lines: Vec<String>, out: &mut Vec<u8>) {
        if self.shown.is_empty() {
            out.extend(b"\r\n");
        }
        let same = lines.iter().zip(&self.shown).take_while(|(new, old)| new == old).count();
        for line in lines.iter().skip(same) {
            let _ = write!(out, "{line}\r\n");
        }
        self.shown = lines;
    }

    /// Makes the next drawing start afresh.
    pub fn forget(&mut self) {
        self.shown.clear();
    }
}
