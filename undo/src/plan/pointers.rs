//! A ref must not come back if someone has since deleted what it points to: git would call the repository corrupt.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use record::text::printable;

use super::{Planner, Source, Step, StepId, Task};
use crate::content::Original;
use crate::git;

impl Planner<'_, '_> {
    /// Says which of a repository's `steps` would bring back the name of an object or a branch that is gone.
    pub(super) fn dangling_pointer(&self, steps: &[StepId]) -> Option<String> {
        let mut returning = BTreeSet::new();
        let mut needed: BTreeMap<PathBuf, BTreeMap<String, PathBuf>> = BTreeMap::new();
        for step in steps.iter().map(|&step| &self.plan.steps[step]).filter(|step| step.is_due()) {
            let path = self.layout.first_path(step.slot);
            match step.task {
                // No record says what a folder holds.
                Task::Put { source: Source::Move(_), .. } if self.layout.is_folder(step.node) => return None,
                Task::Put { .. } | Task::Mend { content: true, .. } if !self.layout.is_folder(step.node) => {}
                _ => continue,
            }
            if self.layout.is_object(step.slot) {
                // Nor what a pack does.
                returning.insert(git::loose_object(&path)?);
                continue;
            }
            let Some(repository) = path.ancestors().find(|folder| folder.join("objects").is_dir()) else { continue };
            let name = path.strip_prefix(repository).unwrap_or(&path);
            if !git::holds_pointers(name) {
                continue;
            }
            let text = self.wanted_text(step);
            returning.insert(name.to_string_lossy().into_owned());
            if name == Path::new("packed-refs") {
                returning.extend(text.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())));
            }
            let present = std::fs::read(&path).unwrap_or_default();
            let present = String::from_utf8_lossy(&present);
            let present: BTreeSet<_> = git::objects_in(&present).collect();
            let branch = text.trim().strip_prefix("ref: ").filter(|_| self.had_commits(step));
            let targets = git::objects_in(&text).filter(|object| !present.contains(object)).chain(branch);
            needed.entry(repository.into()).or_default().extend(targets.map(|target| (target.into(), name.into())));
        }
        needed.into_iter().find_map(|(repository, mut targets)| {
            targets.retain(|target, _| !returning.contains(target));
            let gone = git::first_missing(&repository, targets.keys())?;
            Some(format!("{} would point to {}, which is gone", printable(targets.get(&gone)?), printable(&gone)))
        })
    }

    /// A copy that cannot be read holds its step, and so the repository, anyway.
    fn wanted_text(&self, step: &Step) -> String {
        let mut bytes = Vec::new();
        if let Ok(Original { content: Some(mut content), .. }) = Original::open(self.layout.replayed, step.node) {
            let _ = content.read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Before its first commit, `HEAD` has no log, and rightly names a branch that does not exist.
    fn had_commits(&self, head: &Step) -> bool {
        let first = |folder, name: &str| self.tree.slot(self.tree.child(folder, name.as_ref())?).first;
        let logs = first(self.tree.slot(head.slot).folder, "logs");
        self.tree.name(head.slot) == "HEAD" && logs.and_then(|logs| first(logs, "HEAD")).is_some()
    }
}
