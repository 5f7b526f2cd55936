//! Finds the root of a recursive delete, or of a recursive chmod, from its first call.
//!
//! | Program | What gives the root away |
//! |---|---|
//! | `rm`, `chmod -R`, `chown -R` | its operands |
//! | Node 20 and 22, Go, Ruby | an `rmdir` that failed on each folder from the root down |
//! | Python, Rust, Node 24, `git clean` | each folder from the root down is open, and the path is the first entry in each |
//! | `rsync --delete` | its working directory, less what the source holds |
//! | `find` | its starting point, though not how much will go |

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use policy::paths::{ancestors, is_within};
use rustc_hash::FxHashMap;
use tracer::Process;

use crate::caller::Caller;
use crate::command::{command_of, is_deleting_rsync, is_git_clean, program_name};
use crate::disk;

/// What a command is about to go through.
#[derive(Clone, Debug, Default)]
pub struct Trees {
    /// Sorted.
    pub roots: Vec<PathBuf>,
    /// The command descends into folders.
    pub recursive: bool,
    /// An entry whose counterpart exists under this folder is spared.
    pub mirror: Option<PathBuf>,
}

impl Trees {
    fn one(root: PathBuf) -> Self {
        Self { roots: vec![root], recursive: true, mirror: None }
    }

    pub fn root_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        if let [only] = self.roots.as_slice() {
            return ancestors(path).find(|above| above.as_os_str() == only.as_os_str());
        }
        path.ancestors().filter(|above| self.roots.binary_search_by(|root| root.as_path().cmp(above)).is_ok()).last()
    }
}

/// What the command line of `rm`, `chmod` or `chown` names.
pub fn operands(caller: &dyn Caller, process: &Process) -> Option<Trees> {
    let recursive_letters: &[u8] = match program_name(process) {
        b"rm" => b"rR",
        b"chmod" | b"chown" | b"chgrp" => b"R",
        _ => return None,
    };
    let mut trees = Trees::default();
    let mut folders: FxHashMap<&Path, Option<PathBuf>> = FxHashMap::default();
    let mut options_ended = false;
    for word in process.argv.iter().skip(1) {
        match word.as_bytes() {
            b"--" if !options_ended => options_ended = true,
            long @ [b'-', b'-', ..] if !options_ended => trees.recursive |= b"--recursive".starts_with(long),
            [b'-', letters @ ..] if !options_ended && !letters.is_empty() => {
                trees.recursive |= letters.iter().any(|letter| recursive_letters.contains(letter));
            }
            b"" => {}
            _ => trees.roots.extend(resolve_word(caller, word, &mut folders)),
        }
    }
    trees.roots.sort();
    trees.roots.dedup();
    Some(trees)
}

/// A glob gives thousands of words in one folder, so each folder is resolved once.
fn resolve_word<'a>(
    caller: &dyn Caller,
    word: &'a OsString,
    folders: &mut FxHashMap<&'a Path, Option<PathBuf>>,
) -> Option<PathBuf> {
    let path = Path::new(word);
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if word.as_bytes().ends_with(name.as_bytes()) => {
            let resolved =
                folders.entry(folder).or_insert_with(|| caller.resolve_operand(folder.join(".").as_os_str()));
            Some(resolved.as_ref()?.join(name))
        }
        _ => caller.resolve_operand(word),
    }
}

/// The highest folder from which the caller is walking down to `path`, deleting as it goes.
pub fn open_walk(caller: &dyn Caller, process: &Process, path: &Path, is_git: bool) -> Option<Trees> {
    let walks_by_path = if is_git { is_git_clean(process) } else { is_node(process) };
    if !(caller.removes_from_open_folder() || walks_by_path) || matches!(program_name(process), b"find" | b"tar") {
        return None;
    }
    // A program can hold a folder open for many reasons. One that empties it starts with its first entry.
    let comes_first = |entry: &Path| {
        let first = entry.parent().and_then(|folder| disk::with_at(folder, disk::first_entry));
        first.as_deref() == entry.file_name()
    };
    if !comes_first(path) {
        return None;
    }
    let open = caller.open_folders();
    let below = path.ancestors().take_while(|entry| {
        entry.parent().is_some_and(|folder| open.iter().any(|held| held == folder)) && comes_first(entry)
    });
    Some(Trees::one(below.last()?.parent()?.to_owned()))
}

fn is_node(process: &Process) -> bool {
    process.exe.file_name().is_some_and(|name| name.as_bytes().starts_with(b"node"))
}

/// `full` lists the folders on which the caller's `rmdir` has just failed.
pub fn failed_rmdirs(full: &[PathBuf], path: &Path) -> Option<Trees> {
    let chain = ancestors(path).skip(1).take_while(|above| full.iter().any(|tried| tried.as_os_str() == *above));
    Some(Trees::one(chain.last()?.to_owned()))
}

/// Known in full only for one local source and no filters.
pub fn rsync_delete(caller: &dyn Caller, process: &Process, path: &Path) -> Option<Trees> {
    let is_filter = |word: &OsString| {
        ["--exclude", "--include", "--filter", "--files-from", "--relative"]
            .iter()
            .any(|flag| word.as_bytes().starts_with(flag.as_bytes()))
    };
    if !is_deleting_rsync(process) || process.argv.iter().any(is_filter) {
        return None;
    }
    let words: Vec<&OsString> = process.argv.iter().skip(1).filter(|word| !word.as_bytes().starts_with(b"-")).collect();
    let [source, _] = words.as_slice() else { return None };
    let started_in = PathBuf::from(process.env_var("PWD")?);
    let mirror = started_in.join(source).canonicalize().ok()?;
    let copies_contents = source.as_bytes().ends_with(b"/") || source.as_bytes().ends_with(b".");
    let top = caller.cwd()?;
    let root = if copies_contents { top } else { top.join(Path::new(source).file_name()?) };
    // rsync also removes its own temporary files, and what stands in the way of an update.
    let extraneous = path.strip_prefix(&root).is_ok_and(|rest| mirror.join(rest).symlink_metadata().is_err());
    extraneous.then(|| Trees { mirror: Some(mirror), ..Trees::one(root) })
}

/// A folder that bounds what the command changes, when it cannot be known how much of it will go.
pub fn bound(caller: &dyn Caller, process: &Process, path: &Path) -> Option<PathBuf> {
    if is_deleting_rsync(process) {
        return caller.cwd().filter(|top| is_within(path, top));
    }
    let find = Some(command_of(process)).filter(|command| program_name(command) == b"find")?;
    let words = find.argv.iter().skip(1).skip_while(|word| matches!(word.as_bytes(), b"-H" | b"-L" | b"-P"));
    let starts = words.take_while(|word| !matches!(word.as_bytes().first(), Some(b'-' | b'(' | b'!')));
    let starts = starts.map(OsString::as_os_str).chain([OsStr::new(".")]);
    starts.filter_map(|start| caller.resolve_operand(start)).find(|start| is_within(path, start))
}
