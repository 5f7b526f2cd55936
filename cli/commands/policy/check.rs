//! `policy check`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use policy::{Anchors, Author};
use record::text::{count, printable, size};

use crate::settings::{self, PROJECT_POLICY, PolicyArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Check this file alone. One named agent-trace.toml is read as a project's
    file: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    if let Some(file) = &args.file {
        return check_alone(file, out);
    }
    let settings = super::load(&args.policy)?;
    for (path, rules) in &settings.policy_files {
        let state = rules.map_or_else(|| "not there".to_owned(), |rules| count(rules as u64, "rule"));
        writeln!(out, "{}: {state}", printable(path))?;
    }
    writeln!(out, "project     {}", settings.project.as_ref().map_or_else(|| "none".to_owned(), printable))?;
    for project in &settings.other_projects {
        writeln!(out, "project     {}", printable(project))?;
    }
    writeln!(out, "profile     {}", settings.profile)?;
    writeln!(out, "secrets     {}", if settings.policy.masks_secrets() { "mask" } else { "ask" })?;
    writeln!(out, "databases   {}", if settings.policy.reads_databases() { "on" } else { "off" })?;
    // Its arguments may hold a token.
    let notifier = settings.notify.command.iter().flatten().next();
    writeln!(out, "notifier    {}", notifier.map_or_else(|| "none".to_owned(), printable))?;
    let thresholds = settings.policy.thresholds();
    let (files, bytes, burst) = (count(thresholds.files, "file"), size(thresholds.bytes), thresholds.burst_seconds);
    writeln!(out, "asks over   {files} or {bytes} that git cannot restore, summed over a burst of {burst} s")?;
    if let Some(folder) = thresholds.folder {
        let (entries, bytes, age) = (folder.entries, size(folder.bytes), folder.age_seconds);
        writeln!(out, "            a folder of {entries} entries, {bytes} or an age of {age} s")?;
    }
    let store = settings.store_limits;
    let (most, age, free) =
        (size(store.max_bytes), count(store.max_age_days.into(), "day"), size(store.min_free_bytes));
    writeln!(out, "store       up to {most} and {age}, leaving {free} free")?;
    Ok(())
}

fn check_alone(file: &Path, out: &mut impl Write) -> anyhow::Result<()> {
    let path = std::path::absolute(file).context("FILE")?;
    let author = if path.ends_with(PROJECT_POLICY) { Author::Project } else { Author::User };
    let base = settings::real_path(path.parent().unwrap_or(&path));
    let config = settings::read_policy(file, author, Anchors { base: &base, home: &settings::home()? })?;
    let config = config.with_context(|| format!("{}: no such file", printable(file)))?;
    config.rules.iter().filter_map(policy::Rule::warning).for_each(crate::say);
    Ok(writeln!(out, "{}: {}", printable(file), count(config.rules.len() as u64, "rule"))?)
}
