//! `policy explain`: puts one imagined call to the policy. Nothing is touched.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use policy::sql::{self, Dialect, Effect, Harm, Object};
use policy::{
    Action, Actor, Decision, Keep, Kind, Op, OpClass, Origin, Place, ProgramFile, SignalTarget, Subject, Verdict,
};
use record::Text;
use record::text::{printable, printable_json};
use serde::Serialize;

use crate::settings::{PolicyArgs, Settings, real_path};

#[derive(clap::Args)]
pub struct Args {
    /// read, create, write, delete, rename, link, chmod, chown, exec, listen, connect, query or signal
    #[arg(value_parser = one_op)]
    op: Op,
    /// A path; for exec a command line, in quotes; for listen and connect an address; for query a statement; for signal a pid or a command line
    path: OsString,
    /// For rename and link, the new path; for chmod, the mode in octal; for query, the database
    to: Option<OsString>,
    /// The command line that makes the call, for rules with `commands` or `programs`
    #[arg(long, value_name = "COMMAND")]
    by: Option<OsString>,
    /// For write: the file is only appended to
    #[arg(long)]
    append: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

fn one_op(word: &str) -> Result<Op, String> {
    match policy::parse_ops(word)?.as_slice() {
        [op] => Ok(*op),
        _ => Err("name one op".into()),
    }
}

#[derive(Serialize)]
struct Explanation {
    op: Op,
    path: Text,
    verdict: Verdict,
    rule: String,
    reason: Option<String>,
    /// None for an op that is not about a file.
    place: Option<Place>,
    kept: &'static str,
    absolute: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    masked: bool,
    allow_flag: Option<String>,
    preview: Vec<String>,
}

pub fn run(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    let settings = super::load(&args.policy)?;
    let explanation = explain(args, &settings)?;
    if args.json {
        return Ok(writeln!(out, "{}", printable_json(&serde_json::to_string(&explanation)?))?);
    }
    let Explanation { op, path, verdict, rule, reason, place, kept, masked, allow_flag, preview, .. } = explanation;
    writeln!(out, "{verdict}: {op} {path}")?;
    let changes = op.class() == OpClass::Alters;
    let rows = [
        ("rule", Some(rule)),
        ("why", reason),
        ("gets", masked.then(|| "names and layout, with placeholders for the values".to_owned())),
        ("place", place.map(|place| place.name().to_owned())),
        ("kept", (changes && verdict != Verdict::Deny).then(|| kept.to_owned())),
        ("to allow", allow_flag),
    ];
    for (name, value) in rows {
        value.map(|value| writeln!(out, "  {name:<9} {value}")).transpose()?;
    }
    Ok(preview.iter().try_for_each(|line| writeln!(out, "  {line}"))?)
}

fn explain(args: &Args, settings: &Settings) -> anyhow::Result<Explanation> {
    let Args { op, path, to, .. } = args;
    ensure!(!path.is_empty(), "PATH is empty");
    ensure!(
        to.is_none() || matches!(op, Op::Rename | Op::Link | Op::Chmod | Op::Query),
        "`{op}` takes one argument; put a command line, or a path with spaces, in quotes"
    );
    let caller = Caller::new(args.by.as_deref().map(words).transpose()?.unwrap_or_default(), &settings.cwd);
    let command = Caller::new(if *op == Op::Exec { words(path)? } else { Vec::new() }, &settings.cwd);
    let follows = !matches!(op, Op::Delete | Op::Rename | Op::Link);
    let from = ExamplePath::find(&settings.cwd.join(path), follows);
    let beside = || from.path.with_file_name("another name");
    let new = ExamplePath::find(&to.as_ref().map_or_else(beside, |to| settings.cwd.join(to)), false);

    let targets = if *op == Op::Signal { vec![signal_target(path)?] } else { Vec::new() };

    let address = if path.as_bytes().contains(&b'/') { from.path.as_os_str() } else { path };
    let database = to.as_ref().and_then(|name| name.to_str());
    let harms = if *op == Op::Query { harms_of(&path.to_string_lossy()) } else { Vec::new() };
    let subject = from.subject();
    let action = match op {
        Op::Read => Action::Read(subject),
        Op::Create => Action::Create(subject),
        Op::Write => Action::Write { subject, reads: false, appends: args.append },
        Op::Delete => Action::Delete(subject),
        Op::Rename => {
            Action::Rename { from: subject, to: new.subject(), replaces: new.mode.is_some(), exchange: false }
        }
        Op::Link => Action::Link { from: subject, to: new.subject() },
        Op::Chmod => {
            let before = from.mode.map_or(0o644, |mode| mode & 0o7777);
            Action::Chmod { subject, from: before, to: to.as_deref().map_or(Ok(before), octal_mode)? }
        }
        Op::Chown => Action::Chown(subject),
        Op::Exec => Action::Exec { program: &command.exe, argv: &command.argv, cwd: &settings.cwd },
        Op::Listen => Action::Listen { all_interfaces: is_all_interfaces(path)? },
        Op::Connect => Action::Connect { address: address.as_bytes() },
        Op::Query => {
            let actions = harms.iter().map(|(harm, object)| {
                let database = if let Object::Database(name) = object { Some(name.as_str()) } else { database };
                Action::Query { harm: *harm, object, database }
            });
            match actions.max_by_key(|action| decide(settings, action, &caller).verdict) {
                Some(strictest) => strictest,
                None => return Ok(Explanation::of_harmless(path)),
            }
        }
        Op::Signal => Action::Signal(&targets),
    };
    let decision = decide(settings, &action, &caller);
    let is_held = decision.verdict != Verdict::Allow;
    let is_on_files = op.is_on_files();
    let preview = is_held.then(|| settings.lookups.command_preview(&command.argv, &settings.cwd).lines);
    Ok(Explanation {
        op: *op,
        path: if is_on_files { from.path.clone().into() } else { path.into() },
        verdict: decision.verdict,
        place: is_on_files.then_some(decision.place),
        kept: match decision.keep {
            Keep::No => "no",
            Keep::ByLink => "by link",
            Keep::Always => "always",
        },
        absolute: decision.absolute,
        masked: decision.rule == policy::MASKED,
        allow_flag: settings.policy.allow_rule(&action, &decision, None).filter(|_| is_held).map(|rule| rule.flag()),
        preview: preview.unwrap_or_default(),
        rule: decision.rule.into_owned(),
        reason: decision.reason,
    })
}

/// What the text would destroy on any of the servers.
fn harms_of(text: &str) -> Vec<(Harm, Object)> {
    let is_flush = |word: &str| ["flushall", "flushdb"].contains(&word.to_lowercase().as_str());
    if text.split_whitespace().next().is_some_and(is_flush) {
        return vec![(Harm::Flush, Object::Unknown)];
    }
    let dialect = if text.contains('`') { Dialect::MySql } else { Dialect::Postgres };
    let effects = sql::statements(text, dialect).into_iter().flat_map(|statement| statement.effects);
    effects.filter_map(|it| if let Effect::Destroys(harm, object) = it { Some((harm, object)) } else { None }).collect()
}

impl Explanation {
    /// No rule is asked about a statement that destroys nothing.
    fn of_harmless(statement: &OsString) -> Self {
        Self {
            op: Op::Query,
            path: statement.into(),
            verdict: Verdict::Allow,
            rule: "query".into(),
            reason: None,
            place: None,
            kept: "no",
            absolute: false,
            masked: false,
            allow_flag: None,
            preview: Vec::new(),
        }
    }
}

fn decide(settings: &Settings, action: &Action, caller: &Caller) -> Decision {
    loop {
        match settings.policy.decide(action, caller, &*settings.lookups) {
            Ok(decision) => return decision,
            Err(need) => settings.lookups.fetch(&need),
        }
    }
}

/// A path as a call would reach it. What is missing is taken for a file from before the run.
struct ExamplePath {
    path: PathBuf,
    mode: Option<u32>,
    kind: Kind,
    via: Vec<PathBuf>,
}

impl ExamplePath {
    fn find(typed: &Path, follows: bool) -> Self {
        const MOST_SYMLINKS: usize = 40;
        let own_name = |path: &Path| match path.parent().zip(path.file_name()) {
            Some((parent, name)) => real_path(parent).join(name),
            None => real_path(path),
        };
        let (mut path, mut via) = (own_name(typed), Vec::new());
        while let (true, Ok(target)) = (follows && via.len() < MOST_SYMLINKS, fs::read_link(&path)) {
            let next = own_name(&path.with_file_name("").join(target));
            via.push(std::mem::replace(&mut path, next));
        }
        let mode = fs::symlink_metadata(&path).ok().map(|file| file.mode());
        let kind = match mode.map(|mode| mode & libc::S_IFMT) {
            Some(libc::S_IFDIR) => Kind::Folder,
            Some(libc::S_IFLNK) => Kind::Symlink,
            Some(libc::S_IFIFO) => Kind::Fifo,
            Some(libc::S_IFSOCK) => Kind::Socket,
            Some(libc::S_IFCHR) => Kind::CharDevice,
            Some(libc::S_IFBLK) => Kind::BlockDevice,
            None if typed.as_os_str().as_bytes().ends_with(b"/") => Kind::Folder,
            _ => Kind::File,
        };
        Self { path, mode, kind, via }
    }

