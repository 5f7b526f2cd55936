//! Agents' commands that are only a client of a server. What that server does is outside the run, unless the run
//! started it. The summary warns of those that were asked for; one that Codex would become by itself is a question.

use std::ffi::OsString;
use std::path::Path;

use policy::{Decision, Op, Side, Verdict};
use tracer::Process;

use super::codex;
use super::launch::{base_name, is_codex_session, is_in, names_option};

/// A program, and the first arguments and the options that make it a client.
const CLIENTS: [(&str, &str, &str); 3] =
    [("claude", "agents attach", ""), ("codex", "agents queue", "--remote"), ("opencode", "attach", "--attach")];

/// What to say about the start of `argv`.
pub fn warning(argv: &[OsString]) -> Option<String> {
    let (program, arguments) = argv.split_first()?;
    let program = base_name(program);
    let (_, commands, options) = CLIENTS.iter().find(|(name, ..)| *name == program)?;
    let is_client = arguments.first().is_some_and(|word| is_in(commands, word))
        || arguments.iter().take_while(|word| *word != "--").any(|word| names_option(options, word));
    is_client.then(|| {
        format!("{program} was started as a client of a server, whose work is unguarded unless it is in a run")
    })
}

/// Turns the default verdict on `process` starting `argv` into a question, if that would join Codex's running server.
pub fn hold_codex(decision: &mut Decision, argv: &[OsString], process: &Process, home: &Path) {
    // A launcher and the binary that it starts are one command, and one question.
    if decision.verdict == Verdict::Allow
        && !decision.explicit
        && is_codex_session(argv)
        && codex::has_server(home)
        && !process.lineage().any(|above| is_codex_session(&above.argv))
    {
        decision.verdict = Verdict::Ask;
        decision.rule = "codex-server".into();
        decision.reason = Some(format!("without {}, its background server does its work, unguarded", codex::NO_SERVER));
        decision.blocked = Some((Op::Exec, Side::Subject));
    }
}
