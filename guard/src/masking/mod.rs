//! The masking stage: hands a viewer a masked copy of an env file, and keeps placeholders out of the real one.
//!
//! A file that is about to be renamed over a secret gets the real values first. Writes are not trapped, so a secret that
//! is written in place gets them once it is closed: before the run's next call on it, or else by the timer.

mod env_file;
mod placeholders;
mod plain;

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use policy::paths::is_within;
use policy::{Kind, MASKED, Place, Verdict};
use record::Mode;
use record::text::printable;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{MemfdFlags, memfd_create};
use tracer::Stat;

use self::placeholders::{Placeholders, has_placeholder};
use crate::call::{Judged, Stop, Substitute};
use crate::context::Context;
use crate::disk::inode;
use crate::lock;
use crate::operation::{Operation, OperationKind};

/// A larger file is no env file, and reading it would hold up every other call.
const MOST_MASKED_MIB: u64 = 1;
/// What is written in its place is searched for placeholders up to this size.
const MOST_CHECKED_MIB: u64 = 16;
/// The rule under which a change is refused whose placeholders cannot be turned back.
const PLACEHOLDER: &str = "placeholder";

pub struct Masking {
    context: Arc<Context>,
    /// Secrets are read under this lock, so only the calls on a secret take it.
    secrets: Mutex<Secrets>,
    /// The paths of those that the run has changed.
    changed: Arc<RwLock<FxHashSet<PathBuf>>>,
}

struct Secrets {
    context: Arc<Context>,
    changed: Arc<RwLock<FxHashSet<PathBuf>>>,
    placeholders: Placeholders,
    /// What each secret held before the run last changed it.
    before: FxHashMap<PathBuf, Vec<u8>>,
    /// The secrets that may have been written since they were last checked.
    written: FxHashSet<PathBuf>,
}

/// What this stage needs of the outcome stage and the journal.
pub trait OpenFiles {
    /// Whether a released call may yet write to the file.
    fn may_be_written(&self, stat: &Stat, path: &Path) -> bool;
    /// Keeps calls off the file until the result is dropped. `None` if one is being judged.
    fn claim(&self, stat: &Stat, path: &Path) -> Option<Box<dyn Send + '_>>;
    /// Records the file as the run's work, so that undo does not take it for someone else's.
    fn rewritten(&self, stat: &Stat, path: &Path, content: &File);
    fn note(&self, text: String);
}

impl Masking {
    pub fn new(context: Arc<Context>) -> Self {
        let changed: Arc<RwLock<_>> = Arc::default();
        let (placeholders, before, written) = Default::default();
        let secrets =
            Secrets { context: Arc::clone(&context), changed: Arc::clone(&changed), placeholders, before, written };
        Self { context, secrets: secrets.into(), changed }
    }

    /// Ends a read that the policy allows only masked. If no copy can be made, it is a question like any other.
    pub fn substitute<'a>(&self, mut judged: Box<Judged<'a>>) -> Result<Box<Judged<'a>>, Stop> {
        if judged.decision.rule != MASKED || self.context.mode == Mode::Observe {
            return Ok(judged);
        }
        let copy = lock(&self.secrets).masked_copy(&judged.operation.file.path);
        match copy {
            Ok(copy) => {
                judged.line.masked = true;
                Err(Stop::Substitute(Substitute::File(copy), Some(judged.into_line())))
            }
            Err(error) => {
                let Judged { decision, line, .. } = &mut *judged;
                (decision.verdict, decision.rule) = (Verdict::Ask, "secret".into());
                decision.reason = Some(format!("it may hold secrets, and cannot be masked: {error}"));
                (line.wanted, line.rule, line.reason) = (Verdict::Ask, decision.rule.clone(), decision.reason.clone());
                Ok(judged)
            }
        }
    }

    /// Sees to it that a change which is about to be released leaves no placeholder in a secret. Returns what the
    /// call's source has become, if that was given the real values.
    pub fn guard_values(&self, judged: &mut Judged<'_>, files: &dyn OpenFiles) -> Result<Option<Stat>, Refused> {
        let Judged { decision, operation, .. } = &*judged;
        let is_secret = decision.place == Place::Secret || decision.to_place == Some(Place::Secret);
        if is_secret || self.concerns(operation) { lock(&self.secrets).guard_values(judged, files) } else { Ok(None) }
    }

    /// Puts the values back into the written secrets that `operation` concerns. True if any has changed.
    pub fn restore_for(&self, operation: &Operation, files: &dyn OpenFiles) -> bool {
        self.concerns(operation) && lock(&self.secrets).restore_for(operation, files)
    }

    /// `at_once`: even where the file system will not say whether the writer has finished.
    pub fn restore_all(&self, at_once: bool, files: &dyn OpenFiles) {
        let secrets = if at_once { Some(lock(&self.secrets)) } else { self.secrets.try_lock().ok() };
        secrets.into_iter().for_each(|mut secrets| secrets.restore_all(at_once, files));
    }

    fn concerns(&self, operation: &Operation) -> bool {
        let changed = self.changed.read().unwrap_or_else(PoisonError::into_inner);
        changed.iter().any(|path| operation.paths().any(|file| is_within(path, &file.path)))
    }
}