    fn subject(&self) -> Subject<'_> {
        Subject { path: &self.path, kind: self.kind, origin: Origin::Old, via: &self.via }
    }
}

struct Caller {
    exe: PathBuf,
    argv: Vec<OsString>,
}

impl Caller {
    fn new(argv: Vec<OsString>, cwd: &Path) -> Self {
        let program = argv.first().map_or(Path::new(""), Path::new);
        let folders = match program.as_os_str().as_bytes().contains(&b'/') {
            true => vec![cwd.to_owned()],
            false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        };
        let exe = folders.iter().flat_map(|folder| fs::canonicalize(folder.join(program))).find(|file| file.is_file());
        Self { exe: exe.unwrap_or_default(), argv }
    }
}

impl Actor for Caller {
    fn exe(&self) -> &Path {
        &self.exe
    }

    fn script(&self) -> Option<&Path> {
        None
    }

    fn lineage(&self) -> Box<dyn Iterator<Item = &[OsString]> + '_> {
        Box::new(Some(self.argv.as_slice()).filter(|argv| !argv.is_empty()).into_iter())
    }

    fn find(&self, word: &OsStr) -> Option<ProgramFile> {
        Some(ProgramFile { path: fs::canonicalize(word).ok().filter(|path| path.is_file())?, is_own: false })
    }
}

