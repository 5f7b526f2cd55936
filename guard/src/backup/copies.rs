//! The last copy of each file, so that an unchanged file is not copied again, nor a large one without end.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use record::{BackupWriter, FileId, Kept, KeptHow, SMALL_FILE, State};
use rustc_hash::FxHashMap;
use tracer::Stat;

/// How much is copied of one large file, beyond its first version.
const LARGE_ALLOWANCE: u64 = 128 << 20;
/// The same for a file that is only appended to, which loses nothing.
const APPEND_ALLOWANCE: u64 = 16 << 20;
const MOST_FILES: usize = 50_000;
/// File times advance in ticks, so a file that changed this recently can change again and look the same.
const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Copies(FxHashMap<FileId, LastCopy>);

#[derive(Default)]
struct LastCopy {
    /// The file's stat when copied, if an equal one proves equal content.
    reusable: Option<(Stat, Kept)>,
    bytes_copied: u64,
    /// The copies that were made while the file had this name and stat.
    alike: Option<(PathBuf, Stat, Vec<Kept>)>,
}

fn is_unchanged(then: &Stat, now: &Stat) -> bool {
    (then.dev, then.ino, then.size, then.mtime, then.ctime) == (now.dev, now.ino, now.size, now.mtime, now.ctime)
}

fn changed_at(stat: &Stat) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(stat.ctime.0.try_into().unwrap_or(0), stat.ctime.1)
}

/// SQLite moves changes from a write-ahead log into its database later, and undo then needs both as they were.
fn is_changing_database(path: &Path, launch: SystemTime) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    let partner = name.strip_suffix(b"-wal").map_or_else(|| [name, b"-wal"].concat(), <[u8]>::to_vec);
    let partner = std::fs::symlink_metadata(std::ffi::OsStr::from_bytes(&partner));
    partner.is_ok_and(|it| it.len() > 0 && it.modified().is_ok_and(|time| time + CLOCK_TICK >= launch))
}

/// Whether the file's times suggest that its copy, made when it had the stat `then`, is not needed.
pub fn would_be_dropped(path: &Path, then: &Stat, writer: &BackupWriter) -> bool {
    is_from_before(then, writer)
        && Stat::of(path).ok().flatten().is_some_and(|now| is_unchanged(then, &now))
        && !is_changing_database(path, writer.launch().into())
}

/// A version that the run itself wrote is needed again, once an undo has taken the file further back.
pub fn is_from_before(stat: &Stat, writer: &BackupWriter) -> bool {
    changed_at(stat) < SystemTime::from(writer.launch())
}

impl Copies {
    /// Whether the file has had its share of copies.
    pub fn is_spent(&self, state: &State, appends: bool) -> bool {
        let copied = self.0.get(&state.id).map_or(0, |last| last.bytes_copied);
        if appends { copied > APPEND_ALLOWANCE } else { state.size > SMALL_FILE && copied > LARGE_ALLOWANCE }
    }

    /// Gives each file its share anew, so that its state at the start of a turn is kept.
    pub fn renew_shares(&mut self) {
        self.0.values_mut().for_each(|last| last.bytes_copied = last.bytes_copied.min(APPEND_ALLOWANCE));
    }

    /// The last copy, if the file has not changed since.
    pub fn unchanged(&self, stat: &Stat, state: &State) -> Option<Kept> {
        let (then, kept) = self.0.get(&state.id)?.reusable.as_ref()?;
        // Writes through a mapping need not move the times.
        (is_unchanged(then, stat) && !state.open).then(|| kept.clone())
    }

    /// Once the run has ended: drops the copies of files that were opened for writing, and then left as they were.
    pub fn drop_unchanged(self, writer: &BackupWriter) {
        for (path, then, copies) in self.0.into_values().filter_map(|last| last.alike) {
            if would_be_dropped(&path, &then, writer) {
                writer.drop_if_unchanged(&path, &copies);
            }
        }
    }

    pub fn remember(&mut self, path: &Path, stat: &Stat, state: &State, kept: &Kept) {
        if self.0.len() >= MOST_FILES {
            self.0.retain(|_, last| last.bytes_copied > SMALL_FILE);
        }
        let changed = changed_at(stat);
        let at_rest = !state.open && state.mtime == stat.mtime && changed.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        let last = self.0.entry(state.id).or_default();
        last.reusable = at_rest.then(|| (*stat, kept.clone()));
        match &mut last.alike {
            // Where times are coarse, two copies with one stat can differ.
            Some((_, then, copies))
                if is_unchanged(then, stat) && copies.last().is_some_and(|it| it.crc32 == kept.crc32) =>
            {
                copies.push(kept.clone());
            }
            alike => *alike = Some((path.to_owned(), *stat, vec![kept.clone()])),
        }
        if kept.how == KeptHow::Copy {
            last.bytes_copied = last.bytes_copied.saturating_add(stat.size);
        }
    }
}
