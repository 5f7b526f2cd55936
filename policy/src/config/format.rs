//! The policy file as it is written. The doc comments here become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::units::Amount;
use super::{Profile, Secrets};
use crate::{Op, Verdict};

/// An agent-trace policy file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "agent-trace policy")]
pub(super) struct File {
    /// `careful` asks about more: old or large folders, commands that discard work, and listening on all interfaces.
    pub profile: Option<Profile>,
    /// With `mask`, viewers see the project's env files without their values, and its own programs read them unasked.
    pub secrets: Option<Secrets>,
    #[serde(default)]
    #[schemars(with = "Option<Vec<Rule>>")]
    pub rule: Vec<Spanned<Rule>>,
    /// Repositories that are projects in every run. Not allowed in a project's file.
    #[serde(default)]
    #[schemars(with = "Option<Vec<Project>>")]
    pub project: Vec<Spanned<Project>>,
    pub databases: Option<crate::servers::DatabasePorts>,
    pub thresholds: Option<Thresholds>,
    /// Not allowed in a project's file.
    #[schemars(with = "Option<Store>")]
    pub store: Option<Spanned<Store>>,
    /// Not allowed in a project's file.
    #[schemars(with = "Option<Notify>")]
    pub notify: Option<Spanned<Notify>>,
}

/// Within one file, the strictest rule that matches wins.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[rule]] table")]
pub(super) struct Rule {
    pub verdict: Verdict,
    /// `all` is every op on files.
    #[schemars(schema_with = "ops_schema")]
    pub ops: Spanned<Vec<Spanned<String>>>,
    /// Patterns as in .gitignore. For `exec`, command lines; for `connect`, addresses; for `query`, databases;
    /// for `listen`, `*`, `all-interfaces` or `local`.
    #[schemars(with = "Option<Vec<String>>")]
    pub paths: Option<Spanned<Vec<Spanned<String>>>>,
    /// Only for these command lines and their descendants.
    #[schemars(with = "Option<Vec<String>>")]
    pub commands: Option<Spanned<Vec<Spanned<String>>>>,
    /// Only for these programs, by name on PATH or by path, and not for their children.
    #[schemars(with = "Option<Vec<String>>")]
    pub programs: Option<Spanned<Vec<Spanned<String>>>>,
    /// Shown with a refusal or a question.
    pub reason: Option<String>,
}

/// A repository that is a project in every run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[project]] table")]
pub(super) struct Project {
    /// Its top level: an absolute path, or one that starts with `~/`.
    pub path: String,
}

/// When a delete in the project becomes a question.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [thresholds] table")]
pub(super) struct Thresholds {
    /// More files than this that git cannot restore. Default 100.
    pub files: Option<u64>,
    /// More bytes than this that git cannot restore. Default "500 MB".
    #[schemars(with = "Option<Amount>")]
    pub bytes: Option<Spanned<Amount>>,
    /// Deletes this close in time are summed. Default "10s".
    #[schemars(with = "Option<Amount>")]
    pub burst: Option<Spanned<Amount>>,
    /// With `careful`, a folder with more top-level entries than this. Default 15.
    pub folder_entries: Option<u64>,
    /// With `careful`, a folder larger than this. Default "500 MB".
    #[schemars(with = "Option<Amount>")]
    pub folder_bytes: Option<Spanned<Amount>>,
    /// With `careful`, a folder that holds anything older than this. Default "60m".
    #[schemars(with = "Option<Amount>")]
    pub folder_age: Option<Spanned<Amount>>,
}

/// Limits of the run store.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [store] table")]
pub(super) struct Store {
    /// The most that it may hold, such as "10 GB".
    #[schemars(with = "Option<Amount>")]
    pub max_size: Option<Spanned<Amount>>,
    /// How long runs stay, in whole days, such as "14d".
    #[schemars(with = "Option<Amount>")]
    pub max_age: Option<Spanned<Amount>>,
    /// The room to leave on its disk, such as "1 GB".
    #[schemars(with = "Option<Amount>")]
    pub min_free: Option<Spanned<Amount>>,
}

/// How a waiting question is made heard.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [notify] table")]
pub(super) struct Notify {
    /// A program and its arguments. It runs outside the run for each question, with the question's JSON as input.
    #[schemars(with = "Option<Vec<String>>")]
    pub command: Option<Spanned<Vec<String>>>,
    /// Whether to send a desktop notification. Default true.
    pub desktop: Option<bool>,
}

fn ops_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let words: Vec<&str> = Op::ALL.iter().map(|op| op.name()).chain(["all"]).collect();
    schemars::json_schema!({ "type": "array", "minItems": 1, "items": { "enum": words } })
}

/// The JSON Schema of a policy file.
pub fn schema() -> schemars::Schema {
    schemars::schema_for!(File)
}
