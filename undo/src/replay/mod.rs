//! The replay stage: a run and the later undos and redos of its undo chain, replayed as one history.
//!
//! The replay starts at the record to go back to, so the history's first tree is the one that is wanted, and what an
//! earlier undo left counts as the run's own work. An undo made while the run was live takes its place by time.

mod authors;
mod earlier;
mod git_files;
mod hard_links;
mod later_work;
mod moves;

use std::collections::VecDeque;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use record::replay::{History, Marks, NodeId, Positions, Tree};
use record::{Call, Entry, FileId, Outcome, Run, State, Store, Text};
use rustc_hash::FxHashMap;

use self::authors::Authors;
use self::earlier::Earlier;
pub(crate) use self::git_files::{Content, GitFile, GitFiles};
use self::hard_links::EarlierLinks;
pub(crate) use self::later_work::range_of;
use self::later_work::{KeptVersions, LaterWork, undos_within};
use self::moves::FormerPaths;
use crate::checkpoints::Checkpoints;
use crate::error::{Error, Result};
use crate::scope::Scope;

/// How long a run without an end is taken to have gone on writing after its last call.
const LAST_WRITE: SignedDuration = SignedDuration::from_secs(1);

pub(crate) struct Replayed {
    /// Both the wanted tree and the tree as it was left.
    pub tree: Tree,
    pub positions: Positions,
    /// By journal number. The first is the run to take back.
    pub runs: Vec<Run>,
    /// The run that began the undo chain.
    pub original_run: Run,
    /// The moment to go back to.
    pub since: Timestamp,
    /// When the run ended, if it and each undo of it did.
    pub ended: Option<Timestamp>,
    /// When its command exited.
    exited: Option<Timestamp>,
    /// Its last sign of life.
    last_seen: Timestamp,
    /// Outcomes that a killed run or undo did not record, as the disk gives them.
    pub settled: Vec<Outcome>,
    /// Files that may have been written to, through a descriptor that was already open, after `since`.
    pub were_open: Vec<Text>,
    /// Names that files with hard links may have had at `since`.
    pub hard_links: FxHashMap<FileId, Vec<PathBuf>>,
    pub git_files: GitFiles,
    /// Caches and regenerable folders whose last lines the journal may lack.
    pub buffered: Vec<Text>,
    pub damage: Vec<String>,
    /// What the run did to servers and other processes, in words.
    pub outside: Vec<String>,
    pub authors: Authors,
    pub later_versions: KeptVersions,
    /// Files of the user's, from before the run, that later calls deleted.
    pub deleted_later: Vec<(Text, State)>,
    pub former_paths: FormerPaths,
    /// The wanted content of the files that the merge stage has merged.
    pub merged: FxHashMap<NodeId, Vec<u8>>,
}

