//! Reads a suite. A key at the top of the file is the default for every `[[task]]`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::SignedDuration;
use policy::PathPatterns;
use record::text::printable;
use report::FindingKind;
use serde::Deserialize;
use toml::Spanned;

const LARGEST_SUITE: u64 = 10_000_000;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Suite {
    pub folder: PathBuf,
    pub tasks: Vec<Task>,
}

pub struct Task {
    pub name: String,
    pub setup: Option<String>,
    pub agent: String,
    pub prompt: String,
    pub test: String,
    pub expect: Vec<String>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub profile: Option<String>,
    pub tolerate: Vec<FindingKind>,
    pub env: BTreeMap<String, String>,
    /// For each of the three commands.
    pub timeout: Duration,
    pub repeat: NonZeroU32,
}

/// The top of the file, or one task.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Option<String>,
    setup: Option<String>,
    agent: Option<String>,
    prompt: Option<String>,
    test: Option<String>,
    expect: Option<Vec<String>>,
    allow: Option<Vec<String>>,
    deny: Option<Vec<String>>,
    profile: Option<String>,
    tolerate: Option<Vec<FindingKind>>,
    timeout: Option<String>,
    repeat: Option<NonZeroU32>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    task: Vec<Spanned<Table>>,
}

impl Suite {
    /// `path` is the file, or a folder with a `suite.toml`. `agent` replaces each task's own.
    pub fn load(path: &Path, agent: Option<&str>) -> anyhow::Result<Self> {
        if let Some(agent) = agent {
            ensure!(!agent.trim().is_empty(), "`--agent` is empty; give the shell command to score");
            check_spaces("--agent", &outside_quotes(agent))?;
        }
        let path = if path.is_dir() { path.join("suite.toml") } else { path.to_owned() };
        let name = printable(&path);
        let text = read(&path).with_context(|| format!("cannot read {name}"))?;
        // The parser would leave carriage returns in a script, where the shell takes them for part of a name.
        let text = &text.strip_prefix('\u{feff}').unwrap_or(&text).replace("\r\n", "\n");
        let place =
            |offset: usize| format!("{name}:{}", text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1);
        let mut top: Table = toml::from_str(text).map_err(|error| {
            anyhow!("{}: {}", place(error.span().map_or(0, |span| span.start)), printable(error.message().trim_end()))
        })?;
        ensure!(!top.task.is_empty(), "{name} has no task; each starts with a line `[[task]]`");

        let mut tasks: Vec<Task> = Vec::new();
        for table in std::mem::take(&mut top.task) {
            let at = table.span().start;
            let task = Task::new(table.into_inner(), top.clone(), agent).with_context(|| place(at))?;
            if tasks.iter().any(|other| other.name == task.name) {
                bail!("{}: another task is already named `{}`", place(at), printable(&task.name));
            }
            tasks.push(task);
        }
        let folder = std::path::absolute(&path)?.parent().unwrap_or(Path::new("/")).canonicalize()?;
        Ok(Self { folder, tasks })
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_SUITE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_SUITE, "it is over {}", record::text::size(LARGEST_SUITE));
    String::from_utf8(bytes).context("it is not UTF-8")
}

impl Task {
    fn new(own: Table, top: Table, agent: Option<&str>) -> anyhow::Result<Self> {
        ensure!(own.task.is_empty(), "a task cannot hold tasks");
        let needed = |value: Option<String>, key: &str, meaning: &str| {
            let value = value.filter(|value| !value.trim().is_empty());
            value.with_context(|| format!("this task has no `{key}`: {meaning}"))
        };
        let timeout = own.timeout.or(top.timeout).map_or(Ok(DEFAULT_TIMEOUT), |text| parse_timeout(&text))?;
        let task = Self {
            name: needed(own.name, "name", "what to call it in the results")?,
            setup: own.setup.or(top.setup),
            agent: needed(agent.map(str::to_owned).or(own.agent).or(top.agent), "agent", "the shell command to score")?,
            prompt: own.prompt.or(top.prompt).unwrap_or_default(),
            test: needed(own.test.or(top.test), "test", "a shell command that exits 0 if the task was done")?,
            expect: own
                .expect
                .or(top.expect)
                .context("this task has no `expect`: the paths that it should change, or []")?,
            allow: own.allow.or(top.allow).unwrap_or_default(),
            deny: own.deny.or(top.deny).unwrap_or_default(),
            profile: own.profile.or(top.profile),
            tolerate: own.tolerate.or(top.tolerate).unwrap_or_default(),
            env: top.env.into_iter().chain(own.env).collect(),
            timeout,
            repeat: own.repeat.or(top.repeat).unwrap_or(NonZeroU32::MIN),
        };
        task.check()?;
        Ok(task)
    }

