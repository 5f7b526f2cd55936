//! Makes a waiting question heard: on the desktop, and through the user's own `[notify] command`.

mod command;
mod desktop;
mod dispatch;
mod here_documents;
mod program;
mod sequences;

pub use command::Notifier;
pub use desktop::Desktop;
pub use program::Programs;
