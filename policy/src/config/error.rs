//! Mistakes in a policy file: where, what, and the likely mend.

use std::fmt;

use crate::wording::{shown, suggest};

/// A mistake, by its byte offset in the file.
pub(super) struct Mistake {
    pub at: usize,
    pub problem: String,
}

impl Mistake {
    pub(super) fn new(at: usize, problem: impl Into<String>) -> Self {
        Self { at, problem: problem.into() }
    }

    pub(super) fn from_toml(error: &toml::de::Error, text: &str) -> Self {
        let at = error.span().map_or(0, |span| span.start);
        let (_, line, _) = locate(text, at);
        let message = error.message();
        let problem = match message.split_once(", expected ") {
            Some((found, expected)) if found.starts_with("unknown ") => {
                let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
                let typed = found.split('`').nth(1).unwrap_or_default();
                let what = if found.starts_with("unknown field") { "key" } else { "value" };
                let belongs_in_rule = ["verdict", "ops", "paths"].contains(&typed) && !known.contains(&typed);
                let mend = if belongs_in_rule { "put `[[rule]]` above it".into() } else { suggest(typed, &known) };
                format!("unknown {what} `{}`; {mend}", shown(typed))
            }
            _ => match mend(message, line.trim()) {
                Some(mend) => format!("{}; {}", shown(message), shown(&mend)),
                None => shown(message),
            },
        };
        Self { at, problem }
    }
}

fn mend(message: &str, line: &str) -> Option<String> {
    let (key, value) = line.split_once('=').map_or(("", ""), |(key, value)| (key.trim(), value.trim()));
    Some(match message {
        "missing field `verdict`" => "add `verdict = \"allow\"`, \"ask\" or \"deny\" to this rule".into(),
        "missing field `ops`" => "add `ops = [\"all\"]`, or the ops meant, to this rule".into(),
        _ if line.contains('\u{a0}') => "replace the no-break space by a plain one".into(),
        _ if line.starts_with("```") => "remove this Markdown fence".into(),
        _ if line.starts_with("[rule]") => "did you mean `[[rule]]`?".into(),
        _ if line.contains(['“', '”', '‘', '’']) => "use straight quotes".into(),
        _ if message.ends_with("expected a sequence") && key == "command" => {
            format!("did you mean `command = {}`?", command_as_list(line)?)
        }
        _ if message.ends_with("expected a sequence") && !key.is_empty() => {
            format!("did you mean `{key} = [{value}]`?")
        }
        _ if message.contains("escape") => "put a pattern with backslashes in single quotes".into(),
        _ if message.contains("duplicate key") => "each rule starts with its own `[[rule]]`".into(),
        _ if message.contains("expected u64") => "write a whole number, 0 or more, without quotes".into(),
        _ if value.starts_with(char::is_alphabetic) => format!("did you mean `{key} = \"{value}\"`?"),
        _ if key.is_empty() && line.contains(':') => "write `key = value`".into(),
        _ => return None,
    })
}

/// The list that runs what a shell would make of the string in `command = "..."`.
fn command_as_list(line: &str) -> Option<toml::Value> {
    let table: toml::Table = line.parse().ok()?;
    let text = table.get("command")?.as_str()?;
    let words = shlex::split(text).filter(|_| !text.contains(['|', '&', ';', '<', '>', '$', '`']));
    Some(words.map_or_else(|| vec!["sh", "-c", text].into(), Into::into))
}

/// The number of the line that holds byte `at`, that line, and the characters before `at` in it.
pub(super) fn locate(text: &str, at: usize) -> (usize, &str, usize) {
    let (before, _) = text.split_at(text.floor_char_boundary(at));
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    (before.matches('\n').count() + 1, line, before[start..].chars().count())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    pub file: String,
    pub line: usize,
    pub problem: String,
    source_line: String,
    column: usize,
}

impl ConfigError {
    pub(super) fn new(file: &str, text: &str, mistake: Mistake) -> Self {
        let (line, source_line, column) = locate(text, mistake.at);
        let source_line = shown(source_line);
        let column = column.min(source_line.chars().count());
        Self { file: file.to_owned(), line, problem: mistake.problem, source_line, column }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, problem, source_line, column } = self;
        write!(f, "{file}:{line}: {problem}\n{line:>5} | {source_line}\n      | {:column$}^", "")
    }
}

impl std::error::Error for ConfigError {}
