//! Refused calls, grouped: one group for a step, or for what one command tried under one rule.

use std::hash::BuildHasher;

use jiff::Timestamp;
use policy::paths::{beneath, is_within};
use policy::{Kind, Op, Place, RuleText, Verdict, escape_pattern};
use record::text::{command_line, printable};
use record::{Answered, Call, Detail, Mode, Start, Text};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;

use crate::lineage::Lineage;
use crate::replay::Event;
use crate::words::{COMMAND_WIDTH, short, some_of, widen};

/// Paths and flags named for one group.
const NAMED: usize = 3;

#[derive(Serialize)]
pub struct Refusal {
    pub seq: u64,
    pub time: Timestamp,
    pub op: Op,
    /// The first few.
    pub paths: Vec<Text>,
    pub path_count: u64,
    /// What holds every path, and the whole of any step that they belong to.
    pub root: Text,
    pub calls: u64,
    pub rule: String,
    pub reason: Option<String>,
    pub answer: Option<Answered>,
    /// For the first few paths or steps.
    pub allow_flags: Vec<String>,
    /// The command that tried; for `exec`, the one that was to be started.
    pub argv: Vec<Text>,
    /// False where observe mode or a dry run let the call pass.
    pub enforced: bool,
    #[serde(skip)]
    pub process: u64,
    #[serde(skip)]
    has_more_flags: bool,
    /// One flag for all of `root`, where that is a fair thing to offer.
    #[serde(skip)]
    root_flag: Option<String>,
    /// `paths` and `root` in words.
    #[serde(skip)]
    named: Vec<String>,
    #[serde(skip)]
    named_root: String,
}

impl Refusal {
    /// `delete ~/a, ~/b`, or `delete 40 paths in ~/data/`.
    pub fn what(&self) -> String {
        let (verb, root) = (verb(self.op), &self.named_root);
        match self.named.as_slice() {
            // A program that gives up at once leaves only its first call on record.
            [first] if self.op == Op::Delete && !self.paths.contains(&self.root) => {
                format!("{verb} {first} and more in {root}")
            }
            _ if self.path_count <= NAMED as u64 || root == "/" || matches!(self.op, Op::Connect | Op::Query) => {
                format!("{verb} {}", some_of(&self.named, self.path_count))
            }
            _ => format!("{verb} {} paths in {root}", self.path_count),
        }
    }

    pub fn why(&self) -> String {
        why(self.reason.as_deref(), &self.rule, self.answer)
    }

    pub fn flags(&self) -> Option<String> {
        if self.has_more_flags && self.root_flag.is_some() {
            return self.root_flag.clone();
        }
        let more = if self.has_more_flags { "  (and more: see `agent-trace log`)" } else { "" };
        (!self.allow_flags.is_empty()).then(|| format!("{}{more}", printable(self.allow_flags.join(" "))))
    }
}

pub struct Refusals<'a> {
    start: &'a Start,
    pub groups: Vec<Refusal>,
    /// By a hash of the command, the rule and the op.
    by_command: FxHashMap<u64, usize>,
    /// By a hash of the command line, the rule and the path, so that the same try again joins its group.
    by_try: FxHashMap<u64, usize>,
    /// Hashes of each group with each of its paths.
    paths: FxHashSet<u64>,
}

impl<'a> Refusals<'a> {
    pub fn new(start: &'a Start) -> Self {
        let (by_command, by_try, paths) = Default::default();
        Self { start, groups: Vec::new(), by_command, by_try, paths }
    }

    pub fn see(&mut self, event: Event, lineage: &Lineage) {
        let Event::Line(record::Entry::Call(call)) = event else { return };
        let enforced = call.verdict != Verdict::Allow;
        if !enforced && (self.start.mode == Mode::Enforce || call.wanted == Verdict::Allow || call.answer.is_some()) {
            return;
        }
        let program = lineage.get(call.process);
        let argv = started_argv(call).unwrap_or(&program.process.argv);
        // Each refused command line is a group of its own.
        let command = FxBuildHasher.hash_one((program.command, &call.rule, call.op, started_argv(call), enforced));
        let index = match self.by_command.get(&command) {
            Some(&index) => index,
            None => {
                let this_try = FxBuildHasher.hash_one((argv, &call.rule, call.op, &call.path, enforced));
                let index = *self.by_try.entry(this_try).or_insert(self.groups.len());
                self.by_command.insert(command, index);
                index
            }
        };
        if index == self.groups.len() {
            self.groups.push(empty_group(call, argv, enforced));
        }
        let group = &mut self.groups[index];
        group.calls += 1;
        // A refused command is tried again in each folder on `PATH`.
        let path = started_argv(call).is_none().then_some(&call.path);
        if self.paths.insert(FxBuildHasher.hash_one((index, path, call.statement()))) {
            group.path_count += 1;
            if group.paths.len() < NAMED {
                group.paths.push(call.path.clone());
                group.named.push(call_object(call, self.start));
            }
            if widen(&mut group.root, step_root(call).unwrap_or(&call.path)) {
                group.named_root = folder_name(&group.root, self.start);
                group.root_flag = root_flag(call, &group.root, self.start);
            }
        }
        if let Some(flag) = call.allow_flag.as_ref().filter(|flag| !group.allow_flags.contains(flag)) {
            if group.allow_flags.len() < NAMED {
                group.allow_flags.push(flag.clone());
            } else {
                group.has_more_flags = true;
            }
        }
    }
}

