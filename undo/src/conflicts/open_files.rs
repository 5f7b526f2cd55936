//! A program that has a file open for writing would go on writing to one that has no name, or into the wrong content.
//! What a run has left running also keeps its sockets, its working directory and, if it is a database server, its data.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use policy::{Kind, known};
use record::Run;
use record::replay::NodeId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::removes_temp_file;
use crate::disk::{Disk, FolderEntry};
use crate::reason::Reason;
use crate::select::Selection;
use crate::steps::{Step, Task};

/// Returns a finding for each server's data that is spared, which stands for all its steps.
pub(super) fn spare(
    selection: &Selection,
    disk: &mut Disk,
    inodes: &FxHashMap<NodeId, FolderEntry>,
    steps: &mut [Step],
) -> Vec<(PathBuf, Reason)> {
    let original_run = &selection.replayed.original_run;
    let in_use = original_run.has_left_processes().then(|| InUse::by(original_run));
    let findings = in_use.as_ref().map(|in_use| in_use.spare(selection, steps)).unwrap_or_default();

    let (tree, is_at_work) = (selection.tree, in_use.is_none() && selection.replayed.runs[0].is_live());
    for step in steps.iter_mut().filter(|step| step.is_due() && tree.node(step.node).kind == Kind::File) {
        let at = match &step.task {
            // An old file keeps its first names.
            Task::Remove { name, .. } if !tree.node(step.node).old => Some(&name.at),
            Task::Repair { content: true, .. } => inodes.get(&step.node),
            _ => None,
        };
        let was_open = || tree.last_state(step.node).is_some_and(|last| last.open);
        // What a command that is still at work has open is its own work, which the user has asked to take back.
        let Some(at) = at.filter(|_| !(is_at_work && was_open())) else { continue };
        let has_writers = disk.open_to_read(at).ok().and_then(|file| tracer::has_writers(file.as_fd()).ok());
        if has_writers.unwrap_or_else(|| in_use.is_some() && was_open()) {
            step.skip(Reason::OpenForWriting);
        }
    }
    findings
}

/// What the processes of a run depend on, besides the files that they write to.
#[derive(Default)]
struct InUse {
    /// Working directories, and what descriptors lead to.
    held: FxHashSet<PathBuf>,
    /// The last names of bound Unix sockets. The kernel gives no more of one that was bound by a relative path.
    socket_names: FxHashSet<Vec<u8>>,
    /// A server opens most of these only now and then, and cannot use a mixture of old and new ones.
    server_data: BTreeSet<PathBuf>,
}

impl InUse {
    fn by(run: &Run) -> Self {
        let mut in_use = Self::default();
        for pid in tracer::processes_of_run(run.start().pid) {
            let process = PathBuf::from(format!("/proc/{pid}"));
            let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
            in_use.held.extend(descriptors.flat_map(|descriptor| fs::read_link(descriptor.path())));
            let [exe, cwd] = ["exe", "cwd"].map(|link| fs::read_link(process.join(link)));
            // Redis is a symlink to a file of another name, and has its own name only as the process's.
            let (name, exe) = (fs::read(process.join("comm")).unwrap_or_default(), exe.unwrap_or_default());
            let names = [name.trim_ascii_end(), exe.file_name().unwrap_or_default().as_bytes()];
            let is_it = |server: &&known::Server| names.iter().any(|name| known::matches_any(server.programs, name));
            match (known::SERVERS.iter().find(is_it), &cwd) {
                (Some(server), Ok(cwd)) => in_use.server_data.extend(data_of(server, cwd)),
                // It runs as another user, so its data may be anywhere.
                (Some(_), Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                    in_use.server_data.insert("/".into());
                }
                _ => {}
            }
            in_use.held.extend(cwd);
        }
        let sockets = fs::read(format!("/proc/{}/net/unix", run.start().pid)).unwrap_or_default();
        let paths = sockets.split(|&byte| byte == b'\n').filter_map(|line| {
            let columns = line.split(|&byte| byte == b' ').filter(|column| !column.is_empty());
            Some(columns.skip(7).collect::<Vec<_>>().join(&b' ')).filter(|path| !path.is_empty())
        });
        in_use.socket_names.extend(paths.filter_map(|path| Some(path.rsplit(|&byte| byte == b'/').next()?.to_vec())));
        in_use
    }

    fn spare(&self, selection: &Selection, steps: &mut [Step]) -> Vec<(PathBuf, Reason)> {
        let mut spared_data = BTreeSet::new();
        for step in steps {
            let kind = selection.tree.node(step.node).kind;
            let removes_no_file = kind != Kind::File && matches!(step.task, Task::Remove { .. });
            if self.server_data.is_empty() && !removes_no_file {
                continue;
            }
            let path = selection.now_path(step.slot);
            let is_bound = || self.socket_names.contains(path.file_name().unwrap_or_default().as_bytes());
            if let Some(data) = self.server_data.iter().find(|data| path.starts_with(data)) {
                spared_data.extend((!removes_temp_file(selection.tree, step)).then_some(data));
                step.skip_quietly();
            } else if step.is_due()
                && removes_no_file
                && (self.held.contains(&path) || kind == Kind::Socket && is_bound())
            {
                step.skip(Reason::InUse);
            }
        }
        spared_data.into_iter().map(|data| (data.clone(), Reason::ServerData)).collect()
    }
}

/// A server that needs no prepared folder may have been started anywhere, so only its own entries there count.
fn data_of(server: &known::Server, cwd: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(cwd).into_iter().flatten().flatten();
    let data = entries.filter(|entry| known::matches_any(server.data, entry.file_name().as_bytes()));
    let data: Vec<_> = data.map(|entry| entry.path()).collect();
    if server.starts_empty || data.is_empty() { data } else { vec![cwd.to_owned()] }
}
