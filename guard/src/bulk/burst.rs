//! The running count of files lost that git cannot restore, across processes, until the deleting stops for a while.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::paths::{common_folder, is_within};
use policy::{Need, Thresholds};
use record::text::{count, size};

use crate::context::Context;
use crate::survey::{Amount, Counted};

#[derive(Clone, Default)]
pub struct Burst {
    lost: Amount,
    /// git is not asked about these until they could matter. Shared with the checks of bulk deletes that are under way.
    unchecked: Arc<Vec<Counted>>,
    unchecked_amount: Amount,
    folder: Option<PathBuf>,
    last: Option<Instant>,
}

pub fn exceeds(amount: Amount, thresholds: &Thresholds) -> bool {
    amount.files > thresholds.files || amount.bytes > thresholds.bytes
}

pub fn describe(amount: Amount) -> String {
    format!("{} ({}) that git cannot restore", count(amount.files, "file"), size(amount.bytes))
}

impl Burst {
    pub fn end_if_idle(&mut self, thresholds: &Thresholds) {
        if self.last.is_some_and(|last| last.elapsed() > Duration::from_secs(thresholds.burst_seconds)) {
            *self = Self::default();
        }
    }

    /// The most that the burst may have cost so far.
    pub fn at_most(&self) -> Amount {
        self.lost.plus(self.unchecked_amount)
    }

    pub fn exactly(&mut self, context: &Context) -> Result<Amount, Need> {
        while let Some(file) = self.unchecked.last() {
            if !file.git_can_restore(context)? {
                self.lost.add(file.size);
            }
            self.unchecked_amount.files -= 1;
            self.unchecked_amount.bytes = self.unchecked_amount.bytes.saturating_sub(file.size);
            Arc::make_mut(&mut self.unchecked).pop();
        }
        Ok(self.lost)
    }

    /// Whether `file` would be too much, if git could restore none of those that it has not been asked about.
    pub fn may_overflow(&mut self, file: &Counted, context: &Context) -> bool {
        let thresholds = context.policy.thresholds();
        self.end_if_idle(thresholds);
        exceeds(self.at_most().plus(Amount { files: 1, bytes: file.size }), thresholds)
    }

    /// What the burst would come to with `file`, which git cannot restore, if that is too much.
    pub fn overflow(&mut self, file: &Counted, context: &Context) -> Result<Option<Amount>, Need> {
        let total = self.exactly(context)?.plus(Amount { files: 1, bytes: file.size });
        Ok(exceeds(total, context.policy.thresholds()).then_some(total))
    }

    /// `restorable` is what git says of it, if that is known.
    pub fn add(&mut self, file: Counted, restorable: Option<bool>) {
        if restorable == Some(true) {
            return;
        }
        if !self.folder.as_ref().is_some_and(|folder| is_within(&file.first_path, folder)) {
            self.folder = Some(self.folder_with(&file.first_path));
        }
        if restorable.is_some() {
            self.lost.add(file.size);
        } else {
            self.unchecked_amount.add(file.size);
            Arc::make_mut(&mut self.unchecked).push(file);
        }
        self.keep_alive();
    }

    pub fn keep_alive(&mut self) {
        self.last = Some(Instant::now());
    }

    /// The folder that holds the whole burst, and `path`.
    pub fn folder_with(&self, path: &Path) -> PathBuf {
        self.folder.as_ref().map_or_else(|| path.to_owned(), |folder| common_folder(folder, path))
    }
}
