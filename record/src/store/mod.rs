//! The store: a private folder that all of a user's runs share.
//!
//! ```text
//! runs/ID/journal.jsonl     the truth about a run; all else outside `runs` can be rebuilt
//! runs/ID/kept/N.kept       what undo needs
//! runs/ID/disposable/N.kept links to caches and regenerable files
//! copies/KEY                a symlink to a large copy, for finding identical content
//! open/ID                   bytes reserved by a run that is not yet in the index
//! index.jsonl               a line for each finished run
//! usage                     the sum of those two; its lock guards all three
//! ballast                   given up when the disk is full, so that journals can still be written
//! ```

pub(crate) mod account;
pub(crate) mod backup_folder;
mod index;
mod ledger;
mod limits;
mod losses;
mod prune;
mod pruned;
mod run;
mod sync;
mod undo_chain;
pub(crate) mod versions;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, OFlags};

pub use self::backup_folder::Retention;
pub use self::index::{Listing, RunInfo, RunState, Usage};
pub use self::limits::{Disk, Limits};
pub use self::pruned::{PruneOptions, Pruned, Removal, Removed};
pub use self::run::{KeptFault, Run};
pub use self::sync::Syncer;
use crate::error::{Doing, Error, Result, is_full};
use crate::id::is_run_id;
use crate::journal::read_start;

pub(crate) const JOURNAL: &str = "journal.jsonl";
const RUNS: &str = "runs";
pub(crate) const COPIES: &str = "copies";
const OPEN: &str = "open";
const BALLAST: &str = "ballast";
const BALLAST_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Run {
    /// The store that holds it.
    pub fn store(&self) -> Store {
        Store { root: self.folder().ancestors().nth(2).unwrap_or(self.folder()).to_owned() }
    }
}

impl Store {
    /// `$XDG_STATE_HOME/agent-trace`, else the same under `~/.local/state`.
    pub fn default_root(home: &Path) -> PathBuf {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
        state.unwrap_or_else(|| home.join(".local/state")).join("agent-trace")
    }

    /// Opens the store at `root`, making it if need be.
    pub fn open(root: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(root).doing("create the store", root)?;
        let root = root.canonicalize().doing("open the store", root)?;
        let mode = root.metadata().doing("open the store", &root)?.mode();
        if mode & 0o077 != 0 {
            fs::set_permissions(&root, fs::Permissions::from_mode(mode & 0o700)).doing("make private", &root)?;
        }
        for folder in [RUNS, OPEN].map(|name| root.join(name)) {
            match folder.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => Err(io::ErrorKind::NotADirectory).doing("use", &folder)?,
                Err(_) => DirBuilder::new().recursive(true).mode(0o700).create(&folder).doing("create", &folder)?,
            }
        }
        Ok(Self { root })
    }

    /// Absolute, and free of symlinks.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The run with this id, or the only one whose id starts so.
    pub fn run(&self, id: &str) -> Result<Run> {
        if is_run_id(id) && self.run_folder(id).symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return self.load(id);
        }
        let mut matches = self.ids_in(RUNS)?;
        matches.retain(|candidate| !id.is_empty() && candidate.starts_with(id));
        match matches.as_slice() {
            [] => Err(Error::NoSuchRun(id.to_owned())),
            [only] => self.load(only),
            [one, other, ..] => Err(Error::Ambiguous {
                prefix: id.to_owned(),
                count: matches.len(),
                some: [one.clone(), other.clone()],
            }),
        }
    }

    /// Newest first. Looks at no finished run.
    pub fn live_runs(&self) -> Result<Vec<Run>> {
        let ids = self.ids_in(OPEN)?;
        ids.iter().filter(|id| run::is_live(&self.run_folder(id))).map(|id| self.load(id)).collect()
    }

    fn load(&self, id: &str) -> Result<Run> {
        let folder = self.run_folder(id);
        let start = match read_start(&folder.join(JOURNAL)) {
            // The index has a copy of the first line, so the rest need not be lost with it.
            Err(error @ Error::NoStart { .. }) => self.read_index().remove(id).ok_or(error)?.start,
            Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => {
                return Err(Error::NoStart { path: folder.join(JOURNAL), why: "the journal is missing".into() });
            }
            start => start?,
        };
        Ok(Run { id: id.to_owned(), folder, start })
    }

    /// Holds a folder for each run. Other names in it are ignored.
    pub fn runs_folder(&self) -> PathBuf {
        self.root.join(RUNS)
    }

    pub(crate) fn run_folder(&self, id: &str) -> PathBuf {
        self.runs_folder().join(id)
    }

    pub(crate) fn marker(&self, id: &str) -> PathBuf {
        self.root.join(OPEN).join(id)
    }

    /// The run ids that name entries of `folder`, newest first. Symlinks are left out.
    fn ids_in(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.root.join(folder);
        let mut ids = Vec::new();
        for entry in fs::read_dir(&folder).doing("list", &folder)? {
            let entry = entry.doing("list", &folder)?;
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                ids.extend(entry.file_name().into_string().ok().filter(|name| is_run_id(name)));
            }
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    /// Runs `write`, and once more without the ballast if the disk is full.
    pub(crate) fn with_ballast<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match write() {
            Err(error) if is_full(&error) && fs::remove_file(self.root.join(BALLAST)).is_ok() => write(),
            result => result,
        }
    }

    /// Best effort: without ballast a full disk only refuses calls sooner.
    pub(crate) fn create_ballast(&self) {
        let path = self.root.join(BALLAST);
        if path.symlink_metadata().is_err()
            && self.free_space().is_ok_and(|disk| disk.free > 4 * BALLAST_BYTES)
            && let Ok(file) = private_file().create_new(true).open(&path)
        {
            let _ = rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, BALLAST_BYTES);
        }
    }
}

/// Options for writing a file of the store's own.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600).custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
    options
}
