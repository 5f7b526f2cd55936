//! The timeline as one page that needs no other file.
//!
//! Everything from the run travels as printable strings in one JSON block, which the page's script puts into text
//! nodes only. The content security policy lets nothing run but that script, and nothing be fetched.

mod data;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};

use record::Run;
use record::text::command_line;

use crate::Result;
use crate::words::escape_markup;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each after those that it imports. The page has them as one module, less their `import` lines.
const MODULES: [&str; 5] = [
    include_str!("run.js"),
    include_str!("list.js"),
    include_str!("axis.js"),
    include_str!("views.js"),
    include_str!("page.js"),
];

/// Returns the warnings from reading the journal.
pub fn write_html(run: &Run, mut out: impl Write) -> Result<Vec<String>> {
    let (title, mut warnings) = (command_line(&run.start().argv, data::COMMAND_WIDTH), Vec::new());
    let nonce = [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat();
    // Outside the slots, `{{` occurs nowhere in the template, so the pieces alternate.
    for (index, piece) in PAGE.split("{{").flat_map(|piece| piece.splitn(2, "}}")).enumerate() {
        match piece {
            _ if index % 2 == 0 => out.write_all(piece.as_bytes())?,
            "nonce" => out.write_all(nonce.as_bytes())?,
            "title" => out.write_all(escape_markup(&title).as_bytes())?,
            "style" => out.write_all(STYLE.as_bytes())?,
            "script" => {
                let mut lines = MODULES.into_iter().flat_map(str::lines).filter(|line| !line.starts_with("import "));
                lines.try_for_each(|line| writeln!(out, "{line}"))?;
            }
            _ => {
                let mut block = BufWriter::new(WithoutTags(&mut out));
                warnings = data::write(run, &mut block)?;
                block.flush()?;
            }
        }
    }
    Ok(warnings)
}

/// Passes JSON on with each `<` escaped, so that no string in it can end its `<script>` element.
struct WithoutTags<W>(W);

impl<W: Write> Write for WithoutTags<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        for (index, piece) in json.split(|&byte| byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(br"\u003c")?;
            }
            self.0.write_all(piece)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
