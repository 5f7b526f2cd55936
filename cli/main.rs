//! agent-trace: a supervisor for coding agents.

fn main() {}
