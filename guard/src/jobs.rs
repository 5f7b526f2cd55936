//! Slow work, as data. A worker runs a job, and the pipeline hands the result to its stage.

use std::sync::Arc;

use policy::Need;
use record::{BackupWriter, Syncer};

use crate::approve::{Draft, Measured};
use crate::backup::{BackupDone, BackupJob};
use crate::bulk::{BulkCheck, Checked};
use crate::context::Context;

pub enum Job {
    /// Asks git.
    Fact(Need),
    /// Walks what a recursive delete would remove.
    BulkCheck(BulkCheck),
    /// Finds the figures for a question.
    Measure(Draft),
    Backup(BackupJob),
    /// Prunes the store if that is due.
    Prune(Arc<BackupWriter>),
    /// Makes the journal and the kept files durable.
    Sync(Arc<Syncer>),
}

/// The strings are notes for the summary, about what was pruned.
pub enum JobResult {
    /// The fact is in the lookups' cache.
    Fact,
    BulkCheck(Checked),
    Measure(Measured),
    Backup(BackupDone, Vec<String>),
    Prune(Vec<String>),
    Sync(std::io::Result<()>),
}

impl Job {
    /// Each kind has workers of its own, so that copies cannot starve a question. Gives its number, and their limit.
    pub fn lane(&self) -> (usize, usize) {
        match self {
            Self::Fact(_) => (0, 8),
            Self::BulkCheck(_) => (1, 8),
            Self::Measure(_) => (2, 4),
            // Also bounds the descriptors that slow copies hold.
            Self::Backup(_) => (3, 16),
            Self::Prune(_) => (4, 1),
            Self::Sync(_) => (5, 1),
        }
    }

    pub fn run(self, context: &Context) -> JobResult {
        match self {
            Self::Fact(need) => {
                context.lookups.fetch(&need);
                JobResult::Fact
            }
            Self::BulkCheck(check) => JobResult::BulkCheck(check.run(context)),
            Self::Measure(draft) => JobResult::Measure(draft.measure(context)),
            Self::Backup(job) => {
                let mut notes = Vec::new();
                JobResult::Backup(job.run(&mut notes), notes)
            }
            // If this fails, the next file that does not fit still prunes, and reports.
            Self::Prune(writer) => JobResult::Prune(writer.prune_if_due().unwrap_or_default()),
            Self::Sync(syncer) => JobResult::Sync(syncer.sync()),
        }
    }
}
