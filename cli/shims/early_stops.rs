//! Where a start-up file needs our line because it may never reach its end, as under `ssh HOST COMMAND`.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use super::rc_file::{is_command, is_continued, lines};

const STOPS: [&str; 3] = ["return", "exec", "exit"];
/// Each try starts bash, and all fail after a line that only zsh can parse.
const MOST_TRIES: usize = 50;

/// The offset of each top-level statement that may stop the file, since all before it may change `PATH`. Where that
/// statement cannot be told, the offset of the first command.
pub(super) fn places(content: &[u8]) -> BTreeSet<usize> {
    let (mut at, mut commands) = (0, Vec::new());
    for line in lines(content) {
        commands.extend(is_command(line).then_some((at, line)));
        at += line.len();
    }
    let Some(&(first, _)) = commands.first() else { return BTreeSet::new() };
    let statement_of = |index: usize| {
        let unindented =
            commands[..=index].iter().rev().filter(|(_, line)| !line.starts_with(b" ") && !line.starts_with(b"\t"));
        let mut starts = unindented.take(MOST_TRIES).filter(|(at, _)| is_complete(&content[..*at]));
        let mut end = commands[index].0 + commands[index].1.len();
        let (at, line) = starts.find(|(at, _)| !reads_status(&content[*at..std::mem::replace(&mut end, *at)]))?;
        (!defines_function(line)).then_some(*at)
    };
    let stops = commands.iter().enumerate().filter(|(_, (_, line))| mentions_stop(line));
    stops.map(|(index, (_, line))| runs_stop(line).then(|| statement_of(index)).flatten().unwrap_or(first)).collect()
}

/// Our line would change the status that such a statement finds.
fn reads_status(statement: &[u8]) -> bool {
    let statement = statement.to_ascii_lowercase();
    ["$?", "${?", "status"].iter().any(|word| memchr::memmem::find(&statement, word.as_bytes()).is_some())
}

fn mentions_stop(line: &[u8]) -> bool {
    line.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| STOPS.iter().any(|stop| word == stop.as_bytes()))
}

fn runs_stop(line: &[u8]) -> bool {
    let commands = policy::shell_commands(line);
    commands.iter().filter_map(|words| words.first()).any(|name| STOPS.iter().any(|stop| name == stop))
}

fn defines_function(line: &[u8]) -> bool {
    let mut after_name = line.iter().skip_while(|byte| !b"(=$;&|".contains(byte));
    line.starts_with(b"function ") || after_name.next() == Some(&b'(') && after_name.next() == Some(&b')')
}

/// Whether a new statement may follow `script`. Only a shell knows its whole grammar, and `-n` runs none of it.
fn is_complete(script: &[u8]) -> bool {
    let parses = || {
        let mut command = Command::new("bash");
        command.args(["--norc", "-O", "extglob", "-n"]).env_remove("BASH_ENV").env("LC_ALL", "C");
        let mut input = tempfile::tempfile().ok()?;
        input.write_all(script).and_then(|()| std::io::Seek::rewind(&mut input)).ok()?;
        let output = command.stdin(input).stdout(Stdio::null()).output().ok()?;
        // An open here-document is only a warning.
        Some(output.status.success() && output.stderr.is_empty())
    };
    !is_continued(script) && parses() == Some(true)
}
