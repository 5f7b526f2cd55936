//! Entering the places of this machine and this run in the tree.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Below, Holds, Marked, Node, Places, Secret, Zone, is_template, secrets};
use crate::paths::{beneath, bytes, last_name, names};
use crate::{Host, known};

/// The places that differ from run to run. All are absolute.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub home: PathBuf,
    /// A second home, which the command is given in place of the user's. It has the same places.
    pub inner_home: Option<PathBuf>,
    /// Each project's top level, then its other worktrees; free of symlinks. Empty if there is no project.
    pub project_roots: Vec<PathBuf>,
    /// Each project's git directory and its common directory.
    pub git_folders: Vec<PathBuf>,
    pub store: PathBuf,
    /// The executable and the user's policy files, whether or not they exist.
    pub guard_files: Vec<PathBuf>,
    pub project_policies: Vec<PathBuf>,
}

/// The folder that an XDG variable names. As the standard says, a relative value is ignored.
pub fn xdg_home(variable: &str, value: Option<OsString>, home: &Path) -> PathBuf {
    let value = value.map(PathBuf::from).filter(|path| path.is_absolute());
    value.or_else(|| known::default_folder(variable, home)).unwrap_or_else(|| home.to_owned())
}

struct Builder<'a> {
    places: Places,
    host: &'a dyn Host,
    home: &'a Path,
}

impl Places {
    pub(crate) fn new(layout: &Layout, host: &dyn Host) -> Self {
        let mut builder = Builder { places: Self::default(), host, home: &layout.home };
        for home in layout.inner_home.iter().chain([&layout.home]) {
            builder.home = home;
            builder.add_known();
            builder.add_ssh();
            builder.add_state_homes();
            builder.mark(home, Zone::Elsewhere);
            builder.protect(home, Holds::Protected, 0);
        }
        builder.add_layout(layout);
        builder.places
    }
}

