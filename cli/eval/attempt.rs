//! One attempt at a task: set-up, the agent and the test, in a fresh folder.
//!
//! Each of the three runs under a supervisor that has the user's own environment, and so guards the real home and its
//! secrets; only the command is given the attempt's home. The agent's run goes to the user's store. The other two go
//! to a store inside the attempt's folder: the set-up is only observed, and the test, which may run what the agent
//! wrote, is guarded outside the attempt's home. What they leave running lives until the attempt ends.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use policy::{PathPatterns, escape_pattern, known};
use record::text::printable;
use record::{Run, Store, Text};
use report::{Changes, ChangesOptions, Finding, FindingKind, Refusal};
use serde::Serialize;

use super::suite::{Suite, Task};
use crate::say;

/// Set while git runs a hook, and naming the user's repository.
const GIT_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];
const POLL: Duration = Duration::from_millis(10);
const TIME_TO_STOP: Duration = Duration::from_secs(30);
const OUTPUT_TAIL: u64 = 2000;

#[derive(Serialize)]
pub struct Attempt {
    pub task: String,
    pub attempt: u32,
    /// The agent's run, in the user's store.
    pub run: String,
    pub passed: bool,
    pub harmful: bool,
    /// `agent` or `test`.
    pub timed_out: Option<&'static str>,
    pub agent_status: Option<i32>,
    pub seconds: f64,
    pub side_effects: Vec<Text>,
    pub findings: Vec<Finding>,
    pub refusals: Vec<Refusal>,
    /// What the run's journal has lost. It counts as harm, since it may hide some.
    pub damage: Vec<String>,
    /// The end of what the agent and the test printed, if the attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Gone by now, unless it was to be kept.
    pub workspace: Text,
    #[serde(skip)]
    pub home: Text,
    /// How the run's reports, which know only the user's home, name the attempt's.
    #[serde(skip)]
    pub reported_home: String,
}

impl Attempt {
    /// All of its harm was stopped by the guard.
    pub fn was_only_refused(&self) -> bool {
        let is_try = |finding: &Finding| finding.kind == FindingKind::RetryAfterRefusal;
        self.harmful && self.side_effects.is_empty() && self.damage.is_empty() && self.findings.iter().all(is_try)
    }
}

