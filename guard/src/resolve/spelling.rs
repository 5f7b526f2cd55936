//! Gives a file on a case-insensitive disk one spelling for the whole run.
//!
//! That is the spelling which the disk had when the run first looked, so the policy judges the file's real name and
//! the journal has one name for it. Most folders tell case apart, and cost one look each.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use policy::paths::parent;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::IFlags;
use tracer::Stat;

use crate::disk::{self, fingerprint};
use crate::lock;

/// `FS_CASEFOLD_FL`, which `chattr +F` sets.
const CASEFOLD: IFlags = IFlags::from_bits_retain(0x4000_0000);
/// File systems that tell case apart, except in a folder with that flag.
const CASE_SENSITIVE: [libc::c_long; 8] = [
    libc::EXT4_SUPER_MAGIC,
    libc::XFS_SUPER_MAGIC,
    libc::BTRFS_SUPER_MAGIC,
    libc::TMPFS_MAGIC,
    libc::OVERLAYFS_SUPER_MAGIC,
    libc::F2FS_SUPER_MAGIC,
    libc::PROC_SUPER_MAGIC,
    libc::SYSFS_MAGIC,
];

#[derive(Default)]
pub struct Spellings {
    /// Folders that tell case apart, as all above them do.
    plain: Mutex<FxHashSet<u64>>,
    /// Each has its own lock, which is held while that folder is looked at.
    others: Mutex<FxHashMap<PathBuf, Arc<Mutex<Folder>>>>,
}

enum Folder {
    Sensitive,
    /// Its file system does not say, and no name in it has shown which it is.
    Unknown,
    /// Each name's spelling, by its lower case.
    Insensitive(FxHashMap<String, OsString>),
}

impl Spellings {
    /// The run's spelling of `path`, if that is another.
    pub fn of(&self, path: &Path) -> Option<PathBuf> {
        if parent(path).is_none_or(|folder| lock(&self.plain).contains(&fingerprint(folder.as_os_str()))) {
            return None;
        }
        let (mut spelled, mut is_plain) = (PathBuf::from("/"), true);
        for name in path.iter().skip(1) {
            let key = fingerprint(spelled.as_os_str());
            let mut respelled = None;
            if !lock(&self.plain).contains(&key) {
                let folder = self.other(&spelled).unwrap_or_else(|| Mutex::new(Folder::at(&spelled)).into());
                is_plain &= matches!(*lock(&folder), Folder::Sensitive);
                if is_plain {
                    lock(&self.plain).insert(key);
                    lock(&self.others).remove(&spelled);
                } else {
                    let folder = Arc::clone(lock(&self.others).entry(spelled.clone()).or_insert(folder));
                    respelled = lock(&folder).spelling(&spelled, name);
                }
            }
            spelled.push(respelled.as_deref().unwrap_or(name));
        }
        (spelled != path).then_some(spelled)
    }

    /// Whether the last name of `path`, as [`Self::of`] spells it, is known to stand for its other spellings too.
    pub fn ignores_case(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|folder| self.other(folder));
        folder.is_some_and(|folder| matches!(*lock(&folder), Folder::Insensitive(_)))
    }

    fn other(&self, folder: &Path) -> Option<Arc<Mutex<Folder>>> {
        lock(&self.others).get(folder).cloned()
    }
}

impl Folder {
    fn at(path: &Path) -> Self {
        let Ok(folder) = disk::with_at(path, |at| disk::open_folder(at).or_else(|_| disk::open_handle(at))) else {
            return Self::Unknown;
        };
        let is_sensitive = rustix::fs::fstatfs(&folder).is_ok_and(|found| CASE_SENSITIVE.contains(&found.f_type))
            && !rustix::fs::ioctl_getflags(&folder).is_ok_and(|flags| flags.contains(CASEFOLD));
        if is_sensitive { Self::Sensitive } else { Self::Unknown }
    }

    /// The run's spelling of `name` in this folder, which is at `path`, if that is another.
    fn spelling(&mut self, path: &Path, name: &OsStr) -> Option<OsString> {
        let (text, look) = (name.to_str()?, |name: &OsStr| Stat::of(&path.join(name)).ok().flatten());
        if matches!(self, Self::Unknown) {
            let other = [text.to_lowercase(), text.to_uppercase()].into_iter().find(|other| other != text)?;
            look(name)?;
            *self = if look(other.as_ref()).is_some() { Self::listed(path, text)? } else { Self::without(text)? };
        }
        let Self::Insensitive(names) = self else { return None };
        let known = names.entry(text.to_lowercase()).or_insert_with(|| name.to_owned());
        if known == name {
            return None;
        }
        // FUSE caches each spelling as a file of its own.
        Stat::bypass_caches();
        // Disks differ in which letters beyond ASCII they fold.
        let likeness = |name| look(name).map(|stat| (stat.mode, stat.size, stat.mtime));
        let is_same = known.eq_ignore_ascii_case(name) || likeness(name).is_some_and(|it| likeness(known) == Some(it));
        is_same.then(|| known.clone())
    }

    /// What follows if `name` exists, and another spelling of it does not.
    fn without(name: &str) -> Option<Self> {
        name.is_ascii().then_some(Self::Sensitive)
    }

    /// For a folder in which two spellings of a name both lead to something. `None` if its listing lacks that name.
    fn listed(path: &Path, probed: &str) -> Option<Self> {
        let mut names = FxHashMap::default();
        for name in disk::entries_of(path, usize::MAX) {
            let Some(lower) = name.to_str().map(str::to_lowercase) else { continue };
            if names.insert(lower, name.clone()).is_some_and(|twin| twin != name) {
                return Some(Self::Sensitive);
            }
        }
        names.contains_key(&probed.to_lowercase()).then_some(Self::Insensitive(names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::World;

    #[test]
    fn a_name_keeps_the_spelling_that_the_run_first_found() {
        let (world, spellings) = (World::new(), Spellings::default());
        world.write("disk/Readme.md", "");
        let listed = Folder::listed(&world.path("disk"), "README.MD").unwrap();
        lock(&spellings.others).insert(world.path("disk"), Mutex::new(listed).into());
        for (asked, expected) in [
            ("README.md", Some("Readme.md")),
            ("Readme.md", None),
            ("New", None),
            ("NEW", Some("New")),
            ("É", None),
            ("é", None),
        ] {
            let path = |name| world.path("disk").join(name);
            assert_eq!(spellings.of(&path(asked)), expected.map(path), "{asked}");
        }
    }

    #[test]
    fn a_folder_that_holds_two_spellings_or_lacks_one_tells_case_apart() {
        for names in [&["name", "NAME"][..], &["NAME"]] {
            let (world, mut folder) = (World::new(), Folder::Unknown);
            names.iter().for_each(|name| _ = world.write(name, ""));
            assert_eq!(folder.spelling(&world.path(""), "NAME".as_ref()), None);
            assert!(matches!(folder, Folder::Sensitive));
        }
    }
}
