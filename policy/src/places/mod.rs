//! Which place a path lies in.
//!
//! Every fixed place is entered, at launch and under its real name, in a tree of path components. One descent finds the
//! innermost. What depends on names further down (`.git`, `node_modules`, `.env`) is then read off the rest of the path.

mod build;
mod content;
mod secrets;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hashbrown::HashMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

pub use build::{Layout, xdg_home};
pub(crate) use secrets::{Secret, edited_name};
pub use secrets::{holds_secret, is_env_file};

use crate::known::{self, Credentials, NameFilter, matches_any};
use crate::paths::{beneath, bytes, is_one_of, last_name, names};
use crate::{Facts, Kind, Need, Place};

/// Whether a folder of this name can be regenerable. What git says of it decides.
pub fn is_regenerable_name(name: &OsStr) -> bool {
    // Each folder on the way to each file is asked about.
    static LISTED: LazyLock<NameFilter> =
        LazyLock::new(|| NameFilter::new(known::REGENERABLE.iter().chain(known::REGENERABLE_IF_IGNORED).copied()));
    let name = name.as_bytes();
    LISTED.may_match(name)
        && (matches_any(known::REGENERABLE, name) || matches_any(known::REGENERABLE_IF_IGNORED, name))
}

/// Whether this is an object file or bytecode, or the list of an object's headers. `make clean` removes hundreds.
pub fn is_compiled(file: &Path) -> bool {
    // A leading dot starts no extension.
    matches_any(known::COMPILED, last_name(file).get(1..).unwrap_or_default())
}

/// The programs to which a secret or a folder belongs.
pub(crate) type Owners = &'static [&'static str];

/// Where two are given for the very same path, the later one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Zone {
    Temp,
    /// Files of the kernel's, in which a write destroys nothing.
    Device,
    Cache,
    /// Histories and update stamps, which tools rewrite as they run.
    ToolState,
    AgentState,
    Elsewhere,
    /// The settings folder of a program that has credentials.
    ToolHome(Owners),
    Project,
    GitFolder,
    StartUp,
    Ssh,
    ProjectPolicy,
    GuardFile,
    Store,
}

/// What would go with a folder, least grave first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holds {
    AgentState,
    Project,
    Protected,
}

/// What lies below a path.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Below {
    pub holds: Option<Holds>,
    pub holds_guard: bool,
    /// These two are set whether or not the file exists: a folder that is moved here could bring it.
    pub leads_to_guard: bool,
    pub leads_to_start_up: bool,
}

#[derive(Debug, Default)]
struct Node {
    children: HashMap<Vec<u8>, Box<Node>, FxBuildHasher>,
    /// Zones of the children whose names start so.
    prefixes: Vec<(Vec<u8>, Zone)>,
    zone: Option<Zone>,
    secret: Option<Marked>,
    /// Secrets among the children whose names start so.
    secret_prefixes: Vec<(Vec<u8>, Marked)>,
    /// Set if programs keep their state in children that are named after them: what comes before the name.
    state_prefix: Option<&'static [u8]>,
    below: Below,
}

/// A secret at a fixed path, and the entry that lists it.
type Marked = (Secret, Option<&'static Credentials>);

#[derive(Debug, Default)]
pub(crate) struct Places {
    root: Node,
    /// Last names of credentials and keys.
    secret_names: FxHashSet<Vec<u8>>,
    secret_name_starts: Vec<Vec<u8>>,
    pub secret_files: Vec<PathBuf>,
    pub key_folders: Vec<PathBuf>,
}

/// A path, located among the fixed places.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location<'a> {
    pub path: &'a Path,
    pub zone: Zone,
    /// The part of the path below the zone's root.
    pub rest: &'a [u8],
    pub below: Below,
    /// It lies in a project that was added during the run.
    pub is_added: bool,
    /// The program that the path would be the state of, and the top of that state.
    pub state_folder: Option<(&'a [u8], &'a Path)>,
    marked_secret: Option<Marked>,
}

impl Places {
    pub(crate) fn find<'a>(&self, path: &'a Path) -> Location<'a> {
        let mut rest = bytes(path).strip_prefix(b"/").unwrap_or_default();
        let zone = self.root.zone.unwrap_or(Zone::Elsewhere);
        let mut location = Location {
            path,
            zone,
            rest,
            below: Below::default(),
            is_added: false,
            state_folder: None,
            marked_secret: None,
        };
        let mut node = &self.root;
        while !rest.is_empty() {
            let mut halves = rest.splitn(2, |&byte| byte == b'/');
            let name = halves.next().unwrap_or_default();
            rest = halves.next().unwrap_or_default();
            let child = node.children.get(name);
            let by_prefix = || node.prefixes.iter().find(|(start, _)| name.starts_with(start)).map(|(_, zone)| *zone);
            if let Some(zone) = child.and_then(|child| child.zone).or_else(by_prefix) {
                (location.zone, location.rest) = (zone, rest);
            }
            if let Some(prefix) = node.state_prefix {
                let top = &bytes(path)[..bytes(path).len() - rest.len() - usize::from(!rest.is_empty())];
                location.state_folder = name.strip_prefix(prefix).map(|name| (name, OsStr::from_bytes(top).as_ref()));
            }
            if let Some((_, marked)) = node.secret_prefixes.iter().find(|(start, _)| name.starts_with(start)) {
                location.marked_secret = Some(*marked);
            }
            if rest.is_empty() {
                let mut originals = secrets::with_originals(name).skip(1);
                location.marked_secret =
                    location.marked_secret.or_else(|| originals.find_map(|name| node.children.get(name)?.secret));
            }
            let Some(child) = child.filter(|_| location.zone != Zone::Store) else { return location };
            location.marked_secret = child.secret.or(location.marked_secret);
            node = child;
        }
        location.below = node.below;
        location
    }

    pub(crate) fn may_be_secret(&self, name: &[u8]) -> bool {
        Secret::by_name(name).is_some()
            || secrets::with_originals(name).any(|name| self.secret_names.contains(name))
            || self.secret_name_starts.iter().any(|start| name.starts_with(start))
    }
}

