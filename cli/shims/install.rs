//! What `enable` has to change, and changing it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use record::text::printable;

use super::Folder;
use super::rc_file::{self, RcFile};
use super::scripts::{self, Script, WRAPPED};
use super::shells::{self, Syntax};
use crate::agents::write_whole;
use crate::settings::read_small_file;

/// A start-up file that needs our line.
pub struct Edit {
    pub file: PathBuf,
    pub line: String,
}

/// Holds only what is not yet as it should be.
pub struct Plan {
    folder: Folder,
    scripts: Vec<Script>,
    pub edits: Vec<Edit>,
    /// Those that the user has to make, and why.
    pub by_hand: Vec<(Edit, anyhow::Error)>,
    /// The command that loads the shims into a shell that is already open.
    pub reload: String,
}

impl Plan {
    /// `guard` is agent-trace's executable.
    pub fn new(home: &Path, names: &BTreeSet<String>, guard: &Path) -> Result<Self> {
        let folder = Folder::current(home);
        let envs = Syntax::ALL.iter().map(|&syntax| scripts::env(&folder, syntax));
        let shims = names.iter().map(|name| scripts::shim(&folder, name, guard));
        let wrappers = WRAPPED.iter().map(|agent| scripts::wrapper(&folder, agent, guard));
        let mut scripts = Vec::new();
        for script in envs.chain(shims).chain(wrappers) {
            let script = script?;
            if !is_in_place(&script)? {
                scripts.push(script);
            }
        }

        let (mut edits, mut by_hand) = (Vec::<Edit>::new(), Vec::new());
        for (file, syntax) in shells::rc_files(home) {
            let line = rc_file::line(syntax.source_command(), &env_word(&folder, home, syntax)?);
            match file_to_edit(&file, &line) {
                Ok(Some(file)) if edits.iter().all(|edit| edit.file != file) => edits.push(Edit { file, line }),
                Ok(_) => {}
                Err(why) => by_hand.push((Edit { file, line }, why)),
            }
        }
        let syntax = Syntax::of_login_shell();
        let reload = format!("{} {}", syntax.source_command(), env_word(&folder, home, syntax)?);
        Ok(Self { folder, scripts, edits, by_hand, reload })
    }

    /// Our own files that will be written.
    pub fn scripts(&self) -> impl Iterator<Item = &Path> {
        self.scripts.iter().map(|script| script.file.as_path())
    }

    pub fn is_empty(&self) -> bool {
        self.scripts.is_empty() && self.edits.is_empty()
    }

    /// An edit that fails moves to `by_hand`.
    pub fn apply(&mut self) -> Result<()> {
        // The manifest comes first, so that `disable` can clear up after a failure at any later point.
        let mut manifest = self.folder.manifest();
        let rc_files = self.edits.iter().map(|edit| edit.file.as_path());
        let folders = self.scripts().chain(rc_files.clone()).flat_map(|file| file.ancestors().skip(1));
        manifest.made_folders.extend(folders.filter(|folder| !folder.exists()).map(Path::to_owned));
        manifest.rc_files.extend(rc_files.map(Path::to_owned));
        self.folder.save_manifest(&manifest)?;

        for Script { file, text, mode } in &self.scripts {
            write_whole(file, text)?;
            fs::set_permissions(file, fs::Permissions::from_mode(*mode))
                .with_context(|| format!("cannot set the mode of {}", printable(file)))?;
        }
        for edit in std::mem::take(&mut self.edits) {
            // Read again: it may have changed while the question waited.
            if let Err(why) = RcFile::read(&edit.file).and_then(|file| file.write(Some(&file.with(&edit.line)))) {
                self.by_hand.push((edit, why));
            }
        }
        Ok(())
    }
}

/// With `~` where it can be, since dotfiles are shared between machines.
fn env_word(folder: &Folder, home: &Path, syntax: Syntax) -> Result<String> {
    let file = folder.file(syntax.env_file());
    match file.strip_prefix(home) {
        Ok(rest) => Ok(format!("~/{}", scripts::quoted(rest)?)),
        Err(_) => scripts::quoted(&file),
    }
}

fn is_in_place(script: &Script) -> Result<bool> {
    let old = read_small_file(&script.file)?.unwrap_or_default();
    let name = printable(&script.file);
    ensure!(old.is_empty() || scripts::is_ours(&old), "{name} was not made by `enable`; move it out of the way");
    let has_mode = script.file.metadata().is_ok_and(|file| file.permissions().mode() & 0o777 == script.mode);
    Ok(has_mode && old == script.text.as_bytes())
}

/// The real file, if it has to change.
fn file_to_edit(name: &Path, line: &str) -> Result<Option<PathBuf>> {
    let file = RcFile::read(name)?;
    match file.check_writable() {
        Ok(()) => Ok((file.content != Some(file.with(line))).then_some(file.path)),
        Err(_) if file.has(line) => Ok(None),
        Err(why) => Err(why),
    }
}
