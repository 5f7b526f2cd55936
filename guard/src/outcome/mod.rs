//! The outcome stage: learns from the disk whether a released call happened, which neither back end reports.
//!
//! A call stays unconfirmed until its effect shows or its thread is known to have left it. It is confirmed before that
//! thread's next change, before any other call on a related path, or else by the timer. Until then it holds the claim
//! on its paths; see [`order`].

mod book;
mod footprint;
mod in_flight;
mod lease;
mod order;
mod patience;
mod released;
mod writers;

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use policy::Kind;
use record::{Closed, Entry, State};
use tracer::Stat;

use self::book::Book;
pub use self::book::Records;
use self::footprint::Footprint;
use self::lease::Found;
use self::order::Unconfirmed;
use self::released::Released;
use crate::call::{Judged, Key};
use crate::caller::Caller;
use crate::context::Context;
use crate::disk::{self, Inode, file_stat, inode};
use crate::lock;
use crate::operation::{Lookup, Operation, OperationKind, ResolvedPath};
use crate::origins::is_rebuilt;

/// A look at the disk that takes longer may be stuck on a hung mount, and no other thread follows it there.
const STUCK: Duration = Duration::from_millis(50);
/// The same, where the journal is to be complete afterwards.
const SURELY_STUCK: Duration = Duration::from_secs(5);

pub struct Outcomes {
    context: Arc<Context>,
    book: Mutex<Book>,
    /// A claim or a check for writers has ended.
    freed: Condvar,
}

/// A call is resolving its paths, and must learn of the changes that end meanwhile.
pub struct Resolving<'a>(&'a Outcomes, u64);

/// No other change may begin on these paths.
pub struct Claim<'a>(&'a Outcomes, u64);

/// Why a call that has been resolved cannot go on.
#[derive(Debug, PartialEq, Eq)]
pub enum NotYet {
    /// Its paths may have been resolved too early.
    Stale,
    Wait(Key),
}

/// When all outcomes are looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Tick,
    /// Files are recorded as they are now, open or not, though processes remain.
    Checkpoint,
    /// No traced process is left, so every call has returned.
    AllGone,
}

