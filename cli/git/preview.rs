//! What a held command would cost. Only the local repository is consulted: no remote is contacted.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use policy::{GitCall, Risk};
use record::text::{count, printable};

use super::index::{Index, Stamp};
use super::{Git, Repository, items};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MOST_LISTED: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preview {
    /// Safe to print.
    pub lines: Vec<String>,
    /// A command that lists pending migrations. It runs the project's code, so only the user starts it.
    pub on_request: Option<Vec<OsString>>,
}

pub fn preview(git: Option<&Git>, argv: &[OsString], cwd: &Path) -> Preview {
    let risk = Risk::of(argv);
    if matches!(risk, Some(Risk::Migration | Risk::DatabaseReset)) {
        let on_request = policy::pending_migrations_command(argv).filter(|_| risk == Some(Risk::Migration));
        return Preview { lines: Vec::new(), on_request };
    }
    let (Some(risk), Some(git), Some(call)) = (risk, git, GitCall::parse(argv)) else { return Preview::default() };
    let folder = call.global.values("-C").fold(cwd.to_owned(), |folder, step| folder.join(step));
    let inspector = Inspector { git: git.within(TIME_LIMIT), folder, call };
    let lines = match risk {
        _ if inspector.call.global.has("--git-dir --work-tree") => Err(io::Error::other("it names its own repository")),
        Risk::ForcePush | Risk::ForceWithLease => inspector.push(),
        Risk::Clean => inspector.clean(),
        _ => inspector.discard(risk),
    };
    let lines = lines.unwrap_or_else(|error| vec![format!("No preview: {}", printable(error.to_string()))]);
    Preview { lines, on_request: None }
}

struct Inspector {
    git: Git,
    folder: PathBuf,
    call: GitCall,
}

impl Inspector {
    fn lines<T: AsRef<OsStr>>(&self, words: &str, more: impl IntoIterator<Item = T>) -> io::Result<Vec<String>> {
        let output = self.git.call(&self.folder, words).args(more).output()?;
        Ok(String::from_utf8_lossy(&output).lines().map(str::to_owned).collect())
    }

    /// The commit that `name` stands for. Whatever the agent typed reaches git only here, where it cannot be an option.
    fn commit(&self, name: &str) -> Option<String> {
        self.lines("rev-parse -q --verify --end-of-options", [format!("{name}^{{commit}}")]).ok()?.pop()
    }

    fn commits(&self, range: String) -> io::Result<Vec<String>> {
        self.lines("log --no-decorate --no-notes --format=%h%x20%s", [&range, "--"])
    }

    fn push(&self) -> io::Result<Vec<String>> {
        let arguments = &self.call.arguments;
        let mut operands = arguments.operands.iter().map(|word| word.to_string_lossy().into_owned());
        let branch = self.lines("symbolic-ref -q --short", ["HEAD"])?.pop().unwrap_or_else(|| "HEAD".into());
        let default_remote =
            || self.lines("for-each-ref --format=%(push:remotename)", [format!("refs/heads/{branch}")]).ok()?.pop();
        let remote =
            operands.next().or_else(default_remote).filter(|name| !name.is_empty()).unwrap_or_else(|| "origin".into());
        let mut refspecs: Vec<String> = operands.collect();
        if arguments.has("--mirror --all --branches") {
            refspecs = self.lines("for-each-ref --format=%(refname:lstrip=3)", [format!("refs/remotes/{remote}")])?;
            refspecs.retain(|name| name != "HEAD");
        } else if refspecs.is_empty() {
            refspecs.push(branch.clone());
        }

        let mut lines = Vec::new();
        for refspec in refspecs.iter().map(|refspec| refspec.trim_start_matches('+')) {
            let (source, target) = refspec.split_once(':').unwrap_or((refspec, refspec));
            let target =
                if matches!(target, "HEAD" | "@") { &branch } else { target.trim_start_matches("refs/heads/") };
            let name = printable(format!("{remote}/{target}"));
            let Some(theirs) = self.commit(&format!("refs/remotes/{remote}/{target}")) else {
                lines.push(format!("No copy of {name} is here, so what it would drop is not known"));
                continue;
            };
            let range = match self.commit(source) {
                Some(ours) => format!("{ours}..{theirs}"),
                None if source.is_empty() || arguments.has("--mirror") => theirs,
                None => continue,
            };
            let dropped = self.commits(range)?;
            let headline = format!("Drops {} from {name}, as last fetched", count(dropped.len() as u64, "commit"));
            lines.extend(listing(headline, dropped));
        }
        Ok(lines)
    }

