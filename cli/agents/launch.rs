//! Tells whether a run's command starts an agent's session, and what to add to its line: the hook for Claude Code and
//! pi, and for Codex the option that keeps it in the run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use record::text::printable;
use serde_json::Value;

use super::plugin::Pluggable;
use super::{codex, on_path};

const CLAUDE_PACKAGE: &str = "@anthropic-ai/claude-code";
const CODEX_PACKAGE: &str = "@openai/codex";
const PI_PACKAGE: &str = "pi-coding-agent";
/// First arguments with which no session starts.
const CLAUDE_COMMANDS: &str = "accept-program agents attach auth auto-mode config daemon doctor gateway import install \
    kill logs mcp migrate-installer plugin plugins purge rc remote-control respawn rm setup-token stop ultrareview \
    update upgrade";
/// `exec` and `review` do their work in their own process.
const CODEX_COMMANDS: &str = "a agents app-server apply archive cloud completion debug delete doctor e exec exec-server \
    features help login logout mcp mcp-server migrate-nfs-db migrate-rollouts plugin queue remote-control review sandbox \
    unarchive update";
const PI_COMMANDS: &str = "auth config install list mcp remove uninstall update";
/// Options with which none starts, or one starts outside the run.
const CLAUDE_OPTIONS: &str = "-h --help -v --version --cloud --desktop --environment";
const CODEX_OPTIONS: &str = "-h --help -V --version --cloud --no-daemon --remote";
const PI_OPTIONS: &str = "-h --help -v --version --export --list-models";
/// How much of a launcher script is searched for a package's name.
const MOST_SCRIPT_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Agent {
    Hooked(Pluggable),
    Codex,
}

struct Session<'a> {
    agent: Agent,
    program: &'a OsStr,
    /// The index of its first argument: there an option is sure to be read as one.
    at: usize,
}

/// Arguments to add to a run's command.
#[derive(Clone, Debug, Default)]
pub struct Hooking {
    at: usize,
    words: Vec<OsString>,
    /// They change what the agent does, so rules and records see them.
    is_reported: bool,
}

impl Hooking {
    pub fn unreported(&self) -> Vec<OsString> {
        if self.is_reported { Vec::new() } else { self.words.clone() }
    }

    pub fn apply(&self, argv: &[OsString]) -> Vec<OsString> {
        let (program, arguments) = argv.split_at(self.at.min(argv.len()));
        [program, &self.words, arguments].concat()
    }
}

/// What loads the hook into the agent that `argv` starts. Nothing, for any other command.
pub fn hooking(argv: &[OsString], store: &Path, home: &Path) -> Result<Hooking> {
    let Some(Session { agent: Agent::Hooked(agent), at, .. }) = find_session(argv) else {
        return Ok(Hooking::default());
    };
    if agent == Pluggable::Claude
        && let Some(file) = managed_settings(home).into_iter().find(|file| forbids_plugins(file))
    {
        bail!("{} sets disableSideloadFlags", printable(file));
    }
    let path = agent.write(store)?;
    let is_loaded = argv.iter().any(|word| word.as_encoded_bytes().ends_with(path.as_os_str().as_encoded_bytes()));
    Ok(if is_loaded { Hooking::default() } else { Hooking { at, words: agent.arguments(path), is_reported: false } })
}

/// What stops the agent that `argv` starts from working outside the run, if it would.
pub fn keeping_inside(argv: &[OsString], home: &Path) -> Option<Hooking> {
    let Session { agent, program, at } = find_session(argv)?;
    (agent == Agent::Codex && codex::takes_no_server(program.as_ref(), home)).then(|| Hooking {
        at,
        words: vec![codex::NO_SERVER.into()],
        is_reported: true,
    })
}

