//! Takes away what `enable` made, and nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use record::text::printable;

use super::Folder;
use super::rc_file::RcFile;
use super::scripts::{self, WRAPPED};
use super::shells::{self, Syntax};
use crate::settings::read_small_file;

#[derive(Default)]
pub struct Removal {
    /// The commands that had a shim.
    pub commands: BTreeSet<String>,
    /// The start-up files that had our line.
    pub rc_files: Vec<PathBuf>,
    pub had_wrappers: bool,
    pub failures: Vec<anyhow::Error>,
}

/// Removes the shims of `names`, or all if there are none. With the last shim goes everything else.
pub fn remove(home: &Path, names: &[String]) -> Removal {
    let (mut removal, folders) = (Removal::default(), Folder::all(home));
    for folder in &folders {
        for name in folder.enabled().into_iter().filter(|name| names.is_empty() || names.contains(name)) {
            if removal.remove_script(&folder.shims().join(&name)) {
                removal.commands.insert(name);
            }
        }
    }
    let took_last = !removal.commands.is_empty() && folders.iter().all(|folder| folder.enabled().is_empty());
    if names.is_empty() || took_last {
        removal.remove_rest(home, &folders);
    }
    removal
}

impl Removal {
    fn remove_rest(&mut self, home: &Path, folders: &[Folder]) {
        let manifests: Vec<_> = folders.iter().map(Folder::manifest).collect();
        let edited: BTreeSet<&PathBuf> = manifests.iter().flat_map(|it| &it.rc_files).collect();
        let usual = shells::usual_files(home);
        for name in usual.iter().chain(edited.iter().copied()).collect::<BTreeSet<_>>() {
            match RcFile::read(name) {
                Ok(file) => self.remove_line(file),
                Err(error) if edited.contains(name) => self.failures.push(error),
                Err(_) => {}
            }
        }
        for folder in folders {
            for agent in WRAPPED {
                self.had_wrappers |= self.remove_script(&folder.wrapper(agent));
            }
            for syntax in Syntax::ALL {
                self.remove_script(&folder.file(syntax.env_file()));
            }
            // After a failure, the next `disable` needs it.
            if self.failures.is_empty() {
                self.failures.extend(remove_file(&folder.manifest_file()).err());
            }
        }
        // The deepest comes first. One that something else has moved into stays.
        for folder in manifests.iter().flat_map(|it| it.made_folders.iter().rev()) {
            let _ = fs::remove_dir(folder);
        }
    }

    fn remove_line(&mut self, file: RcFile) {
        let without = file.without();
        if without != file.content {
            match file.write(without.as_deref()) {
                Ok(()) => self.rc_files.push(file.path),
                Err(error) => self.failures.push(error.context("our line has to be taken out by hand")),
            }
        }
    }

    /// Returns whether it was there, and is gone.
    fn remove_script(&mut self, file: &Path) -> bool {
        let is_ours = matches!(read_small_file(file), Ok(Some(content)) if scripts::is_ours(&content));
        is_ours && remove_file(file).map_err(|error| self.failures.push(error)).is_ok()
    }
}

fn remove_file(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", printable(file))),
    }
}
