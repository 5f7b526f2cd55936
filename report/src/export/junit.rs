//! JUnit XML, for a CI system's test view. A run has the same cases whatever it did, so that each has a history.

use std::io::{self, Write};

use policy::PathPatterns;
use record::Run;
use record::text::{command_line, count, printable};

use crate::Result;
use crate::changes::{Changes, ChangesOptions};
use crate::findings::FindingKind;
use crate::refusals::Refusal;
use crate::words::{COMMAND_WIDTH, escape_markup, seconds_between, short};

/// Lines in one failure's text.
const LISTED: usize = 200;

/// Side effects make a case when `expect` is given or the run had `--only`.
pub fn junit(run: &Run, expect: Option<PathPatterns>, mut out: impl Write) -> Result<Vec<String>> {
    let start = run.start();
    let changes = Changes::read(run, ChangesOptions { expect, ..Default::default() })?;
    let warnings = changes.warnings().to_vec();
    let harms = changes.harms();

    let status = match harms.status {
        Some(0) => None,
        Some(status) => Some(format!("exited {status}")),
        None => Some("the journal holds no exit status".into()),
    };
    let mut cases: Vec<(String, Vec<String>)> = vec![
        ("command succeeds".into(), status.into_iter().collect()),
        ("no refusal".into(), harms.refusals.iter().map(refusal_text).collect()),
    ];
    if harms.side_effects.has_scope() {
        cases.push(("no side effect".into(), harms.side_effects.paths().map(|path| short(&path, start)).collect()));
    }
    for kind in FindingKind::ALL {
        let found = harms.findings.iter().filter(|finding| finding.kind == kind);
        let lines =
            found.map(|finding| format!("{}, by `{}`", finding.detail, command_line(&finding.argv, COMMAND_WIDTH)));
        cases.push((format!("no {} finding", kind.name()), lines.collect()));
    }

    let failures = cases.iter().filter(|(_, problems)| !problems.is_empty()).count();
    let (tests, errors) = (cases.len() + 1, u8::from(!harms.damage.is_empty()));
    let time = seconds_between(start.time, harms.last_time);
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" time="{time:.3}""#);
    let timestamp = start.time.strftime("%Y-%m-%dT%H:%M:%S");
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>")?;
    writeln!(out, r#"  <testsuite name="agent-trace" {totals} skipped="0" timestamp="{timestamp}">"#)?;
    writeln!(out, "    <properties>")?;
    for (name, value) in [("run", printable(run.id())), ("command", command_line(&start.argv, COMMAND_WIDTH))] {
        writeln!(out, r#"      <property name="{name}" value="{}"/>"#, escape_markup(&value))?;
    }
    writeln!(out, "    </properties>")?;
    for (name, problems) in &cases {
        write_case(&mut out, name, "failure", problems)?;
    }
    write_case(&mut out, "journal is intact", "error", &harms.damage)?;
    writeln!(out, "  </testsuite>\n</testsuites>")?;
    Ok(warnings)
}

/// Any `problems` go into an element named `tag`.
fn write_case(out: &mut impl Write, name: &str, tag: &str, problems: &[String]) -> io::Result<()> {
    write!(out, r#"    <testcase classname="agent-trace" name="{name}" time="0""#)?;
    let Some(first) = problems.first() else { return writeln!(out, "/>") };
    let message = match problems.len() {
        1 => escape_markup(first),
        all => format!("{}; first: {}", count(all as u64, "problem"), escape_markup(first)),
    };
    let text = escape_markup(&problems[..problems.len().min(LISTED)].join("\n"));
    writeln!(out, ">\n      <{tag} message=\"{message}\" type=\"agent-trace\">{text}</{tag}>\n    </testcase>")
}

fn refusal_text(refusal: &Refusal) -> String {
    let by = command_line(&refusal.argv, COMMAND_WIDTH);
    let flags = refusal.flags().map(|flags| format!("; to allow: {flags}")).unwrap_or_default();
    format!("{}, by `{by}`: {}{flags}", refusal.what(), refusal.why())
}
