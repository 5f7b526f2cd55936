//! The journal and the store of kept files.
#![forbid(unsafe_code)]

mod entry;
mod state;
pub mod text;

pub use entry::*;
pub use state::*;
pub use text::Text;
