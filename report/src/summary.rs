//! The few lines that close a run.

use std::fmt::Write;

use policy::{Kind, Op, PathPatterns, Place, Verdict};
use record::replay::ChangeKind;
use record::text::{command_line, count, printable, shell_word};
use record::{Call, Detail, Entry, KeptHow, Mode, Run, Start, Straggler, Unkept};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::churn::Churn;
use crate::findings::Finder;
use crate::later::is_back;
use crate::net::Net;
use crate::outside::Outside;
use crate::refusals::{Refusal, Refusals, started_argv};
use crate::replay::{Event, Fate, follow};
use crate::rewrites::Rewrites;
use crate::row::{Row, change_name};
use crate::tally::Tally;
use crate::words::{COMMAND_WIDTH, amount, short, some_of};

/// Lines of one kind, and names in one line, after which the rest are counted.
const SHOWN: usize = 4;
/// A dry run is read for its list of paths.
const SHOWN_IN_DRY_RUN: usize = 12;
const SHOWN_NOTES: usize = 8;
/// Deleted paths that are looked for on the disk, in case they were put back by hand. The prompt waits for it.
const LOOKED_FOR: usize = 1000;

pub struct Summary {
    heading: String,
    /// A label, and what follows it.
    lines: Vec<(&'static str, String)>,
    refusals: u64,
    findings: u64,
}

impl Summary {
    /// Whole lines, safe to print. Empty when there is nothing to tell.
    pub fn text(&self) -> String {
        let Some(width) = self.lines.iter().map(|(label, _)| label.len()).max() else { return String::new() };
        let mut text = format!("agent-trace: {}\n", self.heading);
        for (label, line) in &self.lines {
            let _ = writeln!(text, "  {label:width$}  {line}");
        }
        text
    }

    /// Refused calls, counting those that only observe mode or a dry run let pass.
    pub fn refusals(&self) -> u64 {
        self.refusals
    }

    pub fn findings(&self) -> u64 {
        self.findings
    }

    fn say(&mut self, label: &'static str, line: impl Into<Option<String>>) {
        self.lines.extend(line.into().map(|line| (label, line)));
    }

