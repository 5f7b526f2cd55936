//! Decides whether a recursive delete needs a question, and what that question covers.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use policy::{Decision, Kind, Place, Verdict};
use record::text::{count, printable, size};
use rustc_hash::FxHashMap;
use tracer::{Process, Stat};

use super::burst::{describe, exceeds};
use super::disk::{self, common_folder, is_within, kind_of};
use super::judge::Judge;
use super::origins::is_disposable;
use super::recognise::Trees;
use super::survey::{Amount, Counted, Radius, Survey, Tally, unrestorable};

/// From this many on, operands in one folder are taken for a glob, and asked about together.
const GLOB: usize = 4;

/// The part of the disk that one question covers.
#[derive(Clone, Debug)]
pub struct Scope {
    pub root: PathBuf,
    /// What will go, when that is known. Otherwise `root` only bounds it.
    pub trees: Option<Arc<Trees>>,
    /// What lies there, if weighing the step has already shown that.
    pub radius: Option<Box<Radius>>,
}

impl Scope {
    pub fn bounded_by(root: PathBuf) -> Self {
        Self { root, trees: None, radius: None }
    }

    fn of(roots: Vec<PathBuf>, like: &Trees) -> Self {
        let first = roots.first().cloned().unwrap_or_default();
        let root = roots.iter().fold(first, |root, other| common_folder(&root, other));
        Self {
            root,
            trees: Some(Trees { roots, recursive: like.recursive, mirror: like.mirror.clone() }.into()),
            radius: None,
        }
    }

    pub fn covers(&self, path: &Path) -> bool {
        is_within(path, &self.root) && self.trees.as_ref().is_none_or(|trees| trees.root_of(path).is_some())
    }
}

/// A step that must not start without a yes.
#[derive(Debug)]
pub struct Hold {
    pub scope: Scope,
    pub rule: Cow<'static, str>,
    pub reason: String,
}

/// The scope of a question about `path`, one of the trees that a command names.
pub fn operand_scope(trees: &Trees, path: &Path) -> Option<Scope> {
    let root = trees.root_of(path)?;
    let siblings: Vec<PathBuf> = trees.roots.iter().filter(|other| other.parent() == root.parent()).cloned().collect();
    let is_glob = siblings.len() >= GLOB
        || (siblings.len() > 1 && root.parent().is_some_and(|folder| names_all_visible(trees, folder)));
    Some(Scope::of(if is_glob { siblings } else { vec![root.to_owned()] }, trees))
}

fn names_all_visible(trees: &Trees, folder: &Path) -> bool {
    let names = disk::entries_of(folder, usize::MAX);
    let mut visible = names.iter().filter(|name| !name.as_bytes().starts_with(b".")).peekable();
    visible.peek().is_some() && visible.all(|name| trees.roots.binary_search(&folder.join(name)).is_ok())
}

pub struct Weighing<'a> {
    pub judge: &'a Judge,
    pub process: &'a Process,
    pub trees: &'a Trees,
}

