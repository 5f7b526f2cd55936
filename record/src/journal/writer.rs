//! Writes a journal.
//!
//! Bytes leave the buffer only once the file has them. After a failed or short write the next flush goes on from the
//! very byte, so a full disk delays lines but neither tears nor reorders them.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use policy::{Op, Place, Verdict};
use serde::Serialize;

use super::reader::MAX_LINE;
use crate::{Call, Entry, Note, Processes};

/// How much may wait for a disk that takes nothing. Further lines are counted and dropped.
const MAX_BACKLOG: usize = 32 << 20;

/// How much a line matters after a power cut, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    #[default]
    Routine,
    /// Reports tell of it.
    Event,
    /// Undo needs it.
    Needed,
}

impl Weight {
    fn of(call: &Call) -> Self {
        let is_scratch = |place| matches!(place, Some(Place::Temp | Place::Cache));
        let keeps = call.before.iter().chain(&call.replaced).any(|state| state.kept.is_some());
        match call.is_released_change() {
            true if keeps || !is_scratch(call.place) || !is_scratch(call.to_place.or(call.place)) => Self::Needed,
            _ if call.op == Op::Exec && call.verdict == Verdict::Allow => Self::Routine,
            _ => Self::Event,
        }
    }
}

/// What a journal needs of the store.
pub(crate) trait Storage: Send + Sync {
    fn run_id(&self) -> &str;
    fn folder(&self) -> &Path;
    /// Runs `write`, and once more if the disk was full and space could be freed.
    fn write(&self, write: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()>;
    /// Lines have been handed to the kernel, and are yet to be synced.
    fn wrote(&self, weight: Weight);
    /// No more lines will come.
    fn close(&self);
    fn note_exit(&self, status: i32);
    fn note_end(&self, time: Timestamp);
    /// Enters an ended run in the index. Any other is left to the next prune, which reads its folder.
    fn settle(&self) -> crate::Result<()>;
}

/// A run is live while this holds the lock on its file: until the `end` line is written, or the process dies.
pub struct Journal {
    storage: Arc<dyn Storage>,
    file: File,
    pending: Vec<u8>,
    /// Of the weightiest call in `pending`.
    weight: Weight,
    last_seq: u64,
    dropped: u64,
    ended: bool,
    mirror: Option<Mirror>,
}

/// The copy that `--log` asks for.
struct Mirror {
    file: File,
    pending: Vec<u8>,
    processes: Processes,
}

impl Mirror {
    fn append(&mut self, call: &Call) {
        append_line(&mut self.pending, &self.processes.line(call));
    }
}

impl Journal {
    pub(crate) fn new(storage: Arc<dyn Storage>, file: File) -> Self {
        Self {
            storage,
            file,
            pending: Vec::with_capacity(1 << 12),
            weight: Weight::Routine,
            last_seq: 0,
            dropped: 0,
            ended: false,
            mirror: None,
        }
    }

    pub fn id(&self) -> &str {
        self.storage.run_id()
    }

    pub fn folder(&self) -> &Path {
        self.storage.folder()
    }

    /// From now on also writes each call to `file`, as `log --json` gives it. If that fails, a note says so.
    pub fn copy_to(&mut self, file: File) {
        self.mirror = Some(Mirror { file, pending: Vec::new(), processes: Processes::default() });
    }

    /// Buffers a line. Nothing is on record before [`Self::flush`] has succeeded.
    pub fn push(&mut self, entry: &Entry) {
        if let Entry::Call(call) = entry {
            self.weight = self.weight.max(Weight::of(call));
        }
        if !self.append(entry) {
            return;
        }
        match (entry, &mut self.mirror) {
            (Entry::Process(process), Some(mirror)) => mirror.processes.insert(process.clone()),
            (Entry::Call(call), Some(mirror)) => mirror.append(call),
            (Entry::Exit(exit), _) => self.storage.note_exit(exit.status),
            (Entry::End(end), _) => {
                self.ended = true;
                self.storage.note_end(end.time);
            }
            _ => {}
        }
    }

    /// Gives `call` the next number, and buffers its line.
    pub fn push_call(&mut self, call: &mut Call) {
        /// Serializes as `Entry::Call` does, without owning the call.
        #[derive(Serialize)]
        struct Line<'a> {
            call: &'a Call,
        }

        self.last_seq += 1;
        call.seq = self.last_seq;
        self.weight = self.weight.max(Weight::of(call));
        if self.append(&Line { call })
            && let Some(mirror) = &mut self.mirror
        {
            mirror.append(call);
        }
    }

    /// The number that [`Self::push_call`] gave last; 0 before the first call.
    pub fn last_seq(&self) -> u64 {
        self.last_seq
    }

    /// Hands the buffered lines to the kernel, normally in one write. On failure they stay buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write_pending()?;
        if let Some(mirror) = &mut self.mirror
            && let Err(error) = drain(&mut mirror.pending, &mut mirror.file)
        {
            self.mirror = None;
            self.note(format!("the --log file is incomplete: {error}"))?;
        }
        if self.ended {
            // The journal is the truth: the next prune makes up for a failure here.
            let _ = self.storage.settle();
            // Closing would not do, while a forked child that has not yet executed shares the descriptor.
            let _ = self.file.unlock();
            self.storage.close();
        }
        match std::mem::take(&mut self.dropped) {
            0 => Ok(()),
            dropped => {
                let text = format!("{dropped} records could not be written and are lost");
                self.note(text.clone())?;
                Err(io::Error::other(text))
            }
        }
    }

    /// False if the line was dropped.
    fn append(&mut self, line: &impl Serialize) -> bool {
        let is_buffered = self.pending.len() <= MAX_BACKLOG && append_line(&mut self.pending, line);
        self.dropped += u64::from(!is_buffered);
        is_buffered
    }

    fn note(&mut self, text: String) -> io::Result<()> {
        self.push(&Entry::Note(Note { time: Timestamp::now(), text }));
        self.write_pending()
    }

    fn write_pending(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            self.storage.write(&mut || drain(&mut self.pending, &mut self.file))?;
            self.storage.wrote(std::mem::take(&mut self.weight));
        }
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _ = self.flush();
        self.storage.close();
    }
}

/// False, with `buffer` as it was, if no reader would take the line.
pub(crate) fn append_line(buffer: &mut Vec<u8>, value: &impl Serialize) -> bool {
    let start = buffer.len();
    let fits = serde_json::to_writer(&mut *buffer, value).is_ok() && buffer.len() - start < MAX_LINE;
    if fits {
        buffer.push(b'\n');
    } else {
        buffer.truncate(start);
    }
    fits
}

fn drain(pending: &mut Vec<u8>, file: &mut File) -> io::Result<()> {
    while !pending.is_empty() {
        match file.write(pending) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => drop(pending.drain(..written)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
