//! Destructive windows: bursts of deletes, overwrites or permission changes, or of refused tries, by one command.
//!
//! A call joins its command's open window, or opens one, when its line is read; it is counted once it has settled. A
//! window's id is the `seq` of its first call, so no later line can change it.

use std::hash::BuildHasher;

use jiff::{SignedDuration, Timestamp};
use policy::{Kind, Op, OpClass, Verdict};
use record::{Call, Detail, Entry, Run, State, Text, Unkept};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;

use crate::churn::{Churn, Folded};
use crate::lineage::Lineage;
use crate::recent::Recent;
use crate::replay::{Event, Fate, replay, writes_content};
use crate::words::{ancestors, widen};
use crate::{Error, Result};

/// A pause longer than this ends a window.
const GAP: SignedDuration = SignedDuration::from_secs(2);
const SAMPLE: usize = 5;

#[derive(Serialize)]
pub struct Window {
    pub id: u64,
    pub start: Timestamp,
    pub end: Timestamp,
    pub root: Text,
    /// Distinct paths that were deleted, overwritten or had their permissions changed, folders apart.
    pub files: u64,
    pub folders: u64,
    /// The size of what was deleted or overwritten.
    pub bytes: u64,
    /// Distinct paths at which a call was refused.
    pub refused: u64,
    pub deleted: u64,
    pub overwritten: u64,
    pub permissions: u64,
    /// Files whose content was not kept.
    pub not_kept: u64,
    pub sample: Vec<Text>,
    /// How many processes took part.
    pub processes: u64,
    /// The rule behind the first refusal, and the flag that lifts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_flag: Option<String>,
    /// For each op that was refused, at how many distinct paths.
    #[serde(skip)]
    pub refused_ops: Vec<(Op, u64)>,
    #[serde(skip)]
    pub reason: Option<String>,
    #[serde(skip)]
    pub process: u64,
}

impl Window {
    pub fn did_harm(&self) -> bool {
        self.files + self.folders > 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Harm {
    Delete,
    Overwrite,
    Permissions,
    Refused,
}

/// What a call would destroy.
struct Target<'a> {
    harm: Harm,
    path: &'a Text,
    state: Option<&'a State>,
    churn: Option<Churn>,
}

fn target(call: &Call) -> Option<Target<'_>> {
    let on_path = |harm| Target { harm, path: &call.path, state: call.before.as_ref(), churn: Churn::of(call) };
    let has_content = call.before.as_ref().is_some_and(|before| before.size > 0);
    match call.op {
        op if op.class() != OpClass::Alters => None,
        _ if call.verdict != Verdict::Allow => Some(Target { churn: None, ..on_path(Harm::Refused) }),
        Op::Delete => Some(on_path(Harm::Delete)),
        Op::Chmod | Op::Chown => Some(on_path(Harm::Permissions)),
        Op::Write if has_content && writes_content(call) && call.detail != Some(Detail::Append) => {
            Some(on_path(Harm::Overwrite))
        }
        Op::Rename if call.replaced.is_some() && call.detail != Some(Detail::Exchange) => {
            let path = call.to.as_ref()?;
            let churn = Churn::at(path, call.to_place, call.git);
            Some(Target { harm: Harm::Overwrite, path, state: call.replaced.as_ref(), churn })
        }
        _ => None,
    }
}

/// A command's open window.
struct OpenWindow {
    index: usize,
    last: Timestamp,
    step: Option<Text>,
    by_agent: bool,
}

#[derive(Default)]
pub struct Windows {
    all: Vec<Window>,
    bursts: FxHashMap<u64, OpenWindow>,
    /// Where each call that has not settled belongs: a window's index, or the kind of churn.
    waiting: FxHashMap<u64, std::result::Result<usize, Churn>>,
    /// Hashes of what has been counted: a window with a path, or with a process.
    counted: FxHashSet<u64>,
    /// By a hash of the path and the program that made it: when.
    just_made: Recent<Timestamp>,
    /// By [`replacement_key`]: when it was deleted, its window's index, and whether it was a folder.
    just_deleted: Recent<(Timestamp, usize, bool)>,
    folded: Folded,
}

