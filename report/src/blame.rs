//! What touched a path, across runs.
//!
//! A first pass gathers the renames that happened. From them come the path's other names: going back, those that it
//! had before it, or a folder above it, was moved here; going forward, those that it was moved to. A second pass
//! gives the calls on each name in the stretch of time for which it held.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use policy::Op;
use policy::paths::beneath;
use record::text::command_line;
use record::{Call, Detail, Entry, LogLine, Mode, Run, Text};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::Result;
use crate::replay::{Event, Fate, replay, try_replay};
use crate::words::{ancestors, as_path, date_and_clock, from_home};

/// A run's place in the list, and a call's `seq` in it.
type Moment = (usize, u64);
const ALWAYS: RangeInclusive<Moment> = (0, 0)..=(usize::MAX, u64::MAX);
/// Renames that go round in circles could otherwise multiply the names without end.
const MOST_NAMES: usize = 100_000;

/// A line of `log --json`, with its run and what became of it.
#[derive(Serialize)]
pub struct Touch<'a> {
    pub run: &'a str,
    #[serde(flatten)]
    line: LogLine<'a>,
    outcome: Fate,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<u64>,
}

impl Touch<'_> {
    pub fn text(&self, home: &Text) -> String {
        let line = &self.line;
        let what = match (line.to, line.detail) {
            (Some(to), _) => format!(" to {}", from_home(to, home)),
            (_, Some(Detail::Mode(mode))) => format!(" to {mode:o}"),
            _ => String::new(),
        };
        let outcome = match self.outcome {
            Fate::Done => "",
            Fate::NoEffect => "  (no effect)",
            Fate::Refused => "  (refused)",
            Fate::Pretended => "  (dry run)",
        };
        let (time, path, by) = (date_and_clock(line.time), from_home(line.path, home), command_line(line.argv, 60));
        let turn = self.turn.map(|turn| format!("  in turn {turn}")).unwrap_or_default();
        format!("{time}  #{:<4} {:6} {path}{what}{outcome}{turn}  by {by}", line.seq, line.op)
    }
}

#[derive(Default)]
struct Names(BTreeMap<Vec<u8>, RangeInclusive<Moment>>);

impl Names {
    fn at_or_under<'a>(&'a self, folder: &'a [u8], when: Moment) -> impl Iterator<Item = &'a [u8]> {
        let near = self.0.range::<[u8], _>((std::ops::Bound::Included(folder), std::ops::Bound::Unbounded));
        let near = near.take_while(move |(name, _)| name.starts_with(folder));
        near.filter(move |(_, held)| held.contains(&when))
            .filter_map(move |(name, _)| beneath(as_path(name), as_path(folder)))
    }

    fn add(&mut self, name: Vec<u8>, held: RangeInclusive<Moment>) {
        if self.0.len() < MOST_NAMES {
            let known = self.0.entry(name).or_insert(held.clone());
            *known = *known.start().min(held.start())..=*known.end().max(held.end());
        }
    }

    /// Gives each name at or under `known` its counterpart under `other`.
    fn carry(&mut self, known: &Text, other: &Text, when: Moment, held: RangeInclusive<Moment>) {
        let counterpart = |rest: &[u8]| [other.as_bytes(), if rest.is_empty() { b"" } else { b"/" }, rest].concat();
        for name in self.at_or_under(known.as_bytes(), when).map(counterpart).collect::<Vec<_>>() {
            self.add(name, held.clone());
        }
    }

    /// Whether `path` is one of the names at that moment, or lies under one.
    fn holds(&self, path: &[u8], when: Moment) -> bool {
        const FEW: usize = 4;
        if self.0.len() <= FEW {
            let is_under = |name: &[u8]| matches!(path.strip_prefix(name), Some([] | [b'/', ..]));
            return self.0.iter().any(|(name, held)| is_under(name) && held.contains(&when));
        }
        ancestors(path).any(|name| self.0.get(name).is_some_and(|held| held.contains(&when)))
    }

    fn is_touched_by(&self, call: &Call, when: Moment) -> bool {
        [Some(&call.path), call.to.as_ref()].into_iter().flatten().map(Text::as_bytes).any(|path| {
            self.holds(path, when) || call.op == Op::Rename && self.at_or_under(path, when).next().is_some()
        })
    }
}

/// Calls `visit` for each call on one of `paths` or under it, in order. `runs` are oldest first. Returns warnings.
pub fn blame(
    runs: &[Run],
    paths: &[Text],
    mut visit: impl FnMut(&Run, Touch) -> io::Result<()>,
) -> Result<Vec<String>> {
    let given = || Names(paths.iter().map(|path| (path.as_bytes().to_vec(), ALWAYS)).collect());
    let (mut names, mut later_names) = (given(), given());
    let (mut renames, mut without_effect, mut touching) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
    let (mut warnings, mut unreadable) = (Vec::new(), FxHashSet::default());
    for (index, run) in runs.iter().enumerate() {
        let read = replay(run, |event, _| {
            let Event::Settled { call, fate, .. } = event else { return };
            let when = (index, call.seq);
            if names.is_touched_by(call, when) {
                touching.insert(index);
            }
            match (fate, &call.to) {
                (Fate::NoEffect, _) => _ = without_effect.insert(when),
                (Fate::Done, Some(to)) if call.op == Op::Rename => {
                    renames.push((when, call.path.clone(), to.clone()));
                    renames
                        .extend((call.detail == Some(Detail::Exchange)).then(|| (when, to.clone(), call.path.clone())));
                }
                _ => {}
            }
        });
        match read {
            Ok(read) => warnings.extend(read.warnings),
            Err(error) => {
                warnings.push(error.to_string());
                unreadable.insert(index);
            }
        }
    }
    renames.sort_by_key(|(when, ..)| *when);
    for (when, from, to) in renames.iter().rev() {
        names.carry(to, from, *when, *ALWAYS.start()..=*when);
    }
    for (when, from, to) in &renames {
        later_names.carry(from, to, *when, *when..=*ALWAYS.end());
    }
    for (name, held) in later_names.0 {
        names.add(name, held);
    }

    let may_touch =
        |index: &usize| !unreadable.contains(index) && (names.0.len() > paths.len() || touching.contains(index));
    for (index, run) in runs.iter().enumerate().filter(|(index, _)| may_touch(index)) {
        let mut turn = None;
        try_replay(run, |event, lineage| match event {
            Event::Line(Entry::Turn(_)) => {
                turn = Some(turn.unwrap_or(0) + 1);
                Ok(())
            }
            Event::Line(Entry::Call(call)) if names.is_touched_by(call, (index, call.seq)) => {
                let outcome = match call.verdict {
                    policy::Verdict::Allow if without_effect.contains(&(index, call.seq)) => Fate::NoEffect,
                    policy::Verdict::Allow if run.start().mode == Mode::DryRun && call.op.changes_files() => {
                        Fate::Pretended
                    }
                    policy::Verdict::Allow => Fate::Done,
                    _ => Fate::Refused,
                };
                let line = LogLine::new(call, Some(&lineage.get(call.process).process));
                visit(run, Touch { run: run.id(), line, outcome, turn })
            }
            _ => Ok(()),
        })?;
    }
    Ok(warnings)
}
