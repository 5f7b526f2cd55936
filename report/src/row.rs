//! One path of a run's net effect.

use policy::{Kind, Place};
use record::replay::{Change, ChangeKind};
use record::text::size;
use record::{Start, State, Text};
use serde::{Serialize, Serializer};

use crate::churn::Churn;
use crate::words::short;

#[derive(Serialize)]
pub struct Row {
    pub path: Text,
    pub change: ChangeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Text>,
    pub kind: Kind,
    pub place: Place,
    pub seq: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<SizeAndMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<SizeAndMode>,
    /// Someone else changed it too, between two of the run's calls.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed_by_others: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub taken_back: bool,
    #[serde(skip)]
    pub churn: Option<Churn>,
    /// Before and after in full, for a diff. A dry run has neither.
    #[serde(skip)]
    pub states: (Option<State>, Option<State>),
}

#[derive(Clone, Copy, Serialize)]
pub struct SizeAndMode {
    pub size: u64,
    #[serde(serialize_with = "in_octal")]
    pub mode: u32,
}

impl SizeAndMode {
    pub fn of(state: &State) -> Self {
        Self { size: if state.kind == Kind::Folder { 0 } else { state.size }, mode: state.mode }
    }
}

fn in_octal<S: Serializer>(mode: &u32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{mode:o}"))
}

pub fn change_name(change: ChangeKind) -> &'static str {
    match change {
        ChangeKind::Created => "created",
        ChangeKind::Deleted => "deleted",
        ChangeKind::Modified => "modified",
        ChangeKind::Emptied => "emptied",
        ChangeKind::Renamed => "renamed",
        ChangeKind::Mode => "mode",
    }
}

impl Row {
    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    /// Its path, after a renamed file's old one.
    pub fn paths(&self) -> impl Iterator<Item = &Text> {
        self.from.iter().chain([&self.path])
    }
}

impl From<Change> for Row {
    fn from(change: Change) -> Self {
        Self {
            churn: Churn::at(&change.path, Some(change.place), change.by_git),
            path: change.path,
            change: change.change,
            from: change.from,
            kind: change.kind,
            place: change.place,
            seq: change.seq,
            changed_by_others: change.foreign,
            taken_back: false,
            before: change.before.as_ref().map(SizeAndMode::of),
            after: change.after.as_ref().map(SizeAndMode::of),
            states: (change.before, change.after),
        }
    }
}

/// `from old.txt, 4 B to 9 B, mode 644 to 777`.
pub(crate) fn remarks(row: &Row, start: &Start) -> String {
    let mut remarks: Vec<String> = row.from.iter().map(|from| format!("from {}", short(from, start))).collect();
    match (row.before, row.after) {
        (Some(old), Some(new)) => {
            remarks.extend((old.size != new.size).then(|| format!("{} to {}", size(old.size), size(new.size))));
            remarks.extend((old.mode != new.mode).then(|| format!("mode {:o} to {:o}", old.mode, new.mode)));
        }
        (Some(only), None) | (None, Some(only)) if row.kind == Kind::File => remarks.push(size(only.size)),
        _ => {}
    }
    remarks.extend(row.changed_by_others.then(|| "includes a change by someone else".into()));
    remarks.extend(row.taken_back.then(|| "taken back".into()));
    remarks.into_iter().reduce(|all, remark| all + ", " + &remark).unwrap_or_default()
}