impl Outcomes {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, book: Mutex::default(), freed: Condvar::new() }
    }

    pub fn is_idle(&self) -> bool {
        let book = lock(&self.book);
        book.order.unconfirmed.is_empty() && book.in_flight.is_empty() && book.writers.is_empty()
    }

    /// `thread` has made another call, so its last one is over.
    pub fn confirm_thread(&self, thread: i32, records: &dyn Records) {
        let mut book = self.confirm(lock(&self.book), |it| it.call.thread == thread, true, STUCK, records);
        book.writers.thread_moved_on(thread);
        book.in_flight.thread_moved_on(thread);
    }

    pub fn begin_resolving(&self) -> Resolving<'_> {
        Resolving(self, lock(&self.book).order.begin_resolving())
    }

    /// Confirms the earlier calls that bear on `operation`, and claims its paths if it changes them.
    pub fn claim(
        &self,
        resolving: &Resolving<'_>,
        operation: &Operation,
        records: &dyn Records,
    ) -> Result<Option<Claim<'_>>, NotYet> {
        let matters = |earlier: &Footprint| earlier.bears_on(operation);
        let mut book = self.confirm(lock(&self.book), |it| matters(&it.call.footprint), false, STUCK, records);
        let changes = operation.kind.changes_disk();
        if changes {
            let files = || operation.paths().filter_map(|file| file.stat.as_ref().map(inode));
            book = self.sleep_while(book, SURELY_STUCK, |book| files().any(|it| book.writers.is_being_checked(it)));
        }
        // A read waits only where its file's origin could not be brought up to date.
        let earlier = if changes { book.order.in_the_way_of(operation) } else { book.order.stuck(STUCK, matters) };
        if let Some(number) = earlier {
            return Err(NotYet::Wait(Key::Turn(number)));
        }
        if book.order.has_ended_since(resolving.1, matters) {
            return Err(NotYet::Stale);
        }
        if !changes {
            return Ok(None);
        }
        if let Some(number) = book.in_flight.in_the_way_of(operation) {
            return Err(NotYet::Wait(Key::Turn(number)));
        }
        if book.pauses > 0 {
            return Err(NotYet::Wait(Key::Pause));
        }
        Ok(Some(Claim(self, book.order.claim(Footprint::of(operation)))))
    }

    /// The same for a call that has no operation, and depends only on what its paths led to.
    /// `released`: it is about to go ahead with no line.
    pub fn claim_lookups(
        &self,
        resolving: &Resolving<'_>,
        lookups: Vec<Lookup>,
        released: Option<&dyn Caller>,
        records: &dyn Records,
    ) -> Result<(), NotYet> {
        let matters = |earlier: &Footprint| lookups.iter().any(|lookup| earlier.changes(lookup));
        let mut book = self.confirm(lock(&self.book), |it| matters(&it.call.footprint), false, STUCK, records);
        if let Some(number) = book.order.in_the_way(matters).or_else(|| book.in_flight.awaited_before(&lookups)) {
            return Err(NotYet::Wait(Key::Turn(number)));
        }
        if book.order.has_ended_since(resolving.1, matters) {
            return Err(NotYet::Stale);
        }
        if book.pauses > 0 {
            return Err(NotYet::Wait(Key::Pause));
        }
        if let Some(caller) = released {
            book.in_flight.add(caller.thread(), caller.receipt(), lookups);
        }
        Ok(())
    }

    /// For the guard's own write to a file. `None` if a call on it is being judged.
    pub fn claim_file(&self, stat: &Stat, path: &Path) -> Option<Claim<'_>> {
        let mut book = lock(&self.book);
        if book.order.claims.iter().any(|(_, other)| other.affects(inode(stat), path)) {
            return None;
        }
        let number = book.order.claim(own_write(stat, path));
        drop(self.after_check_of(book, inode(stat)));
        Some(Claim(self, number))
    }

    /// The guard itself has written to the file.
    pub fn rewrote(&self, stat: &Stat, path: &Path) {
        lock(&self.book).order.end(&own_write(stat, path));
    }

    /// The call is about to be released.
    pub fn expect(&self, claim: Claim<'_>, judged: Box<Judged<'_>>) {
        let Judged { operation, line, .. } = &*judged;
        let unlinked = match operation.kind {
            OperationKind::Delete => line.before.as_ref(),
            OperationKind::Rename { exchange: false } => line.replaced.as_ref(),
            _ => None,
        };
        let lost = operation.destroyed();
        let handle =
            unlinked.filter(|state| state.open).map(|state| (state.links > 1).then(|| writers::handle_on(lost)));
        let (mut book, number) = (lock(&self.book), claim.1);
        if let Some((stat, handle)) = lost.stat.as_ref().zip(handle) {
            book.writers.losing_name(stat, handle.flatten());
        }
        if operation.kind.changes_content() || operation.kind == OperationKind::Times {
            operation.file.stat.iter().for_each(|stat| self.context.reopening(stat));
        }
        let mut footprint = book.order.take_claim(number).unwrap_or_else(|| Footprint::of(operation));
        footprint.kind.clone_from(&operation.kind);
        let call = Released::new(*judged, footprint);
        if let Some(to) = call.to() {
            let mut origins = self.context.origins_mut();
            origins.may_gain_a_name(&call.from(), to.path);
            if call.footprint.kind == (OperationKind::Rename { exchange: true }) {
                origins.may_gain_a_name(&to, call.from().path);
            }
        }
        book.order.released(number, call);
        self.wake_sleepers(book);
        std::mem::forget(claim);
    }

    /// The call may be released with no line, because of what its paths lead to.
    pub fn expect_no_effect(&self, caller: &dyn Caller, lookups: Vec<Lookup>) {
        lock(&self.book).in_flight.add(caller.thread(), caller.receipt(), lookups);
    }

    /// The call is about to change a file through a descriptor whose name is gone. What it destroys was kept when the
    /// name went, but the file's other names will show the change.
    pub fn expect_nameless(&self, caller: &dyn Caller, file: &ResolvedPath, stat: &Stat, records: &dyn Records) {
        let links_held = records.links_held(stat);
        if stat.links > links_held {
            let handle = writers::handle_on(file);
            let mut book = self.after_check_of(lock(&self.book), inode(stat));
            self.context.reopening(stat);
            book.writers.opened_nameless(stat, handle, (caller.thread(), caller.receipt()));
            let (path, after) = (file.path.as_path().into(), book.complete(file_stat(stat).into(), stat, links_held));
            records.write(Entry::Closed(Closed { path, after, crc32: None, nameless: true }));
        }
    }

    /// Whether the file is open for writing. If so, it counts as open until this call on it has run.
    pub fn stays_open(&self, stat: &Stat, caller: &dyn Caller) -> bool {
        self.after_check_of(lock(&self.book), inode(stat)).writers.prolong(stat, caller)
    }

    /// A file as a line of the journal gives it. `links_held` of its links are the store's.
    pub fn state_of(&self, stat: &Stat, (folder, name): disk::At<'_>, links_held: u32) -> State {
        let state = State::from_stat(file_stat(stat), folder, name);
        lock(&self.book).complete(state, stat, links_held)
    }

    /// Confirms every call whose effect shows, so that the origin of every file is known.
    pub fn confirm_shown(&self, records: &dyn Records) {
        drop(self.confirm(lock(&self.book), |_| true, false, STUCK, records));
    }

    /// Whether the file is open for writing, or a released call on it may yet run.
    pub fn is_in_use(&self, stat: &Stat, path: &Path) -> bool {
        let book = lock(&self.book);
        book.writers.is_open(stat)
            || book.order.unconfirmed.iter().any(|it| it.call.footprint.affects(inode(stat), path))
    }

    /// Whether the calls that wait for this one may go on: it is confirmed, or they have waited long enough.
    /// Only with `records` is the disk looked at.
    pub fn is_over(&self, number: u64, records: Option<&dyn Records>) -> bool {
        let mut book = lock(&self.book);
        if let Some(records) = records {
            book = self.confirm(book, |it| it.number == number, false, STUCK, records);
        }
        !book.order.is_claimed(number)
            && book.in_flight.is_over(number)
            && book.order.unconfirmed.iter_mut().find(|it| it.number == number).is_none_or(|it| {
                it.is_overdue = it.patience.has_run_out(&*it.call.receipt, !it.call.destroys());
                it.is_overdue
            })
    }

    /// Holds every change until `resume`, and waits for those that are being judged.
    pub fn pause(&self) {
        let mut book = lock(&self.book);
        book.pauses += 1;
        drop(self.sleep_while(book, SURELY_STUCK, |book| !book.order.claims.is_empty()));
    }

    pub fn resume(&self) {
        let mut book = lock(&self.book);
        book.pauses = book.pauses.saturating_sub(1);
    }

    /// Confirms the released calls. Records the files that have been closed, and at a checkpoint those still open too.
    pub fn confirm_all(&self, moment: Moment, records: &dyn Records) {
        let (is_tick, book) = (moment == Moment::Tick, lock(&self.book));
        let stuck = if is_tick { STUCK } else { SURELY_STUCK };
        let mut book = self.confirm(book, |_| true, moment == Moment::AllGone, stuck, records);
        book.in_flight.forget_finished();
        let due = book.writers.due(!is_tick);
        drop(book);
        due.into_iter().for_each(|file| self.check_for_writers(file, is_tick, records));
    }

    fn check_for_writers(&self, file: Inode, is_tick: bool, records: &dyn Records) {
        let is_busy = |book: &Book, path: &Path| book.order.is_any(|call| call.affects(file, path));
        let mut book = lock(&self.book);
        if !is_tick {
            book = self.after_check_of(book, file);
        }
        let Some(check) = book.writers.check_for(file).filter(|check| !is_busy(&book, &check.path)) else { return };
        book.writers.begin(&check);
        drop(book);
        let found = check.run();
        let mut book = lock(&self.book);
        // A call on the file itself has waited, but one on a folder above it may have moved it.
        let is_moving = book.order.is_any(|call| call.to.is_some() && call.affects(file, &check.path));
        let seen = match found {
            Found::Open(stat) if !is_tick => Some((stat, None)),
            Found::Closed(stat, crc32) => Some((stat, crc32)),
            _ => None,
        };
        if let (true, Some((stat, crc32))) = (book.writers.end(&check, &found, is_moving), seen) {
            if matches!(found, Found::Closed(..)) {
                self.context.left_closed(&check.path, &stat);
            }
            let after = book.complete(file_stat(&stat).into(), &stat, records.links_held(&stat));
            records.write(Entry::Closed(Closed { path: check.path.as_path().into(), after, crc32, nameless: false }));
            // A call that was resolved before the last write would put an older state after that line.
            book.order.end(&own_write(&stat, &check.path));
        }
        self.wake_sleepers(book);
    }

    /// Looks at the disk for each chosen call, with the lock let go meanwhile. `returned`: they are known to be over.
    fn confirm<'a>(
        &'a self,
        mut book: MutexGuard<'a, Book>,
        chosen: impl Fn(&Unconfirmed) -> bool,
        returned: bool,
        stuck: Duration,
        records: &dyn Records,
    ) -> MutexGuard<'a, Book> {
        let (mut last, newest) = (0, book.order.unconfirmed.iter().map(|it| it.number).max().unwrap_or(0));
        loop {
            let Book { order, writers, .. } = &mut *book;
            let ahead =
                order.unconfirmed.iter_mut().filter(|it| (last + 1..=newest).contains(&it.number) && chosen(it));
            let Some(next) = ahead.min_by_key(|it| it.number) else { return book };
            last = next.number;
            let now = Instant::now();
            if now - *next.looked_at.get_or_insert(now) > stuck {
                continue;
            }
            let (call, is_overdue) = (Arc::clone(&next.call), next.is_overdue);
            let was_open = call.footprint.from.stat.is_some_and(|stat| writers.is_open(&stat));
            drop(book);
            let finding = call.look(returned, was_open, is_overdue);
            book = lock(&self.book);
            book.confirm(last, finding, &self.context, records);
        }
    }

    fn after_check_of<'a>(&self, book: MutexGuard<'a, Book>, file: Inode) -> MutexGuard<'a, Book> {
        self.sleep_while(book, SURELY_STUCK, |book| book.writers.is_being_checked(file))
    }

    fn sleep_while<'a>(
        &self,
        mut book: MutexGuard<'a, Book>,
        most: Duration,
        holds: impl Fn(&Book) -> bool,
    ) -> MutexGuard<'a, Book> {
        if holds(&book) {
            book.sleepers += 1;
            let slept = self.freed.wait_timeout_while(book, most, |book| holds(book));
            book = slept.unwrap_or_else(PoisonError::into_inner).0;
            book.sleepers -= 1;
        }
        book
    }

    /// A notification is a system call, even with nobody to wake.
    fn wake_sleepers(&self, book: MutexGuard<'_, Book>) {
        if book.sleepers > 0 {
            self.freed.notify_all();
        }
    }
}

/// Nobody watches the run's own files in caches and regenerable folders for their closing, so any may be open.
pub fn take_unwatched_as_open(Judged { decision, line, destroys_own, .. }: &mut Judged<'_>) {
    let replaced = (&mut line.replaced, *destroys_own && decision.to_place.is_some_and(is_rebuilt));
    for (state, is_unwatched) in [(&mut line.before, line.own && is_rebuilt(decision.place)), replaced] {
        state.iter_mut().for_each(|state| state.open |= is_unwatched && state.kind == Kind::File);
    }
}

fn own_write(stat: &Stat, path: &Path) -> Footprint {
    let file = ResolvedPath::by_path(path.to_owned(), Some(*stat));
    Footprint::of(&Operation { kind: OperationKind::Resize, file, to: None })
}

impl Drop for Resolving<'_> {
    fn drop(&mut self) {
        lock(&self.0.book).order.end_resolving(self.1);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut book = lock(&self.0.book);
        book.order.take_claim(self.1);
        self.0.wake_sleepers(book);
    }
}

#[cfg(test)]
mod tests;
