//! Seeing through programs that run another in their own process, such as `python manage.py` and `bundle exec rails`.
//!
//! Shells with `-c`, `env`, `timeout` and `xargs` need no such help: what they run is a later `execve`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::paths::{base_name, is_one_of, names};

/// The tool's name in a path or package: `prisma` in `prisma@5` and in `node_modules/prisma/build/index.js`.
pub(super) fn tool_name(word: &[u8]) -> &[u8] {
    let name = base_name(word);
    if [".js", ".cjs", ".mjs"].iter().any(|ending| name.ends_with(ending.as_bytes())) {
        let parts: Vec<&[u8]> = names(word).collect();
        if let Some([_, package]) = parts.windows(2).rfind(|pair| pair[0] == b"node_modules") {
            return package;
        }
    }
    name.split(|&byte| byte == b'@').next().unwrap_or(name)
}

/// The command line that `argv` runs, if its program is an interpreter or a launcher.
pub fn launched(argv: &[OsString]) -> Option<&[OsString]> {
    let (program, mut rest) = argv.split_first()?;
    let name = base_name(program.as_bytes());
    let unversioned = &name[..name.iter().rposition(|byte| !byte.is_ascii_digit() && *byte != b'.')? + 1];
    // Options that take a value, and options after which no script follows.
    let (valued, inline): (&[&str], &[&str]) = match unversioned {
        b"python" | b"pypy" => (&["-W", "-X"], &["-c"]),
        b"node" | b"nodejs" => (&["-r", "--require", "--import", "--loader"], &["-e", "--eval", "-p", "--print"]),
        b"ruby" | b"perl" => (&["-I", "-r"], &["-e"]),
        b"php" => (&["-d", "-c"], &["-r"]),
        b"sh" | b"bash" | b"dash" | b"zsh" => (&["-o"], &["-c", "-lc", "-ec", "-ic", "-xc", "-euc"]),
        b"npx" | b"pnpx" | b"bunx" | b"uvx" => (&["-p", "--package", "--from", "--with"], &["-c", "--call"]),
        b"bundle" | b"npm" | b"pnpm" | b"yarn" | b"bun" => {
            let (verb, after) = rest.split_first()?;
            rest = is_one_of(verb.as_bytes(), &["exec", "dlx", "x"]).then_some(after)?;
            (&["-p", "--package"], &["-c", "--call"])
        }
        _ => return None,
    };
    loop {
        match rest.first()?.as_bytes() {
            option if is_one_of(option, inline) => return None,
            option if is_one_of(option, valued) => rest = rest.get(2..)?,
            [b'-', ..] => rest = rest.get(1..)?,
            _ => return Some(rest),
        }
    }
}

/// `argv`, then what it launches, and so on.
pub(super) fn layers(argv: &[OsString]) -> impl Iterator<Item = &[OsString]> {
    const DEEPEST: usize = 5;
    std::iter::successors(Some(argv), |argv| launched(argv)).take(DEEPEST)
}
