//! Prunes the store on behalf of a live run, without spending the run's time on prunes that cannot help.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{BackupWriter, SMALL_FILE, lock};
use crate::store::account::Account;
use crate::store::versions::Versions;
use crate::store::{JOURNAL, backup_folder};
use crate::{BackupError, Entries, Kept, PruneOptions, State};

/// Ample room cannot be used up in this time.
const AMPLE_FOR: Duration = Duration::from_millis(10);

/// Keeps pruning to a fiftieth of the time, however often it is asked for.
fn rest_after(began: Instant) -> Instant {
    began + began.elapsed() * 50
}

fn whole_blocks(bytes: u64) -> u64 {
    bytes.max(1).checked_next_multiple_of(4096).unwrap_or(bytes)
}

#[derive(Default)]
pub(super) struct Room {
    /// The size for which pruning last found nothing, and until when it is not tried again for as much. One for files
    /// from before the run, and one for its own versions, for which less may be pruned.
    failed_prunes: Mutex<[Option<(u64, Instant)>; 2]>,
    next_prune: Mutex<Option<Instant>>,
    /// When the disk was last found to have ample room.
    ample_at: Mutex<Option<Instant>>,
    /// The run's own journal, as far as it has been read.
    versions: Mutex<Option<(Entries, Versions)>>,
}

impl BackupWriter {
    /// Prunes so that a file of `bytes` may fit, and gives what must be announced. Slow. The retry tells if it helped.
    pub fn make_room(&self, bytes: u64) -> Result<Vec<String>, BackupError> {
        self.prune_for(bytes, false)
    }

    /// The same for one of the run's own versions, which is worth no run's originals.
    pub fn make_room_for_version(&self, bytes: u64) -> Result<Vec<String>, BackupError> {
        self.prune_for(bytes, true)
    }

    /// Takes these copies, and `coming` bytes for one more, out of the store's size, in place of any earlier choice.
    pub fn exempt<'a>(&self, copies: impl Iterator<Item = &'a Kept>, coming: u64) {
        let charge = |kept: &Kept| backup_folder::charge_at(rustix::fs::CWD, self.account.folder.join(&kept.file)).ok();
        // If the ledger cannot be written, the next backup says so.
        let _ = self.account.exempt(copies.filter_map(charge).fold(0, u64::saturating_add), coming);
    }

    /// Whether old versions should go before another of `bytes` is kept, lest the run itself find the disk full.
    pub fn is_short(&self, bytes: u64) -> bool {
        let Account { store, limits, .. } = &*self.account;
        !(self.is_hopeless(bytes, true) || bytes <= SMALL_FILE && self.has_ample_room())
            && store.free_space().is_ok_and(|disk| !disk.short_for_versions(limits, bytes).is_zero())
    }

    fn has_ample_room(&self) -> bool {
        let is_known = lock(&self.room.ample_at).is_some_and(|then| then.elapsed() < AMPLE_FOR);
        is_known || {
            let is_ample = self.account.store.free_space().is_ok_and(|disk| disk.is_ample(&self.account.limits));
            *lock(&self.room.ample_at) = is_ample.then(Instant::now);
            is_ample
        }
    }

    /// Whether the journal, as far as it has been flushed, shows that the run itself wrote this content. Slow.
    pub fn is_own_version(&self, state: &State) -> bool {
        let mut read = lock(&self.room.versions);
        if read.is_none() {
            *read = Entries::open(&self.account.folder.join(JOURNAL)).ok().map(|it| (it, Versions::default()));
        }
        read.as_mut().is_some_and(|(entries, versions)| versions.read(entries) && versions.is_runs_own(state))
    }

    /// Prunes if that is due, as when the run is filling a disk on which the store holds disposable links. For a timer:
    /// cheap as a rule, slow when it prunes. Gives what must be announced.
    pub fn prune_if_due(&self) -> Result<Vec<String>, BackupError> {
        let (mut next, began) = (lock(&self.room.next_prune), Instant::now());
        if next.is_some_and(|next| began < next) {
            return Ok(Vec::new());
        }
        let announcements = self.account.store.prune_if_due(&self.account.limits);
        *next = Some(rest_after(began));
        Ok(announcements?)
    }

    /// Whether a prune for as much has just found nothing.
    fn is_hopeless(&self, bytes: u64, for_version: bool) -> bool {
        // A few large versions could fill the disk during the rest.
        let failed =
            lock(&self.room.failed_prunes)[usize::from(for_version)].filter(|_| !for_version || bytes <= SMALL_FILE);
        failed.is_some_and(|(least, until)| whole_blocks(bytes) >= least && Instant::now() < until)
    }

    fn prune_for(&self, bytes: u64, spare_originals: bool) -> Result<Vec<String>, BackupError> {
        let Account { store, limits, .. } = &*self.account;
        let room_for = whole_blocks(bytes);
        if self.is_hopeless(bytes, spare_originals) {
            return Ok(Vec::new());
        }
        let began = Instant::now();
        self.account.release_credit()?;
        let pruned = store.prune(limits, PruneOptions { room_for, spare_originals, ..PruneOptions::default() })?;
        lock(&self.room.failed_prunes)[usize::from(spare_originals)] =
            pruned.removals.is_empty().then(|| (room_for, rest_after(began)));
        Ok(pruned.announcements())
    }
}
