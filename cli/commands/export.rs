//! `export`: a run in another tool's format.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use report::export;

use super::changes::expected;
use super::output::{as_json, write_to};
use super::select::{select_run, store};
use crate::say;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of one [default: the latest run in this project, else the latest of all]
    run: Option<String>,
    /// What to write
    #[arg(long)]
    format: Format,
    /// Write here, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// For otlp: write one request a line, each of at most N records
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// For junit: what the run was meant to change; any other change fails a case
    #[arg(long, value_name = "PATTERN")]
    expect: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// OpenTelemetry logs, in OTLP's JSON encoding
    Otlp,
    /// Trace Event JSON, for Perfetto
    Perfetto,
    /// JUnit XML, for a CI system's test view
    Junit,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(args.batch.is_none() || args.format == Format::Otlp, "--batch goes with --format otlp");
    ensure!(args.expect.is_empty() || args.format == Format::Junit, "--expect goes with --format junit");
    let run = select_run(&store()?, args.run.as_deref())?;
    let expect = expected(&args.expect, &run)?;
    let warnings = write_to(args.output.as_deref(), |out| match args.format {
        Format::Otlp => export::otlp(&run, args.batch, as_json(out)),
        Format::Perfetto => export::perfetto(&run, as_json(out)),
        Format::Junit => export::junit(&run, expect, out),
    })?;
    warnings.iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}