fn words(line: &OsStr) -> anyhow::Result<Vec<OsString>> {
    let words =
        shlex::bytes::split(line.as_bytes()).with_context(|| format!("a quote is open in `{}`", printable(line)))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

/// A running process by its pid, or an imagined one by its command line.
fn signal_target(text: &OsStr) -> anyhow::Result<SignalTarget> {
    let Some(pid) = text.to_str().and_then(|text| text.parse().ok()) else {
        return Ok(SignalTarget { pid: 0, argv: words(text)?, is_left_running: false });
    };
    let process = tracer::Outsider::find(pid).with_context(|| format!("there is no process {pid}"))?;
    Ok(SignalTarget { pid, argv: process.argv, is_left_running: tracer::is_left_running(pid) })
}

fn octal_mode(text: &OsStr) -> anyhow::Result<u32> {
    let mode = text.to_str().and_then(|text| u32::from_str_radix(text, 8).ok()).filter(|mode| *mode <= 0o7777);
    mode.with_context(|| format!("`{}` is not a mode in octal, such as 755", printable(text)))
}

fn is_all_interfaces(address: &OsStr) -> anyhow::Result<bool> {
    let text = address.to_string_lossy();
    let ip = text.parse::<SocketAddr>().map(|address| address.ip()).or_else(|_| text.parse::<IpAddr>());
    match (ip, &*text) {
        (Ok(ip), _) => Ok(ip.is_unspecified()),
        (_, "all-interfaces" | "*") => Ok(true),
        (_, "local" | "localhost") => Ok(false),
        _ => bail!("`{}` is not an address; write, say, 0.0.0.0:8080 or 127.0.0.1", printable(address)),
    }
}
