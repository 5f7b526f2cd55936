//! Secrets that are known by name.

use super::{Owners, table};
use crate::paths::is_one_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Secret {
    EnvFile,
    SshKey,
    Credentials(Owners),
}

impl Secret {
    pub(crate) fn by_name(name: &[u8]) -> Option<Self> {
        match name {
            b"id_rsa" | b"id_dsa" | b"id_ecdsa" | b"id_ecdsa_sk" | b"id_ed25519" | b"id_ed25519_sk" => {
                Some(Self::SshKey)
            }
            b".netrc" | b".git-credentials" => Some(Self::Credentials(table::GIT)),
            b".pgpass" => Some(Self::Credentials(table::POSTGRES)),
            // Part of the Go toolchain, which reads it on every start.
            b"go.env" => None,
            _ if name.ends_with(b".env") || name.starts_with(b".env.") || name == b".envrc" => {
                (!is_template(name)).then_some(Self::EnvFile)
            }
            _ => None,
        }
    }

    pub(crate) fn owners(self) -> Owners {
        match self {
            Self::EnvFile => table::GIT,
            Self::SshKey => table::SSH,
            Self::Credentials(owners) => owners,
        }
    }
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
    const PUBLIC: [&str; 7] =
        ["config", "conf.d", "known_hosts", "authorized_", "allowed_signers", "environment", "revoked_"];
    !(PUBLIC.iter().any(|start| below.starts_with(start.as_bytes()))
        || [".pub", ".conf", "config"].iter().any(|end| below.ends_with(end.as_bytes()))
        || below == b"rc")
}
