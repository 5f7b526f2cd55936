//! A run's processes, and how its questions reach a person.

mod desk;
mod question;

pub use desk::{Desk, OnAsk};
pub use question::{Answer, Choice, Pending, Question};
