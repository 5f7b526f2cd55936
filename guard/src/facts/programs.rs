//! Knowing a program by the file that it runs, as installed before the run.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use git::{Git, LaunchTime};
use policy::{Actor, Need, known};
use rustc_hash::FxHashMap;

use super::signature::is_file_of;
use crate::lock;

const MOST_ACTORS_REMEMBERED: usize = 1024;

pub(super) struct Programs {
    launch: LaunchTime,
    search_path: Vec<PathBuf>,
    home: PathBuf,
    /// The real files of each program that has been asked about.
    installed: Mutex<FxHashMap<String, Arc<[PathBuf]>>>,
    /// By actor. Each of its changes asks, and finding out takes several looks at the disk.
    is_git: Mutex<FxHashMap<u64, bool>>,
    usual_exec_paths: OnceLock<Vec<PathBuf>>,
    reported_exec_paths: OnceLock<Vec<PathBuf>>,
}

impl Programs {
    pub(super) fn new(launch: LaunchTime, home: &Path) -> Self {
        Self {
            launch,
            search_path: git::search_path(),
            home: home.to_owned(),
            installed: Mutex::default(),
            is_git: Mutex::default(),
            usual_exec_paths: OnceLock::new(),
            reported_exec_paths: OnceLock::new(),
        }
    }

    pub(super) fn is_program(&self, actor: &dyn Actor, program: &str) -> bool {
        let files = self.files(program);
        let is_one = |file: &Path| files.iter().any(|known| known.as_os_str() == file) && self.is_from_before(file);
        if files.is_empty() || is_one(actor.exe()) {
            return !files.is_empty();
        }
        scripts_of(actor).any(|script| is_one(&script)) && self.is_from_before(actor.exe())
    }

    /// Also knows a program off `PATH`, by the name of its file or by the package that it lies in.
    pub(super) fn is_owner(&self, actor: &dyn Actor, program: &str) -> bool {
        let Some(install) = known::install(program) else { return self.is_program(actor, program) };
        let started_as = actor.lineage().next().and_then(<[_]>::first).and_then(|word| Path::new(word).file_name());
        if started_as.is_some_and(|name| known::matches_any(install.not_as, name.as_bytes())) {
            return false;
        }
        let is_its = |file: &Path| {
            install.is_named(file) && self.is_from_before(file) || install.contains(file) && self.is_installed(file)
        };
        let is_no_namesake = |agent: &known::Agent| {
            scripts_of(actor).any(|script| is_file_of(agent, &script)) || is_file_of(agent, actor.exe())
        };
        (self.is_program(actor, program)
            || is_its(actor.exe())
            || scripts_of(actor).any(|script| is_its(&script)) && self.is_installed(actor.exe()))
            && known::agent_named(program.as_bytes()).is_none_or(is_no_namesake)
    }

    pub(super) fn is_tool(&self, actor: &dyn Actor, program: &str) -> bool {
        let (files, exe) = (self.files(program), actor.exe());
        let is_another_name =
            |file: &PathBuf| file.file_name().is_some_and(|name| known::runs_anything(name.as_bytes()));
        // What is on `PATH` is often a shim or a script that starts the real program, which has the same name.
        let is_behind = !files.is_empty() && exe.file_name() == Some(program.as_ref()) && self.is_from_before(exe);
        is_behind || !files.iter().any(is_another_name) && self.is_owner(actor, program)
    }

    /// `npx`, version managers and updaters fetch programs during a run, into hidden folders of the home directory.
    fn is_installed(&self, file: &Path) -> bool {
        self.is_from_before(file) || policy::paths::beneath(file, &self.home).is_some_and(|rest| rest.starts_with(b"."))
    }

    pub(super) fn is_git(&self, actor: &dyn Actor) -> Result<bool, Need> {
        let Some(id) = actor.id() else { return self.runs_git(actor) };
        if let Some(&is_git) = lock(&self.is_git).get(&id) {
            return Ok(is_git);
        }
        let is_git = self.runs_git(actor)?;
        let mut known = lock(&self.is_git);
        if known.len() == MOST_ACTORS_REMEMBERED {
            known.clear();
        }
        known.insert(id, is_git);
        Ok(is_git)
    }

