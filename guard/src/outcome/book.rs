//! All that the outcome stage knows, and how a finding changes it. Nothing here looks at the user's files.

use std::sync::Arc;

use policy::Kind;
use record::{Entry, Kept, Outcome, State};
use tracer::Stat;

use super::in_flight::InFlight;
use super::order::Order;
use super::released::{Finding, Released};
use super::writers::Writers;
use crate::context::Context;
use crate::operation::OperationKind;
use crate::origins::End;

/// What this stage needs of the backups and the journal.
pub trait Records {
    /// How many of the file's links are the store's.
    fn links_held(&self, stat: &Stat) -> u32;
    /// Drops a link that was made for a call that then failed.
    fn discard(&self, kept: &Kept, state: &State);
    fn write(&self, entry: Entry);
}

#[derive(Default)]
pub struct Book {
    pub order: Order,
    pub in_flight: InFlight,
    pub writers: Writers,
    /// How many undos are at work. They hold every change.
    pub pauses: usize,
    /// Threads that wait for a claim or a check to end.
    pub sleepers: usize,
}

impl Book {
    /// A file as a line of the journal gives it. `links_held` of its links are the store's.
    pub fn complete(&self, state: State, stat: &Stat, links_held: u32) -> State {
        State { links: state.links.saturating_sub(links_held).max(1), open: self.writers.is_open(stat), ..state }
    }

    /// Records what became of a call, unless another thread has done so meanwhile.
    pub fn confirm(&mut self, number: u64, finding: Option<Finding>, context: &Context, records: &dyn Records) {
        let unconfirmed = &mut self.order.unconfirmed;
        let Some(index) = unconfirmed.iter().position(|it| it.number == number) else { return };
        let Some(finding) = finding else { return unconfirmed[index].looked_at = None };
        let call = unconfirmed.remove(index).call;
        self.order.end(&call.footprint);
        if finding.is_in_flight {
            self.in_flight.add(call.thread, Arc::clone(&call.receipt), vec![call.footprint.lookup()]);
        }
        let done = finding.done;
        let after = if done { self.learn(&call, finding, context, records) } else { None };
        if let Some((kept, state)) = call.link.as_ref().filter(|_| !done) {
            records.discard(kept, state);
        }
        records.write(Entry::Outcome(Outcome { seq: call.seq, done, after }));
    }

    /// Brings origins and open files up to date with a call that happened. Returns what it left.
    fn learn(&mut self, call: &Released, finding: Finding, context: &Context, records: &dyn Records) -> Option<State> {
        let Finding { returned, now, after, brought_out, .. } = finding;
        let (kind, from) = (&call.footprint.kind, call.from());
        match (kind, call.to()) {
            (OperationKind::Delete, _) => {
                // The stat is from before the call, and so does not count the link that keeps the file.
                let is_last_name = |stat: &Stat| stat.is_folder() || stat.links <= records.links_held(stat).max(1);
                context.origins_mut().deleted(&from, from.stat.is_some_and(is_last_name));
                self.writers.forget(from.path, from.stat);
            }
            (&OperationKind::Rename { exchange }, Some(to)) => {
                context.origins_mut().renamed(&End { stat: now.as_ref(), ..from }, &to, exchange);
                if !exchange {
                    self.writers.forget(to.path, to.stat);
                }
                let swapped = to.stat.filter(|_| exchange).map(|stat| (to.path, *stat, from.path));
                self.writers.renamed(from.stat.map(|stat| (from.path, *stat, to.path)).into_iter().chain(swapped));
            }
            (OperationKind::Link, Some(to)) => {
                context.origins_mut().linked(&from, &to);
                self.writers.linked(&now?, to.path);
            }
            (OperationKind::Create(_), _) => context.origins_mut().created(from.path, &now?),
            _ => {}
        }
        // They are work now, so their closing matters after all.
        for (path, stat) in brought_out.iter().filter(|(_, stat)| context.origins().is_own(stat)) {
            self.writers.opened(stat, path, None);
        }
        if matches!(kind, OperationKind::Rename { .. } | OperationKind::Link | OperationKind::Times)
            && let Some(now) = now.filter(|now| now.is_file() && !call.leaves_unwatched() && !self.writers.is_open(now))
        {
            context.left_closed(call.footprint.last_path(), &now);
        }
        let (after, now) = after.zip(now)?;
        let is_unwatched = after.kind == Kind::File && call.leaves_unwatched();
        if after.kind == Kind::File && (kind.changes_content() || matches!(kind, OperationKind::Create(_))) {
            if is_unwatched && now.links == 1 && !self.writers.is_open(&now) {
                self.writers.opened_unwatched(&now);
            } else {
                self.writers.opened(&now, from.path, (!returned).then(|| (call.thread, Arc::clone(&call.receipt))));
            }
        }
        let after = self.complete(after, &now, records.links_held(&now));
        Some(State { open: after.open || is_unwatched, ..after })
    }
}
