//! Refused calls, grouped: one group for a step, or for what one command tried under one rule.

use std::hash::BuildHasher;

use jiff::Timestamp;
use policy::{Kind, Op, Verdict};
use record::text::{command_line, printable};
use record::{Answered, Call, Detail, Mode, Start, Text};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;

use crate::lineage::Lineage;
use crate::replay::Event;
use crate::words::{COMMAND_WIDTH, short, some_of};

/// Paths and flags named for one group.
const NAMED: usize = 3;

#[derive(Serialize)]
pub struct Refusal {
    pub seq: u64,
    pub time: Timestamp,
    pub op: Op,
    /// The first few; for a step, its root.
    pub paths: Vec<Text>,
    /// Distinct paths, or steps, in all.
    pub targets: u64,
    pub calls: u64,
    pub rule: String,
    pub reason: Option<String>,
    pub answer: Option<Answered>,
    /// For the first few targets.
    pub allow_flags: Vec<String>,
    /// The command that tried; for `exec`, the one that was to be started.
    pub argv: Vec<Text>,
    /// False where observe mode or a dry run let the call pass.
    pub enforced: bool,
    #[serde(skip)]
    pub process: u64,
    #[serde(skip)]
    has_more_flags: bool,
    /// The targets that `paths` names, in words.
    #[serde(skip)]
    named: Vec<String>,
}

impl Refusal {
    /// `delete ~/a, ~/b and 3 more`.
    pub fn what(&self) -> String {
        format!("{} {}", verb(self.op), some_of(&self.named, self.targets))
    }

    pub fn why(&self) -> String {
        why(self.reason.as_deref(), &self.rule, self.answer)
    }

    pub fn flags(&self) -> Option<String> {
        let more = if self.has_more_flags { "  (and more: see `agent-trace log`)" } else { "" };
        (!self.allow_flags.is_empty()).then(|| format!("{}{more}", printable(self.allow_flags.join(" "))))
    }
}

pub struct Refusals<'a> {
    start: &'a Start,
    pub groups: Vec<Refusal>,
    /// By a hash of the command, the rule and the op.
    by_command: FxHashMap<u64, usize>,
    /// By a hash of the command line, the rule and the target, so that the same try again joins its group.
    by_try: FxHashMap<u64, usize>,
    targets: FxHashSet<u64>,
}

impl<'a> Refusals<'a> {
    pub fn new(start: &'a Start) -> Self {
        let (by_command, by_try, targets) = Default::default();
        Self { start, groups: Vec::new(), by_command, by_try, targets }
    }

    pub fn see(&mut self, event: Event, lineage: &Lineage) {
        let Event::Line(record::Entry::Call(call)) = event else { return };
        let enforced = call.verdict != Verdict::Allow;
        if !enforced && (self.start.mode == Mode::Enforce || call.wanted == Verdict::Allow || call.answer.is_some()) {
            return;
        }
        let program = lineage.get(call.process);
        let argv = started_argv(call).unwrap_or(&program.process.argv);
        // A step is one group whatever its calls do, and each refused command line is one.
        let op = call.root.is_none().then_some(call.op);
        let target = call.root.as_ref().unwrap_or(&call.path);
        let command = FxBuildHasher.hash_one((program.command, &call.rule, op, started_argv(call), enforced));
        let index = match self.by_command.get(&command) {
            Some(&index) => index,
            None => {
                let this_try = FxBuildHasher.hash_one((argv, &call.rule, op, target, enforced));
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
        if self.targets.insert(FxBuildHasher.hash_one((index, target))) {
            group.targets += 1;
            if group.paths.len() < NAMED {
                group.paths.push(target.clone());
                group.named.push(object(call, self.start));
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
        targets: 0,
        calls: 0,
        rule: call.rule.to_string(),
        reason: call.reason.clone(),
        answer: call.answer,
        allow_flags: Vec::new(),
        argv: argv.to_vec(),
        enforced,
        process: call.process,
        has_more_flags: false,
        named: Vec::new(),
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
        op => op.name(),
    }
}

/// What a call, or the step that it belongs to, aims at.
fn object(call: &Call, start: &Start) -> String {
    match call.root.as_ref().filter(|root| **root != call.path && started_argv(call).is_none()) {
        Some(root) => format!("{}/", short(root, start)),
        None => call_object(call, start),
    }
}

/// What one call aims at.
pub fn call_object(call: &Call, start: &Start) -> String {
    let is_folder = call.before.as_ref().is_some_and(|before| before.kind == Kind::Folder);
    let path = format!("{}{}", short(&call.path, start), if is_folder { "/" } else { "" });
    match (&call.detail, &call.to) {
        (Some(Detail::Argv(argv)), _) => command_line(argv, COMMAND_WIDTH),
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
    format!("agent-trace {refused} to {} {}{by}: {why}{flag}", verb(call.op), object(call, start))
}
