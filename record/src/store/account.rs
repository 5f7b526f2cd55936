//! One run's share of the store.
//!
//! A run reserves bytes from the ledger a chunk at a time, and spends them from memory, so that keeping a file
//! normally costs no lock and no system call here. What is left goes back when the run ends, or at the next prune if
//! it dies.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::index::journal_bytes;
use super::{Limits, Retention, RunInfo, RunState, Store, Syncer, Usage, backup_folder};
use crate::error::Result;
use crate::journal::{Storage, Weight};
use crate::text::size;
use crate::{BackupError, Start};

const MAX_CHUNK: u64 = 32 << 20;
/// The disk is looked at again after this many kept files, or bytes.
const DISK_CHECK: (u32, u64) = (256, 4 << 20);

pub(crate) struct Account {
    pub store: Store,
    pub folder: PathBuf,
    pub start: Start,
    pub limits: Limits,
    pub syncer: Arc<Syncer>,
    balance: Mutex<Balance>,
}

#[derive(Default)]
struct Balance {
    usage: Usage,
    /// Reserved and not yet spent.
    credit: u64,
    /// Credit that was not taken from the ledger, for copies that will probably be dropped.
    exempt: u64,
    /// Files and bytes that may be kept before the disk is looked at again.
    unchecked: (u32, u64),
    /// Stays set, so that a clean-up which frees space goes on freeing it.
    disk_was_low: bool,
    status: Option<i32>,
    ended: Option<Timestamp>,
    settled: bool,
}

impl Balance {
    fn enter(&mut self, retention: Retention, bytes: u64) {
        self.credit = self.credit.saturating_sub(bytes);
        let (files, total) = self.usage.files_and_bytes(retention);
        (*files, *total) = (*files + 1, total.saturating_add(bytes));
    }
}

impl Account {
    pub fn new(store: Store, start: Start, limits: Limits) -> Self {
        let folder = store.run_folder(&start.id);
        Self { syncer: Syncer::new(folder.clone()), folder, store, start, limits, balance: Mutex::default() }
    }

    fn balance(&self) -> MutexGuard<'_, Balance> {
        self.balance.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts one kept file. `takes_space` is false for a link or a reflink.
    pub fn spend(&self, retention: Retention, bytes: u64, takes_space: bool) -> Result<(), BackupError> {
        let mut balance = self.balance();
        if takes_space || retention == Retention::Disposable {
            self.check_disk(&mut balance, retention, bytes)?;
        }
        if balance.credit < bytes {
            balance.credit += self.reserve(bytes - balance.credit)?;
        }
        balance.enter(retention, bytes);
        Ok(())
    }

    pub fn refund(&self, retention: Retention, bytes: u64) {
        let mut balance = self.balance();
        let (files, total) = balance.usage.files_and_bytes(retention);
        let bytes = bytes.min(*total);
        (*files, *total) = (files.saturating_sub(1), *total - bytes);
        balance.credit = balance.credit.saturating_add(bytes);
    }

    /// Runs `replace`, which counts a file to stand in for one of `bytes`, so that both are never counted at once.
    pub fn in_place_of<T>(
        &self,
        retention: Retention,
        bytes: u64,
        replace: impl FnOnce() -> Result<T, BackupError>,
    ) -> Result<T, BackupError> {
        self.refund(retention, bytes);
        replace().inspect_err(|_| self.balance().enter(retention, bytes))
    }

    /// Leaves `held` bytes of the run's out of the ledger until it ends. So too `coming` bytes, unless the store would
    /// then hold more than twice its limit.
    pub fn exempt(&self, held: u64, coming: u64) -> Result<()> {
        let (mut balance, limit) = (self.balance(), self.limits.max_bytes);
        if (held, coming, balance.exempt) == (0, 0, 0) {
            return Ok(());
        }
        let mut ledger = self.store.ledger()?;
        let used = ledger.totals.bytes.saturating_add(balance.exempt).saturating_sub(balance.credit);
        let fits = coming <= limit && used.saturating_add(coming) <= limit.saturating_mul(2);
        let exempt = held.min(balance.usage.kept_bytes).saturating_add(if fits { coming } else { 0 }).min(limit);
        let credit = balance.credit.saturating_add(exempt);
        // What is no longer exempt is on the disk already, whether or not it fits.
        let owed = balance.exempt.saturating_sub(credit);
        ledger.adjust(&self.start.id, |reserved| reserved.saturating_add(owed))?;
        (balance.credit, balance.exempt) = (credit.saturating_sub(balance.exempt), exempt);
        Ok(())
    }