impl Weighing<'_> {
    /// `lost_before` gives what the present burst has cost: at most, or exactly.
    pub fn holds(&self, lost_before: impl Fn(bool) -> Amount) -> Vec<Hold> {
        let survey = Survey::new(self.judge, self.process);
        let (mut holds, mut in_project, mut tallies) = (Vec::<Hold>::new(), Vec::new(), FxHashMap::default());
        for root in &self.trees.roots {
            let Ok(Some(stat)) = Stat::of(root) else { continue };
            let is_folder = kind_of(stat.mode) == Kind::Folder;
            let decided = self.judge.patiently(|| self.judge.decide_delete(root, &stat, self.process));
            let Some((decision, past)) = decided.filter(|_| self.trees.recursive || !is_folder) else { continue };
            if holds.iter().any(|hold| hold.scope.covers(root)) {
                continue;
            }
            let whole = self.trees.mirror.is_none();
            let alone = || Scope::of(vec![root.clone()], self.trees);
            if whole && !decision.explicit && self.is_project_root(root) {
                let reason = "it is the whole project".into();
                holds.push(Hold { scope: alone(), rule: "project-root".into(), reason });
            } else if whole && decision.verdict == Verdict::Ask {
                holds.push(self.asked_by_policy(root, root, decision));
            } else if self.may_hold_work(root, &decision, past.own) {
                let mut tally = survey.tally(root, self.trees.recursive, self.trees.mirror.as_deref());
                let careful = (is_folder && !past.own).then(|| self.careful_reason(&decision, &tally)).flatten();
                if let Some((entry, decision)) = tally.asks.take() {
                    holds.push(self.asked_by_policy(root, &entry, decision));
                } else if let Some(reason) = careful {
                    holds.push(Hold { scope: alone(), rule: "careful-folder".into(), reason });
                } else if !tally.counted.is_empty() {
                    in_project.push(root.clone());
                }
                tallies.insert(root, tally);
            }
        }
        let counted: Vec<&Counted> = in_project.iter().flat_map(|root| &tallies[root].counted).collect();
        let whole_step =
            self.everything_visible(&in_project).or_else(|| self.too_much(in_project, &counted, lost_before));
        let measured = |mut hold: Hold| {
            hold.scope.radius = self.radius_of(&hold.scope, &tallies).map(Box::new);
            hold
        };
        whole_step.into_iter().chain(holds).map(measured).collect()
    }

    /// `None` unless each of the scope's roots has been walked.
    fn radius_of(&self, scope: &Scope, tallies: &FxHashMap<&PathBuf, Tally>) -> Option<Radius> {
        let walked: Option<Vec<&Tally>> = scope.trees.as_ref()?.roots.iter().map(|root| tallies.get(root)).collect();
        Some(walked?.iter().map(|tally| tally.for_question(self.judge)).sum())
    }

    fn is_project_root(&self, root: &Path) -> bool {
        self.judge.settings.policy.project_roots().iter().any(|project| project == root)
    }

    /// False where a walk could find nothing to ask about.
    fn may_hold_work(&self, root: &Path, decision: &Decision, own: bool) -> bool {
        let policy = &self.judge.settings.policy;
        let holds_project =
            policy.project_roots().iter().chain([&self.judge.settings.home]).any(|inner| is_within(inner, root));
        let weighed = match decision.place {
            _ if own => false,
            Place::Regenerable => policy.thresholds().folder.is_some(),
            place => !is_disposable(place),
        };
        weighed || holds_project || self.judge.origins().holds_moved(root)
    }

    fn asked_by_policy(&self, root: &Path, entry: &Path, decision: Decision) -> Hold {
        let why = decision.reason.unwrap_or_default();
        let inner = entry.strip_prefix(root).ok().filter(|inner| !inner.as_os_str().is_empty());
        // A glob's operands share a question, but not with those that need none.
        let glob = operand_scope(self.trees, root).filter(|_| inner.is_none()).and_then(|scope| scope.trees);
        let asked = |other: &PathBuf| {
            let decided = Stat::of(other)
                .ok()
                .flatten()
                .and_then(|stat| self.judge.patiently(|| self.judge.decide_delete(other, &stat, self.process)));
            decided.is_some_and(|(decision, _)| decision.verdict == Verdict::Ask)
        };
        let roots =
            glob.map(|glob| glob.roots.iter().filter(|other| *other == root || asked(other)).cloned().collect());
        Hold {
            scope: Scope::of(roots.unwrap_or_else(|| vec![root.to_owned()]), self.trees),
            rule: decision.rule,
            reason: inner.map_or_else(|| why.clone(), |inner| format!("it holds {}: {why}", printable(inner))),
        }
    }

    fn careful_reason(&self, decision: &Decision, tally: &Tally) -> Option<String> {
        let limits = self.judge.settings.policy.thresholds().folder.as_ref()?;
        if decision.explicit || !matches!(decision.place, Place::Project | Place::Regenerable) {
            return None;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_secs().cast_signed());
        let age = tally.radius.oldest.map_or(0, |(oldest, _)| now.saturating_sub(oldest).max(0).cast_unsigned());
        if tally.top_entries > limits.entries {
            Some(format!("the folder has {} entries at its top", tally.top_entries))
        } else if tally.radius.all.bytes > limits.bytes || tally.radius.at_least {
            Some(format!("the folder holds {}", size(tally.radius.all.bytes)))
        } else {
            (age > limits.age_seconds).then(|| format!("its oldest entry is {} old", count(age / 60, "minute")))
        }
    }

    /// `rm -r ./*` at the top of the project.
    fn everything_visible(&self, with_work: &[PathBuf]) -> Option<Hold> {
        let trees = self.trees;
        let names_all = |project: &&PathBuf| match &trees.mirror {
            Some(mirror) => {
                trees.roots.contains(project)
                    && disk::entries_of(project, usize::MAX)
                        .iter()
                        .all(|name| name.as_bytes().starts_with(b".") || mirror.join(name).symlink_metadata().is_err())
            }
            None => with_work.iter().any(|root| root.parent() == Some(project)) && names_all_visible(trees, project),
        };
        let projects = self.judge.settings.policy.project_roots().iter();
        let project = projects.filter(|_| trees.recursive && !with_work.is_empty()).find(names_all)?;
        let inside = trees.roots.iter().filter(|root| is_within(root, project)).cloned().collect();
        let scope = Scope { root: project.clone(), ..Scope::of(inside, trees) };
        Some(Hold { scope, rule: "project-root".into(), reason: "it is all that is visible in the project".into() })
    }

    fn too_much(&self, roots: Vec<PathBuf>, files: &[&Counted], lost_before: impl Fn(bool) -> Amount) -> Option<Hold> {
        let thresholds = self.judge.settings.policy.thresholds();
        if files.is_empty() || !exceeds(Amount::of(files.iter().copied()).plus(lost_before(false)), thresholds) {
            return None;
        }
        let lost = unrestorable(files.iter().copied(), self.judge);
        let reason = if exceeds(lost, thresholds) {
            describe(lost)
        } else {
            let total =
                Some(lost.plus(lost_before(true))).filter(|total| lost.files > 0 && exceeds(*total, thresholds))?;
            format!("with the deletes just before it, {}", describe(total))
        };
        Some(Hold { scope: Scope::of(roots, self.trees), rule: "mass-delete".into(), reason })
    }
}