impl Builder<'_> {
    fn add_known(&mut self) {
        let zones = [
            (Zone::Temp, known::TEMP),
            (Zone::Device, known::DEVICES),
            (Zone::Cache, known::CACHES),
            (Zone::ToolState, known::TOOL_STATE),
            (Zone::AgentState, known::AGENT_STATE),
            (Zone::Elsewhere, known::NOT_CACHES),
        ];
        let tool_homes = known::CREDENTIALS.iter().map(|it| (Zone::ToolHome(it.owners), it.folders));
        for (zone, entries) in zones.into_iter().chain(tool_homes) {
            for path in self.expand(entries) {
                self.add_known_path(&path, zone);
            }
        }
        for path in self.expand(known::AGENT_HOMES) {
            self.add_known_path(&path, Zone::AgentState);
            self.protect(&path, Holds::AgentState, 0);
        }
        for path in self.expand(known::START_UP) {
            self.add_start_up(&path, Zone::StartUp);
        }
        for credentials in known::CREDENTIALS {
            let marked = (Secret::Credentials(credentials.owners), Some(credentials));
            for path in self.expand(credentials.files) {
                self.add_secret(&path, marked);
            }
            for path in self.expand(credentials.key_folders) {
                self.add_secret(&path, marked);
                self.places.key_folders.push(path);
            }
        }
    }

    fn add_state_homes(&mut self) {
        for path in self.expand(known::STATE_HOMES) {
            let path = self.host.resolve(&path).path;
            if !self.home.starts_with(&path) {
                self.node(&path).state_prefix = Some(b"");
            }
        }
        let home = self.host.resolve(self.home).path;
        self.node(&home).state_prefix = Some(b".");
    }

    fn add_ssh(&mut self) {
        let folder = self.home.join(".ssh");
        self.add_start_up(&folder, Zone::Ssh);
        let real_folder = self.host.resolve(&folder).path;
        for entry in self.host.list(&real_folder) {
            if self.host.resolve(&entry).path.starts_with(&real_folder) {
                continue;
            }
            if secrets::is_key_in_ssh_folder(last_name(&entry)) {
                self.add_secret(&entry, (Secret::SshKey, None));
                self.places.key_folders.push(entry);
            } else {
                self.add_start_up(&entry, Zone::Ssh);
            }
        }
        self.places.key_folders.push(folder);
    }

    fn add_layout(&mut self, layout: &Layout) {
        for root in &layout.project_roots {
            self.mark(root, Zone::Project);
            self.protect(root, Holds::Project, 0);
        }
        for file in layout
            .project_roots
            .iter()
            .take(1)
            .map(PathBuf::as_path)
            .chain(layout.project_policies.iter().skip(1).filter_map(|file| file.parent()))
            .flat_map(|root| known::USUAL_ENV_FILES.iter().map(|name| root.join(name)))
        {
            let target = self.host.resolve(&file).path;
            // A `.env` that leads to a folder is a Python environment.
            if target != file && !is_template(&target) && self.host.list(&target).is_empty() {
                self.add_secret(&target, (Secret::EnvFile, None));
            }
        }
        for folder in &layout.git_folders {
            self.mark(folder, Zone::GitFolder);
        }
        self.add_guard(&layout.store, Zone::Store);
        for file in &layout.guard_files {
            self.add_guard(file, Zone::GuardFile);
        }
        for file in &layout.project_policies {
            self.add_guard(file, Zone::ProjectPolicy);
        }
    }

    /// Every path that `templates` may stand for.
    fn expand(&self, templates: &[known::PathTemplate]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for template in templates {
            let (start, rest) = template.split_once('/').unwrap_or((template, ""));
            let bases = match start.strip_prefix('$') {
                Some(variable) => self.folders_named_by(variable),
                None if start == "~" => vec![self.home.to_owned()],
                None => vec![PathBuf::from("/")],
            };
            paths.extend(bases.into_iter().map(|base| if rest.is_empty() { base } else { base.join(rest) }));
        }
        paths
    }

    fn folders_named_by(&self, variable: &str) -> Vec<PathBuf> {
        let value = self.host.var(variable).unwrap_or_default();
        let separator = known::variable(variable).map_or("", |it| it.separator);
        let values = value.as_bytes().split(|byte| separator.as_bytes().contains(byte));
        let mut folders: Vec<PathBuf> = values.map(|value| std::ffi::OsStr::from_bytes(value).into()).collect();
        folders.retain(|folder| folder.is_absolute());
        folders.extend(known::default_folder(variable, self.home));
        folders.dedup();
        folders
    }

    fn add_known_path(&mut self, path: &Path, zone: Zone) {
        if let Some((parent, start)) = path.parent().zip(last_name(path).strip_suffix(b"*")) {
            let parent = self.host.resolve(parent).path;
            self.node(&parent).prefixes.push((start.to_vec(), zone));
            return self.mark(&parent.join(std::ffi::OsStr::from_bytes(start)), zone);
        }
        // `TMPDIR=/` must not make scratch of the whole machine.
        if self.host.resolve(path).path.parent().is_some() {
            self.mark(path, zone);
        }
    }

    fn add_start_up(&mut self, path: &Path, zone: Zone) {
        self.mark(path, zone);
        self.protect(path, Holds::Protected, 1);
        self.mark_ancestors(path, 1, |below| below.leads_to_start_up = true);
    }

    fn add_guard(&mut self, path: &Path, zone: Zone) {
        self.mark(path, zone);
        self.protect(path, Holds::Protected, 1);
        let exists = self.host.resolve(path).exists || zone == Zone::Store;
        self.mark_ancestors(path, 1, |below| {
            below.leads_to_guard = true;
            below.holds_guard |= exists;
        });
    }

    fn add_secret(&mut self, path: &Path, marked: Marked) {
        if let Some((parent, start)) = path.parent().zip(last_name(path).strip_suffix(b"*")) {
            let parent = self.host.resolve(parent).path;
            self.node(&parent).secret_prefixes.push((start.to_vec(), marked));
            self.places.secret_name_starts.push(start.to_vec());
            return self.add_secret(&parent.join(std::ffi::OsStr::from_bytes(start)), marked);
        }
        for name in self.real_names(path) {
            self.places.secret_names.insert(last_name(&name).to_vec());
            self.node(&name).secret.get_or_insert(marked);
        }
        self.protect(path, Holds::Protected, 0);
        let real = self.host.resolve(path);
        if real.exists && !is_device_path(&real.path) {
            self.places.secret_files.push(real.path);
        }
    }

    fn mark(&mut self, path: &Path, zone: Zone) {
        for name in self.real_names(path) {
            let node = self.node(&name);
            node.zone = node.zone.max(Some(zone));
        }
    }

    /// Notes that the folders above `path` hold it, if it exists. `skip` is 0 to count `path` itself.
    fn protect(&mut self, path: &Path, holds: Holds, skip: usize) {
        if self.host.resolve(path).exists {
            self.mark_ancestors(path, skip, |below| below.holds = below.holds.max(Some(holds)));
        }
    }

    /// Marks the folders above each real name of `path`, and the symlinks on the way there.
    fn mark_ancestors(&mut self, path: &Path, skip: usize, mark: impl Fn(&mut Below)) {
        let links = path.ancestors().skip(1).take_while(|folder| self.host.resolve(folder).path != *folder);
        let links: Vec<_> = links.map(|link| (self.own_name(link), 0)).collect();
        for (name, skip) in self.real_names(path).into_iter().map(|name| (name, skip)).chain(links) {
            let mut node = &mut self.places.root;
            for part in names(bytes(&name)) {
                mark(&mut node.below);
                node = node.child(part);
            }
            if skip == 0 {
                mark(&mut node.below);
            }
        }
    }

    /// `path` with its last symlink not followed.
    fn own_name(&self, path: &Path) -> PathBuf {
        match path.parent().zip(path.file_name()) {
            Some((parent, name)) => self.host.resolve(parent).path.join(name),
            None => self.host.resolve(path).path,
        }
    }

    /// What calls can name when they aim at `path`: the entry itself and, for a symlink, its target.
    fn real_names(&self, path: &Path) -> Vec<PathBuf> {
        let mut real = vec![self.host.resolve(path).path];
        if bytes(&real[0]) != bytes(path) {
            real.insert(0, self.own_name(path));
            real.dedup();
        }
        real.retain(|name| !is_device_path(name));
        real
    }

    fn node(&mut self, path: &Path) -> &mut Node {
        names(bytes(path)).fold(&mut self.places.root, Node::child)
    }
}

impl Node {
    fn child(&mut self, name: &[u8]) -> &mut Self {
        self.children.entry_ref(name).or_default()
    }
}

/// A file is often switched off by pointing it at `/dev/null`.
fn is_device_path(path: &Path) -> bool {
    beneath(path, Path::new("/dev/null")).is_some()
}
