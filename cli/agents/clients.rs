//! Agents' commands that are only a client of a server. What that server does is outside the run, unless the run
//! started it, so the summary warns of them.

use std::ffi::OsString;
use std::path::Path;

use super::codex;
use super::launch::{base_name, is_codex_session, is_in, names_option};

/// A program, and the first arguments and the options that make it a client.
const CLIENTS: [(&str, &str, &str); 3] =
    [("claude", "agents attach", ""), ("codex", "agents queue", "--remote"), ("opencode", "attach", "--attach")];

/// What to say about the start of `argv`, in a run of `command`.
pub fn warning(argv: &[OsString], command: impl FnOnce() -> Vec<OsString>, home: &Path) -> Option<String> {
    let (program, arguments) = argv.split_first()?;
    let program = base_name(program);
    let (_, commands, options) = CLIENTS.iter().find(|(name, ..)| *name == program)?;
    let first = arguments.first().filter(|word| is_in(commands, word));
    let option = || arguments.iter().take_while(|word| *word != "--").find(|word| names_option(options, word));
    if first.or_else(option).is_some() {
        return Some(format!(
            "{program} was started as a client of a server, whose work is unguarded unless it is in a run"
        ));
    }
    // The run's own command was given the option, which is left out of `argv`.
    (is_codex_session(argv) && !is_codex_session(&command()) && codex::has_had_server(home)).then(|| {
        format!(
            "codex may have handed its work to its background server, unguarded; start it with {}",
            codex::NO_SERVER
        )
    })
}
