//! Reading a policy file.

mod error;
mod format;
mod shape;
mod thresholds;
mod units;

use std::collections::BTreeSet;
use std::ffi::OsString;

pub use error::ConfigError;
use error::Mistake;
pub use format::schema;
use schemars::JsonSchema;
use serde::Deserialize;
pub use shape::MAX_POLICY_BYTES;
pub use thresholds::{FolderThresholds, Thresholds};
use toml::Spanned;
use units::Amount;

pub use self::units::parse_size;
use crate::{Anchors, CommandPattern, Op, PathPatterns, Rule, Verdict, parse_ops, shown};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    #[default]
    Default,
    Careful,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Careful => "careful",
        }
    }
}

/// What happens when a program opens one of the project's env files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Secrets {
    #[default]
    Ask,
    Mask,
}

/// Whose file it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Author {
    #[default]
    User,
    /// It came with the clone, so it may loosen only inside the project.
    Project,
}

/// What `[store]` sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreSettings {
    pub max_bytes: Option<u64>,
    pub max_age_days: Option<u32>,
    pub min_free_bytes: Option<u64>,
}

/// What `[notify]` sets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NotifySettings {
    pub command: Option<Vec<OsString>>,
    pub desktop: Option<bool>,
}

/// One source of policy: a file, or the flags.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub profile: Option<Profile>,
    pub secrets: Option<Secrets>,
    pub rules: Vec<Rule>,
    pub store: StoreSettings,
    pub notify: NotifySettings,
    /// The top levels of repositories that are projects in every run.
    pub projects: Vec<std::path::PathBuf>,
    pub(crate) database_ports: Option<crate::servers::DatabasePorts>,
    /// `--databases off`.
    pub skips_databases: bool,
    thresholds: thresholds::Overrides,
    author: Author,
}

struct Reader<'a> {
    name: &'a str,
    author: Author,
    anchors: Anchors<'a>,
}

type List = Spanned<Vec<Spanned<String>>>;

impl Config {
    pub fn from_flags(profile: Option<Profile>, rules: Vec<Rule>) -> Self {
        Self { profile, rules, ..Self::default() }
    }

    /// Keeps what a project's file allows out of the run's other projects.
    pub fn keep_out_of(&mut self, roots: &[std::path::PathBuf]) {
        self.rules.iter_mut().for_each(|rule| rule.other_projects = roots.to_vec());
    }

    pub fn with_secrets(self, secrets: Option<Secrets>) -> Self {
        Self { secrets, ..self }
    }

    /// `name` stands for the file in messages and in the labels of its rules.
    pub fn parse(name: &str, content: &[u8], author: Author, anchors: Anchors) -> Result<Self, ConfigError> {
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
        let text = std::str::from_utf8(content).map_err(|error| {
            let mistake = Mistake::new(error.valid_up_to(), "this is not UTF-8; save the file as UTF-8");
            ConfigError::new(name, &String::from_utf8_lossy(content), mistake)
        })?;
        // The parser would leave a carriage return in a string of several lines.
        let text = text.replace("\r\n", "\n");
        Reader { name, author, anchors }.read(&text).map_err(|mistake| ConfigError::new(name, &text, mistake))
    }
}

