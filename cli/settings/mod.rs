//! Builds a run's policy from its flags, the policy files and the machine.

mod files;
mod machine;
mod project;
mod sessions;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use files::{read_policy, read_small_file, rule_table, save_masking, save_project, save_rule, user_policy_path};
use guard::Lookups;
use machine::Machine;
pub use machine::real_path;
pub use policy::PROJECT_POLICY;
use policy::{
    Anchors, Author, Config, Host, Layout, NotifySettings, PathPatterns, Policy, Profile, ProjectFolders, Rule,
    Secrets, Verdict,
};
use project::Project;
use record::Limits;
use record::text::printable;
pub use sessions::SessionProjects;

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct PolicyArgs {
    /// Allow OP on PATTERN, as in read:.env or 'write,delete:~/notes'
    ///
    /// OP is read, create, write, delete, rename, link, chmod, chown, exec, listen, connect, query, signal, a comma
    /// list, or all. PATTERN reads as in .gitignore, from the project's root; `~/` and absolute paths work too. For exec
    /// it is a command line, as in 'exec:git push*'. This option and the next three may be repeated.
    #[arg(long, value_name = "OP:PATTERN", help_heading = "Policy")]
    pub allow: Vec<String>,
    /// Ask before OP on PATTERN
    #[arg(long, value_name = "OP:PATTERN", help_heading = "Policy")]
    pub ask: Vec<String>,
    /// Refuse OP on PATTERN
    #[arg(long, value_name = "OP:PATTERN", help_heading = "Policy")]
    pub deny: Vec<String>,
    /// The task's scope: changing or deleting other project files asks
    #[arg(long, value_name = "PATTERN", help_heading = "Policy")]
    pub only: Vec<String>,
    /// `careful` also asks about old or large folders, commands that discard work, and listening on all interfaces
    #[arg(long, help_heading = "Policy", value_parser = PossibleValuesParser::new(["default", "careful"])
        .map(|name| if name == "careful" { Profile::Careful } else { Profile::Default }))]
    pub profile: Option<Profile>,
    /// `mask` shows viewers the project's env files without their values, and lets its own programs read them unasked
    #[arg(long, help_heading = "Policy", value_parser = PossibleValuesParser::new(["ask", "mask"])
        .map(|name| if name == "mask" { Secrets::Mask } else { Secrets::Ask }))]
    pub secrets: Option<Secrets>,
    /// `off` lets statements reach PostgreSQL, MySQL and Redis servers unread
    #[arg(long, help_heading = "Policy", value_parser = ["on", "off"])]
    pub databases: Option<String>,
    /// One more policy file, which outranks yours and the project's
    #[arg(long, value_name = "FILE", help_heading = "Policy")]
    pub policy: Option<PathBuf>,
    /// The project's root [default: git's top level, else the working directory]
    ///
    /// Repeat it to work in several repositories. Patterns start from the first.
    #[arg(long, value_name = "DIR", help_heading = "Policy")]
    pub project: Vec<PathBuf>,
    /// For `eval`: the home that the command is given, to be guarded as well as the user's
    #[arg(long, value_name = "DIR", hide = true)]
    pub inner_home: Option<PathBuf>,
}

pub struct Settings {
    pub policy: Policy,
    pub lookups: Arc<Lookups>,
    pub home: PathBuf,
    pub cwd: PathBuf,
    pub project: Option<PathBuf>,
    /// Those that further `--project` flags name.
    pub other_projects: Vec<PathBuf>,
    pub profile: String,
    pub only: Vec<String>,
    pub store_limits: Limits,
    pub notify: NotifySettings,
    /// Device and inode of the keys and credentials at home.
    pub secret_files: Vec<(u64, u64)>,
    pub warnings: Vec<String>,
    /// Each policy path by rank, and how many rules it has if it exists.
    pub policy_files: Vec<(PathBuf, Option<usize>)>,
    layout: Layout,
}

