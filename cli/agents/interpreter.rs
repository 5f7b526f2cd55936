//! The interpreter that a script names in its `#!` line.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use policy::known;
use record::text::printable;

/// As much as the kernel reads of a `#!` line.
const MOST_BYTES: u64 = 256;

/// Explains the "No such file or directory" of a `script` whose interpreter does not exist.
pub fn missing(script: &Path) -> Option<String> {
    let interpreter = words(script)?.into_iter().next().filter(|interpreter| !interpreter.exists())?;
    let has_return = interpreter.as_os_str().as_bytes().ends_with(b"\r");
    let why = if has_return { ": the script has Windows line endings" } else { "" };
    Some(format!("{} needs the interpreter {}, which is not there{why}", printable(script), printable(&interpreter)))
}

pub fn is_shell(program: &Path) -> bool {
    known::SHELLS.iter().chain(&["busybox"]).any(|shell| program.ends_with(shell))
}

pub fn is_shell_script(file: &Path) -> bool {
    words(file).is_some_and(|words| words.iter().any(|word| is_shell(word)))
}

fn words(script: &Path) -> Option<Vec<PathBuf>> {
    let mut head = Vec::new();
    script.is_file().then(|| File::open(script).ok())??.take(MOST_BYTES).read_to_end(&mut head).ok()?;
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    Some(words.map(|word| OsStr::from_bytes(word).into()).collect())
}
