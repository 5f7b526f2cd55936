//! Finds the programs that notify. They run unguarded, so none may be of the run's making.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use git::LaunchTime;
use record::text::printable;

use crate::agents::interpreter;
use crate::settings::{Settings, real_path};

#[derive(Clone)]
pub struct Programs {
    launch: LaunchTime,
    projects: Vec<PathBuf>,
}

impl Programs {
    /// Call it before the run's command starts.
    pub fn new(settings: &Settings) -> Self {
        Self { launch: LaunchTime::now(), projects: settings.policy.project_roots().to_vec() }
    }

    /// `argv`, ready to start in a process group of its own, with no input or output.
    pub fn command(&self, argv: &[OsString]) -> Result<Command> {
        let (name, arguments) = argv.split_first().context("it names no program")?;
        // An active virtual environment or `node_modules/.bin` is the run's to change.
        let mut folders = git::search_path();
        folders.retain(|folder| !self.projects.iter().any(|root| real_path(folder).starts_with(root)));
        let entries = match Path::new(name).is_absolute() {
            true => vec![PathBuf::from(name)],
            false => folders.iter().map(|folder| folder.join(name)).collect(),
        };
        let Some(program) = entries.iter().find(|entry| self.launch.installed_file(entry).is_some()) else {
            match entries.iter().find(|entry| entry.exists()) {
                Some(entry) if self.is_unchanged(entry) => bail!("{} is not executable", printable(entry)),
                Some(entry) => bail!("{} has changed since the run began", printable(entry)),
                None => bail!("{} was not found", printable(name)),
            }
        };
        if let Some(why) = interpreter::missing(program) {
            bail!(why);
        }
        let launched = policy::launched(argv).and_then(<[_]>::first).map(Path::new);
        if let Some(script) = launched.filter(|script| script.is_absolute() && script.exists()) {
            ensure!(self.is_unchanged(script), "{} has changed since the run began", printable(script));
        }
        let mut command = Command::new(program);
        command.args(arguments).env("PATH", std::env::join_paths(folders)?).current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    }

    fn is_unchanged(&self, path: &Path) -> bool {
        let both = [path.symlink_metadata(), path.metadata()];
        both.iter().all(|found| found.as_ref().is_ok_and(|found| self.launch.is_after_last_change(found)))
    }
}
