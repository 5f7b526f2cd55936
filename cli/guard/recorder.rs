//! Writes the guard's lines to the journal, each process before the first call that names it.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use record::{Call, Entry, Journal, Note, Text};
use rustc_hash::FxHashSet;
use tracer::{Process, Stat};

use super::disk::fingerprint;

const MOST_ARGV_BYTES: usize = 8 << 10;

pub struct Recorder {
    journal: Journal,
    last_seq: u64,
    processes: FxHashSet<u64>,
    folders: FxHashSet<u64>,
    notes: FxHashSet<u64>,
}

/// A command line as it may be stored or shown: tokens masked, and a huge one cut short.
pub fn recordable(argv: &[OsString]) -> Vec<Text> {
    let starts = argv.iter().scan(0, |used, word| {
        let start = *used;
        *used += word.len() + 1;
        Some(start)
    });
    let shown = starts.take_while(|&start| start < MOST_ARGV_BYTES).count();
    let mut words: Vec<Text> = policy::mask_tokens(&argv[..shown]).into_iter().map(Text).collect();
    if let Some(long) = words.last_mut().filter(|word| word.as_bytes().len() > MOST_ARGV_BYTES) {
        let mut cut = std::ffi::OsStr::from_bytes(&long.as_bytes()[..MOST_ARGV_BYTES]).to_owned();
        cut.push("…");
        *long = Text(cut);
    }
    if shown < argv.len() {
        words.push(format!("… {} more", argv.len() - shown).into());
    }
    words
}

/// Codex names the tool call in the environment of the commands that it starts.
pub fn tool_call_of(process: &Process) -> Option<String> {
    let is_codex = |above: &Process| above.exe.file_name().is_some_and(|name| name.as_bytes().starts_with(b"codex"));
    process.lineage().take(32).any(is_codex).then(|| process.env_var("CODEX_TOOL_CALL_ID")?.into_string().ok())?
}

impl Recorder {
    pub fn new(journal: Journal) -> Self {
        let (processes, folders, notes) = Default::default();
        Self { journal, last_seq: 0, processes, folders, notes }
    }

    /// Numbers `call` and buffers its line. Returns it as written.
    pub fn call(&mut self, mut call: Box<Call>, process: Option<&Process>) -> Box<Call> {
        if let Some(process) = process {
            self.introduce(process);
        }
        self.last_seq += 1;
        call.seq = self.last_seq;
        let entry = Entry::Call(call);
        self.journal.push(&entry);
        match entry {
            Entry::Call(call) => call,
            _ => unreachable!("made as a call above"),
        }
    }

    pub fn push(&mut self, entry: &Entry) {
        self.journal.push(entry);
    }

    /// Each distinct text is recorded once.
    pub fn note(&mut self, text: String) {
        if self.notes.insert(fingerprint(&text)) {
            self.push(&Entry::Note(Note { time: Timestamp::now(), text }));
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.journal.flush()
    }

    /// The time of the folder that holds `path`, unless the run has changed that folder before.
    pub fn first_folder_time(&mut self, path: &Path) -> Option<(Text, (i64, u32))> {
        let folder = path.parent().filter(|folder| self.folders.insert(fingerprint(folder.as_os_str())))?;
        Some((folder.into(), Stat::of(folder).ok()??.mtime))
    }

    fn introduce(&mut self, process: &Process) {
        let unknown: Vec<&Process> = process.lineage().take_while(|above| self.processes.insert(above.id)).collect();
        for process in unknown.into_iter().rev() {
            self.journal.push(&Entry::Process(record::Process {
                id: process.id,
                pid: process.pid,
                parent: process.parent.as_ref().map(|parent| parent.id),
                exe: process.exe.as_path().into(),
                argv: recordable(&process.argv),
                tool_call: tool_call_of(process),
            }));
        }
    }
}
