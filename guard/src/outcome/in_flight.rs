//! Released calls that leave no sign on the disk: those that look certain to fail, and opens that do not truncate.
//!
//! The kernel looks their paths up again when it runs them. Until then no other call may change what it would find,
//! or one that was to fail could destroy a file that was not kept, and an open could reach or make another file.

use std::path::PathBuf;
use std::sync::Arc;

use tracer::Stat;

use super::patience::Patience;
use crate::caller::Receipt;
use crate::operation::{Lookup, Operation, OperationKind};

/// Their numbers lie above those of claims.
const FIRST_NUMBER: u64 = 1 << 63;

#[derive(Default)]
pub struct InFlight {
    calls: Vec<Call>,
    count: u64,
}

struct Call {
    number: u64,
    thread: i32,
    receipt: Arc<dyn Receipt>,
    lookups: Vec<Lookup>,
    patience: Patience,
    /// The first call that waits for it.
    waiter: Option<Waiter>,
}

struct Waiter {
    kind: OperationKind,
    paths: Vec<(PathBuf, Option<Stat>)>,
}

impl InFlight {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn add(&mut self, thread: i32, receipt: Arc<dyn Receipt>, lookups: Vec<Lookup>) {
        self.count += 1;
        let number = FIRST_NUMBER + self.count;
        self.calls.push(Call { number, thread, receipt, lookups, patience: Patience::default(), waiter: None });
    }

    pub fn thread_moved_on(&mut self, thread: i32) {
        self.calls.retain(|call| call.thread != thread);
    }

    /// The number of a call that `operation` must wait for.
    pub fn in_the_way_of(&mut self, operation: &Operation) -> Option<u64> {
        let paths = || operation.paths().map(|file| (file.path.as_path(), file.stat.as_ref()));
        let is_in_the_way =
            |call: &Call| call.lookups.iter().any(|lookup| lookup.is_changed_by(&operation.kind, paths()));
        self.calls.retain(|call| !(is_in_the_way(call) && call.receipt.has_returned()));
        let Some(call) = self.calls.iter_mut().find(|call| is_in_the_way(call)) else {
            let joins = matches!(operation.kind, OperationKind::Write { truncates: false, .. }) && !self.is_empty();
            return joins.then(|| self.awaited_before(&[operation.file.lookup()]))?;
        };
        call.waiter.get_or_insert_with(|| Waiter {
            kind: operation.kind.clone(),
            paths: operation.paths().map(|file| (file.path.clone(), file.stat)).collect(),
        });
        Some(call.number)
    }

    /// The number of a call whose waiter would have to wait for a new one with these lookups too. The new one queues
    /// behind it, or threads that spin on a lock file would keep its holder from ever removing it.
    pub fn awaited_before(&self, lookups: &[Lookup]) -> Option<u64> {
        let would_wait = |Waiter { kind, paths }: &Waiter| {
            let paths = || paths.iter().map(|(path, stat)| (path.as_path(), stat.as_ref()));
            lookups.iter().any(|lookup| lookup.is_changed_by(kind, paths()))
        };
        self.calls.iter().find(|call| call.waiter.as_ref().is_some_and(would_wait)).map(|call| call.number)
    }

    pub fn is_over(&mut self, number: u64) -> bool {
        self.calls.retain_mut(|call| call.number != number || !call.is_over());
        self.calls.iter().all(|call| call.number != number)
    }

    pub fn forget_finished(&mut self) {
        self.calls.retain_mut(|call| !call.is_over());
    }
}

impl Call {
    fn is_over(&mut self) -> bool {
        self.receipt.has_returned() || self.patience.has_run_out(&*self.receipt, true)
    }
}
