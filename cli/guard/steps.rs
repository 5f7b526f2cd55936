//! Follows each deleting process, so that a recursive delete is one step, weighed before its first file goes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracer::{HeldCall, Process};

use super::burst::describe;
use super::disk::is_within;
use super::engine::Engine;
use super::recognise::{self, Trees};
use super::survey::Counted;
use super::waiting::{Key, Wait};
use super::weighing::{Hold, Scope, Weighing};

/// What a process has shown of a walk is forgotten when it has deleted nothing for this long.
const IDLE: Duration = Duration::from_secs(2);
const MOST_WALKERS: usize = 1024;
/// The rule under which the running count holds a delete.
pub const BURST: &str = "delete-burst";

#[derive(Default)]
pub struct Steps {
    /// By process.
    walkers: FxHashMap<u64, Walker>,
}

struct Walker {
    last_call: Instant,
    /// The folder of the last delete.
    last_folder: PathBuf,
    /// Folders on which an `rmdir` has just failed.
    full: Vec<PathBuf>,
    step: Option<Step>,
    /// The step came from the command line, and so lasts as long as the process.
    from_operands: bool,
}

struct Step {
    trees: Arc<Trees>,
    /// Absent until surveyed.
    holds: Option<Vec<Arc<Hold>>>,
}

impl Steps {
    fn walker(&mut self, process: &Process) -> &mut Walker {
        if self.walkers.len() >= MOST_WALKERS {
            let is_busy = |walker: &Walker| walker.step.as_ref().is_some_and(|step| step.holds.is_none());
            self.walkers.retain(|_, walker| is_busy(walker) || walker.last_call.elapsed() < IDLE / 8);
        }
        let walker = self.walkers.entry(process.id).or_insert_with(|| Walker {
            last_call: Instant::now(),
            last_folder: PathBuf::new(),
            full: Vec::new(),
            step: None,
            from_operands: false,
        });
        if std::mem::replace(&mut walker.last_call, Instant::now()).elapsed() > IDLE && !walker.from_operands {
            (walker.step, walker.last_folder) = Default::default();
            walker.full.clear();
        }
        walker
    }

    /// The process's calls were held, so it has not been idle.
    pub fn keep_alive(&mut self, process: &Process) {
        if let Some(walker) = self.walkers.get_mut(&process.id) {
            walker.last_call = Instant::now();
        }
    }

    pub fn rmdir_failed(&mut self, process: &Process, folder: PathBuf) {
        let walker = self.walker(process);
        let root = walker.step.as_ref().and_then(|step| step.trees.root_of(&folder));
        if root == Some(&folder) && !walker.from_operands {
            walker.step = None;
        }
        // Trying the parent of what was just deleted is how programs tidy up, not how they start.
        if walker.last_folder != folder && walker.step.is_none() && walker.full.len() < MOST_WALKERS {
            walker.full.push(folder);
        } else if walker.step.is_none() {
            walker.full.clear();
            walker.last_folder.pop();
        }
    }
}

impl Engine {
    /// The hold, if any, under which this delete falls.
    pub fn hold_on(
        &mut self,
        call: &HeldCall,
        process: &Arc<Process>,
        path: &Path,
        is_git: bool,
    ) -> Result<Option<Arc<Hold>>, Wait> {
        if is_git && !recognise::is_git_clean(process) {
            return Ok(None);
        }
        let folder = path.parent().unwrap_or(path);
        let at_top =
            self.judge.settings.policy.project_roots().iter().any(|root| root.as_os_str() == folder.as_os_str());
        let walker = self.steps.walker(process);
        let same_folder = walker.last_folder.as_os_str() == folder.as_os_str();
        let in_step = walker.step.as_ref().is_some_and(|step| step.trees.root_of(path).is_some());
        if !in_step && !walker.from_operands {
            let operands = recognise::operands(call, process);
            walker.from_operands = operands.is_some();
            let trees = operands
                .or_else(|| recognise::failed_rmdirs(&walker.full, path).filter(|_| !is_git))
                .or_else(|| recognise::rsync_delete(call, process, path))
                .or_else(|| (at_top || !same_folder).then(|| recognise::open_walk(call, process, path, is_git))?);
            let is_one_file = |trees: &Trees| trees.roots.len() == 1 && trees.roots[0] == path;
            walker.step =
                trees.filter(|trees| !is_one_file(trees)).map(|trees| Step { trees: trees.into(), holds: None });
            walker.full.retain(|tried| walker.step.as_ref().is_none_or(|step| step.trees.root_of(tried).is_none()));
        }
        if !same_folder {
            folder.clone_into(&mut walker.last_folder);
        }
        let Some(step) = &walker.step else { return Ok(None) };
        match &step.holds {
            Some(holds) => Ok(holds.iter().find(|hold| hold.scope.covers(path)).cloned()),
            None => Err(survey_in_worker(Arc::clone(process), Arc::clone(&step.trees))),
        }
    }

    /// The process has removed `path`. If that was its root, the step is over.
    pub fn step_reached(&mut self, process: &Process, path: &Path) {
        if let Some(walker) = self.steps.walkers.get_mut(&process.id).filter(|walker| !walker.from_operands) {
            walker
                .step
                .take_if(|step| step.trees.root_of(path).is_some_and(|root| root.as_os_str() == path.as_os_str()));
        }
    }

    /// The hold on a delete that takes the running count over a threshold.
    pub fn burst_hold(&mut self, file: &Counted, path: &Path) -> Result<Option<Arc<Hold>>, Wait> {
        let Some(total) = self.burst.overflow(file, &self.judge)? else { return Ok(None) };
        let folder = self.burst.folder_with(&file.first_path);
        let root = if is_within(path, &folder) { folder } else { path.parent().unwrap_or(path).to_owned() };
        let reason =
            if total.files == 1 { describe(total) } else { format!("a burst of deletes comes to {}", describe(total)) };
        Ok(Some(Hold { scope: Scope::bounded_by(root), rule: BURST.into(), reason }.into()))
    }
}

fn survey_in_worker(process: Arc<Process>, trees: Arc<Trees>) -> Wait {
    Wait::job(Key::Step(process.id), move |guard| {
        let judge = &*guard.judge;
        let lost_before = |exact: bool| {
            let at_most = guard.engine().burst.at_most(judge.settings.policy.thresholds());
            exact.then(|| judge.patiently(|| guard.engine().burst.exactly(judge))).flatten().unwrap_or(at_most)
        };
        let holds = Weighing { judge, process: &process, trees: &trees }.holds(lost_before);
        let mut engine = guard.engine();
        engine.steps.keep_alive(&process);
        let step = engine.steps.walkers.get_mut(&process.id).and_then(|walker| walker.step.as_mut());
        if let Some(step) = step.filter(|step| Arc::ptr_eq(&step.trees, &trees)) {
            step.holds = Some(holds.into_iter().map(Arc::new).collect());
        }
    })
}
