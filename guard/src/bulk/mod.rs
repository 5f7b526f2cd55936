//! The bulk stage: says why a call needs a question, if it does.
//!
//! It follows each deleting process, so that a recursive delete is one step, which is checked before its first file
//! goes. Deletes whose root cannot be told are caught by a running count.

mod burst;
mod check;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use policy::paths::{is_within, parent};
use policy::{Op, Verdict};
use rustc_hash::FxHashMap;

use self::burst::{Burst, describe};
pub use self::check::{BulkCheck, Checked};
use crate::call::{Approved, Assessed, BURST, Concern, Judged, Key, Line, Reply, Stop};
use crate::command::is_git_clean;
use crate::context::Context;
use crate::lock;
use crate::operation::OperationKind;
use crate::scope::{NeedsApproval, PathScope};
use crate::survey::Counted;
use crate::trees::{self, Trees};

/// What a process has shown of a walk is forgotten when it has deleted nothing for this long.
const IDLE: Duration = Duration::from_secs(2);
const MOST_DELETERS: usize = 1024;

pub struct Bulk {
    context: Arc<Context>,
    /// By process. Each has its own lock, which is held while its operands and open folders are looked at.
    deleters: Mutex<FxHashMap<u64, Arc<Mutex<Deleter>>>>,
    burst: Mutex<Burst>,
}

/// A process that deletes.
struct Deleter {
    last_call: Instant,
    /// The folder of the last delete.
    last_folder: PathBuf,
    /// Folders on which an `rmdir` has just failed.
    full: Vec<PathBuf>,
    delete: Option<BulkDelete>,
    /// The delete came from the command line, and so lasts as long as the process.
    from_operands: bool,
}

struct BulkDelete {
    process: Arc<tracer::Process>,
    trees: Arc<Trees>,
    /// The parts that need a yes. Absent until checked.
    parts: Option<Vec<Arc<NeedsApproval>>>,
}