impl Secrets {
    fn masked_copy(&mut self, path: &Path) -> io::Result<OwnedFd> {
        let masked = self.placeholders.mask(path, &read(&open(path, false)?, MOST_MASKED_MIB)?);
        let mut copy = File::from(memfd_create("masked", MemfdFlags::CLOEXEC)?);
        copy.write_all(&masked)?;
        Ok(copy.into())
    }

    fn guard_values(&mut self, judged: &mut Judged<'_>, files: &dyn OpenFiles) -> Result<Option<Stat>, Refused> {
        let Judged { operation: Operation { kind, file, to }, decision, line, destroys_own, .. } = judged;
        if decision.place == Place::Secret && !line.own && file.stat.is_some() {
            self.remember(&file.path, file.via());
        }
        let Some(to) = to else {
            let writes = kind.changes_content() || *kind == OperationKind::Create(Kind::File);
            if writes && self.before.contains_key(&file.path) {
                self.written.insert(file.path.clone());
            }
            return Ok(None);
        };
        let replaces_secret = match to.stat {
            Some(_) => decision.to_place == Some(Place::Secret) && !*destroys_own,
            None => self.context.origins().had_secret_at(&to.path),
        };
        if replaces_secret {
            self.remember(&to.path, &[]);
        }
        let Some(before) = self.before.get(&to.path).filter(|_| replaces_secret) else { return Ok(None) };
        // Its writer may not have finished.
        self.written.insert(to.path.clone());
        let Ok(source) = open(&file.path, false) else { return Ok(None) };
        let Some(restored) = read(&source, MOST_CHECKED_MIB).ok().and_then(|text| self.restored(&text, before)) else {
            return Ok(None);
        };
        if tracer::has_writers(source.as_fd()).is_ok_and(|has_writers| has_writers) {
            return Ok(None);
        }
        drop(source);
        // Under any other name the values could be read freely, and an old file would change with no backup.
        let is_temporary = *kind == (OperationKind::Rename { exchange: false }) && file.kind() == Some(Kind::File);
        let outcome = match file.stat.filter(|stat| is_temporary && line.own && stat.links == 1) {
            Some(stat) => rewrite(&stat, &file.path, &restored, files).map_err(|error| error.to_string()),
            None => Err("write to it, or rename a new file over it, and the real values are put back".into()),
        };
        outcome.map(Some).map_err(|why| {
            (line.rule, line.wanted, line.allow_flag) = (PLACEHOLDER.into(), Verdict::Deny, None);
            line.reason = Some(format!("it would put placeholders in place of real values; {why}"));
            Refused
        })
    }

