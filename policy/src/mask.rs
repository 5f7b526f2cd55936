//! Masking tokens in command lines before they are recorded.
//!
//! Each argument is scanned as text, so a token inside a `sh -c` string is found like any other. Only the secret itself
//! is replaced; every other byte stays.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::paths::{base_name, is_one_of};

pub(crate) const MASK: &str = "***";

/// How well-known tokens start. One counts if at least [`SHORTEST_TOKEN`] more characters follow.
const TOKEN_STARTS: &[&str] = &[
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "xoxb-",
    "xoxp-",
    "xoxa-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "npm_",
    "pypi-",
    "hf_",
    "dop_v1_",
    "hvs.",
    "eyJ",
];
const SHORTEST_TOKEN: usize = 16;

/// `argv` with passwords, keys and tokens replaced by `***`.
pub fn mask_tokens(argv: &[OsString]) -> Vec<OsString> {
    let program = argv.first().map_or(&[][..], |word| base_name(word.as_bytes()));
    let previous = std::iter::once(&[][..]).chain(argv.iter().map(|word| word.as_bytes()));
    let mask = |(word, previous): (&OsString, &[u8])| {
        let word = word.as_bytes();
        let start = option_value(program, previous, word).or_else(|| whole_word_assignment(word));
        OsString::from_vec(match start {
            Some(start) => [&word[..start], MASK.as_bytes()].concat(),
            None => mask_text(word),
        })
    };
    argv.iter().zip(previous).map(mask).collect()
}

/// Where the secret starts in `word`, if the option before it, or its own first letters, say that it is one.
fn option_value(program: &[u8], previous: &[u8], word: &[u8]) -> Option<usize> {
    let is_mysql = program.starts_with(b"mysql") || program.starts_with(b"mariadb");
    let start = match (program, previous) {
        _ if is_mysql && word.starts_with(b"-p") => 2,
        _ if word.starts_with(b"-") => return None,
        (b"curl", b"-u" | b"--user" | b"-U" | b"--proxy-user") => word.iter().position(|&byte| byte == b':')? + 1,
        (b"redis-cli", b"-a") | (b"sshpass", b"-p") => 0,
        (_, [b'-', b'-', name @ ..]) if name.iter().all(is_name_byte) && is_sensitive(name) => 0,
        _ => return None,
    };
    (start < word.len()).then_some(start)
}

/// `--password=two words`: as an argument of its own, the value runs to the end.
fn whole_word_assignment(word: &[u8]) -> Option<usize> {
    let (name, rest) = word.split_at(span(word, is_name_byte));
    (name.starts_with(b"--") && rest.len() > 1 && rest.starts_with(b"=") && is_sensitive(name))
        .then_some(name.len() + 1)
}

fn mask_text(text: &[u8]) -> Vec<u8> {
    let mut masked = Vec::with_capacity(text.len());
    // The program of the shell command being read, and the last word of it.
    let (mut program, mut previous): (&[u8], &[u8]) = (&[], &[]);
    let mut rest = text;
    while let Some(&first) = rest.first() {
        let name = &rest[..span(rest, is_name_byte)];
        if is_one_of(name, &["curl", "redis-cli", "sshpass", "mysql", "mysqldump", "mysqladmin", "mariadb"]) {
            program = name;
        } else if b";|&\n".contains(&first) {
            (program, previous) = (&[], &[]);
        }
        let by_option = || {
            let follows_option = previous.starts_with(b"-") || !program.is_empty() && first == b'-';
            let word = (follows_option && masked.last() == Some(&b' ')).then(|| value_at(rest, 0))?;
            Some(word.start + option_value(program, previous, &rest[word.clone()])?..word.end)
        };
        let found = by_option().or_else(|| secret_after(name, rest)).filter(|secret| !secret.is_empty());
        let secret = found.filter(|secret| rest[secret.start] != b'$');
        let taken = secret.as_ref().map_or(name.len().max(1), |secret| secret.end);
        match secret {
            Some(secret) => masked.extend([&rest[..secret.start], MASK.as_bytes()].concat()),
            None => masked.extend(&rest[..taken]),
        }
        if first != b' ' {
            previous = name;
        }
        rest = &rest[taken..];
    }
    masked
}

