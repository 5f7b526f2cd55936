//! The facts that decisions need, found out on first use and then remembered.

mod preview;
mod programs;
mod secrets;
mod signature;
mod state_folders;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use git::{AtLaunch, LaunchTime, Repository, Restorable, Worktrees};
use policy::{Actor, Facts, Need};
use rustc_hash::FxHashMap;

pub use self::preview::Preview;
use self::programs::Programs;
pub use self::signature::{holds, is_file_of};

/// No method but [`Self::fetch`] and [`Self::command_preview`] starts a process or waits for one.
pub struct Lookups {
    programs: Programs,
    at_launch: AtLaunch,
    restorable: Restorable,
    worktrees: Worktrees,
    launch: LaunchTime,
    /// The facts that are a plain yes or no.
    answers: Mutex<FxHashMap<Need, bool>>,
}

impl Lookups {
    /// `roots` are those of the projects, and `repositories` hold them.
    pub fn new(roots: &[PathBuf], repositories: &[Repository], home: &Path) -> Self {
        let launch = LaunchTime::now();
        Self {
            programs: Programs::new(launch, home),
            at_launch: AtLaunch::new(repositories, launch),
            restorable: Restorable::default(),
            worktrees: Worktrees::new(roots, repositories),
            launch,
            answers: Mutex::default(),
        }
    }

    /// Blocks. Afterwards the fact is known: if git failed, as the strict answer.
    pub fn fetch(&self, need: &Need) {
        let git = self.programs.git();
        match need {
            Need::Committed(top) => self.at_launch.fetch_committed(git.as_ref(), top),
            Need::Tracked(top) => self.at_launch.fetch_tracked(git.as_ref(), top),
            Need::TrackedIn(folder) => self.at_launch.fetch_tracked_in(git.as_ref(), folder),
            Need::Ignored(folder) => self.at_launch.fetch_ignored(git.as_ref(), folder),
            Need::Restorable(file) => self.restorable.fetch(git.as_ref(), file, &self.at_launch),
            Need::CleanWorktrees(folder) => self.worktrees.fetch(git.as_ref(), folder, &self.restorable),
            Need::GitExecPath => self.programs.fetch_exec_paths(),
            Need::MeantForGit(file) => {
                self.learn(need, git.is_some_and(|git| secrets::is_meant_for_git(&git, file, self.launch)))
            }
            Need::Repositories(folder) => self.learn(need, state_folders::holds_repository(folder)),
        }
    }

    fn learn(&self, need: &Need, answer: bool) {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner).insert(need.clone(), answer);
    }

    fn answer(&self, need: Need) -> Result<bool, Need> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner).get(&need).copied().ok_or(need)
    }

    /// Saves what a later fact may need of a file that the run is about to change or make.
    pub fn before_change(&self, path: &Path) {
        self.at_launch.before_change(path);
    }

    /// The git that facts are looked up with.
    pub fn git(&self) -> Option<git::Git> {
        self.programs.git()
    }

    pub fn is_installed(&self, program: &str) -> bool {
        !self.programs.files(program).is_empty()
    }

    pub fn is_git(&self, actor: &dyn Actor) -> Result<bool, Need> {
        self.programs.is_git(actor)
    }

    /// Whether git holds the content that the file at `path` has, going by its size and time.
    pub fn git_can_restore(&self, path: &Path, size: u64, mtime: (i64, u32)) -> Result<bool, Need> {
        self.restorable.holds(path, size, mtime)
    }

    /// Blocks, for a few seconds at most. A user's rule that holds a known command gets its preview too.
    pub fn command_preview(&self, argv: &[OsString], cwd: &Path) -> Preview {
        preview::preview(self.programs.git().as_ref(), argv, cwd)
    }
}

impl Facts for Lookups {
    fn was_committed(&self, file: &Path) -> Result<bool, Need> {
        self.at_launch.was_committed(file)
    }

    fn holds_tracked_file(&self, folder: &Path) -> Result<bool, Need> {
        self.at_launch.holds_tracked_file(folder)
    }

    fn is_ignored(&self, folder: &Path) -> Result<bool, Need> {
        self.at_launch.is_ignored(folder)
    }

    fn holds_only_clean_worktrees(&self, folder: &Path) -> Result<bool, Need> {
        self.worktrees.are_clean(folder)
    }

    fn is_git(&self, actor: &dyn Actor) -> Result<bool, Need> {
        self.programs.is_git(actor)
    }

    fn is_program(&self, actor: &dyn Actor, program: &str) -> bool {
        self.programs.is_program(actor, program)
    }

    fn is_owner(&self, actor: &dyn Actor, program: &str) -> bool {
        self.programs.is_owner(actor, program)
    }

    fn is_tool(&self, actor: &dyn Actor, program: &str) -> bool {
        self.programs.is_tool(actor, program)
    }

    fn content(&self, file: &Path) -> Option<Vec<u8>> {
        secrets::content(file)
    }

    fn is_meant_for_git(&self, file: &Path) -> Result<bool, Need> {
        self.answer(Need::MeantForGit(file.to_owned()))
    }

    fn holds_repository(&self, folder: &Path, path: &Path) -> Result<bool, Need> {
        let mut way_up = path.ancestors().take_while(|above| above.starts_with(folder));
        Ok(self.answer(Need::Repositories(folder.to_owned()))? || way_up.any(state_folders::is_repository))
    }
}
