//! Secrets that are known by name.

use std::sync::LazyLock;

use super::content::{holds_private_key, holds_token};
use super::{Marked, Owners};
use crate::known::{self, Credentials, NameFilter, OnlyIf, matches_any};
use crate::paths::is_one_of;

const TEMPLATE_WORDS: &[&str] = &["example", "sample", "template"];
/// A number may follow each, so the empty one stands for a number alone.
const BACKUP_WORDS: &[&str] = &["", "backup", "bak", "bk", "bkp", "copy", "old", "orig", "save"];

/// Every trapped open is asked about.
static LISTED: LazyLock<NameFilter> = LazyLock::new(|| {
    NameFilter::new(known::CREDENTIALS.iter().flat_map(|it| it.names).chain(known::SSH_KEYS).copied())
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Secret {
    EnvFile,
    SshKey,
    Credentials(Owners),
}

impl Secret {
    pub(crate) fn by_name(name: &[u8]) -> Option<Self> {
        with_originals(name).find_map(secret_named).map(|(secret, _)| secret)
    }

    pub(crate) fn owners(self) -> Owners {
        match self {
            Self::EnvFile => &["git"],
            Self::SshKey => known::SSH_PROGRAMS,
            Self::Credentials(owners) => owners,
        }
    }
}

pub(super) fn credentials_named(name: &[u8]) -> Option<&'static Credentials> {
    with_originals(name).find_map(secret_named)?.1
}

fn secret_named(name: &[u8]) -> Option<Marked> {
    if LISTED.may_match(name) {
        if matches_any(known::SSH_KEYS, name) {
            return Some((Secret::SshKey, None));
        }
        if let Some(it) = known::CREDENTIALS.iter().find(|it| matches_any(it.names, name) && !is_template(name)) {
            return Some((if it.are_env_files { Secret::EnvFile } else { Secret::Credentials(it.owners) }, Some(it)));
        }
    }
    let is_env = name.ends_with(b".env") || name.starts_with(b".env.") || is_env_variant(name);
    (is_env && !is_template(name) && !matches_any(known::NOT_ENV_FILES, name)).then_some((Secret::EnvFile, None))
}

/// `.envrc`, `.envrc.local` and `.env-prod`, but not `.env_sample`, `.env_setup.sh` or `.environment`.
fn is_env_variant(name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(b".envrc").or_else(|| name.strip_prefix(b".env")) else { return false };
    let marks_template =
        |word: &[u8]| is_one_of(word, TEMPLATE_WORDS) || is_one_of(word, &["defaults", "dist", "md", "tpl", "tmpl"]);
    let has_ending = rest.iter().skip(1).any(|&byte| byte == b'.');
    rest.first().is_none_or(is_separator) && !has_ending && !rest.split(is_separator).any(marks_template)
}

fn is_separator(byte: &u8) -> bool {
    b".-_ (~".contains(byte)
}

/// `name`, then each name that it may be a backup of: `a.bak.1`, `a.bak`, `a`.
pub(super) fn with_originals(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(name), |name| edited_name(name).or_else(|| copied_name(name)))
}

/// The `a` of an editor's `a~` or `#a#`.
pub(crate) fn edited_name(name: &[u8]) -> Option<&[u8]> {
    match name {
        [b'#', original @ .., b'#'] | [original @ .., b'~'] => Some(original),
        _ => None,
    }
}

/// The `a` of `a.bak`, `a_old2`, `a - Copy`, `a (1)` or `a.20240131`.
fn copied_name(name: &[u8]) -> Option<&[u8]> {
    let name = name.strip_suffix(b")").unwrap_or(name);
    let (start, word) = name.split_at(name.iter().rposition(is_separator)? + 1);
    let letters = &word[..word.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)];
    if word.is_empty() || !BACKUP_WORDS.iter().any(|it| letters.eq_ignore_ascii_case(it.as_bytes())) {
        return None;
    }
    Some(&start[..=start.iter().rposition(|byte| !is_separator(byte))?])
}

impl OnlyIf {
    /// False if the condition is about something other than content.
    pub(crate) fn is_met_by(self, content: &[u8]) -> bool {
        match self {
            Self::Token => holds_token(content),
            Self::PrivateKey => holds_private_key(content),
            Self::Ignored => false,
        }
    }
}

/// Whether this content makes a secret of a file of this name, as a token does of an `.npmrc`.
pub fn holds_secret(name: &[u8], content: &[u8]) -> bool {
    credentials_named(name).and_then(|it| it.only_if).is_some_and(|only_if| only_if.is_met_by(content))
}

/// Whether a file of this name is an env file, and no mere template for one.
pub fn is_env_file(name: &[u8]) -> bool {
    Secret::by_name(name) == Some(Secret::EnvFile)
}

/// `.env.example`, `.env.local.sample`, `template.env`.
pub(super) fn is_template(name: &[u8]) -> bool {
    let stem = name.strip_suffix(b".env").unwrap_or(name);
    stem.rsplit(|&byte| byte == b'.').next().is_some_and(|last| is_one_of(last, TEMPLATE_WORDS))
}

/// A key can have any name, so in `~/.ssh` every file is one but those that are known to be something else.
pub(super) fn is_key_in_ssh_folder(below: &[u8]) -> bool {
    !matches_any(known::NOT_SSH_KEYS, below)
}