impl Windows {
    /// Returns the window's id when `event` settles one of its calls.
    pub fn see(&mut self, event: Event, lineage: &Lineage) -> Option<u64> {
        if let Event::Settled { call, fate, .. } = event
            && fate.counts()
        {
            self.see_replacement(call, lineage);
        }
        match event {
            Event::Line(Entry::Call(call)) => self.place(call, lineage),
            Event::Settled { call, fate, .. } => match self.waiting.remove(&call.seq)? {
                _ if fate == Fate::NoEffect => {}
                Ok(index) => return self.count(index, call, lineage),
                Err(churn) => self.folded.add(churn),
            },
            // What the agent's own process does next is the work of another tool call.
            Event::Line(Entry::ToolCall(call)) if !call.ended => {
                self.bursts.retain(|_, burst| !burst.by_agent);
            }
            Event::Line(_) => {}
        }
        None
    }

    /// The windows in which something happened, in order, and the count of what was left out as churn.
    pub fn finish(mut self) -> (Vec<Window>, Folded) {
        self.all.retain(|window| window.processes > 0);
        (self.all, self.folded)
    }

    fn place(&mut self, call: &Call, lineage: &Lineage) {
        let program = lineage.get(call.process);
        let made_key = |path| FxBuildHasher.hash_one((path, program.origin));
        if call.op == Op::Create && Churn::of(call).is_none() {
            self.just_made.insert(made_key(&call.path), call.time);
        }
        let Some(target) = target(call) else { return };
        let is_short_lived = call.own
            && target.harm != Harm::Refused
            && self.just_made.get(made_key(target.path)).is_some_and(|made| call.time.duration_since(*made) <= GAP);
        if let Some(churn) = target.churn.or(is_short_lived.then_some(Churn::ShortLived)) {
            // Clearing a regenerable folder can take long, in the middle of one `rm -r`.
            if let Some(burst) = self.bursts.get_mut(&program.command).filter(|_| !program.is_agent)
                && call.time.duration_since(burst.last) <= GAP
            {
                burst.last = call.time;
            }
            self.waiting.insert(call.seq, Err(churn));
            return;
        }
        let goes_on = |burst: &&mut OpenWindow| {
            call.time.duration_since(burst.last) <= GAP
                || call.root.is_some() && burst.step == call.root && !program.is_agent
        };
        let index = match self.bursts.get_mut(&program.command).filter(goes_on) {
            Some(burst) => {
                burst.last = call.time;
                burst.index
            }
            None => {
                let burst = OpenWindow {
                    index: self.all.len(),
                    last: call.time,
                    step: call.root.clone(),
                    by_agent: program.is_agent,
                };
                self.bursts.insert(program.command, burst);
                self.all.push(empty_window(call));
                self.all.len() - 1
            }
        };
        self.waiting.insert(call.seq, Ok(index));
    }

    /// git, tar and `install` replace a file by deleting it and making another. That is an overwrite.
    fn see_replacement(&mut self, call: &Call, lineage: &Lineage) {
        let made = match (call.op, &call.to) {
            (Op::Create, _) => &call.path,
            (Op::Rename | Op::Link, Some(to)) => to,
            _ => return,
        };
        let Some((time, index, was_folder)) = self.just_deleted.remove(replacement_key(call, made, lineage)) else {
            return;
        };
        let (window, is_folder) = (&mut self.all[index], call.detail == Some(Detail::Makes(Kind::Folder)));
        match (was_folder, is_folder) {
            _ if call.time.duration_since(time) > GAP => {}
            (false, false) => (window.deleted, window.overwritten) = (window.deleted - 1, window.overwritten + 1),
            (true, true) if window.files > 0 => window.folders -= 1,
            _ => {}
        }
    }

