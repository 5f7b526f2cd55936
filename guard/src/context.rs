//! What the stages and the workers all read: the policy, the facts behind it, and each file's origin.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use policy::paths::is_within;
use policy::{Action, Actor, Decision, Kind, Need, Origin, Policy, ProgramFile, Risk, RuleText, Subject, Verdict};
use record::{Mode, kind_of};
use rustc_hash::FxHashSet;
use tracer::{Process, Stat};

use crate::disk::{Inode, permissions};
use crate::facts::Lookups;
use crate::operation::{Operation, OperationKind, ResolvedPath};
use crate::origins::Origins;

pub struct Context {
    pub policy: Policy,
    pub lookups: Arc<Lookups>,
    pub home: PathBuf,
    pub mode: Mode,
    /// Written by the outcome stage alone.
    origins: RwLock<Origins>,
    /// The run has made a table, a database or a server's data.
    has_made_data: AtomicBool,
    /// The pids of the database clients whose question is left to the relay.
    deferred: RwLock<FxHashSet<i32>>,
}

/// Where a file came from, as far as the run has seen.
#[derive(Default)]
pub struct FileOrigin {
    /// The run made it.
    pub own: bool,
    /// Where it stood before the run moved it.
    pub first_path: Option<PathBuf>,
}

impl FileOrigin {
    fn subject<'a>(&'a self, path: &'a Path, kind: Kind, via: &'a [PathBuf]) -> Subject<'a> {
        let origin = match &self.first_path {
            _ if self.own => Origin::Own,
            Some(first) => Origin::Moved(first),
            None => Origin::Old,
        };
        Subject { path, kind, origin, via }
    }
}

struct ProcessActor<'a>(&'a Process, &'a Context);

impl Actor for ProcessActor<'_> {
    fn id(&self) -> Option<u64> {
        Some(self.0.id)
    }

    fn exe(&self) -> &Path {
        &self.0.exe
    }

    fn script(&self) -> Option<&Path> {
        self.0.script.as_deref()
    }

    fn lineage(&self) -> Box<dyn Iterator<Item = &[OsString]> + '_> {
        Box::new(self.0.lineage().map(|process| process.argv.as_slice()))
    }

    fn parent(&self) -> Option<Box<dyn Actor + '_>> {
        // A fork runs its parent's program, and so is no program of its own.
        let itself = self.0.lineage().find(|process| !process.is_fork())?;
        Some(Box::new(ProcessActor(itself.parent.as_deref()?, self.1)))
    }

    fn find(&self, word: &OsStr) -> Option<ProgramFile> {
        // A script may have left the folder in which it was started, where its ancestors still are.
        let cwd = |process: &Process| PathBuf::from(format!("/proc/{}/cwd", process.pid));
        let at_start = std::iter::once_with(|| self.0.env_var("PWD")).flatten().map(PathBuf::from);
        let folders = std::iter::once(cwd(self.0)).chain(at_start).chain(self.0.lineage().skip(1).take(3).map(cwd));
        let path = folders.flat_map(|folder| folder.join(word).canonicalize()).next()?;
        let stat = Stat::of(&path).ok()?.filter(Stat::is_file)?;
        let FileOrigin { own, first_path } = self.1.origin_of(&path, Some(&stat), false);
        Some(ProgramFile { path: first_path.unwrap_or(path), is_own: own })
    }
}

impl Context {
    pub fn new(policy: Policy, lookups: Arc<Lookups>, home: PathBuf, mode: Mode, secret_files: &[Inode]) -> Self {
        Self {
            policy,
            lookups,
            home,
            mode,
            origins: Origins::new(secret_files).into(),
            has_made_data: false.into(),
            deferred: RwLock::default(),
        }
    }

    pub fn origins(&self) -> RwLockReadGuard<'_, Origins> {
        self.origins.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn origins_mut(&self) -> RwLockWriteGuard<'_, Origins> {
        self.origins.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The run has no writer on the file at `path`, so that a later change is someone else's.
    pub fn left_closed(&self, path: &Path, stat: &Stat) {
        let has_secrets_name = path.file_name().is_some_and(|name| self.policy.may_be_secret(name.as_encoded_bytes()));
        if has_secrets_name || self.policy.key_folders().iter().any(|folder| is_within(path, folder)) {
            self.origins_mut().closed_secret(stat);
        }
    }

    /// The run is about to change a file's content or times.
    pub fn reopening(&self, stat: &Stat) {
        if self.origins().is_closed_secret(stat) {
            self.origins_mut().reopening(stat);
        }
    }

    /// `unlinks`: only the name goes, and a name that the run gave to an old file is the run's own.
    fn origin_of(&self, path: &Path, stat: Option<&Stat>, unlinks: bool) -> FileOrigin {
        let Some(stat) = stat else { return FileOrigin { own: true, first_path: None } };
        let origins = self.origins();
        let spare_name = unlinks && stat.links > 1 && origins.is_own_name(path);
        FileOrigin { own: spare_name || origins.is_own(stat), first_path: origins.first_path(path) }
    }

