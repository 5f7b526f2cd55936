//! The backup stage: keeps what a call is about to destroy, a name by a hard link and content by a copy.
//!
//! A link is no snapshot while the inode can still be reached. So a small file with another name or an open writer is
//! copied instead, and the link to a large one is swapped for a copy before the run next writes to it.

mod ahead;
mod copies;
mod git_files;
mod jobs;
mod untouched;

use std::sync::{Arc, Mutex, MutexGuard};

use policy::{Keep, Kind};
use record::{BackupError, BackupWriter, Kept, KeptHow, LinkOrCopy, Mode, NotBackedUp, Retention, State, Unkept};
use rustc_hash::FxHashMap;
use rustix::fs::Access;
use rustix::io::Errno;
use tracer::Stat;

use self::ahead::LinkAhead;
use self::copies::{Copies, is_from_before};
use self::git_files::GitFiles;
pub use self::jobs::{BackupDone, BackupJob};
use self::jobs::{Task, TaskResult, Worth};
use self::untouched::Untouched;
use crate::call::{Approved, BackedUp, Judged, Key, Stop};
use crate::disk::{Inode, inode};
use crate::lock;
use crate::operation::{OperationKind, ResolvedPath};

/// The receiving thread copies no more than this.
const QUICK_COPY: u64 = 64 << 10;

pub struct Backups {
    writer: Arc<BackupWriter>,
    mode: Mode,
    git_files: GitFiles,
    ahead: LinkAhead,
    untouched: Arc<Untouched>,
    book: Mutex<Book>,
}

/// Never locked while a file is linked or copied. A call's claim keeps other calls off its file meanwhile.
#[derive(Default)]
struct Book {
    copies: Copies,
    links: FxHashMap<Inode, Links>,
    /// The work that the last call on each file asked for, until a worker takes it.
    wanted: FxHashMap<Inode, Task>,
    /// What a worker found, for the calls that waited on it.
    results: FxHashMap<Inode, TaskResult>,
}

/// Links in the store to an inode that has other names, or a writer.
#[derive(Default)]
struct Links {
    count: u32,
    /// Those that stand for content.
    content: Vec<String>,
}

/// A call whose backup failed. It needs a yes to go ahead without one.
pub struct NotKept<'a> {
    pub approved: Approved<'a>,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Harm {
    Unlinks,
    Overwrites,
    Appends,
}

/// The file that a call is about to destroy.
struct Victim<'a> {
    file: &'a ResolvedPath,
    stat: &'a Stat,
    harm: Harm,
    keep: Keep,
    /// The run made the file, or at least this name.
    is_own: bool,
    worth: Worth,
}

type Attempt<T> = Result<T, NotBackedUp<Task>>;

fn failed<T>(cause: String) -> Attempt<T> {
    Err(NotBackedUp::Failed(BackupError::Failed(cause)))
}

impl Backups {
    pub fn new(writer: BackupWriter, mode: Mode) -> Self {
        let writer = Arc::new(writer);
        let ahead = LinkAhead::new(Arc::clone(&writer));
        Self { writer, mode, git_files: GitFiles::default(), ahead, untouched: Arc::default(), book: Mutex::default() }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        lock(&self.book)
    }

