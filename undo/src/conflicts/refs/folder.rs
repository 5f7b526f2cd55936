//! One git folder of a repository, and the scratch repositories that show git its refs at one time or another.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use git::layout::{self, Role};
use git::{Git, Scratch};
use record::replay::{NodeId, SlotId};

use crate::disk::Folder;
use crate::inspect::Inspector;
use crate::original::{Original, kept_path};
use crate::reason::Reason;
use crate::select::{GroupId, Selection};
use crate::steps::{Placement, Source, Status, Step, StepId, Task};

pub(super) struct GitFolder {
    slot: SlotId,
    /// `None` if the run made it.
    pub first: Option<NodeId>,
    /// The folder on the disk that stands for it, and its path.
    pub on_disk: Option<Folder>,
    pub path: PathBuf,
    /// It is the folder that was there at first, under the same path.
    pub is_in_place: bool,
    /// The run changed some of its state.
    pub is_changed: bool,
    /// Each with the name in this folder that it is about.
    pub steps: Vec<(StepId, PathBuf)>,
}

impl GitFolder {
    /// Those that the journal names, each after the one that holds it.
    pub fn all_of(
        selection: &Selection,
        inspector: &Inspector,
        placement: &Placement,
        steps: &[Step],
        group: GroupId,
    ) -> Vec<Self> {
        let is_member = |slot: SlotId| selection.membership(slot).is_some_and(|(its, _)| its == group);
        let members = || selection.slots.iter().copied().filter(|&slot| is_member(slot));
        let new = |slot| {
            let first = selection.tree.slot(slot).first.filter(|&node| selection.is_folder(node));
            let on_disk = first.and_then(|node| placement.folders.get(&node).copied());
            let path = on_disk.map_or_else(|| selection.now_path(slot), |it| inspector.disk.folders.folder_path(it));
            let is_in_place = first == selection.tree.slot(slot).now && path == selection.first_path(slot);
            Self { slot, first, on_disk, path, is_in_place, is_changed: false, steps: Vec::new() }
        };
        let mut folders: Vec<_> = members().filter(|&slot| selection.is_git_folder(slot)).map(new).collect();
        let locate = |folders: &[Self], slot| {
            let (top, name) = selection.name_in_git_folder(slot)?;
            Some((folders.iter().position(|folder| folder.slot == top)?, name))
        };
        // The time of a submodule's or a worktree's folder is no state of the one that holds it.
        let stays =
            |slot| selection.is_git_folder(slot) && selection.tree.slot(slot).first == selection.tree.slot(slot).now;
        for slot in members().filter(|&slot| selection.is_changed_state(slot) && !stays(slot)) {
            if let Some((index, _)) = locate(&folders, slot) {
                folders[index].is_changed = true;
            }
        }
        for (id, step) in steps.iter().enumerate().filter(|(_, step)| is_member(step.slot)) {
            if let Some((index, name)) = locate(&folders, step.slot) {
                folders[index].steps.push((id, name));
            }
        }
        folders
    }

    /// The one with the branches, the objects and the settings: another, if this is a worktree's.
    pub fn common<'a>(&'a self, selection: &Selection, all: &'a [Self]) -> &'a Self {
        let above = selection.name_in_git_folder(self.slot).filter(|(_, name)| name.starts_with("worktrees"));
        above.and_then(|(top, _)| all.iter().find(|folder| folder.slot == top)).unwrap_or(self)
    }

    /// Nothing is left of it, and nothing has taken its place.
    pub fn is_deleted(&self, selection: &Selection) -> bool {
        self.first.is_some_and(|node| selection.positions.now(node).is_none()) && !selection.is_present(self.slot)
    }

    pub fn steps_on(&self, name: &Path) -> impl Iterator<Item = StepId> {
        self.steps.iter().filter(move |(_, other)| other == name).map(|(id, _)| *id)
    }

    /// Drops the steps that are about `name`, with nothing to report.
    pub fn leave(&self, name: &Path, steps: &mut [Step]) {
        self.steps_on(name).for_each(|id| steps[id].status = Status::Skipped(None));
    }

    /// Its files at the moment to go back to, as far as they tell of refs and the index.
    pub fn wanted_files(&self, selection: &Selection) -> BTreeMap<PathBuf, Wanted> {
        let (tree, mut files) = (selection.tree, BTreeMap::new());
        let mut folders = Vec::from_iter(self.first.map(|node| (PathBuf::new(), Wanted::Recorded(node))));
        while let Some((above, folder)) = folders.pop() {
            let (node, path) = match folder {
                Wanted::Recorded(node) => (Some(node), selection.positions.now(node).map(|it| selection.now_path(it))),
                Wanted::OnDisk(path) => (None, Some(path)),
            };
            let on_disk = path.iter().flat_map(|path| path.read_dir()).flatten().flatten();
            let mut entries: BTreeMap<_, _> = on_disk.map(|it| (it.file_name(), Wanted::OnDisk(it.path()))).collect();
            for &slot in node.map_or(&[][..], |node| selection.children(node)) {
                match tree.slot(slot).first {
                    Some(node) => entries.insert(tree.name(slot).to_owned(), Wanted::Recorded(node)),
                    None => entries.remove(tree.name(slot)),
                };
            }
            for (name, entry) in entries {
                let name = above.join(name);
                let is_folder = match &entry {
                    Wanted::Recorded(node) => selection.is_folder(*node),
                    Wanted::OnDisk(path) => path.symlink_metadata().is_ok_and(|found| found.is_dir()),
                };
                match is_folder {
                    true if !matches!(Role::of(&name), Role::Other | Role::Log) => folders.push((name, entry)),
                    true => {}
                    false => drop(files.insert(name, entry)),
                }
            }
        }
        files
    }
}