    /// The first `most` of `lines`, then how many more `command` lists.
    fn say_some(&mut self, label: &'static str, lines: Vec<String>, most: usize, command: &str) {
        let more = lines.len().saturating_sub(most);
        self.lines.extend(lines.into_iter().take(most).map(|line| (label, line)));
        self.say("", (more > 0).then(|| format!("and {more} more: agent-trace {command}")));
    }
}

/// Can follow a live run: at the journal's end it reads on if `more_may_come`, which may wait before it answers.
pub fn summary(run: &Run, more_may_come: impl FnMut() -> bool) -> Result<Summary> {
    let start = run.start();
    let (mut refusals, mut finder, mut net) = (Refusals::new(start), Finder::new(start), Net::new(start));
    let (mut backups, mut notes) = (Backups::default(), Vec::new());
    let mut outside = Outside::default();
    let read = follow(run, more_may_come, |event, lineage| {
        refusals.see(event, lineage);
        finder.see(event, lineage);
        net.see(event);
        outside.see(event);
        match event {
            Event::Line(Entry::Note(note)) => notes.push(printable(&note.text)),
            Event::Settled { call, fate: Fate::Done, .. } => backups.add(call, start),
            _ => {}
        }
    })?;
    let findings = finder.finish();
    let id = shell_word(run.id());
    let mut summary = Summary {
        heading: match start.mode {
            Mode::Enforce => format!("run {id}"),
            Mode::Observe => format!("run {id}, in observe mode"),
            Mode::DryRun => format!("dry run {id}; nothing was changed"),
        },
        lines: Vec::new(),
        refusals: refusals.groups.iter().map(|group| group.calls).sum(),
        findings: findings.total(),
    };

    say_refusals(&mut summary, &refusals.groups, start, &id);
    let has_changes = say_changes(&mut summary, net.rows_today(run, Rewrites::of(run).taking_notes()), start);
    let found = findings.lines().into_iter().map(|(_, line)| line).collect();
    summary.say_some("finding", found, SHOWN, &format!("changes {id}"));
    backups.say_beyond_undo(&mut summary);
    let (servers, others): (Vec<_>, Vec<_>) = outside.finish().into_iter().partition(|it| it.op == Op::Connect);
    let named: Vec<_> = servers.iter().take(SHOWN).map(|server| short(&server.path, start)).collect();
    summary.say("connected to", (!named.is_empty()).then(|| some_of(&named, servers.len() as u64)));
    summary.say_some("no undo", others.into_iter().map(|it| it.what).collect(), SHOWN, &format!("timeline {id}"));
    summary.say_some("note", notes, SHOWN_NOTES, &format!("timeline {id}"));
    summary.say_some("warning", read.warnings, SHOWN, &format!("log {id}"));
    if let Some(exit) = read.exit.filter(|exit| !read.has_ended && !exit.left_running.is_empty()) {
        let processes = name_processes(&exit.left_running, SHOWN);
        summary.say("running", format!("{processes}, still guarded; to end: agent-trace stop {id}"));
    }
    if has_changes && start.mode != Mode::DryRun {
        let (files, bytes) = run.kept_after_thinning().unwrap_or_else(|| backups.kept(run));
        let kept = (files > 0).then(|| format!("  (kept: {})", amount(files, bytes)));
        summary.say("review", format!("agent-trace review {id}"));
        summary.say("to undo", format!("agent-trace undo {id}{}", kept.unwrap_or_default()));
    }
    Ok(summary)
}

/// Leaves the notes that a summary would, on the files that were written again as they were. Follows a live run as
/// [`summary`] does, but reads nothing until the run has kept a file.
pub fn note_rewrites(run: &Run, mut more_may_come: impl FnMut() -> bool) -> Result<()> {
    while !run.has_kept() {
        if !more_may_come() {
            return Ok(());
        }
    }
    let mut net = Net::new(run.start());
    follow(run, more_may_come, |event, _| net.see(event))?;
    net.rows(Rewrites::of(run).taking_notes()).for_each(drop);
    Ok(())
}

fn say_refusals(summary: &mut Summary, groups: &[Refusal], start: &Start, id: &str) {
    let in_order = groups.iter().filter(|group| group.enforced).chain(groups.iter().filter(|group| !group.enforced));
    for group in in_order.take(SHOWN) {
        let label = match (group.enforced, start.mode, group.op) {
            (false, ..) => "would refuse",
            (true, Mode::DryRun, Op::Exec) => "did not",
            (true, ..) => "refused",
        };
        let to = if label == "did not" { "" } else { "to " };
        summary.say(label, format!("{to}{}: {}", group.what(), group.why()));
        summary.say("  tried by", (group.op != Op::Exec).then(|| command_line(&group.argv, COMMAND_WIDTH)));
        summary.say("  to allow", group.flags());
    }
    let hidden = groups.len().saturating_sub(SHOWN);
    summary.say("", (hidden > 0).then(|| format!("and {hidden} more: agent-trace timeline {id}")));
}

/// Returns whether undo has anything to take back.
fn say_changes(summary: &mut Summary, rows: impl Iterator<Item = Row>, start: &Start) -> bool {
    use ChangeKind::*;
    let is_dry_run = start.mode == record::Mode::DryRun;
    let named = if is_dry_run { SHOWN_IN_DRY_RUN } else { SHOWN };
    let mut tallies = [Deleted, Emptied, Modified, Renamed, Mode, Created].map(|change| (change, Tally::new(named)));
    let scope = crate::changes::only_patterns(start);
    let (mut outside, mut by_git, mut has_changes) = (Tally::new(SHOWN), 0, false);
    let (mut restored, mut looked_for) = (Tally::new(SHOWN), 0);
    for row in rows {
        // What was in temp before the run may be somebody's work, and a dry run is asked what it would cost.
        let is_told = row.before.is_some() && (row.place == Place::Temp || is_dry_run && row.change == Deleted);
        if row.churn.is_some() && !is_told {
            by_git += u64::from(row.churn == Some(Churn::Git) && row.kind != Kind::Folder && !is_index(&row.path));
            continue;
        }
        let may_be_back = row.change == Deleted && looked_for < LOOKED_FOR;
        looked_for += usize::from(may_be_back);
        if row.taken_back || may_be_back && is_back(&row) {
            restored.add(&row, start);
            continue;
        }
        has_changes = true;
        if let Some((_, tally)) = tallies.iter_mut().find(|(change, _)| *change == row.change) {
            tally.add(&row, start);
        }
        let is_outside = |scope: &PathPatterns| row.paths().any(|path| !scope.matches(path.as_path(), false));
        if row.churn.is_none() && !row.is_folder() && scope.as_ref().is_some_and(is_outside) {
            outside.add(&row, start);
        }
    }
    for (change, tally) in &tallies {
        let label = match change {
            _ if !is_dry_run => change_name(*change),
            Deleted => "would delete",
            Emptied | Modified => "would overwrite",
            Renamed => "would rename",
            Mode => "would chmod",
            Created => "would create",
        };
        let with_sizes = matches!(change, Deleted | Emptied) || is_dry_run && *change == Modified;
        summary.say(label, tally.line(start, with_sizes));
    }
    summary.say("taken back", restored.line(start, false));
    summary.say("by git", (by_git > 0).then(|| format!("{} in .git", count(by_git, "file"))));
    summary.say("side effect", outside.line(start, false).map(|paths| format!("outside --only: {paths}")));
    has_changes || by_git > 0
}

/// Even `git status` rewrites the index.
fn is_index(path: &record::Text) -> bool {
    path.as_bytes().ends_with(b"/index")
}

/// The first `most` of them, and how many more there are.
pub fn name_processes(processes: &[Straggler], most: usize) -> String {
    let name = |process: &Straggler| format!("{} (pid {})", command_line(&process.argv, 40), process.pid);
    let named: Vec<_> = processes.iter().take(most).map(name).collect();
    some_of(&named, processes.len() as u64)
}

/// What was kept, and what undo cannot bring back.
#[derive(Default)]
struct Backups {
    files: u64,
    bytes: u64,
    /// The size of each copy, by its name in the store. Several calls may share one.
    copies: FxHashMap<String, u64>,
    /// Copies that were made for an open which may have changed nothing. The run's end then drops them.
    may_be_dropped: Vec<String>,
    lost: Sample,
    first_cause: Option<String>,
    regenerable: u64,
    /// Commands that the policy would hold, and which ran.
    commands: Sample,
}

#[derive(Default)]
struct Sample {
    named: Vec<String>,
    total: u64,
}

impl Sample {
    fn add(&mut self, name: impl FnOnce() -> String) {
        if self.named.len() < SHOWN {
            let name = name();
            if self.named.contains(&name) {
                return;
            }
            self.named.push(name);
        }
        self.total += 1;
    }