    pub fn back_up<'a>(&self, mut approved: Approved<'a>) -> Result<Result<BackedUp<'a>, NotKept<'a>>, Stop> {
        let cause = if approved.changes_disk() { self.fill_in_line(&mut approved.judged)? } else { None };
        if approved.changes_disk() {
            self.git_files.keep(&self.writer, &mut approved.judged.line);
        }
        Ok(match cause {
            Some(cause) => Err(NotKept { approved, cause }),
            None => Ok(BackedUp(approved)),
        })
    }

    /// A deleted file is about to be written through a descriptor, and its one link left may be the store's.
    /// The inner error says why its backup cannot be made safe from that.
    pub fn protect_deleted(&self, stat: &Stat) -> Result<Result<(), String>, Stop> {
        let is_known = self.book().links.contains_key(&inode(stat));
        let attempt = if is_known { self.detach_links(stat) } else { Err(NotBackedUp::Later(Task::FindLinks)) };
        self.finish_or_wait(stat, attempt)
    }

    /// How many of the file's links are the store's, as far as that could mislead.
    pub fn links_held(&self, stat: &Stat) -> u32 {
        self.book().links.get(&inode(stat)).map_or(0, |links| links.count) + u32::from(self.ahead.holds(stat))
    }

    /// Drops a link that was made for a call that then failed.
    pub fn discard(&self, kept: &Kept, state: &State) {
        if let Some(links) = self.book().links.get_mut(&(state.id.0, state.id.1)) {
            links.content.retain(|name| *name != kept.file);
            links.count = links.count.saturating_sub(1);
        }
        self.writer.discard(kept);
    }

    pub fn take_job(&self, file: Inode) -> Option<BackupJob> {
        Some(BackupJob {
            writer: self.writer(),
            untouched: Arc::clone(&self.untouched),
            file,
            task: self.book().wanted.remove(&file)?,
        })
    }

    pub fn accept(&self, BackupDone { file, result }: BackupDone) {
        let count = |links: &[String]| links.len().try_into().unwrap_or(u32::MAX);
        let mut book = self.book();
        book.wanted.remove(&file);
        match result {
            // The call is judged afresh, on what stands there now.
            TaskResult::Replaced => {}
            TaskResult::FoundLinks(content) => {
                book.links.entry(file).or_insert(Links { count: count(&content), content });
            }
            TaskResult::Detached(detached) => {
                if let Some(links) = book.links.get_mut(&file) {
                    links.content.retain(|name| !detached.contains(name));
                    links.count = links.count.saturating_sub(count(&detached));
                }
            }
            result => {
                let earlier = book.results.insert(file, result);
                drop(book);
                self.discard_unused(earlier);
            }
        }
    }

    /// The calls that waited for this file's job have had their turn.
    pub fn forget_result(&self, file: Inode) {
        let result = self.book().results.remove(&file);
        self.discard_unused(result);
    }

    /// A worker's copy that no call took is on no line of the journal, so no prune would ever find it.
    fn discard_unused(&self, result: Option<TaskResult>) {
        if let Some(TaskResult::Copied(state)) = result {
            state.kept.iter().for_each(|kept| self.writer.discard(kept));
        }
    }

    pub fn writer(&self) -> Arc<BackupWriter> {
        Arc::clone(&self.writer)
    }

    pub fn ahead(&self) -> &LinkAhead {
        &self.ahead
    }

    pub fn start_turn(&self) {
        self.book().copies.renew_shares();
    }

    /// No process is left that could still write to a file.
    pub fn drop_unneeded(&self) {
        self.ahead.cancel();
        let copies = std::mem::take(&mut self.book().copies);
        copies.drop_unchanged(&self.writer);
    }

    pub fn finish(&self) {
        self.writer.finish();
    }

    /// Keeps what the call destroys, and names the backup in its line. Returns why not, if that needs a question.
    fn fill_in_line(&self, judged: &mut Judged<'_>) -> Result<Option<String>, Stop> {
        let Judged { operation, line, decision, destroys_own, .. } = judged;
        let file = operation.destroyed();
        let (state, harm) = match operation.kind {
            OperationKind::Rename { exchange: false } => (&mut line.replaced, Harm::Unlinks),
            OperationKind::Delete => (&mut line.before, Harm::Unlinks),
            OperationKind::Write { appends: true, truncates: false, .. } => (&mut line.before, Harm::Appends),
            OperationKind::Write { .. } | OperationKind::Resize => (&mut line.before, Harm::Overwrites),
            OperationKind::Chmod { .. } | OperationKind::Chown | OperationKind::Xattr | OperationKind::Times => {
                line.before.iter_mut().for_each(|before| read_xattrs(file, before));
                return Ok(None);
            }
            _ => return Ok(None),
        };
        let (Some(stat), Some(state)) = (&file.stat, state) else { return Ok(None) };
        let worth = match operation.kind {
            OperationKind::Write { appends: false, truncates: false, .. } if is_from_before(stat, &self.writer) => {
                Worth::MayStayUnchanged
            }
            _ if harm == Harm::Unlinks && *destroys_own && state.links > 1 => Worth::SpareName,
            _ => Worth::Content,
        };
        let victim = Victim { file, stat, harm, keep: decision.keep, is_own: *destroys_own, worth };
        let attempt = self.keep(&victim, state);
        let Err(cause) = self.finish_or_wait(stat, attempt)? else { return Ok(None) };
        if matches!(
            self.book().results.get(&inode(stat)),
            Some(TaskResult::NoRoomForVersion | TaskResult::Pruned { is_own_version: true })
        ) {
            self.writer.skip_version();
            state.unkept = Some(Unkept::Repeated);
            return Ok(None);
        }
        state.unkept = Some(Unkept::Failed(cause.clone()));
        Ok((self.mode != Mode::Observe && !victim.is_out_of_reach()).then_some(cause))
    }

    fn finish_or_wait(&self, stat: &Stat, attempt: Attempt<()>) -> Result<Result<(), String>, Stop> {
        match attempt {
            Ok(()) => Ok(Ok(())),
            Err(NotBackedUp::Failed(error)) => Ok(Err(error.to_string())),
            Err(NotBackedUp::Later(task)) => {
                self.book().wanted.insert(inode(stat), task);
                Err(Stop::Wait(Key::File(inode(stat))))
            }
        }
    }

    /// Fills in `state.kept`, or `state.unkept` where that is no loss.
    fn keep(&self, victim: &Victim<'_>, state: &mut State) -> Attempt<()> {
        if victim.harm != Harm::Unlinks {
            self.detach_links(victim.stat)?;
        }
        // An anchor lets undo rejoin names that are on no record, but shows in their link count and change time.
        let anchor = victim.harm == Harm::Unlinks && state.links > 1 && state.kind != Kind::Folder && !victim.is_own;
        let has_content = state.kind == Kind::File && (state.size > 0 || anchor);
        match (victim.keep, victim.harm) {
            (Keep::Always, Harm::Unlinks) if has_content || anchor => self.keep_name(victim, state, anchor)?,
            _ if !has_content => {}
            (Keep::Always, _) => self.keep_content(victim, state)?,
            (Keep::ByLink, Harm::Unlinks) => {
                let (folder, name) = victim.file.at();
                let link = || self.writer.link(folder, name, state, Retention::Disposable).ok();
                state.kept = self.ahead.take(victim.stat).or_else(link);
                state.unkept = state.kept.is_none().then_some(Unkept::Disposable);
            }
            _ => state.unkept = Some(Unkept::Disposable),
        }
        // A link carries its own.
        if victim.keep != Keep::No && state.kept.as_ref().is_none_or(|kept| kept.how != KeptHow::Link) {
            read_xattrs(victim.file, state);
        }
        Ok(())
    }

    /// Swaps the store's links to this inode for copies, as it is about to be written.
    fn detach_links(&self, stat: &Stat) -> Attempt<()> {
        let book = self.book();
        let Some(links) = book.links.get(&inode(stat)).filter(|links| !links.content.is_empty()) else { return Ok(()) };
        match book.results.get(&inode(stat)) {
            Some(TaskResult::Failed(cause)) => failed(cause.clone()),
            _ => Err(NotBackedUp::Later(Task::Detach { links: links.content.clone(), size: stat.size })),
        }
    }

    fn keep_name(&self, victim: &Victim<'_>, state: &mut State, anchor: bool) -> Attempt<()> {
        let ((folder, name), file) = (victim.file.at(), inode(victim.stat));
        // A link needs no room, but keeps the room of a file that the run may replace again and again.
        if !self.book().results.contains_key(&file) && self.must_thin_first(victim.stat) {
            return Err(NotBackedUp::Later(Task::Thin { size: state.size }));
        }
        let how = LinkOrCopy { anchor, disposable: false, link_if_copy_fails: true };
        state.kept = match self.writer.link_or_copy_with(folder, name, state, how, |state| self.copy(victim, state)) {
            // The file was closed while a worker copied it, so it is linked after all, and that copy has taken the room.
            Err(NotBackedUp::Failed(BackupError::NoRoom(_)))
                if matches!(self.book().results.get(&file), Some(TaskResult::Copied(_))) =>
            {
                self.forget_result(file);
                return self.keep_name(victim, state, anchor);
            }
            Err(NotBackedUp::Failed(BackupError::NoRoom(_)))
                if matches!(self.book().results.get(&file), None | Some(TaskResult::Thinned)) =>
            {
                return Err(NotBackedUp::Later(Task::Prune { state: state.clone().into(), worth: victim.worth }));
            }
            kept => kept?,
        };
        let Some(kept) = &state.kept else { return Ok(()) };
        let is_content = kept.how == KeptHow::Link && state.kind == Kind::File;
        let mut book = self.book();
        if kept.anchor.is_some() || (is_content && (state.open || book.links.contains_key(&file))) {
            let links = book.links.entry(file).or_default();
            links.count += 1;
            links.content.extend(is_content.then(|| kept.file.clone()));
        }
        Ok(())
    }

    /// Whether the file may be one more of the run's versions, and older ones should go before it is kept.
    fn must_thin_first(&self, stat: &Stat) -> bool {
        // A second's margin for clocks that are coarse.
        stat.ctime.0 >= self.writer.launch().as_second() - 1 && self.writer.is_short(stat.size)
    }

    fn keep_content(&self, victim: &Victim<'_>, state: &mut State) -> Attempt<()> {
        let is_spent = self.book().copies.is_spent(state, victim.harm == Harm::Appends);
        if is_spent && self.book().copies.unchanged(victim.stat, state).is_none() {
            state.unkept = Some(Unkept::Repeated);
        } else {
            state.kept = Some(self.copy(victim, state)?);
        }
        Ok(())
    }

    /// A worker's copy is of the file as it was then, so `state` may be corrected to that.
    fn copy(&self, Victim { file, stat, worth, .. }: &Victim<'_>, state: &mut State) -> Attempt<Kept> {
        let later = |state: &State| Task::Copy { path: file.path.clone(), state: state.clone().into(), worth: *worth };
        let result = self.book().results.remove(&inode(stat));
        let from_worker = match result {
            Some(TaskResult::Copied(copied)) => {
                copied.kept.clone().inspect(|_| (state.size, state.mtime) = (copied.size, copied.mtime))
            }
            Some(TaskResult::Failed(cause)) => {
                self.book().results.insert(inode(stat), TaskResult::Failed(cause.clone()));
                return failed(cause);
            }
            Some(TaskResult::NoRoomForVersion) => {
                self.book().results.insert(inode(stat), TaskResult::NoRoomForVersion);
                return failed("the store is full".into());
            }
            _ => None,
        };
        if from_worker.is_none()
            && let Some(kept) = self.book().copies.unchanged(stat, state)
        {
            return Ok(kept);
        }
        let kept = match from_worker {
            Some(kept) => kept,
            _ if stat.size > QUICK_COPY => return Err(NotBackedUp::Later(later(state))),
            _ if self.must_thin_first(stat) => {
                return Err(NotBackedUp::Later(later(state)));
            }
            _ => match self.writer.copy(file.at().0, file.at().1, state) {
                Ok(kept) => kept,
                Err(BackupError::NoRoom(_)) => return Err(NotBackedUp::Later(later(state))),
                Err(error) => return failed(error.to_string()),
            },
        };
        if *worth == Worth::MayStayUnchanged && stat.size > QUICK_COPY {
            self.untouched.add(&file.path, stat, &kept);
        }
        self.book().copies.remember(&file.path, stat, state, &kept);
        Ok(kept)
    }
}

fn read_xattrs(file: &ResolvedPath, state: &mut State) {
    state.xattrs = record::read_own_xattrs(file.at().0, file.at().1).ok();
}

impl Victim<'_> {
    /// The user may not make this change, so that failing to keep the file loses nothing.
    fn is_out_of_reach(&self) -> bool {
        let path = &self.file.path;
        let needs_writable = if self.harm == Harm::Unlinks { path.parent().unwrap_or(path) } else { path };
        // In a user namespace the caller can override the modes of the user's own files.
        let owner = Stat::of(needs_writable).ok().flatten().map(|stat| stat.uid);
        owner.is_some_and(|owner| owner != rustix::process::geteuid().as_raw())
            && matches!(rustix::fs::access(needs_writable, Access::WRITE_OK), Err(Errno::ACCESS | Errno::ROFS))
    }
}

#[cfg(test)]
mod tests;
