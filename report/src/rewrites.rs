//! Tells a file that changed from one that was only touched, or written again as it was.
//!
//! That takes the file as the run left it, which is not kept. So the closing summary compares while it is still there,
//! and leaves what it found in the run's folder. Without either, the file counts as modified.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use policy::Kind;
use record::replay::ChangeKind;
use record::{FileId, KeptHow, Run, State};
use rustc_hash::FxHashSet;

use crate::disk::{is_unchanged, open_regular};
use crate::row::Row;

const NOTES: &str = "unchanged.jsonl";
/// The prompt waits for the comparison.
const LARGEST_FILE: u64 = 256 << 20;
const BATCH: usize = 1024;
const MOST_THREADS: usize = 4;
/// Fewer are compared sooner than a thread starts.
const FILES_PER_THREAD: usize = 32;

/// A file as the run left it: which, and when it was last written.
type Version = (FileId, (i64, u32));

pub struct Rewrites {
    run: Run,
    noted: FxHashSet<Version>,
    takes_notes: bool,
    compares: bool,
    notes: Option<BufWriter<File>>,
}

impl Rewrites {
    pub fn of(run: &Run) -> Self {
        let lines = File::open(run.folder().join(NOTES)).into_iter().flat_map(|file| BufReader::new(file).lines());
        let noted = lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()).collect();
        Self { run: run.clone(), noted, takes_notes: false, compares: true, notes: None }
    }

    /// Goes by earlier notes alone. That is quicker, and a process inside a run may not read kept files.
    pub fn without_comparing(self) -> Self {
        Self { compares: false, ..self }
    }

    pub fn taking_notes(self) -> Self {
        Self { takes_notes: true, ..self }
    }

    /// Each row, or what is left of it if its content is as before.
    pub fn refine(mut self, mut rows: impl Iterator<Item = Row>) -> impl Iterator<Item = Row> {
        let batches = std::iter::from_fn(move || {
            let batch: Vec<Row> = rows.by_ref().take(BATCH).collect();
            self.compare(&batch);
            (!batch.is_empty()).then(|| batch.into_iter().filter_map(|row| self.refine_one(row)).collect::<Vec<_>>())
        });
        batches.flatten()
    }

    fn refine_one(&self, row: Row) -> Option<Row> {
        let Some((before, after)) = same_size_states(&row).filter(|(before, after)| self.is_known_same(before, after))
        else {
            return Some(row);
        };
        let mode_changed = (before.mode, before.uid, before.gid) != (after.mode, after.uid, after.gid);
        mode_changed.then_some(Row { change: ChangeKind::Mode, ..row })
    }

    fn is_known_same(&self, before: &State, after: &State) -> bool {
        let never_written = before.id == after.id && before.kept.is_none() && before.unkept.is_none();
        match after.kind {
            _ if never_written => true,
            Kind::Symlink => after.target.is_some() && before.target == after.target,
            Kind::File => after.size == 0 || self.noted.contains(&(after.id, after.mtime)),
            _ => false,
        }
    }

    /// Notes the files that the disk shows to be as before. After a branch switch and back there are thousands.
    fn compare(&mut self, rows: &[Row]) {
        let is_unknown = |(before, after): &(&State, &State)| {
            self.compares
                && after.kind == Kind::File
                && after.size <= LARGEST_FILE
                && !self.is_known_same(before, after)
        };
        let unknown: Vec<_> =
            rows.iter().filter_map(|row| Some((row, same_size_states(row).filter(is_unknown)?))).collect();
        let equal = filter_in_parallel(&unknown, |&(row, (before, after))| self.is_equal_on_disk(row, before, after));
        for (_, (_, after)) in equal {
            self.noted.insert((after.id, after.mtime));
            // Unnoted, the file is compared again when asked about.
            let _ = self.note((after.id, after.mtime));
        }
    }

    fn is_equal_on_disk(&self, row: &Row, before: &State, after: &State) -> bool {
        // Checking a copy's CRC would read all of it, where the first block usually decides.
        let kept = match &before.kept {
            Some(kept) if kept.how == KeptHow::Link => self.run.open_kept(before).ok(),
            Some(kept) => self.run.open_kept_unchecked(&kept.file).ok(),
            None => None,
        };
        let Some((kept, now)) = kept.and_then(|kept| Some((kept, open_regular(&row.path)?))) else { return false };
        are_equal(&kept, &now).unwrap_or(false) && is_unchanged(&now, after)
    }

    fn note(&mut self, version: Version) -> io::Result<()> {
        if self.takes_notes && self.notes.is_none() {
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(self.run.folder().join(NOTES))?;
            self.notes = Some(BufWriter::new(file));
        }
        let Some(notes) = &mut self.notes else { return Ok(()) };
        serde_json::to_writer(&mut *notes, &version)?;
        writeln!(notes)
    }
}

/// A modified file before and after, if it may be as it was.
fn same_size_states(row: &Row) -> Option<(&State, &State)> {
    let (ChangeKind::Modified, None, (Some(before), Some(after))) = (row.change, row.churn, &row.states) else {
        return None;
    };
    ((before.kind, before.size) == (after.kind, after.size) && !after.open).then_some((before, after))
}

/// In no particular order.
fn filter_in_parallel<T: Sync>(items: &[T], is_wanted: impl Fn(&T) -> bool + Sync) -> Vec<&T> {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<&T> {
        std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed))).filter(|item| is_wanted(item)).collect()
    };
    std::thread::scope(|scope| {
        // The share of a thread that cannot start falls to the others.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..MOST_THREADS.min(items.len() / FILES_PER_THREAD)).filter_map(start).collect();
        work().into_iter().chain(helpers.into_iter().flat_map(|helper| helper.join().unwrap_or_default())).collect()
    })
}

fn are_equal(one: &File, other: &File) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(one), BufReader::new(other));
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let shared = left.len().min(right.len());
        if shared == 0 || left[..shared] != right[..shared] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(shared);
        other.consume(shared);
    }
}