    /// The policy's decision, with the origins of the operation's path and of its new name.
    pub fn decide(&self, operation: &Operation, process: &Process) -> Result<(Decision, [FileOrigin; 2]), Need> {
        let origins = self.origins_of(operation);
        let decision =
            self.policy.decide(&action(operation, &origins), &ProcessActor(process, self), &*self.lookups)?;
        Ok((decision, origins))
    }

    /// The decision on a connection or a statement, which needs no slow fact.
    pub fn decide_outside(&self, action: &Action, process: &Process) -> Option<Decision> {
        self.policy.decide(action, &ProcessActor(process, self), &*self.lookups).ok()
    }

    pub fn made_data(&self) {
        self.has_made_data.store(true, Ordering::Relaxed);
    }

    /// Lets a client such as `dropdb` start unasked if it may aim at the run's own data: only its connection shows that.
    pub fn defer_to_relay(&self, decision: &mut Decision, argv: &[OsString], process: &Process) {
        if decision.verdict == Verdict::Ask
            && decision.rule == Risk::DatabaseReset.info().name
            && self.mode == Mode::Enforce
            && self.policy.reads_databases()
            && self.has_made_data.load(Ordering::Relaxed)
            && policy::is_database_client(argv)
        {
            self.deferred.write().unwrap_or_else(PoisonError::into_inner).insert(process.pid);
            (decision.verdict, decision.rule, decision.reason) = (Verdict::Allow, "database-client".into(), None);
        }
    }

    pub fn is_deferred(&self, process: &Process) -> bool {
        let deferred = self.deferred.read().unwrap_or_else(PoisonError::into_inner);
        !deferred.is_empty()
            && process.lineage().any(|above| deferred.contains(&above.pid) && policy::is_database_client(&above.argv))
    }

    /// What the policy would say to the deletion of an entry that a recursive delete has yet to reach.
    pub fn decide_delete(&self, path: &Path, stat: &Stat, process: &Process) -> Result<(Decision, FileOrigin), Need> {
        let origin = self.origin_of(path, Some(stat), true);
        let action = Action::Delete(origin.subject(path, kind_of(stat.mode), &[]));
        Ok((self.policy.decide(&action, &ProcessActor(process, self), &*self.lookups)?, origin))
    }

    /// The rule that would allow the operation, over all of `root` if that is given.
    pub fn allow_rule(&self, operation: &Operation, decision: &Decision, root: Option<&Path>) -> Option<RuleText> {
        self.policy.allow_rule(&action(operation, &self.origins_of(operation)), decision, root)
    }

    pub fn is_git(&self, process: &Process) -> Result<bool, Need> {
        self.lookups.is_git(&ProcessActor(process, self))
    }

    /// Fetches each fact that `ask` needs, which can take seconds. For workers only.
    pub fn fetching<T>(&self, ask: impl Fn() -> Result<T, Need>) -> Option<T> {
        const MOST_FACTS: usize = 16;
        (0..MOST_FACTS).find_map(|_| ask().map_err(|need| self.lookups.fetch(&need)).ok())
    }

    fn origins_of(&self, operation: &Operation) -> [FileOrigin; 2] {
        let origin_of = |file: &ResolvedPath, unlinks| self.origin_of(&file.path, file.stat.as_ref(), unlinks);
        let to = operation.to.as_ref().map(|to| origin_of(to, true)).unwrap_or_default();
        [origin_of(&operation.file, operation.kind == OperationKind::Delete), to]
    }
}

/// The operation in the policy's terms.
fn action<'a>(operation: &'a Operation, [origin, to_origin]: &'a [FileOrigin; 2]) -> Action<'a> {
    let file = &operation.file;
    let kind = match operation.kind {
        OperationKind::Create(kind) => kind,
        _ => file.kind().unwrap_or(Kind::File),
    };
    let subject = origin.subject(&file.path, kind, file.via());
    let to = operation.to.as_ref().map_or(subject, |to| to_origin.subject(&to.path, to.kind().unwrap_or(kind), &[]));
    match &operation.kind {
        OperationKind::Read => Action::Read(subject),
        OperationKind::Create(_) => Action::Create(subject),
        &OperationKind::Write { reads, appends, truncates } => {
            Action::Write { subject, reads, appends: appends && !truncates }
        }
        OperationKind::Resize | OperationKind::Times | OperationKind::Xattr => {
            Action::Write { subject, reads: false, appends: false }
        }
        OperationKind::Delete => Action::Delete(subject),
        &OperationKind::Rename { exchange } => {
            let replaces = operation.to.as_ref().is_some_and(|to| to.stat.is_some());
            Action::Rename { from: subject, to, replaces, exchange }
        }
        OperationKind::Link => Action::Link { from: subject, to },
        &OperationKind::Chmod { to, .. } => {
            Action::Chmod { subject, from: file.stat.map_or(0, |stat| permissions(stat.mode)), to }
        }
        OperationKind::Chown => Action::Chown(subject),
        OperationKind::Exec { argv, cwd } => Action::Exec { program: &file.path, argv, cwd },
        OperationKind::Signal { targets, .. } => Action::Signal(targets),
        &OperationKind::Listen { all_interfaces } => Action::Listen { all_interfaces },
    }
}