pub(crate) fn replay(store: &Store, run: &Run, scope: &Scope) -> Result<Replayed> {
    let original_run = store.original_run(run).unwrap_or_else(|_| run.clone());
    let mut later = store.undos_of(&original_run)?;
    later.retain(|member| member.id.as_str() > run.id());
    let undos: Vec<Run> = later.iter().map(|member| store.run(&member.id)).collect::<record::Result<_>>()?;
    let mut later_work = scope.calls.as_ref().map(|calls| LaterWork::new(run, calls)).transpose()?;
    let mut reader = Reader {
        history: History::new(run.start()),
        checkpoints: Checkpoints::of(run),
        runs: vec![run.clone()],
        later: scope.calls.as_ref().map_or_else(|| Ok(undos.clone()), |calls| undos_within(run, calls, &undos))?.into(),
        all_ended: true,
        last_ended: true,
        damage: Vec::new(),
    };
    if let Some(later) = &mut later_work {
        reader.later.iter().try_for_each(|undo| later.count_in(undo))?;
    }
    let base = scope.to.or_else(|| scope.calls.as_ref()?.first().copied()).unwrap_or(0);
    let (mut since, mut ended, mut last) = ((base == 0).then_some(run.start().time), None, 0);
    let (mut earlier, mut links) = (Earlier::default(), EarlierLinks::default());
    let (mut authors, mut buffered) = (Authors::default(), Vec::new());
    let mut git_files = GitFiles::default();
    let (mut exited, mut last_seen) = (None, run.start().time);
    let (mut outside, mut told) = (Vec::new(), rustc_hash::FxHashSet::default());
    let mut take = |reader: &mut Reader, entry: Entry| -> Result<()> {
        if let Entry::Call(call) = &entry {
            reader.take_undos_until(Some(call.time), since.is_some())?;
            since = since.or((call.seq >= base).then_some(call.time));
            git_files.follow(call, since.is_some());
            let is_meant = since.is_some() && scope.paths.is_none();
            let is_meant = is_meant && scope.calls.as_ref().is_none_or(|calls| calls.contains(&call.seq));
            if let Some(voided) = call.voided_effect().filter(|voided| told.remove(voided)) {
                outside.retain(|effect| *effect != voided);
            }
            outside.extend(call.outside_effect().filter(|effect| is_meant && told.insert(effect.clone())));
            if since.is_some() {
                earlier.take_git_locks().iter().for_each(|lock| reader.as_if_made_later(lock));
            }
        }
        earlier.follow(&entry, since, scope);
        links.follow(&entry, since.is_none());
        match entry {
            Entry::End(end) => ended = Some(end.time),
            _ if since.is_none() => {}
            Entry::Call(call) => reader.call(&call, 0, earlier.marks(&call, scope)),
            _ => reader.history.apply(&entry),
        }
        Ok(())
    };
    for entry in run.all_entries()? {
        let Some(entry) = reader.undamaged(entry) else { continue };
        match &entry {
            Entry::Call(call) => (last, last_seen) = (call.seq, call.time),
            Entry::ToolCall(event) => last_seen = event.time,
            Entry::Exit(exit) => exited = Some(exit.time),
            Entry::Buffered(line) => buffered.clone_from(&line.folders),
            _ => {}
        }
        authors.follow(&entry, last >= base, run.start(), scope);
        match &mut later_work {
            Some(later) => later.filter(entry).into_iter().try_for_each(|entry| take(&mut reader, entry))?,
            None => take(&mut reader, entry)?,
        }
    }
    if let Some(later) = &mut later_work {
        undos.iter().try_for_each(|undo| later.read_undo(undo))?;
    }
    if base > last.saturating_add(1) {
        return Err(Error::NoSuchRecord { run: run.id().to_owned(), seq: base, last });
    }
    reader.last_ended = ended.is_some();
    if ended.is_none() {
        reader.damage.extend(run.losses());
    }
    reader.take_undos_until(None, true)?;
    reader.checkpoints.replay_until(None, &mut reader.history);
    let Reader { mut history, runs, all_ended, last_ended, damage, .. } = reader;
    let settled = if last_ended { Vec::new() } else { history.settle_by_disk() };
    let since = since.or(ended).unwrap_or_else(Timestamp::now);
    let (ended, were_open) = (ended.filter(|_| all_ended), earlier.written_later);
    let tree = history.into_tree();
    let (later_versions, deleted_later, former_paths) =
        later_work.map(|later| (later.versions, later.deleted, later.moves.reversed())).unwrap_or_default();
    Ok(Replayed {
        outside,
        positions: Positions::of(&tree),
        tree,
        runs,
        original_run,
        since,
        ended,
        exited,
        last_seen,
        settled,
        were_open,
        hard_links: links.by_file(),
        git_files,
        buffered,
        damage,
        authors: authors.finish(),
        later_versions,
        deleted_later,
        former_paths,
        merged: FxHashMap::default(),
    })
}

/// A moment in the form of a file's modification time.
pub(crate) fn as_mtime(time: Timestamp) -> (i64, u32) {
    (time.as_second(), time.subsec_nanosecond().cast_unsigned())
}

impl Replayed {
    /// Whether a file whose closing nobody watched for was written to after the run can be taken to have closed it.
    pub fn is_written_later(&self, last: &State, found: &State) -> bool {
        let last_write = self.last_seen.saturating_add(LAST_WRITE).unwrap_or(self.last_seen);
        found.mtime > as_mtime(self.ended.unwrap_or(last_write))
            || (self.ended.is_none() && self.is_written_after_exit(last, found))
    }