impl Settings {
    /// Runs no process and walks no tree: it is on the launch path.
    pub fn load(args: &PolicyArgs, store_root: &Path) -> anyhow::Result<Self> {
        let machine = Machine::default();
        let home = home()?;
        let cwd = std::env::current_dir().context("cannot tell the working directory; has it been deleted?")?;
        let projects = Project::all(&args.project, &cwd, &home)?;
        let roots: Vec<PathBuf> = projects.iter().map(|project| project.root.clone()).collect();
        let folders: Vec<_> = projects.iter().map(|project| project.folders(&home)).collect();
        let root = roots.first().cloned();
        let anchors = Anchors { base: root.as_ref().unwrap_or(&cwd), home: &home };

        let mut flags = Config::from_flags(args.profile, args.rules(anchors)?).with_secrets(args.secrets);
        flags.skips_databases = args.databases.as_deref() == Some("off");
        let only = PathPatterns::new(&args.only, anchors.base, &home).context("--only")?;
        let mut guard_files: Vec<PathBuf> = args.policy.iter().map(|file| cwd.join(file)).collect();
        guard_files.push(user_policy_path(&home));
        let project_policies: Vec<PathBuf> = roots.iter().map(|root| root.join(PROJECT_POLICY)).collect();
        let sources = guard_files.iter().map(|path| (path, Author::User));
        let (mut files, mut policy_files) = (Vec::new(), Vec::<(PathBuf, _)>::new());
        for (path, author) in sources.chain(project_policies.iter().map(|path| (path, Author::Project))) {
            if policy_files.iter().any(|(earlier, _)| machine.resolve(earlier) == machine.resolve(path)) {
                continue;
            }
            let base = path.parent().filter(|_| author == Author::Project).unwrap_or(anchors.base);
            let mut config = files::read_policy(path, author, Anchors { base, ..anchors })?;
            let others: Vec<PathBuf> = roots.iter().filter(|other| !base.starts_with(other)).cloned().collect();
            config.iter_mut().for_each(|config| config.keep_out_of(&others));
            let is_named_by_flag = args.policy.is_some() && policy_files.is_empty();
            ensure!(config.is_some() || !is_named_by_flag, "--policy {}: no such file", printable(path));
            policy_files.push((path.clone(), config.as_ref().map(|config| config.rules.len())));
            files.extend(config);
        }

        let store_limits = limits(&files);
        let notify = NotifySettings {
            command: files.iter().find_map(|file| file.notify.command.clone()),
            desktop: files.iter().find_map(|file| file.notify.desktop),
        };
        guard_files.push(std::env::current_exe().context("cannot find agent-trace's own executable")?);
        let layout = Layout {
            home: home.clone(),
            inner_home: args.inner_home.as_deref().map(real_path),
            project_roots: folders.iter().flat_map(|it| it.roots.clone()).collect(),
            git_folders: folders.into_iter().flat_map(|it| it.git_folders).collect(),
            store: cwd.join(store_root),
            guard_files,
            project_policies,
        };
        let saved: Vec<_> =
            files.iter().flat_map(|file| &file.projects).filter_map(|it| project::saved(it, &home)).collect();
        let policy = Policy::new(&layout, flags, only, files, &machine);
        // One that holds a project of this run would undo the narrowing that `--project` asked for.
        let is_other = |saved: &&ProjectFolders| !saved.git_folders.iter().any(|it| layout.git_folders.contains(it));
        saved.iter().filter(is_other).for_each(|project| policy.add_project(project));
        let repositories: Vec<_> = projects.into_iter().filter_map(|project| project.repository).collect();
        let lookups = Lookups::new(&roots, &repositories, &home);
        let secret_files = policy.secret_files().iter().flat_map(fs::metadata).filter(fs::Metadata::is_file);
        Ok(Self {
            secret_files: secret_files.map(|file| (file.dev(), file.ino())).collect(),
            warnings: warnings(&policy, &lookups, root.as_deref(), &cwd),
            profile: policy.profile().name().to_owned(),
            only: args.only.clone(),
            lookups: Arc::new(lookups),
            project: root,
            other_projects: roots.into_iter().skip(1).collect(),
            policy,
            home,
            cwd,
            store_limits,
            notify,
            policy_files,
            layout,
        })
    }

