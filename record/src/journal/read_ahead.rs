//! Parses a long journal on another thread, while its reader works on the entries before.

use std::path::Path;
use std::sync::mpsc::sync_channel;

use crate::error::Result;
use crate::{Damage, Entries, Entry};

const BATCH: usize = 256;
const BATCHES_AHEAD: usize = 16;
const WORTH_A_THREAD: u64 = 1 << 20;

/// What [`Entries`] gives up to its first end.
pub(crate) fn read_ahead(file: &Path) -> Result<Box<dyn Iterator<Item = Result<Entry, Damage>>>> {
    if file.metadata().is_ok_and(|found| found.len() > WORTH_A_THREAD) {
        let (mut entries, (sender, batches)) = (Entries::open(file)?, sync_channel(BATCHES_AHEAD));
        let parse = move || {
            loop {
                let mut batch = Vec::with_capacity(BATCH);
                batch.extend(entries.by_ref().take(BATCH));
                let is_last = batch.len() < BATCH;
                if sender.send(batch).is_err() || is_last {
                    return;
                }
            }
        };
        if std::thread::Builder::new().name("parser".into()).spawn(parse).is_ok() {
            return Ok(Box::new(batches.into_iter().flatten()));
        }
    }
    Ok(Box::new(Entries::open(file)?))
}