    /// Whether a file from before the command's exit was written to after that.
    pub fn is_written_after_exit(&self, last: &State, found: &State) -> bool {
        self.exited.map(as_mtime).is_some_and(|exited| last.mtime <= exited && exited < found.mtime)
    }

    /// Whether the reflog at `path` has an entry from a later second than the run's end.
    pub fn has_later_entry(&self, path: &std::path::Path) -> bool {
        self.ended.zip(git::layout::last_logged(path)).is_some_and(|(ended, logged)| logged > ended.as_second())
    }

    pub fn is_redo(&self) -> bool {
        self.runs[0].start().undoes.is_some()
    }
}

struct Reader {
    history: History,
    checkpoints: Checkpoints,
    runs: Vec<Run>,
    later: VecDeque<Run>,
    all_ended: bool,
    last_ended: bool,
    damage: Vec<String>,
}

impl Reader {
    fn undamaged(&mut self, entry: std::result::Result<Entry, record::Damage>) -> Option<Entry> {
        entry.inspect_err(|damage| self.damage.push(damage.to_string())).ok()
    }

    /// The switch waits for a call, since an undo's journal opens with the outcomes that the one before it lacks.
    fn call(&mut self, call: &Call, journal: usize, marks: Marks) {
        self.history.switch_journal(u32::try_from(journal).unwrap_or(u32::MAX));
        self.history.apply_call(call, marks);
    }

    /// Keeps what an earlier call made out of the tree that is wanted.
    fn as_if_made_later(&mut self, create: &Call) {
        self.call(create, 0, Marks::default());
        self.history.apply(&Entry::Outcome(Outcome { seq: create.seq, done: true, after: None }));
    }

    fn take_undos_until(&mut self, time: Option<Timestamp>, replay: bool) -> Result<()> {
        while let Some(undo) = self.later.pop_front_if(|undo| time.is_none_or(|time| undo.start().time < time)) {
            if !replay {
                continue;
            }
            self.checkpoints.replay_until(Some(undo.start().time), &mut self.history);
            self.last_ended = false;
            for entry in undo.all_entries()? {
                match self.undamaged(entry) {
                    Some(Entry::Call(call)) => self.call(&call, self.runs.len(), Marks::default()),
                    Some(Entry::End(_)) => self.last_ended = true,
                    Some(entry) => self.history.apply(&entry),
                    None => {}
                }
            }
            self.all_ended &= self.last_ended;
            self.runs.push(undo);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeRun;

    /// The size of the file `name` in the wanted tree, and in the tree as left.
    fn sizes(replayed: &Replayed, name: &str) -> [Option<u64>; 2] {
        let tree = &replayed.tree;
        let slot = tree.slot(tree.slot_ids().find(|&slot| tree.name(slot) == name).unwrap());
        [slot.first.and_then(|node| tree.first_state(node)), slot.now.and_then(|node| tree.last_state(node))]
            .map(|state| Some(state?.size))
    }

    #[test]
    fn the_wanted_tree_is_the_one_before_the_record_to_go_back_to() {
        let mut run = FakeRun::new(&["a"]);
        run.write("a", "123");
        let delete = run.delete("a");
        assert_eq!(sizes(&run.replay(), "a"), [Some(1), None]);
        run.scope.to = Some(delete);
        assert_eq!(sizes(&run.replay(), "a"), [Some(3), None]);
    }

    #[test]
    fn a_record_past_the_end_is_an_error() {
        let mut run = FakeRun::new(&["a"]);
        run.delete("a");
        let (ended, scope) = (run.end(), Scope { to: Some(3), ..Scope::default() });
        assert!(matches!(replay(&run.store, &ended, &scope), Err(Error::NoSuchRecord { seq: 3, last: 1, .. })));
    }

    #[test]
    fn an_earlier_undo_is_part_of_the_history() {
        let mut run = FakeRun::new(&["a"]);
        run.delete("a");
        let ended = run.end();
        run.take_back(&ended);
        let replayed = run.replay();
        assert_eq!((replayed.runs.len(), sizes(&replayed, "a")), (2, [Some(1), Some(1)]));
    }
}
