//! Secrets that are known by name.

use std::sync::LazyLock;

use super::Owners;
use super::content::{holds_private_key, holds_token};
use crate::known::{self, Credentials, NameFilter, OnlyIf, matches_any};
use crate::paths::is_one_of;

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
        if LISTED.may_match(name) && matches_any(known::SSH_KEYS, name) {
            return Some(Self::SshKey);
        }
        if let Some(credentials) = credentials_named(name) {
            return Some(if credentials.are_env_files { Self::EnvFile } else { Self::Credentials(credentials.owners) });
        }
        let is_env = name.ends_with(b".env") || name.starts_with(b".env.") || name == b".envrc";
        (is_env && !is_template(name) && !matches_any(known::NOT_ENV_FILES, name)).then_some(Self::EnvFile)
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
    if !LISTED.may_match(name) {
        return None;
    }
    known::CREDENTIALS.iter().find(|it| matches_any(it.names, name)).filter(|_| !is_template(name))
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
    stem.rsplit(|&byte| byte == b'.').next().is_some_and(|last| is_one_of(last, &["example", "sample", "template"]))
}

/// A key can have any name, so in `~/.ssh` every file is one but those that are known to be something else.
pub(super) fn is_key_in_ssh_folder(below: &[u8]) -> bool {
    !matches_any(known::NOT_SSH_KEYS, below)
}
