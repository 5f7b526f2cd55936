//! What agent-trace costs: `cargo bench --bench cost -- [overhead | scale] [NAME]`.
//!
//! Everything runs in a throwaway home directory. This program is also the load that it measures.

mod load;
mod overhead;
mod scale;
mod workloads;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fixture::Fixture;

fn main() -> anyhow::Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if load::play(&words)? {
        return Ok(());
    }
    let words: Vec<&str> = words.iter().map(String::as_str).filter(|word| *word != "--bench").collect();
    let name = words.get(1).copied().unwrap_or_default();
    match words.first().copied() {
        Some("overhead") => overhead::run(name)?,
        Some("scale") => scale::run(name)?,
        None => overhead::run(name).and_then(|()| scale::run(name))?,
        Some(other) => anyhow::bail!("no benchmark is called {other}; there are overhead and scale"),
    }
    Ok(())
}

/// A fixture with this program on its `PATH` as `load`.
fn workshop() -> anyhow::Result<Fixture> {
    let fixture = fixture::fixture!();
    std::fs::copy(std::env::current_exe()?, fixture.root().join("bin/load"))?;
    Ok(fixture)
}

/// Like `Fixture::sh`, without its time limit.
fn sh(fixture: &Fixture, script: &str) -> anyhow::Result<String> {
    let output = fixture.command("sh").args(["-ec", script]).output()?;
    ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn timed(mut command: Command) -> anyhow::Result<Duration> {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let started = Instant::now();
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(started.elapsed())
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

fn row(cells: &[&str]) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "| {} |", cells.join(" | "))?)
}

fn heading(cells: &[&str]) -> anyhow::Result<()> {
    writeln!(std::io::stdout())?;
    row(cells)?;
    row(&vec!["---"; cells.len()])
}
