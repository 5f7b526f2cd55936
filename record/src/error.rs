//! What can go wrong with the store or a journal as a whole.

use std::io;
use std::path::{Path, PathBuf};

use crate::FORMAT_VERSION;
use crate::text::printable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {doing} {}: {cause}", printable(path))]
    Io { doing: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is no run `{}`; `agent-trace runs` lists them", printable(.0))]
    NoSuchRun(String),
    #[error("`{}` could mean {} runs, such as {} and {}; give more of the id", printable(prefix), count, some[0], some[1])]
    Ambiguous { prefix: String, count: usize, some: [String; 2] },
    #[error(
        "{} was written by a newer agent-trace (format {version}; this one reads up to {FORMAT_VERSION}); upgrade to read it",
        printable(path)
    )]
    Newer { path: PathBuf, version: u64 },
    #[error("{}:1: the journal's first line is damaged: {}", printable(path), printable(why))]
    NoStart { path: PathBuf, why: String },
}

impl Error {
    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }
}

/// Adds the action and the path to a system error.
pub(crate) trait Doing<T> {
    fn doing(self, doing: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, doing: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { doing, path: path.to_owned(), cause: cause.into() })
    }
}
