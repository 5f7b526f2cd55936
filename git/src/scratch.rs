//! A repository in a temp folder, in which git can be asked about refs and an index that are not, or not yet, in place.
//!
//! It borrows the objects of a real repository, and none of its settings, so it runs nothing and changes nothing there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::layout::TABLE_LIST;
use crate::process::{Call, Git};
use crate::repository::open_regular;

const STASH: &str = "refs/stash";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Object(String),
    Symbolic(PathBuf),
    /// In a reftable, where the list of stashes is not a file of its own: the top, and each commit with its message.
    Stash(String, Vec<(String, String)>),
}

impl Target {
    pub fn object(&self) -> Option<&str> {
        match self {
            Self::Object(id) | Self::Stash(id, _) => Some(id),
            Self::Symbolic(_) => None,
        }
    }
}

pub type Refs = BTreeMap<PathBuf, Target>;

pub struct Scratch {
    git: Git,
    folder: tempfile::TempDir,
}

impl Scratch {
    /// An empty repository with the object format that the real one's `config` names.
    pub fn new(git: &Git, config: Option<File>) -> io::Result<Self> {
        let scratch = Self { git: git.clone(), folder: tempfile::Builder::new().prefix("agent-trace-git-").tempdir()? };
        fs::create_dir(scratch.path("refs"))?;
        scratch.append("objects/info/alternates", b"")?;
        scratch.append("HEAD", b"ref: refs/heads/none\n")?;
        scratch.append("config", b"[user]\nname = agent-trace\nemail =\n[core]\nrepositoryFormatVersion = 1\n")?;
        if let Some(config) = config {
            scratch.put("real-config", config)?;
            let question = scratch.call("config --no-includes --file real-config extensions.objectFormat");
            // The run may have ruined the file. If the guess is wrong, git refuses the refs.
            let format = match question.line() {
                Err(error) if error.kind() == io::ErrorKind::Other => Default::default(),
                format => format?,
            };
            if format == "sha256" {
                scratch.append("config", b"[extensions]\nobjectFormat = sha256\n")?;
            }
        }
        Ok(scratch)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Adds a file of refs, or of an index.
    pub fn put(&self, name: impl AsRef<Path>, mut content: impl Read) -> io::Result<()> {
        if name.as_ref() == Path::new(TABLE_LIST) {
            self.append("config", b"[extensions]\nrefStorage = reftable\n")?;
        }
        io::copy(&mut content, &mut File::create(self.with_folders(name)?)?).map(drop)
    }

    /// Adds the file `name` of `git_folder`.
    pub fn copy(&self, git_folder: &Path, name: &Path) -> io::Result<()> {
        let unreadable = || io::Error::other(format!("{} cannot be read", name.display()));
        self.put(name, open_regular(&git_folder.join(name)).ok_or_else(unreadable)?)
    }

    /// Makes all that is in a repository's `objects` folder visible.
    pub fn borrow_objects(&self, objects: &Path) -> io::Result<()> {
        // A link spares the path from git's quoting.
        let link = (0..).map(|number| self.path(format!("borrowed-{number}"))).find(|it| !it.is_symlink());
        let link = link.unwrap_or_default();
        std::os::unix::fs::symlink(objects, &link)?;
        let line = [b"../", link.file_name().unwrap_or_default().as_bytes(), b"\n"].concat();
        self.append("objects/info/alternates", if objects.is_dir() { &line } else { b"" })
    }

    /// Makes one file of objects visible as `name`, such as `objects/pack/pack-1.idx`.
    pub fn borrow_object_file(&self, name: &Path, file: &Path) -> io::Result<()> {
        match name.strip_prefix("objects/info") {
            Ok(rest) if rest == Path::new("alternates") => self.append(name, &fs::read(file)?),
            // The others only speed git up, and may describe objects that are gone.
            Ok(_) => Ok(()),
            Err(_) if name.starts_with("objects") => std::os::unix::fs::symlink(file, self.with_folders(name)?),
            Err(_) => Ok(()),
        }
    }

    /// The settings in `config` that say how refs, objects and the index are stored, each as its key and value.
    pub fn format_settings(&self, config: File) -> io::Result<BTreeSet<String>> {
        const STARTS: [&str; 3] = ["extensions.", "core.sparsecheckout", "index.sparse"];
        self.put("real-config", config)?;
        let output = self.call("config --no-includes --file real-config --list -z").output()?;
        let output = String::from_utf8_lossy(&output);
        let settings = output.split('\0').map(|setting| setting.split_once('\n').unwrap_or((setting, "true")));
        let is_meant = |key: &str| STARTS.iter().any(|start| key.starts_with(start)) || key.ends_with(".promisor");
        Ok(settings.filter(|(key, _)| is_meant(key)).map(|(key, value)| format!("{key} {value}")).collect())
    }

    pub fn is_reftable(&self) -> bool {
        self.path(TABLE_LIST).exists()
    }

    /// With a reftable, `HEAD` and its like are among them. Otherwise those are plain files.
    pub fn refs(&self) -> io::Result<Refs> {
        let call = self.call("for-each-ref --format=%(refname)%00%(objectname)%00%(symref)");
        let output = call.args(self.is_reftable().then_some("--include-root-refs")).output()?;
        let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
        let mut refs = Refs::new();
        for line in output.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            let (name, target) = match line.split(|&byte| byte == 0).collect::<Vec<_>>()[..] {
                [name, id, b""] => (name, Target::Object(String::from_utf8_lossy(id).into())),
                [name, _, branch] => (name, Target::Symbolic(path(branch))),
                _ => return Err(io::Error::other("git for-each-ref printed a line of an unknown form")),
            };
            refs.insert(path(name), target);
        }
        if self.is_reftable() {
            // The list leaves it out if its branch is yet to be born, or lies in another git folder.
            let branch = self.call("symbolic-ref -q --no-recurse HEAD").line()?;
            refs.extend((!branch.is_empty()).then(|| ("HEAD".into(), Target::Symbolic(branch.into()))));
            if let Some(target) = refs.get_mut(Path::new(STASH)) {
                *target = Target::Stash(target.object().unwrap_or_default().into(), self.stashes());
            }
        }
        Ok(refs)
    }

