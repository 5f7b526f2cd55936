//! Writes the guard's lines to the journal, each process before the first call that names it.
//!
//! Lines first join a queue, which takes no encoding and no write. Whoever needs a line on record writes the whole queue.

use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use policy::Policy;
use policy::paths::{is_within, parent};
use record::{Buffered, Call, Entry, Journal, Note, Text};
use rustc_hash::FxHashSet;
use tracer::{Process, Stat};

use crate::command::{recordable, tool_call_of};
use crate::disk::fingerprint;
use crate::lock;

/// The timer writes the queue long before it is this long.
const MOST_QUEUED: usize = 4096;
const MOST_BUFFERED_FOLDERS: usize = 16;
/// After this long without a buffered call, the journal says that it is complete.
const SETTLED_AFTER: Duration = Duration::from_millis(200);

pub struct JournalWriter {
    id: String,
    /// Held through a write, and taken before `queue`.
    journal: Mutex<Journal>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    entries: Vec<Entry>,
    last_seq: u64,
    /// What has been queued, by id or fingerprint.
    processes: FxHashSet<u64>,
    folders: FxHashSet<u64>,
    notes: FxHashSet<u64>,
    /// The folders of the last `buffered` line.
    buffered: Vec<Text>,
    /// How many such lines have been queued, and how many of them written.
    announced: (u64, u64),
    last_buffered: Option<Instant>,
}

impl JournalWriter {
    pub fn new(journal: Journal) -> Self {
        Self { id: journal.id().to_owned(), journal: journal.into(), queue: Mutex::default() }
    }

    /// Numbers `call` and queues its line.
    pub fn push_call(&self, call: &mut Call, process: Option<&Process>) {
        self.introduce(process);
        lock(&self.queue).push_call(call);
    }

    /// The same for a call in a cache or a regenerable folder. True if it may be released with no flush, because the
    /// journal says that lines about its folders may be missing.
    pub fn buffer_call(&self, call: &mut Call, process: &Process, policy: &Policy) -> bool {
        self.introduce(Some(process));
        let mut queue = lock(&self.queue);
        let paths = || std::iter::once(&call.path).chain(&call.to).map(Text::as_path);
        if !paths().all(|path| queue.buffered.iter().any(|folder| is_within(path, folder.as_path()))) {
            let mut folders: Vec<Text> = paths().map(|path| policy.disposable_root(path).into()).collect();
            folders.dedup();
            folders.extend(queue.buffered.iter().take(MOST_BUFFERED_FOLDERS).cloned());
            queue.announce(folders);
        }
        queue.push_call(call);
        queue.last_buffered = Some(Instant::now());
        queue.announced.0 == queue.announced.1 && queue.entries.len() < MOST_QUEUED
    }

    /// Ends the buffering, if it has lasted long enough or `at_once`.
    pub fn settle(&self, at_once: bool) {
        let mut queue = lock(&self.queue);
        if queue.last_buffered.take_if(|last| at_once || last.elapsed() > SETTLED_AFTER).is_some() {
            queue.announce(Vec::new());
        }
    }

    pub fn is_settled(&self) -> bool {
        let queue = lock(&self.queue);
        queue.last_buffered.is_none() && queue.entries.is_empty()
    }

    pub fn push(&self, entry: Entry) {
        lock(&self.queue).entries.push(entry);
    }

    /// Each distinct text is recorded once.
    pub fn note(&self, text: String) {
        let mut queue = lock(&self.queue);
        if queue.notes.insert(fingerprint(&text)) {
            queue.entries.push(Entry::Note(Note { time: Timestamp::now(), text }));
        }
    }

    pub fn run_id(&self) -> &str {
        &self.id
    }

    pub fn flush(&self) -> io::Result<()> {
        let mut journal = lock(&self.journal);
        let mut queue = lock(&self.queue);
        let room = Vec::with_capacity(queue.entries.len());
        let (entries, announced) = (std::mem::replace(&mut queue.entries, room), queue.announced);
        drop(queue);
        entries.iter().for_each(|entry| journal.push(entry));
        journal.flush()?;
        if announced.0 != announced.1 {
            lock(&self.queue).announced.1 = announced.0;
        }
        Ok(())
    }

    /// The time of the folder that holds `path`, unless the run has changed that folder before.
    pub fn folder_time(&self, path: &Path) -> Option<(Text, (i64, u32))> {
        let folder = parent(path)?;
        let key = fingerprint(folder.as_os_str());
        if lock(&self.queue).folders.contains(&key) {
            return None;
        }
        // Of two first calls in a folder, neither is released before one of them has looked.
        let found = Stat::of(folder);
        lock(&self.queue).folders.insert(key).then_some((folder.into(), found.ok()??.mtime))
    }

    fn introduce(&self, process: Option<&Process>) {
        let Some(process) = process else { return };
        let queue = lock(&self.queue);
        let unknown: Vec<&Process> = process.lineage().take_while(|it| !queue.processes.contains(&it.id)).collect();
        drop(queue);
        for process in unknown.into_iter().rev() {
            let line = record::Process {
                id: process.id,
                pid: process.pid,
                parent: process.parent.as_ref().map(|parent| parent.id),
                exe: process.exe.as_path().into(),
                argv: recordable(&process.argv),
                tool_call: tool_call_of(process),
            };
            let mut queue = lock(&self.queue);
            if queue.processes.insert(process.id) {
                queue.entries.push(Entry::Process(line));
            }
        }
    }
}

impl Queue {
    fn push_call(&mut self, call: &mut Call) {
        self.last_seq += 1;
        call.seq = self.last_seq;
        self.entries.push(Entry::Call(call.clone().into()));
    }

    fn announce(&mut self, folders: Vec<Text>) {
        self.buffered.clone_from(&folders);
        self.entries.push(Entry::Buffered(Buffered { folders }));
        self.announced.0 += 1;
    }
}
