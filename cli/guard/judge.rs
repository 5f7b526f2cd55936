//! Puts an intent to the policy, with the origin of each file and the program that asks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use policy::{Action, Actor, Decision, Keep, Kind, Need, Origin, RuleText, Subject, Verdict};
use tracer::{Process, Stat};

use super::disk::{kind_of, permissions};
use super::intent::{Deed, Intent, Spot};
use super::origins::Origins;
use crate::settings::Settings;

/// The part of the guard that workers share with the receiving thread.
pub struct Judge {
    pub settings: Settings,
    origins: RwLock<Origins>,
}

pub struct Ruled {
    pub decision: Decision,
    pub own: bool,
    /// The run made the file, or at least the name, that the call would destroy.
    pub destroys_own: bool,
}

/// A file's past, as far as the run has seen it.
#[derive(Default)]
pub struct Past {
    pub own: bool,
    pub first_path: Option<PathBuf>,
}

impl Past {
    fn subject<'a>(&'a self, path: &'a Path, kind: Kind, via: &'a [PathBuf]) -> Subject<'a> {
        let origin = match &self.first_path {
            _ if self.own => Origin::Own,
            Some(first) => Origin::Moved(first),
            None => Origin::Old,
        };
        Subject { path, kind, origin, via }
    }
}

pub struct Caller<'a>(pub &'a Process);

impl Actor for Caller<'_> {
    fn exe(&self) -> &Path {
        &self.0.exe
    }

    fn script(&self) -> Option<&Path> {
        self.0.script.as_deref()
    }

    fn lineage(&self) -> Box<dyn Iterator<Item = &[OsString]> + '_> {
        Box::new(self.0.lineage().map(|process| process.argv.as_slice()))
    }
}

impl Judge {
    pub fn new(settings: Settings) -> Self {
        Self { origins: Origins::new(&settings.secret_files).into(), settings }
    }

    pub fn origins(&self) -> RwLockReadGuard<'_, Origins> {
        self.origins.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn origins_mut(&self) -> RwLockWriteGuard<'_, Origins> {
        self.origins.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// `unlinks`: only the name goes, and a name that the run gave to an old file is the run's own.
    pub fn past(&self, path: &Path, stat: Option<&Stat>, unlinks: bool) -> Past {
        let Some(stat) = stat else { return Past { own: true, first_path: None } };
        let origins = self.origins();
        let spare_name = unlinks && stat.links > 1 && origins.is_own_name(path);
        Past { own: spare_name || origins.is_own(stat), first_path: origins.first_path(path) }
    }

    pub fn decide(&self, intent: &Intent, process: &Process) -> Result<Ruled, Need> {
        self.with_action(intent, |action, past, to_past| {
            let mut decision = self.settings.policy.decide(action, &Caller(process), &*self.settings.lookups)?;
            let (destroyed, destroyed_past) = intent.to.as_ref().map_or((&intent.spot, past), |to| (to, to_past));
            // The run's own work sheds nothing by a move to scratch, nor an old file by having a second name there.
            let moved_work = destroyed_past.own && destroyed_past.first_path.is_some();
            let shared_inode =
                intent.deed.changes_content() && !past.own && destroyed.stat.is_some_and(|stat| stat.links > 1);
            if moved_work || shared_inode {
                decision.keep = Keep::Always;
            }
            if intent.deed == Deed::Resize && !decision.absolute {
                decision.verdict = Verdict::Allow;
            }
            if let Deed::Exec { argv, .. } = &intent.deed {
                crate::agents::clients::hold_codex(&mut decision, argv, process, &self.settings.home);
            }
            Ok(Ruled { decision, own: past.own && intent.spot.stat.is_some(), destroys_own: destroyed_past.own })
        })
    }

    /// What the policy would say to the deletion of an entry that a recursive delete has yet to reach.
    pub fn decide_delete(&self, path: &Path, stat: &Stat, process: &Process) -> Result<(Decision, Past), Need> {
        let past = self.past(path, Some(stat), true);
        let action = Action::Delete(past.subject(path, kind_of(stat.mode), &[]));
        Ok((self.settings.policy.decide(&action, &Caller(process), &*self.settings.lookups)?, past))
    }

    pub fn allow_rule(&self, intent: &Intent, decision: &Decision, root: Option<&Path>) -> Option<RuleText> {
        self.with_action(intent, |action, _, _| self.settings.policy.allow_rule(action, decision, root))
    }

    pub fn is_git(&self, process: &Process) -> Result<bool, Need> {
        self.settings.lookups.is_git(&Caller(process))
    }

    /// Waits for each fact that `ask` needs. Not for the receiving thread.
    pub fn patiently<T>(&self, ask: impl Fn() -> Result<T, Need>) -> Option<T> {
        const MOST_FACTS: usize = 16;
        (0..MOST_FACTS).find_map(|_| ask().map_err(|need| self.settings.lookups.fetch(&need)).ok())
    }

    fn with_action<T>(&self, intent: &Intent, action_user: impl FnOnce(&Action<'_>, &Past, &Past) -> T) -> T {
        let past_of = |spot: &Spot, unlinks| self.past(&spot.path, spot.stat.as_ref(), unlinks);
        let past = past_of(&intent.spot, intent.deed == Deed::Delete);
        let to_past = intent.to.as_ref().map(|to| past_of(to, true)).unwrap_or_default();
        let kind = match intent.deed {
            Deed::Create(kind) => kind,
            _ => intent.spot.kind().unwrap_or(Kind::File),
        };
        let subject = past.subject(&intent.spot.path, kind, intent.spot.via());
        let to = intent.to.as_ref().map_or(subject, |to| to_past.subject(&to.path, to.kind().unwrap_or(kind), &[]));
        let action = match &intent.deed {
            Deed::Read => Action::Read(subject),
            Deed::Create(_) => Action::Create(subject),
            &Deed::Write { reads, .. } => Action::Write { subject, reads },
            Deed::Resize | Deed::Times | Deed::Xattr => Action::Write { subject, reads: false },
            Deed::Delete => Action::Delete(subject),
            &Deed::Rename { exchange } => {
                let replaces = intent.to.as_ref().is_some_and(|to| to.stat.is_some());
                Action::Rename { from: subject, to, replaces, exchange }
            }
            Deed::Link => Action::Link { from: subject, to },
            &Deed::Chmod { to, .. } => {
                Action::Chmod { subject, from: intent.spot.stat.map_or(0, |stat| permissions(stat.mode)), to }
            }
            Deed::Chown => Action::Chown(subject),
            Deed::Exec { argv, cwd } => Action::Exec { program: &intent.spot.path, argv, cwd },
            &Deed::Listen { all_interfaces } => Action::Listen { all_interfaces },
        };
        action_user(&action, &past, &to_past)
    }
}