impl<'a> Location<'a> {
    pub(crate) fn disposable_root(&self) -> &'a Path {
        let is_root =
            |name: &[u8]| is_regenerable_name(OsStr::from_bytes(name)) || is_one_of(name, known::CACHES_ANYWHERE);
        let inner = match self.zone {
            Zone::Cache | Zone::ToolState => names(self.rest).count(),
            _ => names(self.rest).skip_while(|name| !is_root(name)).skip(1).count(),
        };
        self.path.ancestors().nth(inner).unwrap_or(self.path)
    }

    pub(crate) fn is_in_project(&self) -> bool {
        matches!(self.zone, Zone::Project | Zone::GitFolder | Zone::ProjectPolicy)
    }

    /// The place, leaving secrets aside.
    pub(crate) fn place(&self, kind: Kind, facts: &dyn Facts) -> Result<Place, Need> {
        Ok(match self.zone {
            Zone::Store | Zone::GuardFile | Zone::ProjectPolicy => Place::Guard,
            Zone::StartUp | Zone::Ssh => Place::StartUp,
            Zone::Temp => Place::Temp,
            Zone::Device => Place::Device,
            Zone::Cache | Zone::ToolState => Place::Cache,
            Zone::AgentState => Place::AgentState,
            Zone::GitFolder => place_in_git_folder(names(self.rest).next()),
            Zone::Project => self.place_in_project(kind, facts)?,
            Zone::Elsewhere | Zone::ToolHome(_) => {
                match names(self.rest).find(|name| *name == b".git" || is_one_of(name, known::CACHES_ANYWHERE)) {
                    Some(b".git") => Place::Git,
                    Some(_) => Place::Cache,
                    None => Place::Elsewhere,
                }
            }
        })
    }

    fn place_in_project(&self, kind: Kind, facts: &dyn Facts) -> Result<Place, Need> {
        let whole = bytes(self.path);
        let mut end = whole.len() - self.rest.len();
        let mut parts = self.rest.split(|&byte| byte == b'/');
        while let Some(name) = parts.next() {
            end += name.len();
            if name == b".git" {
                return Ok(place_in_git_folder(parts.next()));
            }
            if (end < whole.len() || kind == Kind::Folder) && is_regenerable_name(OsStr::from_bytes(name)) {
                let always = matches_any(known::REGENERABLE, name);
                let folder = Path::new(OsStr::from_bytes(&whole[..end]));
                if !facts.holds_tracked_file(folder)? && (always || facts.is_ignored(folder)?) {
                    return Ok(Place::Regenerable);
                }
            }
            end += 1;
        }
        Ok(Place::Project)
    }

    /// What kind of secret this is, going by its path alone.
    pub(crate) fn secret(&self, kind: Kind) -> Option<Secret> {
        if !matches!(kind, Kind::File | Kind::Symlink | Kind::Fifo) {
            return None;
        }
        let by_name = || Secret::by_name(last_name(self.path)).filter(|_| !self.is_shipped());
        let by_folder = || self.is_ssh_key().then_some(Secret::SshKey);
        self.marked_secret.map(|(secret, _)| secret).or_else(by_folder).or_else(by_name)
    }

    /// The entry that lists this secret, if it is of the kinds that have one.
    pub(crate) fn credentials(&self) -> Option<&'static Credentials> {
        match self.marked_secret {
            Some((_, credentials)) => credentials,
            None if self.is_ssh_key() => None,
            None => secrets::credentials_named(last_name(self.path)),
        }
    }

    /// Whether it is a secret by its whole path, as `~/.npmrc` is, and not only by its last name.
    pub(crate) fn is_fixed_secret(&self) -> bool {
        self.marked_secret.is_some()
    }

    fn is_ssh_key(&self) -> bool {
        self.zone == Zone::Ssh && secrets::is_key_in_ssh_folder(self.rest)
    }

    /// Whether the file came with a package, or is an agent's own credentials.
    fn is_shipped(&self) -> bool {
        match self.zone {
            Zone::Cache => true,
            Zone::AgentState => !self.rest.contains(&b'/') || self.credentials().is_some_and(|it| it.only_if.is_some()),
            Zone::Elsewhere
                if ["/usr/lib", "/usr/local/lib", "/usr/share"]
                    .iter()
                    .any(|usr| beneath(self.path, usr.as_ref()).is_some()) =>
            {
                true
            }
            _ => names(self.rest).any(|name| is_one_of(name, known::DEPENDENCY_FOLDERS)),
        }
    }
}

fn place_in_git_folder(first_name: Option<&[u8]>) -> Place {
    if first_name.is_some_and(known::is_agent_folder_in_git) { Place::AgentState } else { Place::Git }
}

pub(crate) fn is_template(path: &Path) -> bool {
    secrets::is_template(last_name(path))
}
