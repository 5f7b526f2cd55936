//! Memory and time as runs, trees and stores grow.

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use anyhow::Context;
use fixture::Fixture;

use crate::{heading, median, row, sh, timed, workshop};

type Part = fn(&Fixture) -> anyhow::Result<()>;

pub fn run(only: &str) -> anyhow::Result<()> {
    heading(&["Load", "Time", "Peak memory"])?;
    let parts: [(&str, Part); 6] = [
        ("ordinary", ordinary),
        ("files", files),
        ("undo", undo),
        ("processes", processes),
        ("question", question),
        ("runs", runs),
    ];
    parts.iter().filter(|(name, _)| name.contains(only)).try_for_each(|(_, part)| part(&workshop()?))
}

/// The command ends by reading the supervisor's high-water mark.
fn supervised(fixture: &Fixture, name: &str, script: &str) -> anyhow::Result<()> {
    let started = Instant::now();
    let status = sh(fixture, &format!("agent-trace --quiet -- sh -ec '{script}; grep VmHWM /proc/$PPID/status'"))?;
    let kilobytes = status.split_whitespace().nth(1).context("no VmHWM")?.parse()?;
    figures(name, started.elapsed().as_secs_f64(), kilobytes)
}

fn figures(name: &str, seconds: f64, kilobytes: f64) -> anyhow::Result<()> {
    row(&[name, &format!("{seconds:.2} s"), &format!("{:.0} MB", kilobytes * 1.024 / 1000.0)])
}

fn ordinary(fixture: &Fixture) -> anyhow::Result<()> {
    sh(fixture, "load fill lib 20000; git -c gc.auto=0 add -A; git -c gc.auto=0 commit -qm more")?;
    let work = "grep -rq strlen lib || true; load overwrite lib 100; rm -r lib/9; load fill build 500; git -c gc.auto=0 commit -qam work";
    supervised(fixture, "search, edit, delete, build and commit among 20,000 files", work)?;
    sh(fixture, "load fill more 180000; git -c gc.auto=0 add -A; git -c gc.auto=0 commit -qm larger; sync")?;
    quick(fixture, "a launch among 200,000 files", &["--", "true"])
}

fn files(fixture: &Fixture) -> anyhow::Result<()> {
    supervised(fixture, "100,000 files written", "load fill tenth 100000")?;
    supervised(fixture, "1,000,000 files written", "load fill whole 1000000")?;
    ["log --json", "timeline", "timeline --html -", "changes", "export --format otlp"]
        .iter()
        .try_for_each(|report| subcommand(fixture, &format!("`{report}` on those 1,000,000 calls"), report))
}

fn subcommand(fixture: &Fixture, name: &str, words: &str) -> anyhow::Result<()> {
    sh(fixture, &format!("/usr/bin/time -f '%e %M' -o $TMPDIR/usage agent-trace {words} > /dev/null"))?;
    let usage = fixture.read(fixture.tmp().join("usage"));
    let (seconds, kilobytes) = usage.trim().split_once(' ').context("no figures from time")?;
    figures(name, seconds.parse()?, kilobytes.parse()?)
}

fn undo(fixture: &Fixture) -> anyhow::Result<()> {
    for (files, count) in [("10,000", 10_000), ("100,000", 100_000)] {
        sh(fixture, &format!("load fill d{count} {count}; agent-trace --allow delete:d{count} -- rm -r d{count}"))?;
        review(fixture, files)?;
        subcommand(fixture, &format!("`undo --apply` of {files} deleted files"), "undo --apply")?;
    }
    Ok(())
}

/// `script` gives it a terminal, and copies the screen to a file.
fn review(fixture: &Fixture, files: &str) -> anyhow::Result<()> {
    let (screen, started) = (fixture.write(fixture.tmp().join("screen"), ""), Instant::now());
    let mut command = fixture.command("script");
    command.args(["-qfec", "stty rows 40 cols 160; agent-trace review"]).arg(&screen).env("TERM", "xterm");
    let mut review = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    fixture::wait_until("review lists the files", || fixture.read(&screen).contains(".txt"));
    let waited = started.elapsed().as_secs_f64();
    review.stdin.as_mut().context("no input")?.write_all(b"q")?;
    review.wait()?;
    row(&[&format!("`review` opening a run of {files} deleted files"), &format!("{waited:.2} s"), ""])
}

fn processes(fixture: &Fixture) -> anyhow::Result<()> {
    supervised(fixture, "10,000 short processes", "load spawn 10000")?;
    supervised(fixture, "100,000 short processes", "load spawn 100000")
}

fn question(fixture: &Fixture) -> anyhow::Result<()> {
    sh(fixture, "load fill data 100000; sync")?;
    let started = Instant::now();
    let run = fixture.spawn_guarded(&["--on-ask", "wait"], "rm -r data");
    let pending = || fixture.agent_trace(&["pending", "--json"]).ok().json().as_array()?.first().cloned();
    let question = fixture::wait_for("the question shows", pending);
    let waited = started.elapsed();
    fixture.agent_trace(&["refuse", question["id"].as_str().context("no id")?]).ok();
    run.wait().fails();
    let counted = format!("{}{}", if question["at_least"] == true { "at least " } else { "" }, question["files"]);
    row(&[
        &format!("from `rm -r` on 100,000 files to its question ({counted} counted)"),
        &format!("{:.2} s", waited.as_secs_f64()),
        "",
    ])
}

fn runs(fixture: &Fixture) -> anyhow::Result<()> {
    for (stored, more) in [("10", 10), ("1,000", 990)] {
        sh(fixture, &format!("for n in $(seq {more}); do agent-trace -- sh -c 'echo $$ > notes.md'; done"))?;
        quick(fixture, &format!("`runs` with {stored} stored runs"), &["runs"])?;
        quick(fixture, &format!("a launch with {stored} stored runs"), &["--", "true"])?;
    }
    Ok(())
}

/// For a command that is over in milliseconds: the median of 11.
fn quick(fixture: &Fixture, name: &str, args: &[&str]) -> anyhow::Result<()> {
    let once = |_| {
        let mut command = fixture.command("agent-trace");
        command.args(args);
        timed(command)
    };
    let time = median((0..11).map(once).collect::<Result<_, _>>()?);
    row(&[name, &format!("{time:.1} ms"), ""])
}