/// Where the wanted content of a file is.
pub(super) enum Wanted {
    Recorded(NodeId),
    OnDisk(PathBuf),
}

impl Wanted {
    /// `None` if it is lost. Its step is then skipped, and so is the repository.
    pub fn open(&self, selection: &Selection) -> Option<File> {
        let on_disk = |path: &Path| File::open(Some(path).filter(|path| path.is_file())?).ok();
        match *self {
            Self::OnDisk(ref path) => on_disk(path),
            Self::Recorded(node) => match Original::open(selection.replayed, node) {
                Ok(original) => original.content.or_else(|| File::open("/dev/null").ok()),
                Err(_) => on_disk(&selection.now_path(selection.positions.now(node)?)),
            },
        }
    }

    pub fn text(&self, selection: &Selection) -> String {
        self.open(selection).map(layout::text_in).unwrap_or_default()
    }
}

/// All that is needed to ask git about one folder.
pub(super) struct Question<'a> {
    pub selection: &'a Selection<'a>,
    pub git: &'a Git,
    pub folder: &'a GitFolder,
    pub wanted: BTreeMap<PathBuf, Wanted>,
    config: Option<Wanted>,
    /// The folders of objects on the disk, and by name the files of objects that are due to come back.
    object_folders: Vec<PathBuf>,
    object_files: BTreeMap<PathBuf, PathBuf>,
}

impl<'a> Question<'a> {
    pub fn new(
        selection: &'a Selection,
        git: &'a Git,
        all: &[GitFolder],
        folder: &'a GitFolder,
        steps: &[Step],
    ) -> Self {
        let (common, mut wanted) = (folder.common(selection, all), folder.wanted_files(selection));
        let config = match common.slot == folder.slot {
            true => wanted.remove(Path::new("config")),
            false => common.wanted_files(selection).remove(Path::new("config")),
        };
        if folder.steps_on(layout::SHALLOW.as_ref()).any(|id| steps[id].is_skipped()) {
            wanted.insert(layout::SHALLOW.into(), Wanted::OnDisk(folder.path.join(layout::SHALLOW)));
        }
        let (mut object_folders, mut object_files) = (vec![common.path.join("objects")], BTreeMap::new());
        for (step, name) in common.steps.iter().map(|(id, name)| (&steps[*id], name)) {
            let file = match &step.task {
                _ if !step.is_due() || !name.starts_with("objects") => continue,
                Task::Put { source: Source::Move(from), .. } => Some(selection.now_path(from.slot)),
                Task::Put { source: Source::LinkOrCopy, .. } | Task::Repair { content: true, .. } => {
                    let other_name = || selection.positions.now(step.node).map(|slot| selection.now_path(slot));
                    kept_path(selection.replayed, step.node).or_else(other_name)
                }
                _ => None,
            };
            match file {
                Some(moved) if name == Path::new("objects") => object_folders.push(moved),
                Some(moved) if selection.is_folder(step.node) => {
                    let inside = moved.read_dir().into_iter().flatten().flatten();
                    object_files.extend(inside.map(|entry| (name.join(entry.file_name()), entry.path())));
                }
                file => object_files.extend(file.map(|file| (name.clone(), file))),
            }
        }
        Self { selection, git, folder, wanted, config, object_folders, object_files }
    }

    /// With the objects that the repository will have, and no refs.
    pub fn scratch(&self) -> io::Result<Scratch> {
        let scratch = Scratch::new(self.git, self.config.as_ref().and_then(|config| config.open(self.selection)))?;
        self.object_folders.iter().try_for_each(|folder| scratch.borrow_objects(folder))?;
        self.object_files.iter().try_for_each(|(name, file)| scratch.borrow_object_file(name, file))?;
        if let Some(shallow) = self.wanted.get(Path::new(layout::SHALLOW)).and_then(|it| it.open(self.selection)) {
            scratch.put(layout::SHALLOW, shallow)?;
        }
        Ok(scratch)
    }

    /// With the refs as they are on the disk.
    pub fn present(&self) -> io::Result<Scratch> {
        let scratch = self.scratch()?;
        for (name, _) in layout::state_files(&self.folder.path).iter().filter(|(_, role)| role.stores_refs()) {
            scratch.copy(&self.folder.path, name)?;
        }
        Ok(scratch)
    }

    pub fn put_wanted(&self, scratch: &Scratch, is_meant: impl Fn(Role) -> bool) -> io::Result<()> {
        let files = self.wanted.iter().filter(|(name, _)| is_meant(Role::of(name)));
        files
            .filter_map(|(name, it)| Some((name, it.open(self.selection)?)))
            .try_for_each(|(name, it)| scratch.put(name, it))
    }
}

impl From<io::Error> for Reason {
    fn from(error: io::Error) -> Self {
        Self::GitNotAsked(error.to_string())
    }
}
