//! A run in the formats of other tools. Each writer returns the warnings from reading the journal.

mod junit;
mod otlp;
mod perfetto;

pub use junit::junit;
pub use otlp::otlp;
pub use perfetto::perfetto;
