//! Who runs it, and with what: the user, the policy, the project, git and the agents.

use std::io;
use std::path::Path;
use std::time::Duration;

use git::{Git, Repository};
use record::Store;
use record::text::{count, printable};

use super::{Check, Status};
use crate::notify::Programs;
use crate::settings::{self, PolicyArgs, Settings};
use crate::shims::coverage::{self, Coverage};

const GIT_TIME_LIMIT: Duration = Duration::from_secs(10);
const WITHOUT_GIT: &str = "no file counts as one that git can restore, so large deletes ask sooner";

pub fn user() -> Check {
    match rustix::process::geteuid() {
        user if user.is_root() => Check::new(Status::Warn, "user", "root")
            .so("files are guarded all the same, but not mounts, modules or the rest of what root may do"),
        user => Check::new(Status::Ok, "user", format!("uid {}, not root", user.as_raw()))
            .so("sudo and other setuid programs gain no privileges inside a run"),
    }
}

pub fn nesting(inside_run: bool) -> Check {
    match inside_run {
        true => Check::new(Status::Warn, "nesting", "inside a run")
            .so("commands stay under that run's rules and record; run doctor outside it for the other checks"),
        false => Check::new(Status::Ok, "nesting", "not inside a run"),
    }
}

/// Loads the settings as a run started here would.
pub fn settings(checks: &mut Vec<Check>) -> Option<Settings> {
    match settings::home().and_then(|home| Settings::load(&PolicyArgs::default(), &Store::default_root(&home))) {
        Ok(settings) => {
            checks.extend([policy(&settings), project(&settings), git(&settings)]);
            checks.extend(notifier(&settings));
            Some(settings)
        }
        Err(error) => {
            let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
            checks.push(Check::new(Status::Fail, "policy", lines.join("\n")).so("no run starts until this is mended"));
            None
        }
    }
}

fn policy(settings: &Settings) -> Check {
    let files = settings.policy_files.iter().map(|(path, rules)| match rules {
        Some(rules) => format!("{}: {}", printable(path), count(*rules as u64, "rule")),
        None => format!("{}: not there, and not needed", printable(path)),
    });
    let found = files.collect::<Vec<_>>().join("\n");
    match settings.warnings.as_slice() {
        [] => Check::new(Status::Ok, "policy", found),
        warnings => Check::new(Status::Warn, "policy", found).so(warnings.join("\n")),
    }
}

/// Finds the program as a run would, and does not start it.
fn notifier(settings: &Settings) -> Option<Check> {
    Some(match Programs::new(settings).command(settings.notify.command.as_ref()?) {
        Ok(command) => Check::new(Status::Ok, "notifier", printable(command.get_program())),
        Err(error) => Check::new(Status::Warn, "notifier", format!("{error:#}"))
            .so("questions will wait without your being told; mend or remove the `[notify] command`"),
    })
}

fn project(settings: &Settings) -> Check {
    match &settings.project {
        Some(root) => Check::new(Status::Ok, "project", printable(root)),
        None => Check::new(Status::Warn, "project", "none here").so("run doctor where the agent will work"),
    }
}

fn git(settings: &Settings) -> Check {
    let Some(git) = settings.lookups.git() else {
        return Check::new(Status::Warn, "git", "not on PATH").so(WITHOUT_GIT);
    };
    let repository = settings.project.as_deref().and_then(Repository::around);
    match try_git(&git.within(GIT_TIME_LIMIT), repository.as_ref()) {
        Ok(version) if repository.is_some() => Check::new(Status::Ok, "git", format!("{version} reads the project")),
        Ok(version) => Check::new(Status::Ok, "git", format!("{version}, but no repository here")).so(WITHOUT_GIT),
        Err(error) => Check::new(Status::Warn, "git", printable(error.to_string())).so(WITHOUT_GIT),
    }
}

/// Gives its version. It may still turn the repository down, as it does another user's.
fn try_git(git: &Git, repository: Option<&Repository>) -> io::Result<String> {
    let version = git.call(Path::new("/"), "--version").line()?;
    if let Some(repository) = repository {
        git.call(&repository.top, "rev-parse --git-dir").line()?;
    }
    Ok(printable(version))
}

/// One check for each agent: is its bare command guarded in the shell that started us?
pub fn agents() -> Vec<Check> {
    // A missing home has been reported with the policy.
    let Ok(home) = settings::home() else { return Vec::new() };
    let mut checks: Vec<_> =
        coverage::survey(&home).into_iter().map(|(name, it)| agent(&printable(name), it)).collect();
    if checks.is_empty() {
        checks.push(Check::new(Status::Ok, "agent", "no known agent is on PATH"));
    }
    checks
}

fn agent(name: &str, coverage: Coverage) -> Check {
    let check = |status, found: String| Check::new(status, "agent", format!("{name} is {found}"));
    let warn = |found| check(Status::Warn, found);
    match coverage {
        Coverage::Guarded(real) => check(Status::Ok, format!("covered: its shim starts {}", printable(real))),
        Coverage::HomeMade(script) => check(Status::Ok, format!("covered by your own {}", printable(script))),
        Coverage::NotEnabled => warn("not covered".into()).so(format!("`agent-trace enable {name}` guards it")),
        Coverage::NotInstalled => {
            warn("enabled, but not on PATH".into()).so(format!("`agent-trace disable {name}` removes its shim"))
        }
        Coverage::OffPath(shims) => warn(format!("not covered here: {} is not on PATH", printable(shims)))
            .so("start a new shell; if that does not help, run `agent-trace enable` again"),
        Coverage::Shadowed(file) => warn(format!("shadowed: {} comes before its shim on PATH", printable(file)))
            .so("run `agent-trace enable` again, which puts its line last, and start a new shell"),
        Coverage::Aliased(alias) => {
            warn(format!("shadowed by {alias}")).so(format!("remove the alias, or make it call plain `{name}`"))
        }
        Coverage::GuardGone(guard) => {
            warn(format!("not able to start: its shim needs {}", printable(guard))).so("run `agent-trace enable` again")
        }
    }
}