fn empty_group(call: &Call, argv: &[Text], enforced: bool) -> Refusal {
    Refusal {
        seq: call.seq,
        time: call.time,
        op: call.op,
        paths: Vec::new(),
        path_count: 0,
        root: Text::default(),
        calls: 0,
        rule: call.rule.to_string(),
        reason: call.reason.clone(),
        answer: call.answer,
        allow_flags: Vec::new(),
        argv: argv.to_vec(),
        enforced,
        process: call.process,
        has_more_flags: false,
        root_flag: None,
        named: Vec::new(),
        named_root: String::new(),
    }
}

/// The command line that an `exec` starts.
pub fn started_argv(call: &Call) -> Option<&[Text]> {
    match &call.detail {
        Some(Detail::Argv(argv)) => Some(argv),
        _ => None,
    }
}

pub fn verb(op: Op) -> &'static str {
    match op {
        Op::Exec => "run",
        Op::Listen => "listen on",
        Op::Connect => "connect to",
        Op::Query => "send",
        op => op.name(),
    }
}

/// The folder that bounds the step of which `call` is a part.
pub fn step_root(call: &Call) -> Option<&Text> {
    call.root.as_ref().filter(|_| call.op.changes_files())
}

/// The flag that allows calls like this one anywhere under `root`. Never for secrets, or for all of home.
fn root_flag(call: &Call, root: &Text, start: &Start) -> Option<String> {
    let is_for_this_op = call.allow_flag.as_ref()?.starts_with(&format!("--allow '{}:", call.op));
    let is_narrow = !is_within(start.home.as_path(), root.as_path());
    let pattern = match beneath(root.as_path(), start.home.as_path()) {
        Some(rest) => format!("~/{}", escape_pattern(rest)),
        None => escape_pattern(root.as_bytes()),
    };
    (is_for_this_op && is_narrow && call.op.changes_files() && call.place != Some(Place::Secret))
        .then(|| RuleText { ops: vec![call.op], patterns: vec![pattern] }.flag())
}

fn folder_name(folder: &Text, start: &Start) -> String {
    format!("{}/", short(folder, start).trim_end_matches('/'))
}

/// What one call aims at.
pub fn call_object(call: &Call, start: &Start) -> String {
    let is_folder = call.before.as_ref().is_some_and(|before| before.kind == Kind::Folder);
    let path = short(&call.path, start) + if is_folder { "/" } else { "" };
    if let Some(statement) = call.statement() {
        return statement;
    }
    match (&call.detail, &call.to) {
        (Some(Detail::Argv(argv)), _) => command_line(argv, COMMAND_WIDTH),
        (Some(Detail::Signal(name)), _) => format!("{path} with {name}"),
        (Some(Detail::Mode(mode)), _) => format!("{path} to {mode:o}"),
        (_, Some(to)) => format!("{path} to {}", short(to, start)),
        _ => path,
    }
}

pub fn why(reason: Option<&str>, rule: &str, answer: Option<Answered>) -> String {
    let answer = match answer {
        Some(Answered::No) => "; you said no",
        Some(Answered::TimedOut) => "; the question timed out",
        Some(Answered::Nobody) => "; nobody was there to ask",
        Some(Answered::Abandoned) => "; the question was abandoned",
        _ => "",
    };
    printable(match reason {
        Some(reason) => format!("{reason} (rule {rule}{answer})"),
        None => format!("rule {rule}{answer}"),
    })
}

/// The line shown at the moment of a refusal. `argv` is the caller's.
pub fn refusal_line(call: &Call, argv: &[Text], start: &Start) -> String {
    let refused = if call.verdict == Verdict::Allow { "would refuse" } else { "refused" };
    let by = if call.op == Op::Exec { String::new() } else { format!(" for `{}`", command_line(argv, 60)) };
    let why = why(call.reason.as_deref(), &call.rule, call.answer);
    let flag = call.allow_flag.as_ref().map(|flag| format!("; to allow: {}", printable(flag))).unwrap_or_default();
    let step = step_root(call).filter(|root| **root != call.path);
    let more = step.map(|root| format!(" and more in {}", folder_name(root, start))).unwrap_or_default();
    format!("agent-trace {refused} to {} {}{more}{by}: {why}{flag}", verb(call.op), call_object(call, start))
}
