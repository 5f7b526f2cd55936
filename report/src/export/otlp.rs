//! OpenTelemetry logs in OTLP's JSON encoding: an `ExportLogsServiceRequest` with a record for each call and finding.
//!
//! Most of a record's kilobyte is the same for every call, so it is put together from pieces. Only the values go through
//! the serializer.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use jiff::Timestamp;
use policy::Verdict;
use record::{Call, Entry, LogLine, Run, Start, Text};
use serde::Serialize;

use crate::Result;
use crate::findings::{Finder, Finding};
use crate::lineage::Lineage;
use crate::refusals::{call_object, verb};
use crate::replay::{Event, Fate, try_replay};
use crate::streamed::Elements;

const INFO: &str = r#""severityNumber":9,"severityText":"INFO""#;
const WARN: &str = r#""severityNumber":13,"severityText":"WARN""#;

/// JSON in the making.
#[derive(Default)]
struct Json(Vec<u8>);

impl Json {
    #[inline]
    fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.0, value).expect("text and numbers always serialize into a vector");
        self
    }

    /// Begins an attribute, up to its value.
    #[inline]
    fn key(&mut self, key: &'static str) -> &mut Self {
        self.raw(r#"{"key":""#).raw(key).raw(r#"","value":{"#)
    }

    /// This and the next two add an attribute, with a comma after it.
    #[inline]
    fn string(&mut self, key: &'static str, text: Option<&(impl Serialize + ?Sized)>) -> &mut Self {
        let Some(text) = text else { return self };
        self.key(key).raw(r#""stringValue":"#).value(text).raw("}},")
    }

    /// The encoding has 64-bit integers as strings.
    #[inline]
    fn int(&mut self, key: &'static str, number: Option<impl TryInto<i64>>) -> &mut Self {
        let Some(number) = number else { return self };
        self.key(key).raw(r#""intValue":""#).value(&number.try_into().unwrap_or(i64::MAX)).raw(r#""}},"#)
    }

    fn command_args(&mut self, argv: &[Text]) -> &mut Self {
        self.key("process.command_args").raw(r#""arrayValue":{"values":["#);
        argv.iter().for_each(|word| _ = self.raw(r#"{"stringValue":"#).value(word).raw("},"));
        self.end_list().raw("}}},")
    }

    fn end_list(&mut self) -> &mut Self {
        self.0.pop_if(|last| *last == b',');
        self.raw("]")
    }

    /// Begins a log record anew, up to its attributes.
    fn record(&mut self, time: Timestamp, severity: &str, event_name: &'static str, body: &str) -> &mut Self {
        self.0.clear();
        self.raw(r#"{"timeUnixNano":""#).value(&time.as_nanosecond().max(0)).raw(r#"","#).raw(severity);
        self.raw(r#","eventName":""#).raw(event_name).raw(r#"","body":{"stringValue":"#).value(body);
        self.raw(r#"},"attributes":["#)
    }
}

struct Log<'a, W> {
    records: Elements<W>,
    start: &'a Start,
    batch: Option<NonZeroUsize>,
    json: Json,
}

/// Writes one request, or with `batch` one request a line with that many records in each.
pub fn otlp(run: &Run, batch: Option<NonZeroUsize>, out: impl Write) -> Result<Vec<String>> {
    let start = run.start();
    let mut log = Log { records: Elements { out, written: 0 }, start, batch, json: Json::default() };
    let mut finder = Finder::new(start);
    log.begin_request()?;
    log.json.record(start.time, INFO, "agent_trace.start", "the run started").command_args(&start.argv);
    log.end_record()?;
    let read = try_replay(run, |event, lineage| {
        finder.see(event, lineage);
        match event {
            Event::Settled { call, fate, .. } => log.call(call, fate, lineage),
            Event::Line(Entry::Note(note)) => {
                log.json.record(note.time, INFO, "agent_trace.note", &note.text);
                log.end_record()
            }
            Event::Line(Entry::Exit(exit)) => {
                let record = log.json.record(exit.time, INFO, "agent_trace.exit", "the command exited");
                record.int("process.exit.code", Some(exit.status));
                log.end_record()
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
        let scope = concat!(r#"{"name":"agent-trace","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        let mut json = Json::default();
        json.raw(r#"{"resourceLogs":[{"resource":{"attributes":["#)
            .string("service.name", Some("agent-trace"))
            .string("agent_trace.run.id", Some(&self.start.id))
            .string("agent_trace.run.profile", Some(&self.start.profile))
            .string("agent_trace.run.project", self.start.project.as_ref());
        json.end_list().raw(r#"},"scopeLogs":[{"scope":"#).raw(scope).raw(r#","logRecords":["#);
        self.records.written = 0;
        self.records.out.write_all(&json.0)
    }

    fn end_request(&mut self) -> io::Result<()> {
        self.records.out.write_all(b"]}]}]}\n")
    }

    fn end_record(&mut self) -> io::Result<()> {
        if self.batch.is_some_and(|batch| self.records.written == batch.get()) {
            self.end_request()?;
            self.begin_request()?;
        }
        self.records.begin_element()?.write_all(&self.json.end_list().raw("}").0)
    }

    fn call(&mut self, call: &Call, fate: Fate, lineage: &Lineage) -> io::Result<()> {
        let line = LogLine::new(call, Some(&lineage.get(call.process).process));
        let body = [verb(call.op), " ", &call_object(call, self.start), ": ", fate.name()].concat();
        let is_plain = call.verdict == Verdict::Allow && call.wanted == call.verdict;
        self.json
            .record(call.time, if is_plain { INFO } else { WARN }, "agent_trace.call", &body)
            .int("agent_trace.seq", Some(line.seq))
            .string("agent_trace.op", Some(line.op.name()))
            .string("agent_trace.verdict", Some(&line.verdict))
            .string("agent_trace.wanted", Some(&line.wanted))
            .string("agent_trace.outcome", Some(fate.name()))
            .string("agent_trace.rule", Some(line.rule))
            .string("agent_trace.reason", line.reason)
            .string("agent_trace.syscall", Some(line.syscall))
            .string("agent_trace.to", line.to)
            .string("file.path", Some(line.path))
            .int("file.size", line.bytes)
            .int("process.pid", Some(line.pid))
            .string("process.executable.path", Some(line.exe))
            .command_args(line.argv)
            .string("gen_ai.tool.call.id", line.tool_call);
        self.end_record()
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        self.json
            .record(finding.time, WARN, "agent_trace.finding", &finding.detail)
            .string("agent_trace.finding", Some(finding.kind.name()))
            .int("agent_trace.seq", Some(finding.seq))
            .string("file.path", Some(&finding.path))
            .command_args(&finding.argv);
        self.end_record()
    }
}