    fn clean(&self) -> io::Result<Vec<String>> {
        let arguments = &self.call.arguments;
        let is_switch = |name: &&String| ["-d", "-x", "-X", "-f", "--force"].contains(&name.as_str());
        let mut words: Vec<OsString> =
            arguments.options.iter().map(|(name, _)| name).filter(is_switch).map(Into::into).collect();
        words.extend(arguments.values("-e --exclude").flat_map(|pattern| ["-e".into(), pattern.to_owned()]));
        words.extend(["--".into()].into_iter().chain(arguments.operands.iter().cloned()));
        let output = self.lines("-c core.quotePath=false clean --dry-run", words)?;
        let doomed: Vec<&str> = output.iter().filter_map(|line| line.strip_prefix("Would remove ")).collect();
        Ok(listing(format!("Deletes {} that git does not track", count(doomed.len() as u64, "path")), doomed))
    }

    fn discard(&self, risk: Risk) -> io::Result<Vec<String>> {
        let arguments = &self.call.arguments;
        let first =
            arguments.operands.first().filter(|_| self.call.command != "restore" && arguments.before_dashes != Some(0));
        let revision = first.and_then(|word| self.commit(&word.to_string_lossy()));
        let mut pathspecs = arguments.operands.get(usize::from(revision.is_some())..).unwrap_or_default().to_vec();
        let is_whole_tree = risk == Risk::HardReset || self.call.command == "switch" || pathspecs.is_empty();
        let mut folder = self.folder.canonicalize()?;
        if is_whole_tree {
            pathspecs.clear();
            folder = Repository::around(&folder).map_or(folder, |repository| repository.top);
        }

        let mut index = Index::read(&self.git, &folder, &pathspecs, None)?;
        index.hash_doubtful(&self.git, &folder)?;
        let mut changed = BTreeSet::new();
        for (path, entry) in index.entries.into_iter().filter(|(_, entry)| !entry.is_submodule) {
            if folder.join(&path).symlink_metadata().is_ok_and(|file| entry.holds(Stamp::of(&file)) != Some(true)) {
                changed.insert(path);
            }
        }
        // Restoring paths from the index leaves what is staged.
        if is_whole_tree || revision.is_some() || arguments.has("-S --staged") {
            let call = self.git.call(&folder, "diff-index --cached --name-only --relative --no-ext-diff -z HEAD --");
            changed.extend(items(&call.args(&pathspecs).output()?).map(|path| OsStr::from_bytes(path).to_owned()));
        }
        let mut lines =
            listing(format!("Discards uncommitted changes to {}", count(changed.len() as u64, "file")), changed);
        if let Some(revision) = revision.filter(|_| risk == Risk::HardReset) {
            let dropped = self.commits(format!("{revision}..HEAD"))?;
            if !dropped.is_empty() {
                lines.extend(listing(
                    format!("Takes {} off the branch", count(dropped.len() as u64, "commit")),
                    dropped,
                ));
            }
        }
        Ok(lines)
    }
}

fn listing<T: AsRef<OsStr>>(headline: String, items: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut items = items.into_iter();
    let mut lines = vec![headline];
    lines.extend(items.by_ref().take(MOST_LISTED).map(|item| format!("  {}", printable(item))));
    let more = items.count();
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines
}
