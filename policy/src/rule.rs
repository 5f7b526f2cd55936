//! A user's rule, compiled.

use std::ffi::OsString;
use std::path::Path;

use crate::commands::spellings;
use crate::pattern::find_slip;
use crate::wording::{shown, suggest};
use crate::{Actor, CommandPattern, Facts, Op, PathPatterns, PatternError, Verdict};

/// The pattern with which a `listen` rule names what `careful` asks about.
pub(crate) const ALL_INTERFACES: &str = "all-interfaces";
pub(crate) const ONE_INTERFACE: &str = "local";

/// What relative patterns start from, and what `~` stands for.
#[derive(Clone, Copy, Debug)]
pub struct Anchors<'a> {
    pub base: &'a Path,
    pub home: &'a Path,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub(crate) verdict: Verdict,
    pub(crate) ops: Vec<Op>,
    pub(crate) paths: PathPatterns,
    lines: Vec<CommandPattern>,
    /// Addresses for `connect`, and databases for `query`.
    names: Vec<CommandPattern>,
    /// Whether it covers listening on one interface, and on all.
    listens: (bool, bool),
    pub(crate) commands: Vec<CommandPattern>,
    pub(crate) programs: Vec<String>,
    pub(crate) reason: Option<String>,
    /// `FILE:LINE`, or the flag as typed.
    pub(crate) label: String,
    /// It came with the clone and allows something, so it holds only inside the project.
    pub(crate) confined: bool,
    /// The roots of the run's other projects, which a confined rule does not reach through a symlink either.
    pub(crate) other_projects: Vec<std::path::PathBuf>,
    pub(crate) restricts_first_project: bool,
    slip: Option<String>,
}

/// The ops that a word stands for. `all` leaves out those that are not about files, such as `exec`.
pub fn parse_ops(word: &str) -> Result<Vec<Op>, String> {
    if word == "all" {
        return Ok(Op::ALL.into_iter().filter(|op| op.is_on_files()).collect());
    }
    Op::ALL.into_iter().find(|op| op.name() == word).map(|op| vec![op]).ok_or_else(|| {
        let known: Vec<&str> = Op::ALL.iter().map(|op| op.name()).chain(["all"]).collect();
        format!("unknown op `{}`; {}", shown(word), suggest(word, &known))
    })
}

impl Rule {
    pub(crate) fn new(
        verdict: Verdict,
        ops: Vec<Op>,
        patterns: &[String],
        anchors: Anchors,
        label: String,
    ) -> Result<Self, PatternError> {
        let patterns_if = |wanted: bool| if wanted { patterns } else { &[] };
        let on_files = ops.iter().any(|op| op.is_on_files());
        let paths = PathPatterns::new(patterns_if(on_files), anchors.base, anchors.home)?;
        let paths = if verdict == Verdict::Allow { paths } else { paths.negating_as_git() };
        let lines = patterns_if(ops.contains(&Op::Exec) || ops.contains(&Op::Signal))
            .iter()
            .map(|line| CommandPattern::new(line));
        let names = patterns_if(ops.contains(&Op::Connect) || ops.contains(&Op::Query)).iter().map(|name| {
            if name.starts_with('!') {
                let problem = "`!` is for files; put the exception in a policy of higher rank".into();
                return Err(PatternError { pattern: name.clone(), problem });
            }
            let home = |rest| format!("{}/{rest}", crate::escape_pattern(crate::paths::bytes(anchors.home)));
            CommandPattern::new(&name.strip_prefix("~/").map_or_else(|| name.clone(), home))
        });
        let names = names.collect::<Result<_, _>>()?;
        let mut listens = (false, false);
        for pattern in patterns_if(ops.contains(&Op::Listen)) {
            match pattern.as_str() {
                "*" | "**" => listens = (true, true),
                ONE_INTERFACE => listens.0 = true,
                ALL_INTERFACES | "0.0.0.0" | "::" => listens.1 = true,
                _ => {
                    let problem = format!("for `listen`, {}", suggest(pattern, &["*", ALL_INTERFACES, ONE_INTERFACE]));
                    return Err(PatternError { pattern: pattern.clone(), problem });
                }
            }
        }
        let lines = lines.collect::<Result<_, _>>()?;
        let (commands, programs) = (Vec::new(), Vec::new());
        let is_relative = |pattern: &String| !pattern.starts_with(['/', '~', '!']);
        Ok(Self {
            restricts_first_project: verdict != Verdict::Allow && patterns_if(on_files).iter().any(is_relative),
            slip: patterns_if(verdict != Verdict::Allow).iter().find_map(|pattern| find_slip(pattern, on_files)),
            verdict,
            ops,
            paths,
            lines,
            names,
            listens,
            commands,
            programs,
            reason: None,
            label,
            confined: false,
            other_projects: Vec::new(),
        })
    }

