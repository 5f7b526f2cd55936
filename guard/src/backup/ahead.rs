//! Links the files of a cache or a regenerable folder into the store just before `rm -r` reaches them.
//!
//! The link is the dearest part of such a delete, and the caller waits for it. So a worker makes it on another core. A
//! link that no call takes is removed again, and a call that finds none makes its own.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use policy::{Keep, Verdict};
use record::{BackupWriter, Kept, Retention, State};
use rustc_hash::FxHashMap;
use tracer::{Process, Stat};

use crate::context::Context;
use crate::disk::{self, Inode, file_stat, inode};
use crate::lock;

/// The worker is never further ahead than this, nor than the delete has come: `rm -i` may spare the rest.
const MOST_AHEAD: usize = 256;
const PAUSE: Duration = Duration::from_millis(1);
/// A delete that takes no link for so long has stopped, or goes another way.
const STALLED: Duration = Duration::from_millis(20);
/// Each level holds a descriptor.
const DEEPEST: usize = 24;

pub struct LinkAhead {
    writer: Arc<BackupWriter>,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    /// `None` while the link is being made.
    by_file: FxHashMap<Inode, Option<Kept>>,
    is_at_work: bool,
    is_cancelled: bool,
    /// Since the worker began: the calls that have asked for a link, and those that got one.
    asked: usize,
    taken: usize,
}

impl LinkAhead {
    pub fn new(writer: Arc<BackupWriter>) -> Self {
        Self { writer, links: Mutex::default() }
    }

    pub fn holds(&self, stat: &Stat) -> bool {
        lock(&self.links).by_file.contains_key(&inode(stat))
    }

    pub fn take(&self, stat: &Stat) -> Option<Kept> {
        let mut links = lock(&self.links);
        let kept = links.by_file.remove(&inode(stat)).flatten();
        (links.asked, links.taken) = (links.asked + 1, links.taken + usize::from(kept.is_some()));
        kept
    }

    /// For a worker. Goes through the folders that `process` is deleting, unless another worker is at such work.
    pub fn run(&self, context: &Context, process: &Process, roots: &[PathBuf]) {
        let mut links = lock(&self.links);
        if links.is_at_work {
            return;
        }
        *links = Links { is_at_work: true, ..Links::default() };
        drop(links);
        for root in roots {
            let walk = |folder| self.walk(context, process, root, &folder, 0);
            if disk::with_at(root, disk::open_folder).ok().and_then(walk).is_some() {
                self.wait_until(|links| links.by_file.is_empty());
            }
            self.discard_all();
        }
        lock(&self.links).is_at_work = false;
    }

    /// Stops the worker, and removes the links that no call has taken.
    pub fn cancel(&self) {
        lock(&self.links).is_cancelled = true;
        self.discard_all();
    }

    /// In the order in which `rm` meets the entries. `None` if it gave up.
    fn walk(&self, context: &Context, process: &Process, path: &Path, folder: &OwnedFd, depth: usize) -> Option<()> {
        for name in disk::entries(folder, usize::MAX) {
            self.wait_until(|links| links.by_file.len() < links.asked.min(MOST_AHEAD))?;
            let (at, path) = ((folder.as_fd(), Path::new(&name)), path.join(&name));
            let Ok(Some(stat)) = Stat::at(at.0, at.1) else { continue };
            let (decision, _) = context.decide_delete(&path, &stat, process).ok()?;
            if (decision.verdict, decision.keep) != (Verdict::Allow, Keep::ByLink) {
                continue;
            }
            if stat.is_file() && stat.size > 0 && stat.links == 1 {
                self.link(at, &stat)?;
            } else if let Some(Ok(inner)) = (stat.is_folder() && depth < DEEPEST).then(|| disk::open_folder(at)) {
                self.walk(context, process, &path, &inner, depth + 1)?;
            }
        }
        Some(())
    }

    /// `None` if the store takes no link.
    fn link(&self, (folder, name): disk::At<'_>, stat: &Stat) -> Option<()> {
        lock(&self.links).by_file.insert(inode(stat), None);
        let state = State::from_stat(file_stat(stat), folder, name);
        let kept = self.writer.link(folder, name, &state, Retention::Disposable).ok();
        // Another file may have taken the name since it was looked at.
        let is_there = Stat::at(folder, name).ok().flatten().filter(|now| inode(now) == inode(stat));
        let mut links = lock(&self.links);
        let is_wanted = links.by_file.remove(&inode(stat)).is_some() && is_there.is_some_and(|now| now.links == 2);
        let Some(kept) = kept else { return is_there.is_none().then_some(()) };
        if is_wanted && !links.is_cancelled {
            links.by_file.insert(inode(stat), Some(kept));
        } else {
            drop(links);
            self.writer.discard(&kept);
        }
        Some(())
    }

    /// `None` if the delete stalls first. It polls, so that no call has a thread to wake.
    fn wait_until(&self, holds: impl Fn(&Links) -> bool) -> Option<()> {
        let mut progress = None;
        loop {
            let links = lock(&self.links);
            if links.is_cancelled || holds(&links) {
                return (!links.is_cancelled).then_some(());
            }
            progress.take_if(|(taken, _)| *taken != links.taken);
            let (_, since) = *progress.get_or_insert_with(|| (links.taken, Instant::now()));
            drop(links);
            if since.elapsed() > STALLED {
                return None;
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn discard_all(&self) {
        let unused = std::mem::take(&mut lock(&self.links).by_file);
        unused.into_values().flatten().for_each(|kept| self.writer.discard(&kept));
    }
}

#[cfg(test)]
mod tests {
    use record::Limits;

    use super::*;
    use crate::operation::OperationKind::Delete;
    use crate::testing::World;

    #[test]
    fn old_files_with_one_name_are_linked_and_the_links_that_no_call_takes_go_again() {
        let (world, names) = (World::new(), ["a", "deep/b", "own", "twice", "empty"]);
        let path = |name| format!("node_modules/{name}");
        names.iter().for_each(|&name| _ = world.write(&path(name), if name == "empty" { "" } else { name }));
        std::fs::hard_link(world.path(&path("twice")), world.path("other")).unwrap();
        world.context.origins_mut().created(&world.path(&path("own")), &world.stat(&path("own")));
        let (call, root) = (world.command("rm"), world.path("node_modules"));
        // Fetches what git says of the folder.
        world.judge(&call, Delete, &path("a"));
        let (_journal, writer) = world.begin_run(Limits::default());
        let (ahead, links) = (LinkAhead::new(writer.into()), || names.map(|name| world.stat(&path(name)).links));

        ahead.run(&world.context, &call.process, std::slice::from_ref(&root));
        assert!(!world.run().folder().join("disposable").exists(), "the delete had not begun");

        lock(&ahead.links).asked = MOST_AHEAD;
        let folder = disk::with_at(&root, disk::open_folder).unwrap();
        ahead.walk(&world.context, &call.process, &root, &folder, 0).unwrap();
        assert_eq!(links(), [2, 2, 1, 2, 1]);
        assert_eq!(names.map(|name| ahead.holds(&world.stat(&path(name)))), [true, true, false, false, false]);

        let kept = ahead.take(&world.stat(&path("deep/b"))).unwrap();
        ahead.cancel();
        assert_eq!(links(), [1, 2, 1, 2, 1]);
        assert_eq!(std::fs::read(world.run().kept_path(&kept.file).unwrap()).unwrap(), b"deep/b");
    }
}