/// Errs towards no: a command may follow options, and Codex starts itself as its own helper.
pub fn is_codex_session(argv: &[OsString]) -> bool {
    // Spares most commands the search, which may look at the disk.
    if !argv.iter().any(|word| memchr::memmem::find(word.as_encoded_bytes(), b"codex").is_some()) {
        return false;
    }
    let is_other = |word: &OsString| is_in(CODEX_COMMANDS, word) || word.as_encoded_bytes().starts_with(b"--codex-");
    find_session(argv).is_some_and(|session| session.agent == Agent::Codex && !argv[session.at..].iter().any(is_other))
}

fn find_session(argv: &[OsString]) -> Option<Session<'_>> {
    let (mut line, mut through_npm) = (argv, false);
    let agent = loop {
        let program = line.first()?;
        if let Some(agent) = identify(program) {
            break agent;
        }
        let inner = policy::launched(line).or_else(|| wrapped(line))?;
        through_npm = base_name(program) == "npm" && !line[..line.len() - inner.len()].iter().any(|word| word == "--");
        line = inner;
    };
    let mut arguments = &line[1..];
    // `npm exec` keeps the options before `--` for itself.
    if through_npm {
        arguments = &arguments[arguments.iter().position(|word| word == "--")? + 1..];
    }
    let (commands, options) = match agent {
        Agent::Hooked(Pluggable::Claude) => (CLAUDE_COMMANDS, CLAUDE_OPTIONS),
        Agent::Hooked(Pluggable::Pi) => (PI_COMMANDS, PI_OPTIONS),
        Agent::Codex => (CODEX_COMMANDS, CODEX_OPTIONS),
    };
    let is_session = !arguments.first().is_some_and(|word| is_in(commands, word))
        && !arguments.iter().take_while(|word| *word != "--").any(|word| names_option(options, word));
    is_session.then(|| Session { agent, program: &line[0], at: argv.len() - arguments.len() })
}

/// The command line that `env`, `timeout` and their like go on to execute.
fn wrapped(line: &[OsString]) -> Option<&[OsString]> {
    let (program, mut rest) = line.split_first()?;
    // The options that take a value, and how many operands come before the command.
    let (valued, operands) = match base_name(program).as_ref() {
        "env" => ("-u --unset -C --chdir -a --argv0", 0),
        "timeout" => ("-k --kill-after -s --signal", 1),
        "nice" => ("-n --adjustment", 0),
        "ionice" => ("-c --class -n --classdata", 0),
        "stdbuf" => ("-i -o -e", 0),
        "time" => ("-f --format -o --output", 0),
        "nohup" | "setsid" => ("", 0),
        _ => return None,
    };
    loop {
        let word = rest.first()?;
        let bytes = word.as_encoded_bytes();
        rest = match () {
            () if is_in(valued, word) => rest.get(2..)?,
            () if bytes.starts_with(b"-") || bytes.contains(&b'=') => &rest[1..],
            () => return rest.get(operands..),
        };
    }
}

/// `program` is a command's name, a path, or a package given to `npx`.
fn identify(program: &OsStr) -> Option<Agent> {
    let (text, name) = (program.to_string_lossy(), base_name(program));
    let is_in_package = |package: &str| {
        text.split_once(package).is_some_and(|(_, rest)| {
            rest.is_empty() && text.starts_with('@') || rest.starts_with('@') || rest.ends_with("/cli.js")
        })
    };
    if name == "claude" || name == "claude.exe" || is_in_package(CLAUDE_PACKAGE) {
        return Some(Agent::Hooked(Pluggable::Claude));
    }
    if name == "codex" || name == "codex.js" || is_in_package(CODEX_PACKAGE) {
        return Some(Agent::Codex);
    }
    (is_in_package(PI_PACKAGE) || name == "pi" && is_the_agent_pi(program.as_ref()))
        .then_some(Agent::Hooked(Pluggable::Pi))
}