impl Reader<'_> {
    fn read(&self, text: &str) -> Result<Config, Mistake> {
        shape::check(text)?;
        let file: format::File = toml::from_str(text).map_err(|error| Mistake::from_toml(&error, text))?;
        let newlines: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |rule: &Spanned<_>| newlines.partition_point(|&newline| newline < rule.span().start) + 1;
        let rules = file.rule.into_iter().map(|rule| self.rule(&rule, line_of(&rule))).collect::<Result<_, _>>()?;
        let written = file.thresholds.unwrap_or_default();
        let thresholds = thresholds::Overrides {
            files: written.files,
            bytes: amount(&written.bytes, Amount::bytes)?,
            burst_seconds: amount(&written.burst, Amount::seconds)?,
            folder_entries: written.folder_entries,
            folder_bytes: amount(&written.folder_bytes, Amount::bytes)?,
            folder_age_seconds: amount(&written.folder_age, Amount::seconds)?,
        };
        let store = file.store.map(|store| self.store(&store)).transpose()?.unwrap_or_default();
        let projects = file.project.iter().map(|project| self.project(project)).collect::<Result<_, _>>()?;
        Ok(Config {
            projects,
            profile: file.profile,
            secrets: file.secrets,
            database_ports: file.databases,
            skips_databases: false,
            rules,
            store,
            notify: file.notify.map(|notify| self.notify(&notify)).transpose()?.unwrap_or_default(),
            thresholds,
            author: self.author,
        })
    }

    fn project(&self, project: &Spanned<format::Project>) -> Result<std::path::PathBuf, Mistake> {
        let path = &project.get_ref().path;
        let problem = match path.strip_prefix("~/") {
            _ if self.author == Author::Project => {
                "a project's policy cannot name other projects; move this to your own policy"
            }
            Some(rest) => return Ok(self.anchors.home.join(rest)),
            None if path.starts_with('/') => return Ok(path.into()),
            None => "a project's path must be absolute, or start with `~/`",
        };
        Err(Mistake::new(project.span().start, problem))
    }

    fn store(&self, store: &Spanned<format::Store>) -> Result<StoreSettings, Mistake> {
        if self.author == Author::Project {
            let problem =
                "a project's policy cannot set `[store]`, which all projects share; move it to your own policy";
            return Err(Mistake::new(store.span().start, problem));
        }
        let days = |amount: &Amount| match amount.seconds()? {
            seconds if seconds % units::DAY == 0 => Ok(u32::try_from(seconds / units::DAY).unwrap_or(u32::MAX)),
            _ => Err("runs are kept for whole days; write, say, \"1d\"".to_owned()),
        };
        let store = store.get_ref();
        Ok(StoreSettings {
            max_bytes: amount(&store.max_size, Amount::bytes)?,
            max_age_days: amount(&store.max_age, days)?,
            min_free_bytes: amount(&store.min_free, Amount::bytes)?,
        })
    }

    fn notify(&self, notify: &Spanned<format::Notify>) -> Result<NotifySettings, Mistake> {
        if self.author == Author::Project {
            let problem = "a project's policy cannot set `[notify]`, which runs unguarded; move it to your own policy";
            return Err(Mistake::new(notify.span().start, problem));
        }
        let notify = notify.get_ref();
        let command = notify.command.as_ref().map(|command| {
            self.notify_command(command.get_ref()).map_err(|problem| Mistake::new(command.span().start, problem))
        });
        Ok(NotifySettings { command: command.transpose()?, desktop: notify.desktop })
    }

    fn notify_command(&self, words: &[String]) -> Result<Vec<OsString>, &'static str> {
        let expand = |word: &String| -> OsString {
            word.strip_prefix("~/").map_or_else(|| word.into(), |rest| self.anchors.home.join(rest).into())
        };
        match words.first().map_or("", String::as_str) {
            "" => Err("`command` names no program"),
            _ if words.iter().any(|word| word.contains('\0')) => Err("`command` cannot hold a NUL character"),
            program if program.starts_with('/') || program.starts_with("~/") => Ok(()),
            program if program.contains(' ') => Err("`command` runs with no shell; make each word an item of the list"),
            program if program.contains('/') => Err("the program's path must be absolute, or start with `~/`"),
            _ => Ok(()),
        }?;
        Ok(words.iter().map(expand).collect())
    }

    fn rule(&self, written: &Spanned<format::Rule>, line: usize) -> Result<Rule, Mistake> {
        let (start, written) = (written.span().start, written.get_ref());
        let ops = each(Some(&written.ops), "ops", parse_ops)?.concat();
        let mut patterns = each(written.paths.as_ref(), "paths", |pattern| Ok(pattern.to_owned()))?;
        if patterns.is_empty() && ops == [Op::Listen] {
            patterns.push("*".into());
        }
        if patterns.iter().all(|pattern| pattern.starts_with('!')) {
            let mend = if ops.contains(&Op::Exec) {
                "for `exec`, `paths` holds the command lines, as in `paths = [\"terraform destroy*\"]`"
            } else {
                "name what it covers, as in `paths = [\"**\"]` for the whole project"
            };
            return Err(Mistake::new(start, format!("this rule matches nothing; {mend}")));
        }

        let label = format!("{}:{line}", self.name);
        let mut rule = Rule::new(written.verdict, ops, &patterns, self.anchors, label).map_err(|error| {
            let mut spans = written.paths.iter().flat_map(Spanned::get_ref);
            let at =
                spans.find(|pattern| *pattern.get_ref() == error.pattern).map_or(start, |found| found.span().start);
            Mistake::new(at, error.to_string())
        })?;
        let command = |pattern: &str| CommandPattern::new(pattern).map_err(|error| error.to_string());
        rule.commands = each(written.commands.as_ref(), "commands", command)?;
        rule.programs = each(written.programs.as_ref(), "programs", |program| self.program(program))?;
        rule.reason = written.reason.as_deref().filter(|reason| !reason.is_empty()).map(shown);
        rule.restricts_first_project &= self.author == Author::User;
        rule.confined = self.author == Author::Project && rule.verdict == Verdict::Allow;
        if rule.confined {
            self.check_stays_inside(written, &rule)?;
        }
        Ok(rule)
    }

    fn program(&self, program: &str) -> Result<String, String> {
        let path = match program.strip_prefix("~/") {
            Some(rest) => self.anchors.home.join(rest),
            None if program.contains('/') => self.anchors.base.join(program),
            None if program.is_empty() || program.contains([' ', '*']) => {
                return Err(format!("`{}` is not a program's name; did you mean `commands`?", shown(program)));
            }
            None => program.into(),
        };
        path.into_os_string().into_string().map_err(|_| "this program's path is not UTF-8; name it by PATH".into())
    }

    /// Catches what plainly leaves the project. A way out through a symlink is stopped when the rule is matched.
    fn check_stays_inside(&self, written: &format::Rule, rule: &Rule) -> Result<(), Mistake> {
        const MEND: &str = "move the rule to your own policy, or pass it as `--allow`";
        if let Some(op) = rule.ops.iter().find(|op| !op.is_on_files()) {
            let problem = format!("a project's policy cannot allow `{op}`, which reaches outside the project; {MEND}");
            return Err(Mistake::new(written.ops.span().start, problem));
        }
        let Anchors { base, home } = self.anchors;
        let stays_inside = |pattern: &str| {
            let patterns = PathPatterns::new(&[pattern.to_owned()], base, home).map_err(|error| error.to_string())?;
            if patterns.roots().all(|root| root.starts_with(base)) {
                return Ok(());
            }
            let as_in_gitignore = pattern.starts_with('/').then(|| format!(" (in it, write `.{}`)", shown(pattern)));
            Err(format!(
                "a project's policy cannot allow `{}`, which is outside the project{}; {MEND}",
                shown(pattern),
                as_in_gitignore.unwrap_or_default()
            ))
        };
        each(written.paths.as_ref(), "paths", stays_inside).map(drop)
    }
}

/// Reads each item of a list. An empty one is a mistake: it could mean all, or none.
fn each<T>(list: Option<&List>, key: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, Mistake> {
    let Some(list) = list else { return Ok(Vec::new()) };
    if list.get_ref().is_empty() {
        return Err(Mistake::new(list.span().start, format!("`{key}` is empty; name at least one")));
    }
    // Of two equal items, the earlier never decides.
    let mut seen = BTreeSet::new();
    let distinct: Vec<_> = list.get_ref().iter().rev().filter(|&item| seen.insert(item.get_ref())).collect();
    distinct
        .into_iter()
        .rev()
        .map(|item| read(item.get_ref()).map_err(|why| Mistake::new(item.span().start, why)))
        .collect()
}

fn amount<T>(
    written: &Option<Spanned<Amount>>,
    read: impl Fn(&Amount) -> Result<T, String>,
) -> Result<Option<T>, Mistake> {
    written.as_ref().map(|it| read(it.get_ref()).map_err(|why| Mistake::new(it.span().start, why))).transpose()
}
