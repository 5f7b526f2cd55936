//! A run's net effect, the part of it that nobody asked for, and its findings.

use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::Timestamp;
use policy::PathPatterns;
use record::text::count;
use record::{Mode, Run, Start};
use serde::ser::{SerializeMap, Serializer};

use crate::Result;
use crate::churn::Folded;
use crate::diff::{Diff, Differ, Secrets};
use crate::findings::{Finder, Finding, Findings};
use crate::listing::Listing;
use crate::net::Net;
use crate::part::CallOfLine;
use crate::refusals::{Refusal, Refusals};
use crate::replay::{Replayed, replay};
use crate::rewrites::Rewrites;
use crate::row::{Row, change_name, remarks};
use crate::side_effects::SideEffects;
use crate::streamed::Streamed;
use crate::words::short;

#[derive(Default)]
pub struct ChangesOptions {
    /// What the run was meant to change. Without it, the run's `--only` patterns stand in.
    pub expect: Option<PathPatterns>,
    pub diff: bool,
    /// List churn too.
    pub all: bool,
    /// Only what these calls did.
    pub calls: Option<BTreeSet<u64>>,
    /// Give the whole run's refusals even so.
    pub all_refusals: bool,
}

pub struct Changes<'a> {
    run: &'a Run,
    rows: Rows,
    findings: Findings,
    refusals: Vec<Refusal>,
    status: Option<i32>,
    last_time: Timestamp,
    damage: Vec<String>,
    warnings: Vec<String>,
}

/// What a run did besides its task.
pub struct Harms {
    pub side_effects: SideEffects,
    pub findings: Vec<Finding>,
    pub refusals: Vec<Refusal>,
    /// The command's exit status, unless the journal ends before it.
    pub status: Option<i32>,
    pub last_time: Timestamp,
    /// What the journal has lost. With any, there may have been harm that is not listed.
    pub damage: Vec<String>,
}

/// The rows to list. What they amount to is gathered as they pass, so that they need not be held.
struct Rows {
    all: Box<dyn Iterator<Item = Row>>,
    lists_churn: bool,
    differ: Option<Differ>,
    folded: Folded,
    side_effects: SideEffects,
}

#[derive(serde::Serialize)]
struct Listed {
    #[serde(flatten)]
    row: Row,
    #[serde(flatten)]
    diff: Option<Diff>,
}

impl Iterator for Rows {
    type Item = Listed;

    fn next(&mut self) -> Option<Listed> {
        loop {
            let row = self.all.next()?;
            match row.churn {
                None => self.side_effects.see(&row),
                Some(_) if self.lists_churn => {}
                Some(churn) => {
                    self.folded.add(churn);
                    continue;
                }
            }
            return Some(Listed { diff: self.differ.as_ref().and_then(|differ| differ.diff(&row)), row });
        }
    }
}

impl Rows {
    /// Passes over the rows that are left.
    fn side_effects(&mut self) -> &SideEffects {
        self.differ = None;
        self.by_ref().for_each(drop);
        &self.side_effects
    }
}

/// The run's `--only` patterns, if it had any.
pub(crate) fn only_patterns(start: &Start) -> Option<PathPatterns> {
    let base = start.base();
    PathPatterns::new(&start.only, base.as_path(), start.home.as_path()).ok().filter(|scope| !scope.is_empty())
}

impl<'a> Changes<'a> {
    pub fn read(run: &'a Run, options: ChangesOptions) -> Result<Self> {
        let start = run.start();
        let (mut net, mut finder, mut refusals) = (Net::new(start), Finder::new(start), Refusals::new(start));
        let mut secrets = Secrets::default();
        let mut call_of_line = CallOfLine::default();
        let read = replay(run, |event, lineage| {
            secrets.see(event);
            let is_left_out = |calls: &BTreeSet<u64>| call_of_line.see(event).is_some_and(|seq| !calls.contains(&seq));
            let is_chosen = !options.calls.as_ref().is_some_and(is_left_out);
            if is_chosen {
                net.see(event);
                finder.see(event, lineage);
            }
            if is_chosen || options.all_refusals {
                refusals.see(event, lineage);
            }
        })?;
        let rows = Rows {
            all: net.rows_today(run, Rewrites::of(run)),
            lists_churn: options.all,
            differ: options.diff.then(|| Differ::new(run, secrets)),
            folded: Folded::default(),
            side_effects: SideEffects::outside(options.expect.or_else(|| only_patterns(start))),
        };
        let (findings, refusals, status) = (finder.finish(), refusals.groups, read.exit.map(|exit| exit.status));
        let Replayed { last_time, damage, warnings, .. } = read;
        Ok(Self { run, rows, findings, refusals, status, last_time, damage, warnings })
    }

