//! Each workload bare, under the floor, under the floor with a lookup, and under agent-trace, in turns.

use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use fixture::Fixture;

use crate::workloads::{DOWNLOAD, MADE, REAL, Workload};
use crate::{heading, median, row, sh, timed, workshop};

const SUPERVISORS: [&[&str]; 4] = [&[], &["floor"], &["lookup"], &["agent-trace", "--fail-on", "refusal", "--"]];

/// `only` is a suite's name, or part of a workload's.
pub fn run(only: &str) -> anyhow::Result<()> {
    heading(&["Work", "Bare", "Floor", "Lookup", "agent-trace", "Over bare", "Over the floor", "Goal"])?;
    for suite in [MADE, REAL] {
        let chosen: Vec<_> = suite.workloads.iter().filter(|it| suite.name == only || it.name.contains(only)).collect();
        if chosen.is_empty() {
            continue;
        }
        let fixture = workshop()?;
        fixture.compile_with("floor", include_str!("floor.c"), &["-O2"]);
        fixture.compile_with("lookup", include_str!("floor.c"), &["-O2", "-DLOOKUP"]);
        if suite.name == REAL.name {
            copy_packages(&fixture)?;
        }
        sh(&fixture, suite.setup)?;
        chosen.into_iter().try_for_each(|workload| measure(&fixture, workload))?;
    }
    Ok(())
}

/// Downloads them first, unless an earlier run has.
fn copy_packages(fixture: &Fixture) -> anyhow::Result<()> {
    let packages = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    if !packages.exists() {
        let partial = tempfile::Builder::new().prefix("packages").tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let status = Command::new("sh").args(["-ec", DOWNLOAD]).current_dir(&partial).status()?;
        ensure!(status.success(), "the packages could not be downloaded");
        std::fs::rename(partial.keep(), &packages)?;
    }
    let mut copy = Command::new("sh");
    copy.args(["-ec", r#"cp -r "$0" "$1"; chown -R --reference="$1" "$1""#]).arg(packages).arg(fixture.home());
    timed(copy).map(drop)
}

fn measure(fixture: &Fixture, workload: &Workload) -> anyhow::Result<()> {
    let mut times: [Vec<_>; SUPERVISORS.len()] = Default::default();
    for turn in 0..workload.turns {
        // The order rotates, so that none always follows the same other.
        for index in (0..SUPERVISORS.len()).map(|place| (place + turn) % SUPERVISORS.len()) {
            sh(fixture, workload.prepare)?;
            let argv = [SUPERVISORS[index], &["sh", "-ec", workload.script]].concat();
            let mut command = fixture.command(argv[0]);
            command.args(&argv[1..]);
            times[index].push(timed(command)?);
        }
    }
    let [bare, floor, lookup, ours] = times.map(median);
    let times = [bare, floor, lookup, ours].map(|time| format!("{time:.*} ms", usize::from(time < 20.0)));
    let missed = if ours / floor > workload.goal { ", missed" } else { "" };
    let ratios = [format!("{:.2}", ours / bare), format!("{:.2}", ours / floor), format!("{}{missed}", workload.goal)];
    let cells = times.iter().chain(&ratios).map(String::as_str);
    row(&std::iter::once(workload.name).chain(cells).collect::<Vec<_>>())
}
