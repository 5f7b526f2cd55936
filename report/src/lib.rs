//! What a run did, told from its journal. Each report streams the journal.
#![forbid(unsafe_code)]

mod blame;
mod changes;
mod churn;
mod diff;
mod disk;
pub mod export;
mod findings;
mod html;
mod later;
mod lineage;
mod listing;
mod net;
mod outline;
mod outside;
mod part;
mod recent;
mod refusals;
mod replay;
mod rewrites;
mod row;
mod side_effects;
mod streamed;
mod summary;
mod tally;
mod timeline;
mod tool_calls;
mod turns;
mod windows;
mod words;

pub use blame::{Touch, blame};
pub use changes::{Changes, ChangesOptions, Harms};
pub use findings::{Finding, FindingKind};
pub use html::write_html;
pub use listing::{ListedFile, Listing};
pub use outline::Outline;
pub use refusals::{Refusal, refusal_line};
pub use side_effects::SideEffects;
pub use summary::{Summary, name_processes, note_rewrites, summary};
pub use timeline::Timeline;
pub use turns::{ToolUse, Turn, TurnChanges, Turns, one_line};
pub use windows::window_calls;
pub use words::short;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Record(#[from] record::Error),
    #[error("cannot write the report")]
    Write(#[from] std::io::Error),
    #[error("run {run} has no window {id}; `agent-trace timeline {run}` lists them")]
    NoWindow { run: String, id: u64 },
}

pub type Result<T> = std::result::Result<T, Error>;
