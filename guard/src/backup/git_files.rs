//! Keeps the small files that say where git's refs point and what is staged, whenever a call changes one of them.
//!
//! No call of the run destroys these, but a later `git gc` or `git status` replaces them. With the copies, undo can ask
//! git what the run left, and so tell such housekeeping from someone's work. Without them it leaves the refs alone.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use git::layout::{self, Role};
use policy::{Kind, Op};
use record::{BackupWriter, Call, State};
use rustc_hash::FxHashMap;
use rustix::fs::CWD;

use crate::lock;

/// About 50,000 refs. A file of refs is copied once, however many calls name it.
const LARGEST_REF_FILE: u64 = 4 << 20;
/// About 2,500 files. Nearly every git command writes a new index.
const LARGEST_INDEX: u64 = 256 << 10;

/// By path, the last copy.
#[derive(Default)]
pub(super) struct GitFiles(Mutex<FxHashMap<PathBuf, State>>);

impl GitFiles {
    pub fn keep(&self, writer: &BackupWriter, line: &mut Call) {
        let (path, to) = (line.path.as_path(), line.to.as_ref().map(|to| to.as_path()));
        let is_pending = path.extension().is_some_and(|it| it == "lock" || it == "new");
        let target = match (line.op, to) {
            (Op::Rename, Some(to)) if is_pending => to,
            (Op::Delete, _) if line.git && !is_pending && path.iter().any(|name| name == "refs") => path,
            _ => return,
        };
        let Some((git_folder, name)) = layout::locate(target) else { return };
        let role = Role::of(name);
        if !(role.stores_refs() || matches!(role, Role::Head | Role::Index)) || layout::is_incidental(name) {
            return;
        }
        let mut files = Vec::new();
        for file in layout::files_that_gc_replaces(git_folder).iter().filter(|file| *file != target) {
            files.extend(self.copy(writer, file, file, LARGEST_REF_FILE));
        }
        if line.op == Op::Rename && role != Role::Head {
            let largest = if role == Role::Index { LARGEST_INDEX } else { LARGEST_REF_FILE };
            files.extend(self.copy(writer, path, target, largest));
        }
        line.git_files = files.into_iter().map(|(path, state)| (path.into(), state)).collect();
    }

    /// What is at `source`, to be known as `path`. A file that cannot be copied is named all the same.
    fn copy(
        &self,
        writer: &BackupWriter,
        source: &Path,
        path: &Path,
        largest: u64,
    ) -> Option<(PathBuf, Option<State>)> {
        let Some(mut state) = State::read(CWD, source).ok()?.filter(|state| state.kind != Kind::Folder) else {
            return Some((path.to_owned(), None));
        };
        let last = lock(&self.0).get(path).cloned();
        match last.filter(|copied| copied.id == state.id && copied.looks_like(&state)) {
            Some(copied) => state = copied,
            None if state.kind == Kind::File && (1..=largest).contains(&state.size) => {
                state.kept = writer.copy(CWD, source, &state).ok();
                lock(&self.0).insert(path.to_owned(), state.clone());
            }
            None => {}
        }
        Some((path.to_owned(), Some(state)))
    }
}
