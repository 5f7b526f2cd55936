//! Where a report goes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;
use record::text::{printable, printable_json};

pub type Out = BufWriter<Box<dyn Write>>;

/// Gives `write` the file, or standard output for none or `-`, and flushes it.
pub fn write_to<T, E>(file: Option<&Path>, write: impl FnOnce(&mut Out) -> Result<T, E>) -> anyhow::Result<T>
where
    anyhow::Error: From<E>,
{
    let sink: Box<dyn Write> = match file.filter(|file| *file != Path::new("-")) {
        Some(file) => Box::new(File::create(file).with_context(|| format!("cannot create {}", printable(file)))?),
        None => Box::new(io::stdout().lock()),
    };
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    let written = write(&mut out)?;
    out.flush().context("cannot write the report")?;
    Ok(written)
}

/// Escapes what JSON allows in a string but a terminal would obey. A serializer hands over whole characters.
pub fn as_json(out: &mut Out) -> impl Write {
    struct Printable<'a>(&'a mut Out);

    impl Write for Printable<'_> {
        fn write(&mut self, json: &[u8]) -> io::Result<usize> {
            self.write_all(json).map(|()| json.len())
        }

        // Most writes are of a constant comma or quote, whose check then folds away.
        #[inline]
        fn write_all(&mut self, json: &[u8]) -> io::Result<()> {
            match json.iter().fold(0, |highest, &byte| byte.max(highest)) {
                ..0x7f => self.0.write_all(json),
                _ => write_escaped(self.0, json),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            self.0.flush()
        }
    }
    Printable(out)
}

#[cold]
fn write_escaped(out: &mut Out, json: &[u8]) -> io::Result<()> {
    out.write_all(printable_json(&String::from_utf8_lossy(json)).as_bytes())
}