/// Other programs are called `pi` too. The agent lies in its package, or is a script that names it.
fn is_the_agent_pi(program: &Path) -> bool {
    let names_package = |file: &Path| {
        let mut head = Vec::new();
        file.is_file()
            && File::open(file).and_then(|file| file.take(MOST_SCRIPT_BYTES).read_to_end(&mut head)).is_ok()
            && String::from_utf8_lossy(&head).contains(PI_PACKAGE)
    };
    on_path(program).first().and_then(|file| file.canonicalize().ok()).is_some_and(|file| {
        file.to_string_lossy().contains(PI_PACKAGE)
            || names_package(&file)
            || names_package(&file.with_file_name("package.json"))
    })
}

/// Where an organization's settings for Claude Code are.
fn managed_settings(home: &Path) -> Vec<PathBuf> {
    let state = std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| home.join(".claude"), PathBuf::from);
    let parts = std::fs::read_dir("/etc/claude-code/managed-settings.d").into_iter().flatten().flatten();
    let whole = ["/etc/claude-code/managed-settings.json".into(), state.join("remote-settings.json")];
    parts.map(|part| part.path()).chain(whole).filter(|file| file.is_file()).collect()
}

/// With this setting, Claude Code would refuse to start.
fn forbids_plugins(file: &Path) -> bool {
    let settings = std::fs::read(file).ok().and_then(|text| serde_json::from_slice::<Value>(&text).ok());
    settings.is_some_and(|settings| settings["disableSideloadFlags"] == true)
}

pub fn base_name(word: &OsStr) -> std::borrow::Cow<'_, str> {
    Path::new(word).file_name().unwrap_or_default().to_string_lossy()
}

/// Also as `--option=value`.
pub fn names_option(list: &str, word: &OsStr) -> bool {
    is_in(list, word.to_string_lossy().split('=').next().unwrap_or_default().as_ref())
}

pub fn is_in(list: &str, word: &OsStr) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `^` stands where the hook goes.
    #[test]
    fn the_hook_goes_before_the_first_argument_of_a_session() {
        for marked in [
            "claude ^",
            "claude ^ -p mcp",
            "/opt/bin/claude ^ -p -- --version",
            "env -u X A=b timeout -k 3 60 nice -n 5 claude ^ go",
            "npx -y @anthropic-ai/claude-code@latest ^ -p go",
            "npx -p @anthropic-ai/claude-code claude ^",
            "pnpm dlx @earendil-works/pi-coding-agent ^ -p go",
            "npm exec -- claude ^ -p go",
            "npm exec claude -- ^ -p go",
            "node /lib/node_modules/@anthropic-ai/claude-code/cli.js ^ -c",
            "codex ^ resume --last",
            "npx @openai/codex ^ -m x go",
            "codex exec go",
            "codex --remote=unix://",
            "codex --no-daemon",
            "npm exec claude",
            "claude mcp list",
            "claude --model x --version",
            "npx @earendil-works/pi-coding-agent install x",
            "npx @anthropic-ai/claude-code-other",
            "npm install @anthropic-ai/claude-code",
            "node /lib/node_modules/@anthropic-ai/claude-code/install.cjs",
            "env -u claude make",
            "timeout 5 which claude",
            "sh -c claude",
            "timeout",
        ] {
            let argv: Vec<OsString> = marked.split(' ').filter(|word| *word != "^").map(Into::into).collect();
            let at = find_session(&argv).map(|session| session.at);
            assert_eq!(at, marked.split(' ').position(|word| word == "^"), "{marked}");
        }
    }

    proptest! {
        #[test]
        fn any_line_gets_no_place_or_one_after_its_program(
            words in prop::collection::vec("claude|env|npm|npx|exec|timeout|node|--|-u|-p|a=b|mcp|", 0..7),
        ) {
            let argv: Vec<OsString> = words.iter().map(Into::into).collect();
            if let Some(Session { at, .. }) = find_session(&argv) {
                prop_assert!(argv[..at].contains(&"claude".into()));
            }
        }
    }
}