    /// Reads the `OP:PATTERN` of an `--allow`, `--ask` or `--deny` flag.
    pub fn from_flag(verdict: Verdict, value: &str, anchors: Anchors) -> Result<Self, String> {
        let label = format!("--{verdict} {}", shown(value));
        let explain = |problem: String| format!("{label}: {problem}");
        let (words, pattern) = match value.split_once(':') {
            Some(halves) => halves,
            None if value == "listen" => (value, "*"),
            None if value.split(',').all(|word| parse_ops(word).is_ok()) => {
                return Err(explain(format!("the pattern is missing; write OP:PATTERN, as in `{value}:src`")));
            }
            None => return Err(explain(format!("the op is missing; did you mean `all:{}`?", shown(value)))),
        };
        if pattern.starts_with('!') {
            return Err(explain("a lone `!` pattern matches nothing; write `\\!` for a plain one".into()));
        }
        let ops: Result<Vec<_>, _> = words.split(',').map(|word| parse_ops(word.trim())).collect();
        Self::new(verdict, ops.map_err(explain)?.concat(), &[pattern.to_owned()], anchors, label.clone())
            .map_err(|error| explain(error.to_string()))
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// Whether it asks or denies by a pattern that starts from the run's first project, whichever that is.
    pub fn restricts_first_project(&self) -> bool {
        self.restricts_first_project
    }

    /// Says why the rule probably restricts less than it was meant to.
    pub fn warning(&self) -> Option<String> {
        self.slip.as_ref().map(|slip| format!("{}: {slip}", self.label))
    }

    pub fn programs(&self) -> &[String] {
        &self.programs
    }

    pub fn paths(&self) -> &PathPatterns {
        &self.paths
    }

    pub(crate) fn is_for_everyone(&self) -> bool {
        self.commands.is_empty() && self.programs.is_empty()
    }

    pub(crate) fn is_for(&self, actor: &dyn Actor, facts: &dyn Facts) -> bool {
        (self.programs.is_empty() || self.programs.iter().any(|program| facts.is_program(actor, program)))
            && (self.commands.is_empty() || actor.lineage().any(|argv| self.any_matches(&self.commands, argv)))
    }

    /// `argv` is the command that starts, or the one that gets a signal.
    pub(crate) fn covers_command(&self, op: Op, argv: &[OsString]) -> bool {
        self.ops.contains(&op) && self.any_matches(&self.lines, argv)
    }

    pub(crate) fn covers_name(&self, op: Op, name: &[u8]) -> bool {
        self.ops.contains(&op) && self.names.iter().any(|pattern| pattern.matches(name))
    }

    pub(crate) fn covers_listen(&self, all_interfaces: bool) -> bool {
        if all_interfaces { self.listens.1 } else { self.listens.0 }
    }

    /// One more argument must be no way out from under a restriction, nor a way to stretch a permission.
    fn any_matches(&self, patterns: &[CommandPattern], argv: &[OsString]) -> bool {
        let matches =
            if self.verdict == Verdict::Allow { CommandPattern::matches } else { CommandPattern::matches_start };
        spellings(argv).iter().any(|line| patterns.iter().any(|pattern| matches(pattern, line)))
    }
}
