//! One pass over a journal that tells, for each call, what became of it.
//!
//! A released call waits for its `outcome`. An open for writing waits longer, until some later line shows the file
//! changed or closed. What is still waiting at the end, as after a crash, is settled as undo settles it.

use std::io;

use jiff::Timestamp;
use policy::{Op, Verdict};
use record::replay::Aftermath;
use record::{Call, Damage, Detail, Entry, Exit, FileId, Mode, Outcome, Run, State};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Result;
use crate::lineage::Lineage;

const NAMED_DAMAGE: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Done,
    /// The kernel failed it, or a file opened for writing stayed as it was.
    NoEffect,
    Refused,
    /// Reported as done in a dry run.
    Pretended,
}

impl Fate {
    /// It took effect, or in a dry run would have.
    pub fn counts(self) -> bool {
        matches!(self, Self::Done | Self::Pretended)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::NoEffect => "no-effect",
            Self::Refused => "refused",
            Self::Pretended => "pretended",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// Each line, in order.
    Line(&'a Entry),
    /// Once for each call, after its line. `after` is what it left at its path, where the journal says.
    Settled { call: &'a Call, fate: Fate, after: Option<&'a State> },
}

/// What is known of a run once its journal has been read.
pub struct Replayed {
    pub lineage: Lineage,
    pub exit: Option<Exit>,
    pub has_ended: bool,
    pub last_time: Timestamp,
    /// What the journal has lost: one for each damaged line, up to a limit, and for each sign of a missing line.
    pub damage: Vec<String>,
    /// The damage, and what else a report must say.
    pub warnings: Vec<String>,
}

pub fn replay(run: &Run, mut see: impl FnMut(Event, &Lineage)) -> Result<Replayed> {
    try_replay(run, |event, lineage| {
        see(event, lineage);
        Ok(())
    })
}

/// At the journal's end, reads on if `more_may_come`, which may wait before it answers.
pub fn follow(
    run: &Run,
    mut more_may_come: impl FnMut() -> bool,
    mut see: impl FnMut(Event, &Lineage),
) -> Result<Replayed> {
    let mut entries = run.entries()?;
    let growing = std::iter::from_fn(|| {
        loop {
            match entries.next() {
                None if more_may_come() => {}
                entry => return entry,
            }
        }
    });
    replay_entries(run, growing, |event, lineage| {
        see(event, lineage);
        Ok(())
    })
}

pub fn try_replay(run: &Run, see: impl FnMut(Event, &Lineage) -> io::Result<()>) -> Result<Replayed> {
    replay_entries(run, run.all_entries()?, see)
}

fn replay_entries(
    run: &Run,
    entries: impl Iterator<Item = std::result::Result<Entry, Damage>>,
    see: impl FnMut(Event, &Lineage) -> io::Result<()>,
) -> Result<Replayed> {
    let mut waiting = Waiting {
        see,
        lineage: Lineage::default(),
        is_dry_run: run.start().mode == Mode::DryRun,
        released: FxHashMap::default(),
        open: FxHashMap::default(),
    };
    let (mut exit, mut has_ended, mut last_time) = (None, false, run.start().time);
    let (mut damage, mut damaged) = (Vec::new(), 0);
    for entry in entries {
        let entry = match entry {
            Ok(entry) => entry,
            Err(line) => {
                damaged += 1;
                if damaged <= NAMED_DAMAGE {
                    damage.push(record::text::printable(line.to_string()));
                }
                continue;
            }
        };
        (waiting.see)(Event::Line(&entry), &waiting.lineage)?;
        match entry {
            Entry::Process(process) => waiting.lineage.add(process),
            Entry::Call(call) => {
                last_time = last_time.max(call.time);
                waiting.call(call)?;
            }
            Entry::Outcome(outcome) => waiting.outcome(&outcome)?,
            Entry::Closed(closed) => waiting.file_seen(&closed.after, true)?,
            Entry::Exit(line) => {
                last_time = last_time.max(line.time);
                exit = Some(line);
            }
            Entry::End(end) => (has_ended, last_time) = (true, last_time.max(end.time)),
            Entry::Start(_)
            | Entry::ToolCall(_)
            | Entry::Turn(_)
            | Entry::TakesBack(_)
            | Entry::Buffered(_)
            | Entry::Note(_) => {}
        }
    }
    if damaged > NAMED_DAMAGE {
        damage.push(format!("{} more damaged lines were skipped", damaged - NAMED_DAMAGE));
    }
    if !has_ended {
        damage.extend(run.losses());
    }
    let warnings = damage.iter().cloned().chain(run.removed_versions()).collect();
    Ok(Replayed { lineage: waiting.finish(run)?, exit, has_ended, last_time, damage, warnings })
}

struct Waiting<F> {
    see: F,
    lineage: Lineage,
    is_dry_run: bool,
    released: FxHashMap<u64, Box<Call>>,
    /// Opened for writing, and not yet seen to have changed.
    open: FxHashMap<FileId, Box<Call>>,
}

impl<F: FnMut(Event, &Lineage) -> io::Result<()>> Waiting<F> {
    fn settle(&mut self, call: &Call, fate: Fate, after: Option<&State>) -> io::Result<()> {
        (self.see)(Event::Settled { call, fate, after }, &self.lineage)
    }

    fn call(&mut self, call: Box<Call>) -> io::Result<()> {
        if call.verdict != Verdict::Allow {
            return self.settle(&call, Fate::Refused, None);
        }
        if !call.op.changes_files() {
            return self.settle(&call, Fate::Done, None);
        }
        if self.is_dry_run {
            return self.settle(&call, Fate::Pretended, None);
        }
        if let Some(before) = &call.before {
            self.file_seen(before, call.op == Op::Delete)?;
        }
        if let Some(replaced) = &call.replaced {
            self.file_seen(replaced, call.detail != Some(Detail::Exchange))?;
        }
        self.released.insert(call.seq, call);
        Ok(())
    }

    fn outcome(&mut self, outcome: &Outcome) -> io::Result<()> {
        let Some(call) = self.released.remove(&outcome.seq) else { return Ok(()) };
        let after = outcome.after.as_ref();
        match (&call.before, after) {
            _ if !outcome.done => self.settle(&call, Fate::NoEffect, after),
            (Some(before), Some(now)) if writes_content(&call) && has_same_content(before, now) => {
                if !now.open {
                    return self.settle(&call, Fate::NoEffect, after);
                }
                // Of two opens with no change between them, the later one gets whatever follows.
                let earlier = self.open.insert(before.id, call);
                earlier.map_or(Ok(()), |earlier| self.settle(&earlier, Fate::NoEffect, after))
            }
            _ => self.settle(&call, Fate::Done, after),
        }
    }

    /// A line shows a file as it is now; `is_last` if no more will be seen of it.
    fn file_seen(&mut self, now: &State, is_last: bool) -> io::Result<()> {
        let Some(before) = self.open.get(&now.id).and_then(|call| call.before.as_ref()) else { return Ok(()) };
        let fate = match has_same_content(before, now) {
            false => Fate::Done,
            true if is_last => Fate::NoEffect,
            true => return Ok(()),
        };
        self.open.remove(&now.id).map_or(Ok(()), |call| self.settle(&call, fate, Some(now)))
    }

    /// Makes up the lines that are missing, and shows them as if the journal had them.
    fn finish(mut self, run: &Run) -> io::Result<Lineage> {
        if self.released.is_empty() && self.open.is_empty() {
            return Ok(self.lineage);
        }
        let aftermath = Aftermath::of(run);
        let mut outcomes: Vec<_> = self.released.values().map(|call| aftermath.outcome(call)).collect();
        outcomes.sort_unstable_by_key(|outcome| outcome.seq);
        for outcome in outcomes {
            (self.see)(Event::Line(&Entry::Outcome(outcome.clone())), &self.lineage)?;
            self.outcome(&outcome)?;
        }
        let mut open: Vec<_> = self.open.drain().map(|(_, call)| call).collect();
        open.sort_unstable_by_key(|call| call.seq);
        for call in open {
            let closed = aftermath.closed(&call);
            let states = closed.as_ref().zip(call.before.as_ref());
            let is_same = states.is_some_and(|(closed, before)| has_same_content(before, &closed.after));
            if let Some(closed) = closed {
                (self.see)(Event::Line(&Entry::Closed(closed)), &self.lineage)?;
            }
            self.settle(&call, if is_same { Fate::NoEffect } else { Fate::Done }, None)?;
        }
        Ok(self.lineage)
    }
}

pub fn writes_content(call: &Call) -> bool {
    call.op == Op::Write && !matches!(call.detail, Some(Detail::Times | Detail::Xattr))
}

fn has_same_content(one: &State, other: &State) -> bool {
    (one.id, one.size, one.mtime) == (other.id, other.size, other.mtime)
}
