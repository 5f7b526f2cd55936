//! A run's net effect, path by path: what it did, or for a dry run what it would have done.

use std::collections::BTreeMap;

use policy::{Kind, Op, Place};
use record::replay::{ChangeKind, History};
use record::{Call, Detail, Mode, Run, Start, State, Text};
use rustc_hash::FxHashSet;

use crate::churn::Churn;
use crate::later::Undone;
use crate::replay::{Event, Fate, writes_content};
use crate::rewrites::Rewrites;
use crate::row::{Row, SizeAndMode};

pub enum Net {
    Real {
        history: Box<History>,
        /// Where real work was moved into a place of churn. Such a move is a change.
        moved_into_churn: FxHashSet<Text>,
    },
    Pretended(BTreeMap<Text, DryRunChange>),
}

pub struct DryRunChange {
    change: ChangeKind,
    from: Option<Box<Text>>,
    kind: Kind,
    place: Place,
    churn: Option<Churn>,
    seq: u64,
    before: Option<SizeAndMode>,
}

impl Net {
    pub fn new(start: &Start) -> Self {
        match start.mode {
            Mode::DryRun => Self::Pretended(BTreeMap::new()),
            Mode::Enforce | Mode::Observe => {
                Self::Real { history: Box::new(History::new(start)), moved_into_churn: FxHashSet::default() }
            }
        }
    }

    pub fn see(&mut self, event: Event) {
        match (self, event) {
            (Self::Real { history, .. }, Event::Line(entry)) => history.apply(entry),
            (Self::Real { moved_into_churn, .. }, Event::Settled { call, .. })
                if call.op == Op::Rename && Churn::of(call).is_none() =>
            {
                moved_into_churn
                    .extend(call.to.iter().filter(|to| Churn::at(to, call.to_place, call.git).is_some()).cloned());
            }
            (Self::Pretended(paths), Event::Settled { call, fate: Fate::Pretended, .. }) => pretend(paths, call),
            _ => {}
        }
    }

    /// As [`Self::rows`], and marks what has been taken back since.
    pub fn rows_today(self, run: &Run, rewrites: Rewrites) -> Box<dyn Iterator<Item = Row>> {
        let undone = Undone::of(run);
        let rows = self.rows(rewrites);
        if undone.is_empty() { rows } else { Box::new(rows.map(move |row| undone.mark(row))) }
    }

    /// In the order of the paths.
    pub fn rows(self, rewrites: Rewrites) -> Box<dyn Iterator<Item = Row>> {
        match self {
            Self::Real { history, moved_into_churn } => {
                Box::new(rewrites.refine(history.finish().map(move |change| {
                    let mut row = Row::from(change);
                    if row.change == ChangeKind::Renamed && moved_into_churn.contains(&row.path) {
                        row.churn = None;
                    }
                    row
                })))
            }
            Self::Pretended(paths) => Box::new(paths.into_iter().map(|(path, entry)| {
                let DryRunChange { change, from, kind, place, churn, seq, before } = entry;
                let (from, states) = (from.map(|from| *from), (None, None));
                Row {
                    path,
                    change,
                    from,
                    kind,
                    place,
                    seq,
                    before,
                    after: None,
                    changed_by_others: false,
                    taken_back: false,
                    churn,
                    states,
                }
            })),
        }
    }
}

/// In a dry run the disk stays as it was, so a call's `before` is always the original.
fn pretend(paths: &mut BTreeMap<Text, DryRunChange>, call: &Call) {
    let made = if let Some(Detail::Makes(kind)) = call.detail { kind } else { Kind::File };
    let entry = |change, place: Option<Place>, before: Option<&State>| DryRunChange {
        change,
        from: None,
        kind: call.before.as_ref().map_or(made, |before| before.kind),
        place: place.unwrap_or(Place::Elsewhere),
        churn: Churn::of(call),
        seq: call.seq,
        before: before.map(SizeAndMode::of),
    };
    let on_path = |change| entry(change, call.place, call.before.as_ref());
    let earlier = paths.get(&call.path).map(|earlier| earlier.change);
    let is_new = earlier == Some(ChangeKind::Created) || call.own;
    let (path, entry) = match (call.op, &call.to) {
        (Op::Delete, _) if is_new => {
            paths.remove(&call.path);
            return;
        }
        (Op::Delete, _) => (&call.path, on_path(ChangeKind::Deleted)),
        (Op::Create, _) if earlier.is_none() => (&call.path, on_path(ChangeKind::Created)),
        (Op::Write, _) if !is_new && writes_content(call) => (&call.path, on_path(ChangeKind::Modified)),
        (Op::Chmod | Op::Chown, _) if !is_new && earlier.is_none() => (&call.path, on_path(ChangeKind::Mode)),
        (Op::Link, Some(to)) => (to, entry(ChangeKind::Created, call.to_place, None)),
        (Op::Rename, Some(to)) => {
            paths.remove(&call.path);
            let change = match (&call.replaced, is_new) {
                (Some(_), _) => ChangeKind::Modified,
                (None, true) => ChangeKind::Created,
                (None, false) => ChangeKind::Renamed,
            };
            let from = (!is_new).then(|| Box::new(call.path.clone()));
            (to, DryRunChange { from, ..entry(change, call.to_place, call.replaced.as_ref()) })
        }
        _ => return,
    };
    paths.insert(path.clone(), entry);
}
