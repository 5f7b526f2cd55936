//! The folder that holds all that `enable` makes. `policy/known` lists it among the start-up files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use record::text::printable;
use serde::{Deserialize, Serialize};

use super::rc_file::RcFile;
use super::shells;
use crate::agents::search::{self, Kind};
use crate::agents::write_whole;
use crate::say;
use crate::settings::{read_small_file, real_path};

const VARIABLE: &str = "XDG_DATA_HOME";
const NAME: &str = "agent-trace";

pub struct Folder(PathBuf);

/// What `disable` could not find out again, since it may be run with other variables.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Manifest {
    pub rc_files: BTreeSet<PathBuf>,
    pub made_folders: BTreeSet<PathBuf>,
}

impl Folder {
    pub fn current(home: &Path) -> Self {
        Self(policy::xdg_home(VARIABLE, std::env::var_os(VARIABLE), home).join(NAME))
    }

    /// The current one, and those that an `enable` with another `XDG_DATA_HOME` may have made.
    pub fn all(home: &Path) -> Vec<Self> {
        let rc_files = shells::usual_files(home).into_iter().filter_map(|file| RcFile::read(&file).ok());
        let loaded: Vec<_> = rc_files.flat_map(|file| file.loaded_files().collect::<Vec<_>>()).collect();
        let named = loaded.iter().filter_map(|file| file.parent()).filter(|folder| folder.ends_with(NAME));
        let mut all = vec![Self::current(home)];
        for folder in named.map(Path::to_owned).chain([policy::xdg_home(VARIABLE, None, home).join(NAME)]) {
            if folder.is_absolute() && all.iter().all(|known| real_path(&known.0) != real_path(&folder)) {
                all.push(Self(folder));
            }
        }
        all
    }

    pub fn shims(&self) -> PathBuf {
        self.0.join("shims")
    }

    /// For the VS Code extension of `agent`.
    pub(super) fn wrapper(&self, agent: &str) -> PathBuf {
        self.0.join("editors").join(agent)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn manifest_file(&self) -> PathBuf {
        self.file("enabled.json")
    }

    /// The commands that have a shim.
    pub fn enabled(&self) -> BTreeSet<String> {
        let files = std::fs::read_dir(self.shims()).into_iter().flatten().flatten();
        let is_shim = |file: &Path| search::candidates(file).first().is_some_and(|it| it.kind == Kind::Shim);
        files.filter(|file| is_shim(&file.path())).filter_map(|file| file.file_name().into_string().ok()).collect()
    }

    /// A damaged one must not stop `disable`, which finds the usual files without it.
    pub(super) fn manifest(&self) -> Manifest {
        let file = self.manifest_file();
        let read = || anyhow::Ok(read_small_file(&file)?.map(|json| serde_json::from_slice(&json)).transpose()?);
        read()
            .inspect_err(|error| say(format_args!("{} is ignored: {error}", printable(&file))))
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub(super) fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        let json = serde_json::to_string_pretty(manifest).context("cannot record the start-up files' names")?;
        write_whole(&self.manifest_file(), json + "\n")
    }
}
