//! What agent-trace decides about a call. Pure: no I/O, no clock.
//!
//! [`Policy::new`] takes what a [`Host`] says of the machine, once. [`Policy::decide`] then judges each [`Action`] with
//! the help of [`Facts`], and names the [`Need`] if one of those is not known yet.
#![forbid(unsafe_code)]

mod action;
mod advice;
mod builtin;
mod commands;
mod config;
mod decide;
mod defaults;
mod facts;
pub mod known;
mod mask;
mod own_state;
pub mod paths;
mod pattern;
mod places;
mod projects;
mod readers;
mod repositories;
mod rule;
mod servers;
pub mod sql;
mod touch;
mod wording;

pub use action::*;
pub use advice::{RuleText, SAVED_REASON, command_pattern, task_pattern};
pub use commands::{
    Arguments, GitCall, framed_command, inline_script, is_database_client, launched, pending_migrations_command,
    shell_commands, wrapped,
};
pub use config::{
    Author, Config, ConfigError, FolderThresholds, MAX_POLICY_BYTES, NotifySettings, Profile, Secrets, StoreSettings,
    Thresholds, parse_size, schema,
};
pub use decide::Policy;
pub use facts::{Facts, Host, Need, Resolved};
pub use known::Risk;
pub use mask::mask_tokens;
pub use pattern::{CommandPattern, PathPatterns, PatternError, escape_pattern};
pub use places::{Layout, holds_secret, is_compiled, is_env_file, is_regenerable_name, xdg_home};
pub use projects::{PROJECT_POLICY, ProjectFolders};
pub use readers::{MASKED, PROJECT_PROGRAM};
pub use rule::{Anchors, Rule, parse_ops};
pub use servers::{DESTRUCTIVE_STATEMENT, is_test_database};
use wording::shown;
pub use wording::steers_display;