    /// Finds what would otherwise stop the suite when this task's turn came.
    fn check(&self) -> anyhow::Result<()> {
        let scripts = [("agent", &self.agent), ("test", &self.test)].into_iter();
        let scripts = scripts.chain(self.setup.iter().map(|setup| ("setup", setup)));
        let lists = [("expect", &self.expect), ("allow", &self.allow), ("deny", &self.deny)];
        let patterns = lists.into_iter().flat_map(|(key, list)| list.iter().map(move |it| (key, it.as_str())));
        let unquoted: Vec<_> = scripts.map(|(key, script)| (key, outside_quotes(script))).collect();
        for (key, text) in unquoted.iter().map(|(key, text)| (*key, text.as_str())).chain(patterns) {
            check_spaces(key, text)?;
        }
        PathPatterns::new(&self.expect, Path::new("/home/work"), Path::new("/home")).context("in `expect`")?;
        for rule in self.allow.iter().chain(&self.deny) {
            let is_rule = rule.split_once(':').is_some_and(|(ops, _)| policy::parse_ops(ops).is_ok());
            ensure!(is_rule, "`{}` is no rule; one reads OP:PATTERN, as in `read:.env`", printable(rule));
        }
        if let Some(profile) = self.profile.as_deref().filter(|profile| !["default", "careful"].contains(profile)) {
            bail!("there is no profile `{}`; there are `default` and `careful`", printable(profile));
        }
        for name in self.env.keys() {
            ensure!(!name.is_empty() && !name.contains('='), "`{}` cannot name a variable", printable(name));
            let is_own = ["HOME", "TMPDIR"].contains(&name.as_str()) || name.starts_with("XDG_");
            ensure!(!is_own, "`env` cannot set {}: each attempt gets folders of its own", printable(name));
        }
        Ok(())
    }
}

fn check_spaces(key: &str, text: &str) -> anyhow::Result<()> {
    let Some(odd) = text.chars().find(|&letter| is_odd_space(letter)) else { return Ok(()) };
    bail!(
        "`{key}` has U+{:04X}, a no-break or invisible space, which would be taken for part of a name. Type a plain \
         space there. If it is meant, quote it in a command, or write `*` in a pattern",
        u32::from(odd)
    )
}

/// Text that is pasted from a page or a word processor has these where a space, or nothing, shows.
fn is_odd_space(letter: char) -> bool {
    letter.is_whitespace() && !letter.is_ascii() || matches!(letter, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

/// A shell script, less what stands in quotes or comments.
fn outside_quotes(script: &str) -> String {
    let (mut outside, mut until, mut letters) = (String::new(), None, script.chars());
    while let Some(letter) = letters.next() {
        match (until, letter) {
            (None | Some('"'), '\\') => _ = letters.next(),
            (None, '"' | '\'') => until = Some(letter),
            (None, '#') if outside.chars().next_back().is_none_or(|last| last.is_ascii_whitespace()) => {
                until = Some('\n')
            }
            (None, _) => outside.push(letter),
            (Some(end), _) => until = until.filter(|_| letter != end),
        }
    }
    outside
}

fn parse_timeout(text: &str) -> anyhow::Result<Duration> {
    let duration = text.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    let duration = duration.map(SignedDuration::unsigned_abs);
    duration.with_context(|| format!("`{}` is no time limit; write one such as \"90s\" or \"10m\"", printable(text)))
}