    /// Oldest first. Empty if the top one is gone, which [`Self::missing`] finds.
    fn stashes(&self) -> Vec<(String, String)> {
        let output = self.call("log -g --format=%H%x20%gs refs/stash --").output().unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        output
            .lines()
            .rev()
            .filter_map(|line| line.split_once(' '))
            .map(|(id, text)| (id.into(), text.into()))
            .collect()
    }

    /// Those of `objects` that git cannot find.
    pub fn missing<'a>(&self, objects: impl Iterator<Item = &'a str>) -> io::Result<BTreeSet<String>> {
        let questions: String = objects.flat_map(|id| [id, "\n"]).collect();
        if questions.is_empty() {
            return Ok(BTreeSet::new());
        }
        let answers = self.call("cat-file --batch-check").input(questions.as_bytes())?.output()?;
        Ok(String::from_utf8_lossy(&answers)
            .lines()
            .filter_map(|it| Some(it.strip_suffix(" missing")?.into()))
            .collect())
    }

    /// Fails if something that the index or the `tips` lead to is gone. What the `whole` ones lead to is not checked.
    pub fn check_connected(&self, tips: &[&str], whole: &[&str]) -> io::Result<()> {
        const WALK: &str = "-c remote.origin.promisor=true rev-list --quiet --objects --indexed-objects \
            --missing=allow-promisor --stdin";
        let lines = tips.iter().flat_map(|id| ["", id, "\n"]).chain(whole.iter().flat_map(|id| ["^", id, "\n"]));
        self.call(WALK).input(lines.collect::<String>().as_bytes())?.output().map(drop)
    }

    /// Whether every commit that the `tips` lead to is there.
    pub fn has_history<'a>(&self, tips: impl Iterator<Item = &'a str>) -> bool {
        let lines: String = tips.flat_map(|id| [id, "\n"]).collect();
        self.call("rev-list --quiet --stdin").input(lines.as_bytes()).and_then(Call::output).is_ok()
    }

    /// Whether a reflog names a commit that is gone. Without `--stdin`, git would fail where all logs are empty.
    pub fn has_stale_logs(&self) -> io::Result<bool> {
        Ok(self.call("rev-list --quiet --no-walk --reflog --stdin").warnings()?.contains("references pruned commits"))
    }

    /// Sets or deletes these refs, and packs all refs, so that none needs a folder.
    pub fn update(&self, updates: &[(PathBuf, Option<Target>)]) -> io::Result<()> {
        const UPDATE: &str = "update-ref --no-deref -m agent-trace:undo -z --stdin";
        let (mut deletions, mut settings) = (Vec::new(), Vec::new());
        for (name, target) in updates {
            let name = name.as_os_str().as_bytes();
            match target {
                None | Some(Target::Stash(..)) => deletions.extend([b"delete ", name, b"\0\0"].concat()),
                Some(Target::Object(id)) => settings.extend([b"update ", name, b"\0", id.as_bytes(), b"\0\0"].concat()),
                Some(Target::Symbolic(_)) => {}
            }
        }
        // Apart, since `a` cannot be made in the transaction that deletes `a/b`.
        for input in [deletions, settings].iter().filter(|input| !input.is_empty()) {
            self.call(UPDATE).input(input)?.output()?;
        }
        for (name, target) in updates {
            match target {
                Some(Target::Symbolic(branch)) => drop(self.call("symbolic-ref").args([name, branch]).output()?),
                Some(Target::Stash(top, stashes)) => {
                    let unlisted =
                        stashes.last().is_none_or(|(id, _)| id != top).then(|| (top.clone(), "stash".into()));
                    for (id, message) in stashes.iter().chain(&unlisted) {
                        self.call("update-ref --create-reflog -m").args([message, STASH, id]).output()?;
                    }
                }
                _ => {}
            }
        }
        self.call("pack-refs --all").output().map(drop)
    }

    pub(crate) fn call(&self, words: &str) -> Call {
        let call = self.git.call(self.folder.path(), "--git-dir=.").args(words.split_whitespace());
        // The run may have written to the user's own settings.
        call.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    }

    fn with_folders(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(path)
    }

    fn append(&self, name: impl AsRef<Path>, text: &[u8]) -> io::Result<()> {
        File::options().append(true).create(true).open(self.with_folders(name)?)?.write_all(text)
    }
}
