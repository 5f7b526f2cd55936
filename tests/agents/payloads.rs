//! Whatever a hook is sent, it neither fails nor casts a verdict.

use fixture::{Value, fixture, json};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

const PAYLOADS: usize = 120;
const EVENTS: [&str; 6] = ["PreToolUse", "PostToolUse", "PostToolUseFailure", "BeforeTool", "AfterTool", "Stop"];

fn any_field() -> impl Strategy<Value = Value> {
    prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        "(?s).{0,12}|[*~./\n\x00]{0,6}".prop_map(Value::from),
        ("\\PC{1,3}", 1000..9000usize).prop_map(|(text, times)| text.repeat(times).into()),
        prop::collection::vec("\\PC{0,5}", 0..3).prop_map(Value::from),
    ]
}

/// One in three is damaged.
fn any_payload() -> impl Strategy<Value = Vec<u8>> {
    let damage = prop::option::weighted(0.33, (any::<prop::sample::Index>(), prop::collection::vec(any::<u8>(), 0..4)));
    (prop::sample::select(&EVENTS[..]), [any_field(), any_field(), any_field()], damage).prop_map(
        |(event, [name, id, command], damage)| {
            let payload =
                json!({"hook_event_name": event, "tool_name": name, "tool_use_id": id, "tool_input": {"command": command}});
            let mut bytes = payload.to_string().into_bytes();
            if let Some((place, garbage)) = damage {
                let start = place.index(bytes.len());
                bytes.splice(start..=start, garbage);
            }
            bytes
        },
    )
}

#[test]
fn random_payloads_leave_the_agent_the_guard_and_the_reports_working() {
    let fixture = fixture!(no_git);
    let mut seeded = TestRunner::deterministic();
    for number in 0..PAYLOADS {
        fixture.write(format!("payloads/{number:03}"), any_payload().new_tree(&mut seeded).unwrap().current());
    }
    let script = r#"for payload in payloads/*; do
        if true >~/other/a; then exit 9; fi
        agent-trace hook <"$payload"
    done"#;
    let run = fixture.guarded(script).ok();
    assert!(!run.stderr.contains("panicked") && !run.stderr.contains("gave up"), "{run}");
    let answers = run.json_lines();
    assert!(answers.len() > PAYLOADS / 10, "{run}");
    for answer in answers {
        assert_eq!(answer.as_object().unwrap().keys().collect::<Vec<_>>(), ["hookSpecificOutput"]);
        assert_eq!(answer["hookSpecificOutput"].as_object().unwrap().len(), 2, "{answer}");
    }
    fixture.sh("agent-trace timeline && agent-trace timeline --html page && agent-trace export --format perfetto").ok();
}

#[test]
fn input_that_is_no_event_is_explained_on_standard_error_only() {
    let fixture = fixture!(no_git);
    for input in ["", "null", "{}", "{\"hook_event_name\": 1}", "[[[["] {
        let run =
            fixture.guarded(&format!("printf '{input}' | agent-trace hook")).ok().says("not an agent's hook event");
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn the_hook_answers_while_its_input_is_still_open() {
    let fixture = fixture!(no_git);
    let script = r#"rm ~/other/a || mkfifo pipe
        exec 3<>pipe
        echo '{"hook_event_name": "PostToolUse"}' >&3
        agent-trace hook <&3"#;
    fixture.guarded(script).ok().prints("agent-trace refused to delete");
}
