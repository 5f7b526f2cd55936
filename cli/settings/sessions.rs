//! With `--acp`, the projects are the folders that the editor opens its sessions in.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use policy::{Layout, PROJECT_POLICY, Policy, ProjectFolders};
use record::text::{printable, shell_word};

use super::machine::Machine;
use super::project::Project;

/// They must fit on one line to the supervisor.
const MOST_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct SessionProjects {
    /// As at launch.
    pub(super) layout: Layout,
    /// A restriction of the user's whose pattern starts from the project at launch.
    pub(super) relative_rule: Option<String>,
}

impl SessionProjects {
    /// Those of a session's folders that exist, of which the first is its working directory. The rules are fixed at
    /// launch, so this fails if a run that was started there would have had stricter ones.
    pub fn check(&self, folders: impl Iterator<Item = PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
        let folders: Vec<PathBuf> = folders.filter(|folder| folder.is_absolute() && folder.is_dir()).collect();
        let bytes: usize = folders.iter().map(|folder| folder.as_os_str().len()).sum();
        ensure!(bytes <= MOST_BYTES, "the paths of a session's folders may take {MOST_BYTES} bytes in all");
        let roots = self.projects(&folders).map(|(root, _)| root).enumerate();
        for (place, root) in roots.filter(|(_, root)| !self.layout.project_roots.contains(root)) {
            let file = root.join(PROJECT_POLICY);
            let problem = match &self.relative_rule {
                _ if file.symlink_metadata().is_ok() => format!("this run has not read {}", printable(&file)),
                Some(rule) if place == 0 => format!("`{rule}` does not cover {} in this run", printable(&root)),
                _ => continue,
            };
            bail!("{problem}: start the agent in that folder, or add `--project {}` to its command", shell_word(&root));
        }
        Ok(folders)
    }

    /// Makes the folders' projects the run's, and gives the roots that are new. The folder that the editor happened to
    /// start the agent in stays one only if the first session is in it.
    pub fn adopt(&self, policy: &Policy, folders: &[PathBuf], is_first: bool) -> Vec<PathBuf> {
        let projects: Vec<_> = self.projects(folders).collect();
        if is_first && !projects.iter().any(|(root, _)| self.layout.project_roots.contains(root)) {
            policy.drop_launch_projects(&self.layout, &Machine::default());
        }
        let new = projects.into_iter().filter(|(root, _)| !policy.project_roots().contains(root));
        new.inspect(|(_, folders)| policy.add_project(folders)).map(|(root, _)| root).collect()
    }

    fn projects(&self, folders: &[PathBuf]) -> impl Iterator<Item = (PathBuf, ProjectFolders)> {
        let home = &self.layout.home;
        let projects = folders.iter().filter_map(move |folder| Project::around(&folder.canonicalize().ok()?, home));
        projects.map(move |project| (project.root.clone(), project.folders(home)))
    }
}
