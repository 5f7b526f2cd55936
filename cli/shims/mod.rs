//! Makes an agent's bare command guarded: shims that stand before it on `PATH`, the lines in the shells' start-up files
//! that put them there, and wrappers for editors.

pub mod aliases;
pub mod coverage;
mod early_stops;
pub mod editors;
mod folder;
pub mod install;
mod rc_file;
pub mod remove;
mod scripts;
mod shells;

pub use folder::Folder;
