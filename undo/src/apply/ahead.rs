//! Makes the next batch of small files on other threads, while this one records and names those of the batch before.
//!
//! That only saves time. A file that cannot be made ahead, for whatever reason, is made when its step is taken.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::thread;

use policy::Kind;
use record::SMALL_FILE;
use record::replay::NodeId;
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use super::Applier;
use crate::disk::UnnamedFile;
use crate::original::Original;
use crate::replay::Replayed;
use crate::steps::{Source, Status, StepId, Task};

/// They also wait for the disk, since kept files are seldom in memory.
const THREADS: usize = 4;
const LEAST_PER_THREAD: usize = 8;
const LARGEST_BATCH: u64 = 128;
const SPARE_DESCRIPTORS: u64 = 64;

/// Two batches are open at once, with a file and at worst a folder for each step.
fn batch_size() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit.saturating_sub(SPARE_DESCRIPTORS) / 8).clamp(1, LARGEST_BATCH) as usize
}

impl Applier<'_, '_> {
    /// Takes `steps`, which put files. Every folder must be in its place by now.
    pub(super) fn take_with_files_made_ahead(&mut self, steps: &[StepId]) {
        let replayed = self.selection.replayed;
        let mut current: &[StepId] = &[];
        for next in steps.chunks(batch_size()).chain([current]) {
            let wanted: Vec<_> = next.iter().filter_map(|&step| self.file_to_make(step)).collect();
            let wanted: Vec<_> = wanted.iter().map(|(step, node, folder)| (*step, *node, folder.as_fd())).collect();
            self.made_ahead = make_all(replayed, &wanted, || current.iter().for_each(|&step| self.take(step)));
            current = next;
        }
    }

    /// The small file that `id` copies to a free name, and the folder that is to hold it.
    fn file_to_make(&mut self, id: StepId) -> Option<(StepId, NodeId, Rc<OwnedFd>)> {
        let (steps, step) = (&self.plan.steps, &self.plan.steps[id]);
        let Task::Put { at, source: Source::LinkOrCopy, occupant: None } = &step.task else { return None };
        let is_ready = step.is_due() && step.needs.iter().all(|&needed| matches!(steps[needed].status, Status::Done));
        let is_copy =
            self.selection.tree.node(step.node).kind == Kind::File && !self.plan.inodes.contains_key(&step.node);
        (is_ready && is_copy).then(|| Some((id, step.node, self.disk.enter(at.folder).ok()?)))?
    }
}

fn make_all(
    replayed: &Replayed,
    wanted: &[(StepId, NodeId, BorrowedFd)],
    meanwhile: impl FnOnce(),
) -> FxHashMap<StepId, UnnamedFile> {
    let make = |&(step, node, folder): &(StepId, NodeId, BorrowedFd)| {
        replayed.tree.first_state(node).filter(|first| first.size <= SMALL_FILE && !first.open)?;
        Some((step, UnnamedFile::make(folder, &Original::open(replayed, node).ok()?).ok()?))
    };
    if wanted.len() < LEAST_PER_THREAD {
        meanwhile();
        return wanted.iter().filter_map(make).collect();
    }
    thread::scope(|scope| {
        let shares = wanted.chunks(wanted.len().div_ceil(THREADS).max(LEAST_PER_THREAD));
        let threads = shares.filter_map(|share| {
            let work = move || share.iter().filter_map(make).collect::<Vec<_>>();
            thread::Builder::new().name("restore".into()).spawn_scoped(scope, work).ok()
        });
        let threads: Vec<_> = threads.collect();
        meanwhile();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
    })
}
