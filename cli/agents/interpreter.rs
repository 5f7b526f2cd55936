//! Explains the "No such file or directory" of a script that is there.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use record::text::printable;

/// As much as the kernel reads of a `#!` line.
const MOST_BYTES: u64 = 256;

/// A message, if `script` names an interpreter that does not exist.
pub fn missing(script: &Path) -> Option<String> {
    let mut head = Vec::new();
    script.is_file().then(|| File::open(script).ok())??.take(MOST_BYTES).read_to_end(&mut head).ok()?;
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    let interpreter = Path::new(OsStr::from_bytes(word));
    let why = if word.ends_with(b"\r") { ": the script has Windows line endings" } else { "" };
    (!interpreter.exists()).then(|| {
        format!("{} needs the interpreter {}, which is not there{why}", printable(script), printable(interpreter))
    })
}