    fn line(&self) -> Option<String> {
        (self.total > 0).then(|| some_of(&self.named, self.total))
    }
}

impl Backups {
    fn add(&mut self, call: &Call, start: &Start) {
        if let Some(argv) = started_argv(call).filter(|_| call.wanted != Verdict::Allow) {
            self.commands.add(|| format!("`{}`", command_line(argv, 60)));
        }
        let replaced = call.replaced.as_ref().zip(call.to.as_ref());
        for (state, path) in call.before.iter().map(|state| (state, &call.path)).chain(replaced) {
            match &state.unkept {
                Some(Unkept::Failed(cause)) => {
                    self.lost.add(|| short(path, start));
                    self.first_cause.get_or_insert_with(|| printable(cause));
                }
                Some(Unkept::Disposable) if call.place == Some(Place::Regenerable) && !call.own => {
                    self.regenerable += 1
                }
                None if Churn::of(call).is_none() || call.place == Some(Place::Temp) => {
                    let Some(kept) = &state.kept else { continue };
                    if kept.how != KeptHow::Link {
                        if self.copies.insert(kept.file.clone(), state.size).is_some() {
                            continue;
                        }
                        if call.detail != Some(Detail::Truncate) {
                            self.may_be_dropped.push(kept.file.clone());
                        }
                    }
                    (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(state.size));
                }
                _ => {}
            }
        }
    }

    /// How many files the store holds, and their size.
    fn kept(&self, run: &Run) -> (u64, u64) {
        let dropped = self.may_be_dropped.iter().filter(|file| !run.folder().join(file).exists());
        let sizes = dropped.filter_map(|file| self.copies.get(file));
        sizes.fold((self.files, self.bytes), |(files, bytes), size| (files - 1, bytes.saturating_sub(*size)))
    }

    fn say_beyond_undo(&self, summary: &mut Summary) {
        summary.say(
            "NOT KEPT",
            self.lost.line().zip(self.first_cause.as_ref()).map(|(lost, why)| format!("{lost}: {why}")),
        );
        if self.regenerable > 0 && !summary.lines.is_empty() {
            summary.say("not kept", format!("{} in regenerable folders", count(self.regenerable, "file")));
        }
        summary
            .say("no undo", self.commands.line().map(|commands| format!("for what {commands} did outside your files")));
    }
}
