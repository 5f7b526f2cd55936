//! What a process's command line and ancestry say about it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use policy::GitCall;
use record::Text;
use tracer::Process;

const MOST_ARGV_BYTES: usize = 8 << 10;

/// The name by which a program was started, which is what a multi-call binary goes by.
pub fn program_name(process: &Process) -> &[u8] {
    let mut words = process.argv.iter().map(|word| Path::new(word).file_name().map_or(&b""[..], OsStrExt::as_bytes));
    match words.next().unwrap_or_default() {
        b"busybox" | b"coreutils" => words.next().unwrap_or_default(),
        name => name,
    }
}

/// The command that a call is part of: `find` or `xargs`, for what they start once per file.
pub fn command_of(process: &Process) -> &Process {
    let is_driver = |above: &&Process| matches!(program_name(above), b"find" | b"xargs" | b"parallel");
    let drivers = process.lineage().take(6).skip_while(|above| !is_driver(above)).take_while(is_driver);
    drivers.last().unwrap_or(process)
}

/// `git clean`, unless `git stash` runs it on files that it has just saved.
pub fn is_git_clean(process: &Process) -> bool {
    let runs = |process: &Process, command| GitCall::parse(&process.argv).is_some_and(|call| call.command == command);
    // Each of git's changes asks, and parsing is the slow part.
    process.argv.iter().any(|word| word.as_bytes().ends_with(b"clean"))
        && runs(process, "clean")
        && !process.parent.as_ref().is_some_and(|parent| runs(parent, "stash"))
}

pub fn is_deleting_rsync(process: &Process) -> bool {
    // `--del` is short for `--delete-during`. `--delay-updates` deletes nothing.
    let deletes = |word: &OsString| word == "--del" || word.as_bytes().starts_with(b"--delete");
    program_name(process) == b"rsync" && process.argv.iter().any(deletes)
}

/// rsync makes a read-only file writable just before it deletes it.
pub fn prepares_delete(process: &Process, from: u32, to: u32) -> bool {
    to == from | libc::S_IWUSR && is_deleting_rsync(process)
}

/// Some agents name the tool call in the environment of the commands that they start.
pub fn tool_call_of(process: &Process) -> Option<String> {
    let variable = process.lineage().take(32).find_map(|above| policy::known::tool_call_variable(&above.exe))?;
    process.env_var(variable)?.into_string().ok()
}

/// A command line as it may be stored or shown: tokens masked, and a huge one cut short.
pub fn recordable(argv: &[OsString]) -> Vec<Text> {
    let starts = argv.iter().scan(0, |used, word| {
        let start = *used;
        *used += word.len() + 1;
        Some(start)
    });
    let shown = starts.take_while(|&start| start < MOST_ARGV_BYTES).count();
    let mut words: Vec<Text> = policy::mask_tokens(&argv[..shown]).into_iter().map(Text).collect();
    if let Some(long) = words.last_mut().filter(|word| word.as_bytes().len() > MOST_ARGV_BYTES) {
        let mut cut = OsStr::from_bytes(&long.as_bytes()[..MOST_ARGV_BYTES]).to_owned();
        cut.push("…");
        *long = Text(cut);
    }
    if shown < argv.len() {
        words.push(format!("… {} more", argv.len() - shown).into());
    }
    words
}
