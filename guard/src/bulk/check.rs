//! Decides whether a recursive delete needs a question, and what that question covers.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use policy::paths::is_within;
use policy::{Decision, Facts, Keep, Need, Place, Verdict};
use record::Mode;
use record::text::{count, printable, size};
use rustc_hash::FxHashMap;
use tracer::{Process, Stat};

use super::burst::{Burst, describe, exceeds};
use crate::command::program_name;
use crate::context::Context;
use crate::disk;
use crate::origins::is_disposable;
use crate::scope::{NeedsApproval, PathScope, names_all_visible};
use crate::survey::{Amount, Counted, Impact, Survey, Tally, unrestorable};
use crate::trees::Trees;

/// The job of checking one bulk delete.
pub struct BulkCheck {
    pub(super) process: Arc<Process>,
    pub(super) trees: Arc<Trees>,
    /// The deletes just before it.
    pub(super) burst: Burst,
    pub(super) from_operands: bool,
}

pub struct Checked {
    pub process: Arc<Process>,
    pub(super) trees: Arc<Trees>,
    /// Those that need a yes.
    pub(super) parts: Vec<NeedsApproval>,
    /// Caches and regenerable folders that `rm -r` is about to delete unasked.
    pub disposable: Vec<PathBuf>,
}

impl BulkCheck {
    pub fn run(self, context: &Context) -> Checked {
        let checker = Checker { context, process: &self.process, trees: &self.trees, burst: &self.burst };
        let (parts, mut disposable) = checker.parts();
        let deletes = self.from_operands && program_name(&self.process) == b"rm" && context.mode != Mode::DryRun;
        if !(deletes && parts.is_empty()) {
            disposable.clear();
        }
        Checked { process: self.process, trees: self.trees, parts, disposable }
    }
}

struct Checker<'a> {
    context: &'a Context,
    process: &'a Process,
    trees: &'a Trees,
    burst: &'a Burst,
}

