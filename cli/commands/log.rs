//! `log`: a run's calls, as they were recorded.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use policy::paths::beneath;
use policy::{Kind, Op, PathPatterns, Verdict};
use record::text::{command_line, printable, printable_json};
use record::{Call, Detail, Entry, LogLine, Processes, Start, Text};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::output::{Out, as_json};
use super::period;
use super::select::{select_run, store};
use crate::{say, settings};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of one [default: the latest run in this project, else the latest of all]
    run: Option<String>,
    /// Go on printing calls until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// Print the journal's own lines, of every kind
    #[arg(long, conflicts_with_all = ["json", "path", "op", "verdict", "since", "until"])]
    raw: bool,
    /// Only calls on matching paths; read as in .gitignore, from the run's project
    #[arg(long, value_name = "PATTERN")]
    path: Vec<String>,
    /// Only these ops
    #[arg(long, value_delimiter = ',', value_parser = one_of(&Op::ALL))]
    op: Vec<Op>,
    /// Only calls that were allowed, were denied, or that the policy wanted asked about
    #[arg(long, value_delimiter = ',', value_parser = one_of(&[Verdict::Allow, Verdict::Ask, Verdict::Deny]))]
    verdict: Vec<Verdict>,
    /// Only calls from this time on: RFC 3339, a local date or time (2026-03-01, 14:30), or an age (10m, 2h)
    #[arg(long, value_name = "TIME", value_parser = period::start)]
    since: Option<Timestamp>,
    /// Only calls up to the end of this day, minute or second, or up to this age
    #[arg(long, value_name = "TIME", value_parser = period::end)]
    until: Option<Timestamp>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = select_run(&store()?, args.run.as_deref())?;
    let start = run.start();
    let mut paths = PathPatterns::new(&args.path, start.base().as_path(), start.home.as_path())?;
    paths.follow_links(&settings::real_path);
    let mut view = View { start, zone: TimeZone::system(), caller: None };
    let mut out: Out = BufWriter::with_capacity(1 << 16, Box::new(io::stdout().lock()));
    let mut processes = Processes::default();
    let mut print = |entry, out: &mut Out| -> io::Result<()> {
        match entry {
            Err(damage) => say(damage),
            Ok(Entry::Process(process)) => processes.insert(process),
            Ok(Entry::Call(call)) if !args.selects(&call, &paths) => {}
            Ok(Entry::Call(call)) if args.json => {
                serde_json::to_writer(as_json(out), &processes.line(&call))?;
                out.write_all(b"\n")?;
            }
            Ok(Entry::Call(call)) => view.write(out, call.process, &processes.line(&call))?,
            Ok(_) => {}
        }
        Ok(())
    };
    if !args.follow && !args.raw {
        run.all_entries()?.try_for_each(|entry| print(entry, &mut out))?;
        out.flush()?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut entries = run.entries()?;
    loop {
        // Asked before reading, or the run's last lines could be missed.
        let may_grow = args.follow && run.is_live();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(_) if args.raw => {
                    out.write_all(printable_json(&String::from_utf8_lossy(entries.raw_line())).as_bytes())?
                }
                entry => print(entry, &mut out)?,
            }
        }
        out.flush()?;
        if !may_grow || !wait_while_read() {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

impl Args {
    fn selects(&self, call: &Call, paths: &PathPatterns) -> bool {
        let is_folder = call.before.as_ref().is_some_and(|before| before.kind == Kind::Folder)
            || call.detail == Some(Detail::Makes(Kind::Folder));
        let has = |&verdict| verdict == call.verdict || (verdict == Verdict::Ask && call.wanted == Verdict::Ask);
        let mut names = [&call.path].into_iter().chain(&call.to);
        (self.op.is_empty() || self.op.contains(&call.op))
            && (self.verdict.is_empty() || self.verdict.iter().any(has))
            && self.since.is_none_or(|since| call.time >= since)
            && self.until.is_none_or(|until| call.time <= until)
            && (paths.is_empty() || names.any(|name| paths.matches(name.as_path(), is_folder)))
    }
}

/// Waits a moment. False once nothing reads standard output any more.
fn wait_while_read() -> bool {
    let stdout = io::stdout();
    let hung_up =
        poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&Timespec { tv_sec: 0, tv_nsec: 50_000_000 }));
    !matches!(hung_up, Ok(1..))
}

/// The view for a person.
struct View<'a> {
    start: &'a Start,
    zone: TimeZone,
    /// The last caller, and the words for it.
    caller: Option<(u64, String)>,
}

impl View<'_> {
    fn write(&mut self, out: &mut impl Write, process: u64, line: &LogLine) -> io::Result<()> {
        let time = self.zone.to_datetime(line.time).time();
        write!(out, "{:>5}  {time:.3}  {:<5}  {:<6}  ", line.seq, line.verdict, line.op)?;
        match (line.op, line.to, line.detail) {
            (Op::Exec, ..) => write!(out, "{}  [{}]", command_line(line.argv, 200), line.pid)?,
            (_, _, Some(Detail::Statement { text, database })) => {
                let database = printable(database.as_deref().unwrap_or("*"));
                write!(out, "{}  in {database} at {}", printable(text), self.short(line.path))?;
            }
            (_, Some(to), Some(Detail::Exchange)) => write!(out, "{} <-> {}", self.short(line.path), self.short(to))?,
            (_, Some(to), _) => write!(out, "{} -> {}", self.short(line.path), self.short(to))?,
            (_, _, Some(Detail::Signal(name))) => write!(out, "{} with {}", line.path, printable(name))?,
            (_, _, Some(Detail::Mode(mode))) => write!(out, "{} to {mode:03o}", self.short(line.path))?,
            _ if line.kind == Some(Kind::Folder) => write!(out, "{}/", self.short(line.path))?,
            _ => write!(out, "{}", self.short(line.path))?,
        }
        if line.op != Op::Exec {
            self.caller.take_if(|(last, _)| *last != process);
            let words = || (process, format!("  [{} {}]", line.pid, command_line(line.argv, 40)));
            out.write_all(self.caller.get_or_insert_with(words).1.as_bytes())?;
        }
        if line.wanted != Verdict::Allow || line.verdict != Verdict::Allow {
            write!(out, "  ({}: {})", line.wanted, printable(line.rule))?;
        } else if line.masked {
            write!(out, "  (masked)")?;
        } else if line.rule == guard::PROBE {
            write!(out, "  (a probe: it got an empty file)")?;
        }
        writeln!(out)
    }

    /// Relative to the project, or to home.
    fn short(&self, path: &Text) -> String {
        let inside = |folder: &Text| beneath(path.as_path(), folder.as_path()).map(OsStr::from_bytes);
        match (self.start.project.as_ref().and_then(inside), inside(&self.start.home)) {
            (Some(relative), _) if relative.is_empty() => ".".into(),
            (Some(relative), _) => printable(relative),
            (None, Some(relative)) => format!("~/{}", printable(relative)),
            (None, None) if path.0.is_empty() => "(unreadable)".into(),
            (None, None) => path.to_string(),
        }
    }
}

/// Parses one of `values` by its displayed name.
fn one_of<T: Copy + ToString + Send + Sync>(values: &'static [T]) -> impl TypedValueParser<Value = T> {
    let names = values.iter().map(|value| &*value.to_string().leak());
    PossibleValuesParser::new(names)
        .try_map(|name| values.iter().copied().find(|value| value.to_string() == name).ok_or("unknown value"))
}