/// The secret that `name`, with which `text` starts, is or introduces.
fn secret_after(name: &[u8], text: &[u8]) -> Option<Range<usize>> {
    if name.is_empty() {
        return None;
    }
    if let Some(token) = known_token(name, text) {
        return Some(token);
    }
    let after_spaces = |at: usize| at + span(&text[at..], |&byte| byte == b' ');
    match &text[name.len()..] {
        [b':', b'/', b'/', rest @ ..] => {
            let start = name.len() + 3;
            let authority = &rest[..span(rest, |byte| !b"/ \n\t'\"".contains(byte))];
            let user = &authority[..authority.iter().rposition(|&byte| byte == b'@')?];
            let password = user.iter().position(|&byte| byte == b':').map(|colon| colon + 1);
            // A forge takes a token in the place of the user's name.
            let bare_token = (name.starts_with(b"http") && user.len() >= 20).then_some(0);
            Some(start + password.or(bare_token)?..start + user.len())
        }
        [b':', ..] if ["authorization", "cookie"].iter().any(|header| ends_with(name, header)) => {
            let start = after_spaces(name.len() + 1);
            Some(start..start + span(&text[start..], |byte| !b"'\"\n".contains(byte)))
        }
        [b' ', ..] if name == b"Bearer" => Some(value_at(text, after_spaces(name.len()))),
        _ if !is_sensitive(name) => None,
        [b'=', b'=', ..] => None,
        [b'=', ..] => Some(value_at(text, name.len() + 1)),
        [b'"', b':', ..] => Some(value_at(text, after_spaces(name.len() + 2))),
        // `X-Api-Key: …`, but not the prose of "fix token: expiry".
        [b':', ..] if name.contains(&b'-') => Some(value_at(text, after_spaces(name.len() + 1))),
        _ => None,
    }
}

fn known_token(name: &[u8], text: &[u8]) -> Option<Range<usize>> {
    if name.len() < 4 {
        return None;
    }
    let start = TOKEN_STARTS.iter().find(|start| text.starts_with(start.as_bytes()))?;
    let is_dotted = ["eyJ", "ya29."].contains(start);
    let end = start.len() + span(&text[start.len()..], |byte| is_name_byte(byte) || is_dotted && *byte == b'.');
    // `npm_config_registry` and `sk-learn-example-project` are words.
    let body = &text[start.len()..end];
    let is_random = body.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        || body.iter().all(u8::is_ascii_alphanumeric);
    (body.len() >= SHORTEST_TOKEN && is_random).then_some(0..end)
}

/// The shell word at `at`, less its quotes.
fn value_at(text: &[u8], at: usize) -> Range<usize> {
    match &text[at..] {
        [quote @ (b'"' | b'\''), rest @ ..] => at + 1..at + 1 + span(rest, |byte| byte != quote),
        [b'\\', b'"', rest @ ..] => at + 2..at + 2 + span(rest, |byte| !b"\\\"".contains(byte)),
        rest => at..at + span(rest, |byte| !b" \t\n;&|'\"".contains(byte)),
    }
}

fn is_sensitive(name: &[u8]) -> bool {
    const ENDINGS: [&str; 9] =
        ["token", "secret", "password", "passwd", "passphrase", "apikey", "credentials", "secret_key_base", "_auth"];
    let name = &name[span(name, |&byte| byte == b'-')..];
    let last_part = name.rsplit(|byte| b"_-".contains(byte)).next().unwrap_or_default();
    let is_compound = last_part.len() < name.len();
    let is_flag = name.starts_with(b"no-") || name.starts_with(b"with-") || name.starts_with(b"ask-");
    !is_flag
        && (ENDINGS.iter().any(|ending| ends_with(name, ending))
            || last_part.eq_ignore_ascii_case(b"pass")
            || is_compound && ["key", "pwd", "pat"].iter().any(|word| last_part.eq_ignore_ascii_case(word.as_bytes())))
}

fn ends_with(name: &[u8], ending: &str) -> bool {
    name.len().checked_sub(ending.len()).is_some_and(|at| name[at..].eq_ignore_ascii_case(ending.as_bytes()))
}

fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// How many bytes at the start of `text` pass `test`.
fn span(text: &[u8], test: impl Fn(&u8) -> bool) -> usize {
    text.iter().position(|byte| !test(byte)).unwrap_or(text.len())
}