impl Checker<'_> {
    /// Also gives the roots that are folders whose files are kept only by a link.
    fn parts(&self) -> (Vec<NeedsApproval>, Vec<PathBuf>) {
        let mut disposable = Vec::new();
        let survey = Survey::new(self.context, self.process);
        let (mut parts, mut in_project, mut tallies) = (Vec::<NeedsApproval>::new(), Vec::new(), FxHashMap::default());
        for root in &self.trees.roots {
            let Ok(Some(stat)) = Stat::of(root) else { continue };
            let is_folder = stat.is_folder();
            let are_clean_worktrees = is_folder && self.holds_only_clean_worktrees(root);
            let decided = self.context.fetching(|| self.context.decide_delete(root, &stat, self.process));
            let Some((decision, origin)) = decided.filter(|_| self.trees.recursive || !is_folder) else { continue };
            if parts.iter().any(|part| part.paths.covers(root)) {
                continue;
            }
            disposable.extend((is_folder && decision.keep == Keep::ByLink).then(|| root.clone()));
            let whole = self.trees.mirror.is_none();
            let alone = || PathScope::of(vec![root.clone()], self.trees);
            if whole && !decision.explicit && !are_clean_worktrees && self.is_project_root(root) {
                let reason = "it is the whole project".into();
                parts.push(NeedsApproval { paths: alone(), rule: "project-root".into(), reason });
            } else if whole && decision.verdict == Verdict::Ask {
                parts.push(self.asked_by_policy(root, root, decision));
            } else if self.may_hold_work(root, &decision, origin.own) {
                let mut tally = survey.tally(root, self.trees.recursive, self.trees.mirror.as_deref());
                let careful = (is_folder && !origin.own).then(|| self.careful_reason(&decision, &tally)).flatten();
                if let Some((entry, decision)) = tally.asks.take() {
                    parts.push(self.asked_by_policy(root, &entry, decision));
                } else if let Some(reason) = careful {
                    parts.push(NeedsApproval { paths: alone(), rule: "careful-folder".into(), reason });
                } else if !tally.counted.is_empty() {
                    in_project.push(root.clone());
                }
                tallies.insert(root, tally);
            }
        }
        let counted: Vec<&Counted> = in_project.iter().flat_map(|root| &tallies[root].counted).collect();
        let whole_delete = self.everything_visible(&in_project).or_else(|| self.too_much(in_project, &counted));
        let measured = |mut part: NeedsApproval| {
            part.paths.impact = self.impact_of(&part.paths, &tallies).map(Box::new);
            part
        };
        (whole_delete.into_iter().chain(parts).map(measured).collect(), disposable)
    }

    /// `None` unless each of the scope's roots has been walked.
    fn impact_of(&self, scope: &PathScope, tallies: &FxHashMap<&PathBuf, Tally>) -> Option<Impact> {
        let walked: Option<Vec<&Tally>> = scope.trees.as_ref()?.roots.iter().map(|root| tallies.get(root)).collect();
        Some(walked?.iter().map(|tally| tally.for_question(self.context)).sum())
    }

    fn is_project_root(&self, root: &Path) -> bool {
        self.context.policy.project_roots().iter().any(|project| project == root)
    }

    /// Looks afresh, since the calls of this delete go by what is found here.
    fn holds_only_clean_worktrees(&self, root: &Path) -> bool {
        let (lookups, projects) = (&self.context.lookups, self.context.policy.project_roots());
        if !projects.iter().any(|project| is_within(project, root))
            || projects.first().is_some_and(|it| is_within(it, root))
        {
            return false;
        }
        lookups.fetch(&Need::CleanWorktrees(root.to_owned()));
        lookups.holds_only_clean_worktrees(root) == Ok(true)
    }

    /// False where a walk could find nothing to ask about.
    fn may_hold_work(&self, root: &Path, decision: &Decision, own: bool) -> bool {
        let policy = &self.context.policy;
        let holds_project =
            policy.project_roots().iter().chain([&self.context.home]).any(|inner| is_within(inner, root));
        let is_checked = match decision.place {
            _ if own => false,
            Place::Regenerable => policy.thresholds().folder.is_some(),
            place => !is_disposable(place),
        };
        is_checked || holds_project || self.context.origins().holds_moved(root)
    }

    fn asked_by_policy(&self, root: &Path, entry: &Path, decision: Decision) -> NeedsApproval {
        let why = decision.reason.unwrap_or_default();
        let inner = entry.strip_prefix(root).ok().filter(|inner| !inner.as_os_str().is_empty());
        // A glob's operands share a question, but not with those that need none.
        let glob = PathScope::of_operand(self.trees, root).filter(|_| inner.is_none()).and_then(|scope| scope.trees);
        let asked = |other: &PathBuf| {
            let decided = Stat::of(other)
                .ok()
                .flatten()
                .and_then(|stat| self.context.fetching(|| self.context.decide_delete(other, &stat, self.process)));
            decided.is_some_and(|(decision, _)| decision.verdict == Verdict::Ask)
        };
        let roots =
            glob.map(|glob| glob.roots.iter().filter(|other| *other == root || asked(other)).cloned().collect());
        NeedsApproval {
            paths: PathScope::of(roots.unwrap_or_else(|| vec![root.to_owned()]), self.trees),
            rule: decision.rule,
            reason: inner.map_or_else(|| why.clone(), |inner| format!("it holds {}: {why}", printable(inner))),
        }
    }

    fn careful_reason(&self, decision: &Decision, tally: &Tally) -> Option<String> {
        let limits = self.context.policy.thresholds().folder.as_ref()?;
        if decision.explicit || !matches!(decision.place, Place::Project | Place::Regenerable) {
            return None;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_secs().cast_signed());
        let age = tally.impact.oldest.map_or(0, |(oldest, _)| now.saturating_sub(oldest).max(0).cast_unsigned());
        if tally.top_entries > limits.entries {
            Some(format!("the folder has {} entries at its top", tally.top_entries))
        } else if tally.impact.all.bytes > limits.bytes || tally.impact.at_least {
            Some(format!("the folder holds {}", size(tally.impact.all.bytes)))
        } else {
            (age > limits.age_seconds).then(|| format!("its oldest entry is {} old", count(age / 60, "minute")))
        }
    }

    /// `rm -r ./*` at the top of the project.
    fn everything_visible(&self, with_work: &[PathBuf]) -> Option<NeedsApproval> {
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
        let projects = self.context.policy.project_roots();
        let project = projects.iter().filter(|_| trees.recursive && !with_work.is_empty()).find(names_all)?;
        let inside = trees.roots.iter().filter(|root| is_within(root, project)).cloned().collect();
        let paths = PathScope { root: project.clone(), ..PathScope::of(inside, trees) };
        Some(NeedsApproval {
            paths,
            rule: "project-root".into(),
            reason: "it is all that is visible in the project".into(),
        })
    }

    fn too_much(&self, roots: Vec<PathBuf>, files: &[&Counted]) -> Option<NeedsApproval> {
        let thresholds = self.context.policy.thresholds();
        if files.is_empty() || !exceeds(Amount::of(files.iter().copied()).plus(self.burst.at_most()), thresholds) {
            return None;
        }
        let lost = unrestorable(files.iter().copied(), self.context);
        let reason = if exceeds(lost, thresholds) {
            describe(lost)
        } else {
            let before = self.context.fetching(|| self.burst.clone().exactly(self.context));
            let total = Some(lost.plus(before.unwrap_or_else(|| self.burst.at_most())))
                .filter(|total| lost.files > 0 && exceeds(*total, thresholds))?;
            format!("with the deletes just before it, {}", describe(total))
        };
        Some(NeedsApproval { paths: PathScope::of(roots, self.trees), rule: "mass-delete".into(), reason })
    }
}