    fn runs_git(&self, actor: &dyn Actor) -> Result<bool, Need> {
        let name = actor.exe().file_name().unwrap_or_default().as_bytes();
        if known::GIT_PROGRAMS.iter().any(|it| name.starts_with(it.as_bytes()) && self.is_program(actor, it)) {
            return Ok(true);
        }
        let is_gits = |file: &&Path| file.file_name().is_some_and(|name| name.as_bytes().starts_with(b"git"));
        let Some(file) = [actor.exe()].into_iter().chain(actor.script()).find(is_gits) else {
            // A `git` on PATH may be a symlink to a file of any name.
            return Ok(
                self.files("git").iter().any(|git| git.as_os_str() == actor.exe()) && self.is_from_before(actor.exe())
            );
        };
        let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| file.parent() == Some(folder));
        // The usual folders are tried first, so that git's own work seldom waits for a process.
        Ok(self.is_from_before(file)
            && (self.is_program(actor, "git")
                || is_in(self.usual_exec_paths.get_or_init(|| self.find_usual_exec_paths()))
                || self
                    .reported_exec_paths
                    .get()
                    .ok_or(Need::GitExecPath)?
                    .iter()
                    .any(|it| it == file || file.parent() == Some(it))))
    }

    /// Asks each git. The main program is listed too, since a wrapper on PATH hides it.
    pub(super) fn fetch_exec_paths(&self) {
        self.reported_exec_paths.get_or_init(|| {
            let gits = self.files("git");
            let folders = gits.iter().flat_map(|git| Git::new(git.clone()).exec_path());
            folders.flat_map(|folder| [folder.join("git"), folder]).flat_map(fs::canonicalize).collect()
        });
    }

    /// The git that we run ourselves.
    pub(super) fn git(&self) -> Option<Git> {
        Git::installed_before(self.launch)
    }

    pub(super) fn files(&self, program: &str) -> Arc<[PathBuf]> {
        let mut installed = lock(&self.installed);
        if let Some(files) = installed.get(program) {
            return files.clone();
        }
        let mut files: Vec<PathBuf> =
            self.candidates(program).iter().filter_map(|it| self.launch.installed_file(it)).collect();
        files.extend(self.companions(program, &files).iter().filter_map(|it| self.launch.installed_file(it)));
        files.dedup();
        installed.entry(program.to_owned()).or_insert(files.into()).clone()
    }

    fn candidates(&self, program: &str) -> Vec<PathBuf> {
        if program.starts_with('/') {
            return vec![program.into()];
        }
        self.search_path.iter().map(|folder| folder.join(program)).collect()
    }

    /// Where the real program is, for those whose file on PATH only starts it.
    fn companions(&self, program: &str, files: &[PathBuf]) -> Vec<PathBuf> {
        let applies = |real: &&known::RealProgram| {
            real.programs.contains(&program) || files.iter().any(|file| file.file_name() == Some(real.behind.as_ref()))
        };
        let Some(real) = known::REAL_PROGRAMS.iter().find(applies) else {
            return Vec::new();
        };
        let expand = |folder: &&str| known::expand(folder, &self.home, |name| std::env::var_os(name));
        let mut folders: Vec<PathBuf> = match real.folders {
            [] => files.iter().filter_map(|file| Some(file.parent()?.to_owned())).collect(),
            listed => listed.iter().filter_map(expand).collect(),
        };
        let below = real.file.strip_prefix("*/");
        if below.is_some() {
            folders = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()).collect();
        }
        let file = below.unwrap_or(real.file).replace("NAME", program);
        folders.iter().map(|folder| folder.join(&file)).collect()
    }

    fn find_usual_exec_paths(&self) -> Vec<PathBuf> {
        let gits = self.files("git");
        let prefixes = gits.iter().filter_map(|git| git.parent()?.parent());
        let usual = prefixes.flat_map(|prefix| ["lib/git-core", "libexec/git-core"].map(|rest| prefix.join(rest)));
        usual.flat_map(fs::canonicalize).collect()
    }

    fn is_from_before(&self, file: &Path) -> bool {
        fs::symlink_metadata(file).is_ok_and(|file| self.launch.is_after_last_change(&file))
    }
}

/// The real files of the script that `actor` runs, if it runs one.
fn scripts_of(actor: &dyn Actor) -> impl Iterator<Item = PathBuf> {
    // `#!/usr/bin/env node` ends as a plain `node /path/to/script`.
    let argv = actor.lineage().next().unwrap_or_default();
    let named = policy::launched(argv).and_then(<[_]>::first).map(Path::new).filter(|script| script.is_absolute());
    actor.script().into_iter().chain(named).flat_map(fs::canonicalize)
}
