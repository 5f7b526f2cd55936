//! Tells whether a run's command starts an agent's session, and what to add to its line: the hook for Claude Code,
//! pi and opencode, and for Codex the option that keeps it in the run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use policy::known::{self, Agent, Integration, has_word};
use record::text::printable;
use serde_json::Value;

use super::plugin::Pluggable;
use super::{codex, on_path, state_path};

/// How much of a launcher script is searched for a package's name.
const MOST_SCRIPT_BYTES: u64 = 16 << 10;

struct Session<'a> {
    agent: &'static Agent,
    program: &'a OsStr,
    /// The index of its first argument: there an option is sure to be read as one.
    at: usize,
}

/// Arguments and variables to add to a run's command.
#[derive(Clone, Debug, Default)]
pub struct Hooking {
    at: usize,
    words: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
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
    let (agent, at) = match find_session(argv).map(|session| (session.agent.integration, session.at)) {
        Some((Some(Integration::Claude), at)) => (Pluggable::Claude, at),
        Some((Some(Integration::Pi), at)) => (Pluggable::Pi, at),
        Some((Some(Integration::Opencode), at)) => (Pluggable::Opencode, at),
        Some((Some(Integration::Codex) | None, _)) | None => return Ok(Hooking::default()),
    };
    if agent == Pluggable::Claude
        && let Some(file) = managed_settings(home).into_iter().find(|file| forbids_plugins(file))
    {
        bail!("{} sets disableSideloadFlags", printable(file));
    }
    let path = agent.write(store)?;
    let env = agent.variables(&path)?;
    let is_loaded = argv.iter().any(|word| word.as_encoded_bytes().ends_with(path.as_os_str().as_encoded_bytes()));
    Ok(if is_loaded {
        Hooking::default()
    } else {
        Hooking { at, words: agent.arguments(path), env, is_reported: false }
    })
}

/// What stops the agent that `argv` starts from working outside the run, if it would.
pub fn keeping_inside(argv: &[OsString], home: &Path) -> Option<Hooking> {
    let Session { agent, program, at } = find_session(argv)?;
    (agent.integration == Some(Integration::Codex) && codex::takes_no_server(program.as_ref(), home)).then(|| Hooking {
        at,
        words: vec![codex::NO_SERVER.into()],
        env: Vec::new(),
        is_reported: true,
    })
}

/// Errs towards no: a command may follow options, and Codex starts itself as its own helper.
pub fn is_codex_session(argv: &[OsString]) -> bool {
    // Spares most commands the search, which may look at the disk.
    if !argv.iter().any(|word| memchr::memmem::find(word.as_encoded_bytes(), b"codex").is_some()) {
        return false;
    }
    find_session(argv).is_some_and(|Session { agent, at, .. }| {
        let is_other = |word: &[u8]| has_word(agent.other_commands, word) || word.starts_with(b"--codex-");
        agent.integration == Some(Integration::Codex)
            && !argv[at..].iter().any(|word| is_other(word.as_encoded_bytes()))
    })
}

fn find_session(argv: &[OsString]) -> Option<Session<'_>> {
    let (mut line, mut options_are_taken) = (argv, false);
    let agent = loop {
        let program = line.first()?;
        if let Some(agent) = identify(program) {
            break agent;
        }
        let inner = policy::launched(line).or_else(|| policy::wrapped(line))?;
        options_are_taken = known::launcher(base_name(program).as_bytes()).is_some_and(|it| it.keeps_options)
            && !line[..line.len() - inner.len()].iter().any(|word| word == "--");
        line = inner;
    };
    let mut arguments = &line[1..];
    // `npm exec` keeps the options before `--` for itself.
    if options_are_taken {
        arguments = &arguments[arguments.iter().position(|word| word == "--")? + 1..];
    }
    let is_session = !has_command_or_option(arguments, agent.other_commands, agent.other_options);
    is_session.then(|| Session { agent, program: &line[0], at: argv.len() - arguments.len() })
}

/// `program` is a command's name, a path, or a package given to `npx`. Only agents with an integration are found.
fn identify(program: &OsStr) -> Option<&'static Agent> {
    let (text, name) = (program.to_string_lossy(), base_name(program));
    let is_in_package = |package: &str| {
        text.split_once(package).is_some_and(|(_, rest)| {
            rest.is_empty() && text.starts_with('@') || rest.starts_with('@') || rest.ends_with("/cli.js")
        })
    };
    known::AGENTS.iter().filter(|agent| agent.integration.is_some()).find(|agent| {
        let is_named = name == agent.program || agent.aliases.contains(&&*name);
        is_in_package(agent.package)
            || is_named && (!agent.name_is_shared || comes_from(agent.package, program.as_ref()))
    })
}

/// Whether `file`, which has one of the names of `agent`, is that agent.
pub fn is_program_of(agent: &Agent, file: &Path) -> bool {
    match agent.signature {
        "" if agent.name_is_shared => comes_from(agent.package, file),
        _ => guard::is_file_of(agent, file),
    }
}

/// Whether `program` lies in `package`, or is a script that names it.
fn comes_from(package: &str, program: &Path) -> bool {
    let names_package = |file: &Path| {
        let mut head = Vec::new();
        file.is_file()
            && File::open(file).and_then(|file| file.take(MOST_SCRIPT_BYTES).read_to_end(&mut head)).is_ok()
            && String::from_utf8_lossy(&head).contains(package)
    };
    on_path(program).first().and_then(|file| file.canonicalize().ok()).is_some_and(|file| {
        file.to_string_lossy().contains(package)
            || names_package(&file)
            || names_package(&file.with_file_name("package.json"))
    })
}

/// Where an organization's settings for Claude Code are.
fn managed_settings(home: &Path) -> Vec<PathBuf> {
    let state = state_path("$CLAUDE_CONFIG_DIR", home);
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

/// Whether the first argument is one of `commands`, or one of `options` is given, also as `--option=value`.
pub fn has_command_or_option(arguments: &[OsString], commands: &str, options: &str) -> bool {
    let words = arguments.iter().map(|word| word.as_encoded_bytes());
    let is_listed = |word: &[u8]| has_word(options, word.split(|&byte| byte == b'=').next().unwrap_or_default());
    words.clone().next().is_some_and(|first| has_word(commands, first))
        || words.take_while(|word| *word != b"--").any(is_listed)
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
