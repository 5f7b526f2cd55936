//! OpenTelemetry logs in OTLP's JSON encoding: an `ExportLogsServiceRequest` with a record for each call and finding.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use jiff::Timestamp;
use record::{Call, Entry, LogLine, Run, Start, Text};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Elements;
use crate::Result;
use crate::findings::{Finder, Finding};
use crate::lineage::Lineage;
use crate::refusals::{call_object, verb};
use crate::replay::{Event, Fate, try_replay};

const INFO: (u8, &str) = (9, "INFO");
const WARN: (u8, &str) = (13, "WARN");

/// OTLP's `AnyValue`.
#[derive(Clone, Copy)]
enum Value<'a> {
    Str(&'a str),
    Text(&'a Text),
    Int(i64),
    Words(&'a [Text]),
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Array<'a> {
            values: Vec<Value<'a>>,
        }
        let mut map = serializer.serialize_map(Some(1))?;
        match *self {
            Self::Str(text) => map.serialize_entry("stringValue", text),
            Self::Text(text) => map.serialize_entry("stringValue", text),
            // The encoding has 64-bit integers as strings.
            Self::Int(number) => map.serialize_entry("intValue", &format_args!("{number}")),
            Self::Words(words) => {
                map.serialize_entry("arrayValue", &Array { values: words.iter().map(Value::Text).collect() })
            }
        }?;
        map.end()
    }
}

#[derive(serde::Serialize)]
struct Attribute<'a> {
    key: &'static str,
    value: Value<'a>,
}

fn attributes<'a, const N: usize>(pairs: [(&'static str, Option<Value<'a>>); N]) -> Vec<Attribute<'a>> {
    pairs.into_iter().filter_map(|(key, value)| Some(Attribute { key, value: value? })).collect()
}

fn int(number: u64) -> Value<'static> {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

struct Log<'a, W> {
    records: Elements<W>,
    start: &'a Start,
    batch: Option<NonZeroUsize>,
}

/// Writes one request, or with `batch` one request a line with that many records in each.
pub fn otlp(run: &Run, batch: Option<NonZeroUsize>, out: impl Write) -> Result<Vec<String>> {
    let start = run.start();
    let mut log = Log { records: Elements { out, written: 0 }, start, batch };
    let mut finder = Finder::new(start);
    log.begin_request()?;
    let command = attributes([("process.command_args", Some(Value::Words(&start.argv)))]);
    log.record(start.time, INFO, "agent_trace.start", "the run started", command)?;
    let read = try_replay(run, |event, lineage| {
        finder.see(event, lineage);
        match event {
            Event::Settled { call, fate, .. } => log.call(call, fate, lineage),
            Event::Line(Entry::Note(note)) => log.record(note.time, INFO, "agent_trace.note", &note.text, Vec::new()),
            Event::Line(Entry::Exit(exit)) => {
                let status = attributes([("process.exit.code", Some(Value::Int(exit.status.into())))]);
                log.record(exit.time, INFO, "agent_trace.exit", "the command exited", status)
            }
            Event::Line(_) => Ok(()),
        }
    })?;
    finder.finish().listed.iter().try_for_each(|finding| log.finding(finding))?;
    log.end_request()?;
    Ok(read.warnings)
}

impl<W: Write> Log<'_, W> {
    fn begin_request(&mut self) -> io::Result<()> {
        let resource = serde_json::to_string(&attributes([
            ("service.name", Some(Value::Str("agent-trace"))),
            ("agent_trace.run.id", Some(Value::Str(&self.start.id))),
            ("agent_trace.run.profile", Some(Value::Str(&self.start.profile))),
            ("agent_trace.run.project", self.start.project.as_ref().map(Value::Text)),
        ]))?;
        let scope = concat!(r#"{"name":"agent-trace","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        self.records.written = 0;
        write!(
            self.records.out,
            r#"{{"resourceLogs":[{{"resource":{{"attributes":{resource}}},"scopeLogs":[{{"scope":{scope},"logRecords":["#
        )
    }

    fn end_request(&mut self) -> io::Result<()> {
        self.records.out.write_all(b"]}]}]}\n")
    }

    fn record(
        &mut self,
        time: Timestamp,
        (severity_number, severity_text): (u8, &str),
        event_name: &str,
        body: &str,
        attributes: Vec<Attribute>,
    ) -> io::Result<()> {
        #[derive(serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        struct LogRecord<'a> {
            time_unix_nano: String,
            severity_number: u8,
            severity_text: &'a str,
            event_name: &'a str,
            body: Value<'a>,
            attributes: Vec<Attribute<'a>>,
        }
        if self.batch.is_some_and(|batch| self.records.written == batch.get()) {
            self.end_request()?;
            self.begin_request()?;
        }
        let (time_unix_nano, body) = (time.as_nanosecond().max(0).to_string(), Value::Str(body));
        self.records.push(&LogRecord { time_unix_nano, severity_number, severity_text, event_name, body, attributes })
    }

    fn call(&mut self, call: &Call, fate: Fate, lineage: &Lineage) -> io::Result<()> {
        let line = LogLine::new(call, Some(&lineage.get(call.process).process));
        let body = format!("{} {}: {}", verb(call.op), call_object(call, self.start), fate.name());
        let (verdict, wanted) = (line.verdict.to_string(), line.wanted.to_string());
        let attributes = attributes([
            ("agent_trace.seq", Some(int(line.seq))),
            ("agent_trace.op", Some(Value::Str(line.op.name()))),
            ("agent_trace.verdict", Some(Value::Str(&verdict))),
            ("agent_trace.wanted", Some(Value::Str(&wanted))),
            ("agent_trace.outcome", Some(Value::Str(fate.name()))),
            ("agent_trace.rule", Some(Value::Str(line.rule))),
            ("agent_trace.reason", line.reason.map(Value::Str)),
            ("agent_trace.syscall", Some(Value::Str(line.syscall))),
            ("agent_trace.to", line.to.map(Value::Text)),
            ("file.path", Some(Value::Text(line.path))),
            ("file.size", line.bytes.map(int)),
            ("process.pid", Some(Value::Int(line.pid.into()))),
            ("process.executable.path", Some(Value::Text(line.exe))),
            ("process.command_args", Some(Value::Words(line.argv))),
            ("gen_ai.tool.call.id", line.tool_call.map(Value::Str)),
        ]);
        let is_plain = call.verdict == policy::Verdict::Allow && call.wanted == call.verdict;
        self.record(call.time, if is_plain { INFO } else { WARN }, "agent_trace.call", &body, attributes)
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let attributes = attributes([
            ("agent_trace.finding", Some(Value::Str(finding.kind.name()))),
            ("agent_trace.seq", Some(int(finding.seq))),
            ("file.path", Some(Value::Text(&finding.path))),
            ("process.command_args", Some(Value::Words(&finding.argv))),
        ]);
        self.record(finding.time, WARN, "agent_trace.finding", &finding.detail, attributes)
    }
}
