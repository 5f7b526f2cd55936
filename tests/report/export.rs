//! What the exports hold. `report/tools/check-exports.py` gives them to the formats' own readers.

use fixture::{Fixture, Value, fixture, json};

fn eventful_run() -> Fixture {
    let fixture = fixture!(no_git);
    fixture.write("<&\">", "x");
    fixture.guarded("rm -r src ./'<&\">'; touch new; chmod 666 new; rm ~/other/a").fails();
    fixture
}

fn records(request: &Value) -> &[Value] {
    request["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap()
}

#[test]
fn otlp_has_a_record_for_each_call_in_one_request_or_in_batches() {
    let fixture = eventful_run();
    let whole = fixture.agent_trace(&["export", "--format", "otlp"]).ok().json();
    let events = |name| records(&whole).iter().filter(move |record| record["eventName"] == name);
    assert_eq!(events("agent_trace.call").count(), fixture.log().len());
    assert_eq!(events("agent_trace.finding").count(), 1);
    let warned: Vec<_> = events("agent_trace.call").filter(|call| call["severityText"] == "WARN").collect();
    assert_eq!(
        warned.iter().map(|call| &call["body"]).collect::<Vec<_>>(),
        [&json!({ "stringValue": "delete ~/other/a: refused" })]
    );

    let batches = fixture.agent_trace(&["export", "--format", "otlp", "--batch", "3"]).ok().json_lines();
    assert!(batches.iter().all(|batch| (1..=3).contains(&records(batch).len())));
    assert_eq!(batches.iter().flat_map(records).cloned().collect::<Vec<_>>(), records(&whole));
}

#[test]
fn perfetto_puts_each_window_on_its_commands_track() {
    let fixture = eventful_run();
    let trace = fixture.agent_trace(&["export", "--format", "perfetto"]).ok().json();
    let events = trace["traceEvents"].as_array().unwrap();
    let window = events.iter().find(|event| event["ph"] == "X").unwrap();
    let track = events.iter().find(|event| event["name"] == "thread_name" && event["tid"] == window["tid"]).unwrap();
    assert_eq!(window["args"]["files"], 3);
    assert!(track["args"]["name"].as_str().unwrap().starts_with("rm -r src"), "{track}");
}

#[test]
fn junit_is_well_formed_and_fails_the_cases_that_apply() {
    let fixture = eventful_run();
    fixture.agent_trace(&["export", "--format", "junit", "--expect", "src", "-o", "../out.xml"]).ok();
    let failed = "import xml.etree.ElementTree as xml
for case in xml.parse('../out.xml').iter('testcase'):
    for failure in case: print(case.get('name'), '<&\">' in failure.text)";
    assert_eq!(
        fixture.spawn(&["python3", "-Sc", failed]).wait().ok().stdout,
        "command succeeds False\nno refusal False\nno side effect True\nno loosened finding False\n"
    );
}
