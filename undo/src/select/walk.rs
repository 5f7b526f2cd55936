//! The one walk through both trees, which gives each name its group and a first choice.

use std::path::{Path, PathBuf};

use git::layout::{HISTORY_ENTRIES, Part, REPOSITORY_ENTRIES};
use policy::Place;
use record::replay::{NodeId, SlotId};
use rustc_hash::FxHashMap;

use super::{Group, GroupId, Selection, note_folders_above};
use crate::disk::is_temporary_name;

type Paths = FxHashMap<(PathBuf, bool), GroupId>;

/// What the slots in a folder inherit from it.
#[derive(Clone, Default)]
struct Inherited {
    path: PathBuf,
    is_displaced: bool,
    is_named: bool,
    in_new_root: bool,
    group: Option<(GroupId, Part)>,
    /// The outermost folder on the way whose name is that of a regenerable one.
    regenerable: Option<PathBuf>,
}

impl Selection<'_> {
    /// Walks the wanted tree, and from it into the folders that are newer.
    pub(super) fn walk(&mut self) {
        let tree = self.tree;
        let mut by_path = FxHashMap::default();
        let mut folders = vec![(NodeId::ROOT, Inherited { path: "/".into(), ..Inherited::default() })];
        while let Some((folder, above)) = folders.pop() {
            for id in self.children(folder).to_vec() {
                let slot = tree.slot(id);
                let mut here = Inherited { path: above.path.join(tree.name(id)), ..above.clone() };
                let newer = slot.now.filter(|&node| !tree.node(node).old && self.positions.now(node) == Some(id));
                let inner: Vec<_> = slot.first.into_iter().chain(newer).filter(|&node| self.is_folder(node)).collect();
                self.slots.push(id);
                self.enter_names(id);
                self.choose(id, &mut here, !inner.is_empty());
                self.assign_group(id, &mut here, &inner, &mut by_path);
                for node in inner {
                    let is_displaced = here.is_displaced || self.positions.now(node).is_some_and(|now| now != id);
                    let is_root = (above.group.is_none() && here.group.is_some()) || self.is_git_folder(id);
                    let in_new_root = here.in_new_root || (is_root && !tree.node(node).old);
                    folders.push((node, Inherited { is_displaced, in_new_root, ..here.clone() }));
                }
            }
        }
    }

    fn enter_names(&mut self, id: SlotId) {
        let slot = self.tree.slot(id);
        if let Some(node) = slot.first.filter(|&node| !self.is_folder(node)) {
            self.files.entry(node).or_default().first.push(id);
        }
        if let Some(node) = slot.now.filter(|&node| self.tree.node(node).old && !self.is_folder(node))
            && self.is_present(id)
        {
            self.files.entry(node).or_default().now.push(id);
        }
    }

    fn choose(&mut self, id: SlotId, here: &mut Inherited, is_folder: bool) {
        let slot = self.tree.slot(id);
        let is_folder = is_folder || slot.now.is_some_and(|node| self.is_folder(node));
        let by_first_path = self.is_named(&here.path, is_folder);
        if let Some(paths) = self.scope.paths.as_ref().filter(|_| here.is_displaced) {
            // Inherited, since the subfolders that a moved folder has lost have no present path.
            here.is_named |= paths.matches(&self.now_path(id), is_folder);
            if by_first_path && !here.is_named && slot.first.is_some() {
                note_folders_above(self.tree, self.positions, id, &mut self.needed_at_first_path);
            }
        }
        let is_leftover = is_temporary_name(self.tree.name(id));
        self.chosen[id.index()] = is_leftover || self.is_covered(id, by_first_path || here.is_named);
    }

    fn assign_group(&mut self, id: SlotId, here: &mut Inherited, inner: &[NodeId], by_path: &mut Paths) {
        let (tree, name) = (self.tree, self.tree.name(id));
        let place = tree.slot(id).place;
        if here.regenerable.is_none() && policy::is_regenerable_name(name) {
            here.regenerable = Some(here.path.clone());
        }
        let in_repository = here.group.filter(|&(group, _)| self.group(group).is_repository);
        if let Some((group, part)) = in_repository {
            here.group = Some((group, part.of_entry(name, !inner.is_empty(), || self.has_head(inner))));
        } else if here.group.is_none() && matches!(place, Some(Place::Regenerable | Place::Cache)) {
            let root = here.regenerable.as_ref().unwrap_or(&here.path);
            here.group = Some((self.group_at(root, false, by_path), Part::State));
        } else if here.group.is_none() && inner.iter().any(|&node| self.is_repository(id, node)) {
            let group = self.group_at(&here.path, true, by_path);
            let repository = &mut self.groups[group.0 as usize];
            repository.roots.extend(inner);
            repository.existed |= inner.iter().any(|&node| tree.node(node).old);
            repository.survives |= inner.iter().any(|&node| tree.node(node).old && self.positions.now(node).is_some());
            here.group = Some((group, Part::Top));
        }
        (self.membership[id.index()], self.in_new_root[id.index()]) = (here.group, here.in_new_root);
    }

    fn has_head(&self, folders: &[NodeId]) -> bool {
        folders.iter().any(|&folder| match self.tree.child(folder, "HEAD".as_ref()).map(|it| self.tree.slot(it)) {
            Some(head) => head.first.into_iter().chain(head.now).any(|node| !self.is_folder(node)),
            None => self.positions.now(folder).is_some_and(|now| self.now_path(now).join("HEAD").is_file()),
        })
    }

    /// A `.git`, or a bare repository whose refs or objects were touched.
    fn is_repository(&self, slot: SlotId, folder: NodeId) -> bool {
        let is_known = |name: &str| self.tree.child(folder, name.as_ref()).is_some();
        let is_there =
            |name: &str| self.positions.now(folder).is_some_and(|now| self.now_path(now).join(name).exists());
        self.tree.name(slot) == ".git"
            || (HISTORY_ENTRIES.into_iter().any(is_known)
                && REPOSITORY_ENTRIES.into_iter().all(|name| is_known(name) || is_there(name)))
    }

    fn group_at(&mut self, path: &Path, is_repository: bool, by_path: &mut Paths) -> GroupId {
        *by_path.entry((path.to_owned(), is_repository)).or_insert_with(|| {
            let (roots, existed, survives) = Default::default();
            self.groups.push(Group { path: path.to_owned(), is_repository, roots, existed, survives });
            GroupId(u32::try_from(self.groups.len() - 1).unwrap_or(u32::MAX))
        })
    }
}
