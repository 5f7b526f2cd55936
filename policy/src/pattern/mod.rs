//! Patterns for paths and for command lines.

mod command;
mod glob;
mod path;
mod root;
mod slips;
mod syntax;

pub use command::CommandPattern;
pub use path::PathPatterns;
pub(crate) use slips::find_slip;
pub use syntax::escape_pattern;

/// A pattern that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad pattern `{}`: {problem}", crate::shown(.pattern))]
pub struct PatternError {
    pub pattern: String,
    /// What is wrong, and the likely mend.
    pub problem: String,
}

impl PatternError {
    fn new(pattern: &str, problem: impl Into<String>) -> Self {
        Self { pattern: pattern.to_owned(), problem: problem.into() }
    }
}
