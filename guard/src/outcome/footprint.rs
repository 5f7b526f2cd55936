//! What a change touches, by which the calls that bear on each other are told from the rest.

use std::path::{Path, PathBuf};

use policy::paths::is_within;
use tracer::Stat;

use crate::disk::{Inode, inode};
use crate::operation::{Lookup, Operation, OperationKind, ResolvedPath};

#[derive(Clone)]
pub struct Footprint {
    pub kind: OperationKind,
    pub from: Side,
    pub to: Option<Side>,
    /// One of its paths leads through a symlink.
    is_indirect: bool,
}

/// One of a call's paths, as it was before the call.
#[derive(Clone)]
pub struct Side {
    pub path: PathBuf,
    pub stat: Option<Stat>,
}

impl Footprint {
    pub fn of(operation: &Operation) -> Self {
        let side = |file: &ResolvedPath| Side { path: file.path.clone(), stat: file.stat };
        Self {
            kind: operation.kind.clone(),
            from: side(&operation.file),
            to: operation.to.as_ref().map(side),
            is_indirect: operation.paths().any(ResolvedPath::is_indirect),
        }
    }

    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        std::iter::once(&self.from).chain(&self.to)
    }

    /// Whether the two concern one file, or one concerns a folder above the other's or a symlink that it may follow.
    pub fn bears_on(&self, operation: &Operation) -> bool {
        let moves = |kind: &OperationKind| matches!(kind, OperationKind::Delete | OperationKind::Rename { .. });
        let is_symlink = |stat: Option<Stat>| stat.is_some_and(|stat| stat.is_symlink());
        self.sides().any(|side| {
            operation.paths().any(|file| {
                is_within(&file.path, &side.path)
                    || is_within(&side.path, &file.path)
                    || side.stat.zip(file.stat).is_some_and(|(a, b)| inode(&a) == inode(&b))
                    || (self.is_indirect && moves(&operation.kind) && is_symlink(file.stat))
                    || (file.is_indirect() && moves(&self.kind) && is_symlink(side.stat))
            })
        })
    }

    pub fn changes(&self, lookup: &Lookup) -> bool {
        lookup.is_changed_by(&self.kind, self.sides().map(|side| (side.path.as_path(), side.stat.as_ref())))
    }

    pub fn lookup(&self) -> Lookup {
        Lookup { path: Some(self.from.path.clone()), stat: self.from.stat, is_indirect: self.is_indirect, lists: false }
    }

    /// Whether it concerns this file, or a folder above it.
    pub fn affects(&self, file: Inode, path: &Path) -> bool {
        self.sides().any(|side| is_within(path, &side.path) || side.stat.is_some_and(|stat| inode(&stat) == file))
    }

    /// Where the file is once the call is done.
    pub fn last_path(&self) -> &Path {
        &self.to.as_ref().unwrap_or(&self.from).path
    }
}