impl Bulk {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, deleters: Mutex::default(), burst: Mutex::default() }
    }

    pub fn assess<'a>(&self, judged: Box<Judged<'a>>) -> Result<Assessed<'a>, Stop> {
        let (decision, counted) = (&judged.decision, self.counted(&judged));
        let is_delete = judged.step_op() == Op::Delete && decision.verdict != Verdict::Deny;
        let part = if is_delete { self.part_of_bulk_delete(&judged)? } else { None };
        let concern = match (decision.verdict, &counted) {
            _ if part.is_some() && !(decision.explicit && decision.verdict == Verdict::Allow) => {
                part.map(Concern::Bulk)
            }
            (Verdict::Ask, _) => Some(Concern::Policy),
            (Verdict::Allow, Some(file)) => self.end_of_burst(file, &judged.operation.file.path)?.map(Concern::Bulk),
            _ => None,
        };
        Ok(Assessed { judged, concern, counted })
    }

    /// The call is on record, and about to be released.
    pub fn released(&self, Approved { judged, counted, pretended }: &mut Approved<'_>) {
        if judged.line.rule == BURST {
            self.keep_burst_alive();
        }
        if judged.operation.kind == OperationKind::Delete {
            self.reached(judged.process.id, &judged.operation.file.path);
        }
        if let Some(file) = counted.take().filter(|_| !matches!(pretended, Some(Reply::Fail(_)))) {
            let restorable = file.git_can_restore(&self.context).ok();
            lock(&self.burst).add(file, restorable);
        }
    }

    pub fn refused(&self, Line { call, .. }: &Line) {
        if call.rule == BURST {
            self.keep_burst_alive();
        }
        if call.wanted == Verdict::Ask {
            self.reached(call.process, call.path.as_path());
        }
    }

    pub fn rmdir_failed(&self, process: &tracer::Process, folder: PathBuf) {
        let deleter = self.deleter(process.id);
        let deleter = &mut *lock(&deleter);
        deleter.forget_if_idle();
        let root = deleter.delete.as_ref().and_then(|delete| delete.trees.root_of(&folder));
        if root == Some(&folder) && !deleter.from_operands {
            deleter.delete = None;
        }
        // Trying the parent of what was just deleted is how programs tidy up, not how they start.
        if deleter.last_folder != folder && deleter.delete.is_none() && deleter.full.len() < MOST_DELETERS {
            deleter.full.push(folder);
        } else if deleter.delete.is_none() {
            deleter.full.clear();
            deleter.last_folder.pop();
        }
    }

    /// The process's calls were parked, so it has not been idle.
    pub fn keep_alive(&self, process: u64) {
        self.with_known(process, |deleter| deleter.last_call = Instant::now());
    }

    pub fn keep_burst_alive(&self) {
        lock(&self.burst).keep_alive();
    }

    /// The job that checks this process's bulk delete.
    pub fn check_for(&self, process: u64) -> Option<BulkCheck> {
        let (process, trees, from_operands) =
            self.with_known(process, |Deleter { delete, from_operands, .. }| {
                delete.as_ref().map(|delete| (Arc::clone(&delete.process), Arc::clone(&delete.trees), *from_operands))
            })??;
        let mut burst = lock(&self.burst);
        burst.end_if_idle(self.context.policy.thresholds());
        Some(BulkCheck { process, trees, burst: burst.clone(), from_operands })
    }

    pub fn accept(&self, Checked { process, trees, parts, .. }: Checked) {
        self.with_known(process.id, |deleter| {
            deleter.last_call = Instant::now();
            if let Some(delete) = deleter.delete.as_mut().filter(|delete| Arc::ptr_eq(&delete.trees, &trees)) {
                delete.parts = Some(parts.into_iter().map(Arc::new).collect());
            }
        });
    }

    /// The file, if its loss counts toward the thresholds.
    fn counted(&self, Judged { operation, decision, process, line, .. }: &Judged<'_>) -> Option<Counted> {
        let (file, is_gits_own_work) = (&operation.file, line.git && !is_git_clean(process));
        let stat = file.stat.filter(|_| operation.kind == OperationKind::Delete && !is_gits_own_work)?;
        Counted::of(&file.path, &stat, decision, line.own, self.context.origins().first_path(&file.path))
    }

    fn deleter(&self, process: u64) -> Arc<Mutex<Deleter>> {
        let mut deleters = lock(&self.deleters);
        if deleters.len() >= MOST_DELETERS {
            deleters.retain(|_, deleter| deleter.try_lock().ok().is_none_or(|deleter| deleter.is_busy()));
        }
        let (last_folder, full) = Default::default();
        let new = || Deleter { last_call: Instant::now(), last_folder, full, delete: None, from_operands: false };
        Arc::clone(deleters.entry(process).or_insert_with(|| Mutex::new(new()).into()))
    }

    fn with_known<T>(&self, process: u64, work: impl FnOnce(&mut Deleter) -> T) -> Option<T> {
        let deleter = lock(&self.deleters).get(&process).cloned()?;
        Some(work(&mut lock(&deleter)))
    }

    /// The part of a bulk delete that holds this call's path, if that part needs a yes.
    fn part_of_bulk_delete(&self, judged: &Judged<'_>) -> Result<Option<Arc<NeedsApproval>>, Stop> {
        let (process, path) = (&judged.process, judged.operation.file.path.as_path());
        if judged.line.git && !is_git_clean(process) {
            return Ok(None);
        }
        let folder = parent(path).unwrap_or(path).as_os_str();
        let at_top = self.context.policy.project_roots().iter().any(|root| root.as_os_str() == folder);
        let deleter = self.deleter(process.id);
        let deleter = &mut *lock(&deleter);
        deleter.forget_if_idle();
        let is_new_folder = deleter.last_folder.as_os_str() != folder;
        let is_known = deleter.delete.as_ref().is_some_and(|delete| delete.trees.root_of(path).is_some());
        if !is_known && !deleter.from_operands {
            deleter.recognise(judged, at_top || is_new_folder);
        }
        if is_new_folder {
            Path::new(folder).clone_into(&mut deleter.last_folder);
        }
        let Some(delete) = &deleter.delete else { return Ok(None) };
        let parts = delete.parts.as_ref().ok_or(Stop::Wait(Key::BulkCheck(process.id)))?;
        Ok(parts.iter().find(|part| part.paths.covers(path)).cloned())
    }

    /// The process has come to `path`. If that is its root, the bulk delete is over.
    fn reached(&self, process: u64, path: &Path) {
        let is_root = |root: &Path| root.as_os_str() == path.as_os_str();
        self.with_known(process, |Deleter { delete, from_operands, .. }| {
            delete.take_if(|delete| !*from_operands && delete.trees.root_of(path).is_some_and(is_root));
        });
    }

    /// The question for a delete that takes the running count over a threshold.
    fn end_of_burst(&self, file: &Counted, path: &Path) -> Result<Option<Arc<NeedsApproval>>, Stop> {
        // git's answer may take a look at the disk, which is not made under the lock.
        if !lock(&self.burst).may_overflow(file, &self.context) || file.git_can_restore(&self.context)? {
            return Ok(None);
        }
        let mut burst = lock(&self.burst);
        let Some(total) = burst.overflow(file, &self.context)? else { return Ok(None) };
        let folder = burst.folder_with(&file.first_path);
        let root = if is_within(path, &folder) { folder } else { path.parent().unwrap_or(path).to_owned() };
        let reason =
            if total.files == 1 { describe(total) } else { format!("a burst of deletes comes to {}", describe(total)) };
        Ok(Some(NeedsApproval { paths: PathScope::bounded_by(root), rule: BURST.into(), reason }.into()))
    }
}

impl Deleter {
    fn forget_if_idle(&mut self) {
        let now = Instant::now();
        if now - std::mem::replace(&mut self.last_call, now) > IDLE && !self.from_operands {
            (self.delete, self.last_folder) = Default::default();
            self.full.clear();
        }
    }

    fn is_busy(&self) -> bool {
        self.delete.as_ref().is_some_and(|delete| delete.parts.is_none()) || self.last_call.elapsed() < IDLE / 8
    }

    /// Looks for the root of a bulk delete that starts with this call. Listing the caller's open folders is slow, and
    /// is done only if the call `may_start_walk`.
    fn recognise(&mut self, Judged { caller, process, operation, line, .. }: &Judged<'_>, may_start_walk: bool) {
        let path = operation.file.path.as_path();
        let operands = trees::operands(*caller, process);
        self.from_operands = operands.is_some();
        let found = operands
            .or_else(|| trees::failed_rmdirs(&self.full, path).filter(|_| !line.git))
            .or_else(|| trees::rsync_delete(*caller, process, path))
            .or_else(|| may_start_walk.then(|| trees::open_walk(*caller, process, path, line.git))?)
            .filter(|trees| trees.roots != [path]);
        self.full.retain(|tried| found.as_ref().is_none_or(|trees| trees.root_of(tried).is_none()));
        self.delete = found.map(|trees| BulkDelete { process: Arc::clone(process), trees: trees.into(), parts: None });
    }
}

#[cfg(test)]
mod tests;
