//! The user's terminal: relaying it to the command's pty, and asking questions on it.

mod console;
mod escapes;
mod keys;
mod layout;
mod listing;
mod panel;
mod prompt;
mod pty;
mod screen;
mod tty;
mod view;

pub use console::{Console, ConsoleEvent};
pub use layout::describe_in_full;
pub use panel::{Panel, PanelEvent};
pub use prompt::Decision;
pub use pty::{Pty, PtySlave};
pub use tty::{Terminal, poll_until};