    fn check_disk(&self, balance: &mut Balance, retention: Retention, bytes: u64) -> Result<(), BackupError> {
        let is_refused = |balance: &Balance| retention == Retention::Disposable && balance.disk_was_low;
        if let (Some(files), Some(bytes)) = (balance.unchecked.0.checked_sub(1), balance.unchecked.1.checked_sub(bytes))
        {
            balance.unchecked = (files, bytes);
        } else if !is_refused(balance) {
            let disk = self.store.free_space()?;
            let spare = disk.free.saturating_sub(disk.full_mark(&self.limits));
            balance.disk_was_low |= disk.is_low(&self.limits);
            // The run makes files of its own meanwhile.
            let files = u32::try_from(disk.spare_inodes() / 8).unwrap_or(u32::MAX);
            balance.unchecked = (DISK_CHECK.0.min(files), DISK_CHECK.1.min(spare.saturating_sub(bytes)));
            if retention == Retention::Precious && disk.spare_inodes() == 0 {
                return Err(BackupError::NoRoom("the store's disk has almost no inodes left".into()));
            }
            if retention == Retention::Precious && bytes > spare {
                let (free, needed) = (size(disk.free), size(bytes));
                return Err(BackupError::NoRoom(format!(
                    "the store's disk is nearly full ({free} free, {needed} to keep)"
                )));
            }
        }
        if is_refused(balance) { Err(BackupError::NoRoom("the store's disk is low on space".into())) } else { Ok(()) }
    }

    /// Takes at least `bytes` from the ledger.
    fn reserve(&self, bytes: u64) -> Result<u64, BackupError> {
        let mut ledger = self.store.ledger()?;
        let room = self.limits.max_bytes.saturating_sub(ledger.totals.bytes);
        if bytes > room {
            return Err(self.over_limit(bytes));
        }
        // A small share of what is left, so that runs side by side do not starve each other.
        let taken = bytes.max(MAX_CHUNK.min(room / 64));
        ledger.adjust(&self.start.id, |reserved| reserved.saturating_add(taken))?;
        Ok(taken)
    }

    fn over_limit(&self, bytes: u64) -> BackupError {
        let (limit, needed) = (size(self.limits.max_bytes), size(bytes));
        BackupError::NoRoom(format!("the store is full (its size limit is {limit}, with {needed} more to keep)"))
    }

    /// Hands unspent credit back, so that a prune sees what is really used.
    pub fn release_credit(&self) -> Result<()> {
        let mut balance = self.balance();
        if balance.credit > 0 {
            self.store.ledger()?.adjust(&self.start.id, |reserved| reserved.saturating_sub(balance.credit))?;
        }
        (balance.credit, balance.unchecked) = (0, (0, 0));
        Ok(())
    }
}

impl Storage for Account {
    fn run_id(&self) -> &str {
        &self.start.id
    }

    fn folder(&self) -> &Path {
        &self.folder
    }

    fn write(&self, write: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()> {
        self.store.with_ballast(write)
    }

    fn wrote(&self, weight: Weight) {
        self.syncer.wrote(weight);
    }

    fn close(&self) {
        self.syncer.close();
    }

    fn note_exit(&self, status: i32) {
        self.balance().status = Some(status);
    }

    fn note_end(&self, time: Timestamp) {
        self.balance().ended = Some(time);
    }

    fn settle(&self) -> Result<()> {
        let mut balance = self.balance();
        if balance.settled || balance.ended.is_none() {
            return Ok(());
        }
        let mut ledger = self.store.ledger()?;
        let mut usage = Usage { journal_bytes: journal_bytes(&self.folder), ..balance.usage };
        if backup_folder::was_pruned(&self.folder, Retention::Disposable)
            || backup_folder::versions_removed(&self.folder).is_some()
        {
            drop(ledger);
            usage = Usage::measure(&self.folder);
            ledger = self.store.ledger()?;
        }
        let (id, start, status, ended) = (self.start.id.clone(), self.start.clone(), balance.status, balance.ended);
        let run =
            RunInfo { id, start, state: RunState::Ended, status, ended, usage, pruned: false, has_no_versions: false };
        self.store.append_to_index(&ledger, &run)?;
        (balance.settled, balance.credit) = (true, 0);
        ledger.close(&run.id, usage.total())
    }
}