    /// Learns the values of a secret that is about to change.
    fn remember(&mut self, path: &Path, via: &[PathBuf]) {
        let is_env_file = |path: &Path| path.file_name().is_some_and(|name| policy::is_env_file(name.as_bytes()));
        // Placeholders from an earlier run can turn up in one that masks nothing.
        if !(self.context.policy.masks_secrets() || is_env_file(path) || via.iter().any(|link| is_env_file(link))) {
            return;
        }
        let Ok(text) = open(path, false).and_then(|file| read(&file, MOST_MASKED_MIB)) else { return };
        // What stands there in the middle of a write is not what the write replaces.
        if !(self.written.contains(path) && (text.is_empty() || has_placeholder(&text))) {
            self.placeholders.mask(path, &text);
            self.before.insert(path.to_owned(), text);
            self.changed.write().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned());
        }
    }

    fn restore_for(&mut self, operation: &Operation, files: &dyn OpenFiles) -> bool {
        let is_concerned = |path: &&PathBuf| operation.paths().any(|file| is_within(path, &file.path));
        let paths: Vec<PathBuf> = self.written.iter().filter(is_concerned).cloned().collect();
        paths.iter().filter(|path| self.restore(path, false, files)).count() > 0
    }

    fn restore_all(&mut self, at_once: bool, files: &dyn OpenFiles) {
        for path in self.written.clone() {
            self.restore(&path, at_once, files);
        }
    }

    fn restore(&mut self, path: &Path, at_once: bool, files: &dyn OpenFiles) -> bool {
        self.try_restore(path, at_once, files).unwrap_or_else(|error| {
            self.written.remove(path);
            files.note(format!(
                "{} may hold placeholders in place of values, which `agent-trace undo` brings back: {error}",
                printable(path)
            ));
            false
        })
    }

    fn try_restore(&mut self, path: &Path, at_once: bool, files: &dyn OpenFiles) -> io::Result<bool> {
        let Some(stat) = Stat::of(path)?.filter(Stat::is_file) else {
            // The call that makes it may not have run yet.
            if at_once {
                self.written.remove(path);
            }
            return Ok(false);
        };
        let Some(_claim) = files.claim(&stat, path) else { return Ok(false) };
        let is_over = !files.may_be_written(&stat, path);
        let file = open(path, false)?;
        let before = self.before.get(path).map_or(&[][..], Vec::as_slice);
        // The run may read its own files freely, so those never get real values.
        let is_own = self.context.origins().is_own(&stat);
        let text = read(&file, MOST_CHECKED_MIB)?;
        let Some(restored) = self.restored(&text, before).filter(|_| !is_own) else {
            if is_over {
                self.written.remove(path);
            }
            return Ok(false);
        };
        // The writer may have added more between the read and its close.
        let is_closed = tracer::has_writers(file.as_fd()).map_or(at_once, |has_writers| !has_writers);
        if !is_closed || read(&open(path, false)?, MOST_CHECKED_MIB)? != text {
            return Ok(false);
        }
        drop(file);
        rewrite(&stat, path, &restored, files).map(|_| true)
    }

    /// `None` if there is nothing to put back.
    fn restored(&self, text: &[u8], before: &[u8]) -> Option<Vec<u8>> {
        has_placeholder(text).then(|| self.placeholders.restore(text, before)).filter(|restored| restored != text)
    }
}

/// The start of a masked copy, as plain text for a note.
pub fn excerpt(copy: &OwnedFd) -> String {
    let mut start = [0; 6000];
    let length = rustix::io::pread(copy, &mut start, 0).unwrap_or(0);
    let mut lines: Vec<String> = String::from_utf8_lossy(&start[..length]).lines().map(printable).collect();
    if let Some(last) = lines.last_mut().filter(|_| length == start.len()) {
        *last = "(the rest is left out; `cat` shows it)".into();
    }
    lines.join("\n")
}

/// The call's line says why.
pub struct Refused;

fn open(path: &Path, write: bool) -> io::Result<File> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    OpenOptions::new().read(true).write(write).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

fn read(file: &File, most_mib: u64) -> io::Result<Vec<u8>> {
    let (mut text, most) = (Vec::new(), most_mib << 20);
    file.take(most + 1).read_to_end(&mut text)?;
    if text.len() as u64 > most { Err(io::Error::other(format!("it is larger than {most_mib} MiB"))) } else { Ok(text) }
}

fn rewrite(stat: &Stat, path: &Path, text: &[u8], files: &dyn OpenFiles) -> io::Result<Stat> {
    let reader = open(path, false)?;
    let found = reader.metadata()?;
    if (found.dev(), found.ino()) != inode(stat) {
        return Err(io::Error::other("it was replaced meanwhile"));
    }
    // A secret is often read-only, and so is the file that replaces it.
    let writer = open(path, true).or_else(|_| {
        rustix::fs::fchmod(&reader, rustix::fs::Mode::from_raw_mode(found.mode() | libc::S_IWUSR))?;
        let writer = open(path, true);
        reader.set_permissions(found.permissions()).and(writer)
    })?;
    writer.write_all_at(text, 0)?;
    writer.set_len(text.len() as u64)?;
    let now = Stat::at(reader.as_fd(), Path::new(""))?.ok_or(io::ErrorKind::NotFound)?;
    files.rewritten(&now, path, &reader);
    Ok(now)
}

#[cfg(test)]
mod tests;