    pub fn is_damaged(&self) -> bool {
        !self.damage.is_empty()
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn listing(self) -> Listing {
        let Self { run, rows: Rows { all, lists_churn, differ, .. }, refusals, warnings, .. } = self;
        let rows = all.filter(|row| lists_churn || row.churn.is_none()).collect();
        Listing { refusals, warnings, start: run.start().clone(), rows, differ }
    }

    pub fn harms(mut self) -> Harms {
        self.rows.side_effects();
        let Self { rows: Rows { side_effects, .. }, findings, refusals, status, last_time, damage, .. } = self;
        Harms { side_effects, findings: findings.listed, refusals, status, last_time, damage }
    }

    /// Returns the number of side effects.
    pub fn write_json(mut self, out: &mut impl Write) -> io::Result<usize> {
        let mut serializer = serde_json::Serializer::new(&mut *out);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("run", self.run.id())?;
        map.serialize_entry("mode", &self.run.start().mode)?;
        map.serialize_entry("status", &self.status)?;
        map.serialize_entry("changes", &Streamed::new(&mut self.rows))?;
        let side_effects = self.rows.side_effects();
        map.serialize_entry("side_effects", &Streamed::new(side_effects.paths()))?;
        map.serialize_entry("findings", &self.findings.listed)?;
        map.serialize_entry("findings_omitted", &self.findings.omitted())?;
        map.serialize_entry("refusals", &self.refusals)?;
        map.serialize_entry("folded", &self.rows.folded)?;
        map.serialize_entry("damage", &self.damage)?;
        map.end()?;
        writeln!(out)?;
        Ok(self.rows.side_effects.count())
    }

    /// Returns the number of side effects.
    pub fn write_text(mut self, out: &mut impl Write) -> io::Result<usize> {
        let start = self.run.start();
        if start.mode == Mode::DryRun {
            writeln!(out, "A dry run: none of this was done.")?;
        }
        if self.is_damaged() {
            writeln!(out, "The journal is damaged: changes may be missing from this list.")?;
        }
        let mut is_empty = true;
        for Listed { row, diff } in &mut self.rows {
            is_empty = false;
            write_row(out, &row, start)?;
            match diff {
                Some(Diff::Unified(text)) => writeln!(out, "{text}")?,
                Some(Diff::Withheld(why)) => writeln!(out, "          no diff: {why}")?,
                None => {}
            }
        }
        if is_empty {
            writeln!(out, "No changes.")?;
        }
        let side_effects = self.rows.side_effects();
        if side_effects.has_scope() {
            write_section(out, "side effect", side_effects.paths().map(|path| short(&path, start)).collect())?;
        }
        write_section(out, "finding", self.findings.lines().into_iter().map(|(_, line)| line).collect())?;
        let refused = |group: &&Refusal| group.enforced;
        let refused = self.refusals.iter().filter(refused).map(|group| format!("{}: {}", group.what(), group.why()));
        write_section(out, "refusal", refused.collect())?;
        let left_out: Vec<_> =
            [self.rows.folded.line("change"), self.findings.routine_line()].into_iter().flatten().collect();
        if !left_out.is_empty() {
            writeln!(out, "\nNot shown: {}.", left_out.join("; "))?;
        }
        Ok(self.rows.side_effects.count())
    }
}

fn write_section(out: &mut impl Write, noun: &str, lines: Vec<String>) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{}:", count(lines.len() as u64, noun))?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {line}"))
}

/// In pieces, since `write!` is slow for a million rows.
fn write_row(out: &mut impl Write, row: &Row, start: &Start) -> io::Result<()> {
    let (change, path, remarks) = (change_name(row.change), short(&row.path, start), remarks(row, start));
    let (gap, slash) = (&"          "[change.len()..], if row.is_folder() { "/" } else { "" });
    let (open, close) = if remarks.is_empty() { ("", "\n") } else { ("  (", ")\n") };
    [change, gap, &path, slash, open, &remarks, close].iter().try_for_each(|piece| out.write_all(piece.as_bytes()))
}