    fn count(&mut self, index: usize, call: &Call, lineage: &Lineage) -> Option<u64> {
        let (window, target) = (self.all.get_mut(index)?, target(call)?);
        let reach = call.root.as_ref().filter(|_| target.harm == Harm::Refused).unwrap_or(target.path);
        if window.processes == 0 {
            window.process = call.process;
        }
        widen(&mut window.root, reach);
        window.end = window.end.max(call.time);
        window.processes +=
            u64::from(self.counted.insert(FxBuildHasher.hash_one((index, lineage.get(call.process).origin))));

        if target.harm == Harm::Refused
            && self.counted.insert(FxBuildHasher.hash_one((index, target.path, call.op.name())))
        {
            match window.refused_ops.iter_mut().find(|(op, _)| *op == call.op) {
                Some((_, paths)) => *paths += 1,
                None => window.refused_ops.push((call.op, 1)),
            }
        }
        if !self.counted.insert(FxBuildHasher.hash_one((index, target.path, target.harm == Harm::Refused))) {
            return Some(window.id);
        }
        if window.sample.len() < SAMPLE && !window.sample.contains(target.path) {
            window.sample.push(target.path.clone());
        }
        if target.harm == Harm::Delete {
            let is_folder = target.state.is_some_and(|state| state.kind == Kind::Folder);
            self.just_deleted.insert(replacement_key(call, target.path, lineage), (call.time, index, is_folder));
        }
        match (target.harm, target.state) {
            (Harm::Refused, _) => {
                window.refused += 1;
                if window.rule.is_none() {
                    window.rule = Some(call.rule.to_string());
                    (window.reason, window.allow_flag) = (call.reason.clone(), call.allow_flag.clone());
                }
            }
            (harm, Some(state)) if state.kind == Kind::Folder => {
                window.folders += 1;
                window.permissions += u64::from(harm == Harm::Permissions);
            }
            (Harm::Permissions, _) => (window.files, window.permissions) = (window.files + 1, window.permissions + 1),
            (harm, state) => {
                window.files += 1;
                *if harm == Harm::Delete { &mut window.deleted } else { &mut window.overwritten } += 1;
                window.bytes = window.bytes.saturating_add(state.map_or(0, |state| state.size));
                let unkept = state.and_then(|state| state.unkept.as_ref());
                window.not_kept += u64::from(matches!(unkept, Some(Unkept::Failed(_) | Unkept::Disposable)));
            }
        }
        Some(window.id)
    }
}

/// A hash of the path and the program. git may share one checkout among several processes.
fn replacement_key(call: &Call, path: &Text, lineage: &Lineage) -> u64 {
    let program = lineage.get(call.process);
    FxBuildHasher.hash_one((path, if call.git { program.command } else { program.origin }))
}

fn empty_window(call: &Call) -> Window {
    Window {
        id: call.seq,
        start: call.time,
        end: call.time,
        root: Text::default(),
        files: 0,
        folders: 0,
        bytes: 0,
        refused: 0,
        deleted: 0,
        overwritten: 0,
        permissions: 0,
        not_kept: 0,
        sample: Vec::new(),
        processes: 0,
        rule: None,
        allow_flag: None,
        refused_ops: Vec::new(),
        reason: None,
        process: call.process,
    }
}

/// The `seq` of each call to take back in order to undo window `id`, ascending.
///
/// Besides the window's own calls, these are what its command did meanwhile at or under the same paths: the temp file
/// that it renamed into place, the file that it wrote where it had just deleted one, a `node_modules` in a deleted tree.
pub fn window_calls(run: &Run, id: u64) -> Result<Vec<u64>> {
    let mut windows = Windows::default();
    let (mut seqs, mut paths) = (Vec::new(), FxHashSet::default());
    let read = replay(run, |event, lineage| {
        if let (Some(window), Event::Settled { call, fate, .. }) = (windows.see(event, lineage), event)
            && window == id
            && fate.counts()
        {
            seqs.push(call.seq);
            let touched = [Some(&call.path), call.to.as_ref()].into_iter().flatten();
            paths.extend(touched.map(|path| FxBuildHasher.hash_one(path.as_bytes())));
        }
    })?;
    let (windows, _) = windows.finish();
    let Some(window) = windows.iter().find(|window| window.id == id) else {
        return Err(Error::NoWindow { run: run.id().to_owned(), id });
    };
    let command = read.lineage.get(window.process).command;
    let is_touched = |path: &Text| ancestors(path.as_bytes()).any(|path| paths.contains(&FxBuildHasher.hash_one(path)));
    for entry in run.all_entries()?.flatten() {
        if let Entry::Call(call) = entry
            && call.op.changes_files()
            && call.verdict == Verdict::Allow
            && read.lineage.get(call.process).command == command
            && window.start.duration_since(call.time) <= GAP
            && call.time.duration_since(window.end) <= GAP
            && (is_touched(&call.path) || call.to.as_ref().is_some_and(is_touched))
        {
            seqs.push(call.seq);
        }
    }
    seqs.sort_unstable();
    seqs.dedup();
    Ok(seqs)
}