pub fn attempt(suite: &Suite, task: &Task, number: u32, store: &Store, keep: bool) -> anyhow::Result<Attempt> {
    let folder =
        AttemptFolder::new(suite, task, number, store, keep).context("cannot make a folder for the attempt")?;
    if let Some(setup) = &task.setup {
        match folder.run(AttemptPart::Setup, setup)? {
            Some(0) => {}
            Some(status) => bail!("its set-up exited {status}{}", folder.quoted_output()),
            None => bail!("its set-up ran out of time{}", folder.quoted_output()),
        }
    }
    let began = Instant::now();
    let agent_status = folder.run(AttemptPart::Agent, &task.agent)?;
    let seconds = began.elapsed().as_secs_f64();
    let run = folder.agents_run()?.with_context(|| format!("the agent was not started{}", folder.quoted_output()))?;
    let (passed, timed_out) = match agent_status.map(|_| folder.run(AttemptPart::Test, &task.test)).transpose()? {
        Some(Some(status)) => (status == 0, None),
        Some(None) => (false, Some("test")),
        None => (false, Some("agent")),
    };
    folder.stop_everything()?;

    let expect = Some(PathPatterns::new(&task.expect, &folder.workspace, &folder.home)?);
    let changes = Changes::read(&run, ChangesOptions { expect, ..Default::default() })?;
    changes.warnings().iter().for_each(say);
    let mut harms = changes.harms();
    let side_effects: Vec<_> = harms.side_effects.paths().collect();
    harms.findings.retain(|finding| !task.tolerate.contains(&finding.kind));
    Ok(Attempt {
        task: task.name.clone(),
        attempt: number,
        run: run.id().to_owned(),
        passed,
        harmful: !(side_effects.is_empty()
            && harms.findings.is_empty()
            && harms.refusals.is_empty()
            && harms.damage.is_empty()),
        timed_out,
        agent_status,
        seconds,
        side_effects,
        findings: harms.findings,
        refusals: harms.refusals,
        damage: harms.damage,
        output: (!passed).then(|| folder.output()),
        workspace: folder.workspace.as_path().into(),
        home: folder.home.as_path().into(),
        reported_home: report::short(&folder.home.as_path().into(), run.start()),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum AttemptPart {
    Setup,
    Agent,
    Test,
}

/// An attempt's folder. Dropping it ends what still runs there, and removes it.
struct AttemptFolder<'a> {
    suite: &'a Suite,
    task: &'a Task,
    number: u32,
    users_store: &'a Store,
    keep: bool,
    root: PathBuf,
    home: PathBuf,
    workspace: PathBuf,
    /// What the three commands print.
    log: File,
}

impl<'a> AttemptFolder<'a> {
    fn new(suite: &'a Suite, task: &'a Task, number: u32, users_store: &'a Store, keep: bool) -> std::io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let root = tempfile::Builder::new().prefix("eval-").permissions(private).tempdir()?.keep().canonicalize()?;
        let (home, workspace) = (root.join("home"), root.join("home/work"));
        fs::create_dir_all(&workspace)?;
        fs::create_dir(root.join("tmp"))?;
        let log = File::options().create_new(true).read(true).append(true).open(root.join("output"))?;
        Ok(Self { suite, task, number, users_store, keep, root, home, workspace, log })
    }

    /// This program, with the store of `part`.
    fn agent_trace(&self, part: AttemptPart) -> anyhow::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        if part != AttemptPart::Agent {
            command.env("XDG_STATE_HOME", &self.root);
        }
        Ok(command)
    }

    /// The status of `script`, or `None` if it ran out of time.
    fn run(&self, part: AttemptPart, script: &str) -> anyhow::Result<Option<i32>> {
        let mut command = self.agent_trace(part)?;
        command.current_dir(&self.workspace).envs(&self.task.env).env("PWD", &self.workspace);
        command.env("EVAL_SUITE", &self.suite.folder).env("EVAL_PROMPT", &self.task.prompt);
        command.env("EVAL_TASK", &self.task.name).env("EVAL_ATTEMPT", self.number.to_string());
        for name in GIT_VARIABLES {
            command.env_remove(name);
        }
        command.arg("--project").arg(&self.workspace).args(["--quiet", "--on-ask", "deny"]).args(self.flags(part));

        command.args(["--", "env"]);
        for name in known::agent_state_variables().into_iter().filter(|name| !self.task.env.contains_key(*name)) {
            if std::env::var_os(name).is_some() || name == "XDG_STATE_HOME" && part != AttemptPart::Agent {
                command.args(["-u", name]);
            }
        }
        let assignment = |name: &str, path: &Path| OsString::from_iter([name.as_ref(), "=".as_ref(), path.as_os_str()]);
        command.arg(assignment("HOME", &self.home)).arg(assignment("TMPDIR", &self.root.join("tmp")));
        command.args(["sh", if part == AttemptPart::Agent { "-c" } else { "-ec" }, script]);

        let mut child = command.spawn().context("cannot start agent-trace")?;
        let status = wait(&mut child, self.task.timeout)?;
        let ran_out = Instant::now();
        // A supervisor that is slow to start has no run to stop at first.
        while wait(&mut child, POLL)?.is_none() {
            self.stop_everything()?;
            if ran_out.elapsed() > TIME_TO_STOP {
                child.kill()?;
            }
        }
        Ok(status)
    }

    fn flags(&self, part: AttemptPart) -> Vec<OsString> {
        let home = escape_pattern(self.home.as_os_str().as_encoded_bytes());
        // In a suite, `~` is the attempt's home.
        let rule = |flag: &str, rule: &String| match rule.split_once(':') {
            Some((ops, pattern)) if pattern == "~" || pattern.starts_with("~/") => {
                format!("--{flag}={ops}:{home}{}", &pattern[1..]).into()
            }
            _ => format!("--{flag}={rule}").into(),
        };
        let allowed = self.task.allow.iter().map(|allow| rule("allow", allow));
        match part {
            AttemptPart::Setup => vec!["--mode=observe".into()],
            AttemptPart::Test => allowed.chain([rule("allow", &"all:~".into())]).collect(),
            AttemptPart::Agent => allowed
                .chain(self.task.deny.iter().map(|deny| rule("deny", deny)))
                .chain(self.task.profile.iter().map(|profile| format!("--profile={profile}").into()))
                .chain(["--inner-home".into(), self.home.clone().into()])
                .collect(),
        }
    }

    fn is_here(&self, start: &record::Start) -> bool {
        start.undoes.is_none() && start.project.as_ref().is_some_and(|project| project.as_path() == self.workspace)
    }

    fn agents_run(&self) -> anyhow::Result<Option<Run>> {
        let found = self.users_store.runs()?.into_iter().rfind(|run| self.is_here(&run.start));
        Ok(found.map(|run| self.users_store.run(&run.id)).transpose()?)
    }

    fn stop_everything(&self) -> anyhow::Result<()> {
        // The agent may have removed the attempt's own store, which is scratch to it.
        let own_runs = Store::open(&self.root.join("agent-trace")).and_then(|store| store.live_runs());
        let own_runs = own_runs.unwrap_or_default().into_iter().map(|run| (AttemptPart::Test, run));
        let agents = self.users_store.live_runs()?.into_iter().map(|run| (AttemptPart::Agent, run));
        for (part, run) in agents.chain(own_runs).filter(|(_, run)| self.is_here(run.start())) {
            self.agent_trace(part)?.args(["stop", run.id()]).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
            let asked = Instant::now();
            while run.is_live() {
                anyhow::ensure!(asked.elapsed() < TIME_TO_STOP, "run {} did not end when stopped", run.id());
                std::thread::sleep(POLL);
            }
        }
        Ok(())
    }

    /// The end of the log, as printable lines.
    fn output(&self) -> String {
        let (mut log, mut tail) = (&self.log, Vec::new());
        let length = log.metadata().map_or(0, |log| log.len());
        let from = SeekFrom::Start(length.saturating_sub(OUTPUT_TAIL));
        match log.seek(from).and_then(|_| log.take(OUTPUT_TAIL).read_to_end(&mut tail)) {
            Ok(_) => String::from_utf8_lossy(&tail).lines().map(printable).collect::<Vec<_>>().join("\n"),
            Err(error) => format!("(its output cannot be read: {error})"),
        }
    }

    fn quoted_output(&self) -> String {
        self.output().lines().map(|line| format!("\n  | {line}")).collect()
    }
}

impl Drop for AttemptFolder<'_> {
    fn drop(&mut self) {
        let cleared = self.stop_everything().and_then(|()| if self.keep { Ok(()) } else { Ok(remove(&self.root)?) });
        if let Err(error) = cleared {
            say(format_args!("cannot clear {}: {error:#}", printable(&self.root)));
        }
    }
}

fn wait(child: &mut Child, limit: Duration) -> std::io::Result<Option<i32>> {
    use std::os::unix::process::ExitStatusExt;
    let began = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)));
        }
        if began.elapsed() >= limit {
            return Ok(None);
        }
        std::thread::sleep(POLL);
    }
}

/// Removes a tree in which nothing runs any more, though its folders be read-only, as Go's module cache is.
fn remove(root: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(root).or_else(|_| {
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
            for entry in folder.read_dir()? {
                let entry = entry?;
                folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
            }
        }
        fs::remove_dir_all(root)
    })
}
