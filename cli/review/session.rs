//! The three lists, and the reading that keeps each in step with the selection in the one above it.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use record::text::command_line;
use record::{RunInfo, RunState, Store};
use report::{Changes, ChangesOptions, ListedFile, Listing, Refusal, Turn, Turns, one_line};

use super::list::{List, Row};
use super::task::Task;

/// The turn number that stands for all of a run.
pub const WHOLE_RUN: u64 = 0;
const TEXT_WIDTH: usize = 200;
const SHORTEST_REST: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// By its first call.
    Refusal(u64),
    Path(Vec<u8>),
}

/// A run's id, and a turn of it.
type Choice = (String, u64);

pub struct Contents {
    runs: Vec<RunInfo>,
    pub info: Option<RunInfo>,
    pub turns: Vec<Turn>,
    /// The chosen turn's files and refusals.
    pub listing: Listing,
    was_live: bool,
}

pub struct Session {
    store: Store,
    pub runs: List<String>,
    pub turns: List<u64>,
    pub files: List<Item>,
    chosen: Choice,
    /// Of what is chosen, once it has been read.
    pub contents: Option<Result<Contents>>,
    reading: Option<(Choice, Instant, Task<Result<Contents>>)>,
    read_again_at: Option<Instant>,
}

impl Session {
    pub fn new(store: Store, run: &str) -> Result<Self> {
        let (mut runs, chosen) = (List::new(), (run.to_owned(), WHOLE_RUN));
        runs.set_rows(run_rows(&store.list()?.runs));
        runs.select(Some(&chosen.0));
        let (turns, files, read_again_at) = (List::new(), List::new(), Some(Instant::now()));
        Ok(Self { store, runs, turns, files, chosen, contents: None, reading: None, read_again_at })
    }

    pub fn chosen(&self) -> &Choice {
        &self.chosen
    }

    pub fn is_reading(&self) -> bool {
        self.reading.is_some()
    }

    pub fn read(&self) -> Option<&Contents> {
        self.contents.as_ref()?.as_ref().ok()
    }

    /// Forgets a read that is under way, which may have seen the disk too early.
    pub fn refresh(&mut self) {
        (self.reading, self.read_again_at) = (None, Some(Instant::now()));
    }

    pub fn selected_file(&self) -> Option<ListedFile<'_>> {
        let listing = &self.read()?.listing;
        listing.file(self.files.selected_index()?.checked_sub(listing.refusals.len())?)
    }

    pub fn selected_refusal(&self) -> Option<&Refusal> {
        self.read()?.listing.refusals.get(self.files.selected_index()?)
    }

    /// Empties the lists below a selection that has moved, so that no key acts on rows of another run or turn.
    pub fn follow_selection(&mut self) {
        let run = self.runs.selected().unwrap_or(&self.chosen.0).clone();
        if run != self.chosen.0 {
            (self.turns, self.chosen.1) = (List::new(), WHOLE_RUN);
        }
        let choice = (run, self.turns.selected().copied().unwrap_or(self.chosen.1));
        if choice != self.chosen {
            self.files.clear();
            (self.chosen, self.contents, self.read_again_at) = (choice, None, Some(Instant::now()));
        }
    }

    /// Takes in a finished read, and starts the next that is due. Returns whether the contents changed.
    pub fn advance(&mut self) -> Result<bool> {
        let mut has_changed = false;
        if let Some((choice, started, task)) = &self.reading
            && let Some(contents) = task.result()?
        {
            has_changed = *choice == self.chosen;
            if has_changed {
                // A long live run is read at most a fifth of the time.
                let rest = SHORTEST_REST.max(started.elapsed() * 4);
                let is_live = contents.as_ref().is_ok_and(|contents| contents.was_live);
                self.read_again_at = is_live.then(|| Instant::now() + rest);
                self.fill(contents);
            }
            self.reading = None;
        }
        if self.reading.is_none() && self.read_again_at.take_if(|time| *time <= Instant::now()).is_some() {
            let (store, choice) = (self.store.clone(), self.chosen.clone());
            self.reading = Some((choice.clone(), Instant::now(), Task::start(move || read(&store, &choice))));
        }
        Ok(has_changed)
    }

    fn fill(&mut self, contents: Result<Contents>) {
        match &contents {
            Ok(contents) => {
                self.runs.set_rows(run_rows(&contents.runs));
                self.turns.set_rows(turn_rows(&contents.turns));
                self.files.set_rows(file_rows(&contents.listing));
            }
            Err(_) => self.files.clear(),
        }
        self.contents = Some(contents);
        self.follow_selection();
    }
}

fn read(store: &Store, (id, number): &Choice) -> Result<Contents> {
    let run = store.run(id)?;
    let was_live = run.is_live();
    let turns = Turns::read(&run)?.turns;
    let chosen = turns.iter().position(|turn| turn.turn == *number);
    let calls = chosen.map(|index| turns[index].calls.iter().copied().collect());
    let options = ChangesOptions { diff: true, calls, all_refusals: true, ..Default::default() };
    let mut listing = Changes::read(&run, options)?.listing();
    if let Some(index) = chosen {
        let during = turns[index].time..turns.get(index + 1).map_or(Timestamp::MAX, |next| next.time);
        listing.refusals.retain(|refusal| during.contains(&refusal.time));
    }
    let runs = store.list()?.runs;
    Ok(Contents { info: runs.iter().find(|run| run.id == *id).cloned(), runs, turns, listing, was_live })
}

pub fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned(TimeZone::system()).strftime(format).to_string()
}

fn run_rows(runs: &[RunInfo]) -> Vec<Row<String>> {
    let row = |run: &RunInfo| Row {
        key: run.id.clone(),
        tag: if run.state == RunState::Live { "live".into() } else { local(run.start.time, "%m-%d %H:%M") },
        text: command_line(&run.start.argv, TEXT_WIDTH),
    };
    runs.iter().filter(|run| run.start.undoes.is_none()).map(row).collect()
}

fn turn_rows(turns: &[Turn]) -> Vec<Row<u64>> {
    let whole = Row { key: WHOLE_RUN, tag: "all".into(), text: "the whole run".into() };
    let row =
        |turn: &Turn| Row { key: turn.turn, tag: format!("{:3}", turn.turn), text: one_line(&turn.prompt, TEXT_WIDTH) };
    [whole].into_iter().chain(turns.iter().map(row)).collect()
}

fn file_rows(listing: &Listing) -> Vec<Row<Item>> {
    let refusals = listing.refusals.iter().map(|refusal| Row {
        key: Item::Refusal(refusal.seq),
        tag: if refusal.enforced { "refused " } else { "would refuse" }.into(),
        text: refusal.what(),
    });
    let files = listing.files().map(|file| Row {
        key: Item::Path(file.path().as_bytes().to_vec()),
        tag: format!("{:8}", if file.is_taken_back() { "undone" } else { file.change() }),
        text: file.name(),
    });
    refusals.chain(files).collect()
}
