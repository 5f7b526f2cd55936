//! A run's journal: its lines, and how they are written and read. It knows nothing of the store that holds it.

mod common_lines;
pub(crate) mod entry;
mod log_line;
mod outside;
mod read_ahead;
mod reader;
mod writer;

pub use log_line::{LogLine, Processes};
pub(crate) use read_ahead::read_ahead;
pub(crate) use reader::read_start;
pub use reader::{Damage, Entries};
pub use writer::Journal;
pub(crate) use writer::{Storage, Weight, append_line};