    pub fn session_projects(&self) -> SessionProjects {
        let rule = self.policy.rules().find(|rule| rule.restricts_first_project()).map(Rule::label);
        let relative_rule = rule.or((!self.only.is_empty()).then_some("--only")).map(str::to_owned);
        SessionProjects { layout: self.layout.clone(), relative_rule }
    }
}

impl PolicyArgs {
    fn rules(&self, anchors: Anchors) -> anyhow::Result<Vec<Rule>> {
        let flags = [(Verdict::Allow, &self.allow), (Verdict::Ask, &self.ask), (Verdict::Deny, &self.deny)];
        let rules =
            flags.iter().flat_map(|(verdict, values)| values.iter().map(|it| Rule::from_flag(*verdict, it, anchors)));
        rules.collect::<Result<_, _>>().map_err(|problem| anyhow!(problem))
    }
}

/// What is valid, but probably not what was meant.
fn warnings(policy: &Policy, lookups: &Lookups, project: Option<&Path>, cwd: &Path) -> Vec<String> {
    const MOST_WARNINGS: usize = 100;
    let mut warnings = Vec::new();
    if project.is_none() {
        warnings.push(format!(
            "{} is not taken for a project, so changing what is already there asks; `--project DIR` names one",
            printable(cwd)
        ));
    }
    for rule in policy.rules() {
        if warnings.len() >= MOST_WARNINGS {
            warnings.push(format!("{}: no more warnings are shown from here on", rule.label()));
            break;
        }
        warnings.extend(rule.warning());
        for program in rule.programs().iter().filter(|program| !lookups.is_installed(program)).take(MOST_WARNINGS) {
            warnings.push(format!(
                "{}: `{}` is not installed, so it matches nothing",
                rule.label(),
                printable(program)
            ));
        }
        // In .gitignore a leading slash means the project's root.
        for root in rule.paths().roots().filter(|root| !root.exists()) {
            let Some((project, relative)) = project.zip(root.strip_prefix("/").ok()) else { continue };
            if project.join(relative).exists() {
                let relative = printable(relative);
                warnings
                    .push(format!("{}: `/{relative}` is an absolute path; did you mean `./{relative}`?", rule.label()));
            }
        }
    }
    warnings
}

/// The home directory, free of symlinks.
pub fn home() -> anyhow::Result<PathBuf> {
    let home = tracer::sys::passwd::home_dir().context("cannot tell the home directory; set HOME")?;
    ensure!(home.is_absolute(), "HOME must be an absolute path, not {}", printable(&home));
    Ok(real_path(&home))
}

/// The project that a run started here would have.
pub fn current_project() -> Option<PathBuf> {
    Project::around(&std::env::current_dir().ok()?, &home().ok()?).map(|project| project.root)
}

/// The store's limits, which only the user's policy sets.
pub fn store_limits() -> anyhow::Result<Limits> {
    let home = home()?;
    let config = files::read_policy(&user_policy_path(&home), Author::User, Anchors { base: &home, home: &home })?;
    Ok(limits(config.as_slice()))
}

fn limits(files: &[Config]) -> Limits {
    files.iter().rev().fold(Limits::default(), |limits, file| Limits {
        max_bytes: file.store.max_bytes.unwrap_or(limits.max_bytes),
        max_age_days: file.store.max_age_days.unwrap_or(limits.max_age_days),
        min_free_bytes: file.store.min_free_bytes.unwrap_or(limits.min_free_bytes),
    })
}

/// Patterns on the command line that are about a stored run, and so start from the run's project.
pub fn run_patterns(patterns: &[String], run: &record::Run) -> anyhow::Result<Option<policy::PathPatterns>> {
    let start = run.start();
    let base = start.base();
    let mut expected = policy::PathPatterns::new(patterns, base.as_path(), start.home.as_path())?;
    expected.follow_links(&real_path);
    Ok((!expected.is_empty()).then_some(expected))
}
