//! What passes, what does not, and how the streams end.

use fixture::{Fixture, Value, fixture, json, wait_until};

use crate::editor::Editor;
use crate::heard;

/// What comes back from an agent that repeats what it hears.
#[track_caller]
fn echoed(fixture: &Fixture, input: &[u8]) -> Vec<u8> {
    fixture.write("~/input", input);
    fixture.sh("agent-trace --acp -- cat < ~/input > ~/output").ok();
    std::fs::read(fixture.path("~/output")).unwrap()
}

#[test]
fn every_other_byte_passes_unchanged() {
    let fixture = fixture!(no_git);
    let deep = format!("{{\"method\":\"_deep\",\"params\":{}{}}}\n", "[".repeat(50_000), "]".repeat(50_000));
    let large = format!("{{\"method\":\"_large\",\"params\":\"{}\"}}\n", "x".repeat(3 << 20));
    let input = [
        &b"not JSON, about \"fs/x\"\r\n\n\xff\xfe\n[]\n[1, {\"id\" : 1.0e3}]\r\n"[..],
        b" { \"method\": \"initialize\", \"id\": 0, \"params\": {\"clientCapabilities\": { \"auth\": {} }} }\n",
        b"{\"id\":\"agent-trace-1\",\"result\":\"\\ud800 \\u00e9 \xc3\"}\n",
        deep.as_bytes(),
        large.as_bytes(),
        b"{\"id\":12345678901234567890123,\"result\":\"no line end\"}",
    ]
    .concat();
    assert!(echoed(&fixture, &input) == input);
}

#[test]
fn only_fs_and_terminal_are_taken_out_of_initialize() {
    let fixture = fixture!(no_git);
    let initialize = |capabilities: &str| {
        format!(r#"{{"params": {{"z": 1.50, "clientCapabilities": {capabilities}}}, "method": "initialize"}}"#)
    };
    let offered =
        initialize(r#"{"z": [ 1 ], "fs": {"readTextFile": true}, "termin\u0061l": true, "a": {"terminal": true}}"#);
    let left = initialize(r#"{"z":[ 1 ],"a":{"terminal": true}}"#);
    let forms = |message: &str| format!("{message}\r\n\u{feff}{message}\n[7,{message}]\n{message}");
    assert_eq!(String::from_utf8(echoed(&fixture, forms(&offered).as_bytes())).unwrap(), forms(&left));
}

#[test]
fn an_agent_that_calls_them_anyway_gets_an_error() {
    let fixture = fixture!(no_git);
    let lines = [
        r#"{"id":"a","method":"fs/write_text_file","params":{"content":"\ud800"}}"#,
        r#"{"id":"b","method":"_x","method":"terminal\/create"}"#,
        r#"[{"id":"c","method":"fs/read_text_file"},{"method":"_kept"}]"#,
        r#"{"method":"terminal/kill"}"#,
        r#"{"method":"_x"} {"id":"d","method":"fs/write_text_file"}"#,
    ];
    fixture.write("lines", lines.join("\n") + "\n");
    let mut editor = Editor::open(&fixture, &[]);
    let prompt = editor.prompt("s1", "cat lines");
    assert!(editor.succeeds(prompt));
    assert_eq!(editor.unread, [json!([{"method": "_kept"}])]);
    assert_eq!(editor.close(), Some(0));
    let summary = |line: &str| {
        let reply: Value = serde_json::from_str(line).unwrap();
        let error = reply.get(0).unwrap_or(&reply);
        format!("{} {}", error["id"], error["error"]["code"])
    };
    let errors: Vec<_> = heard(&fixture).lines().skip(3).map(summary).collect();
    assert_eq!(errors, [r#""a" -32601"#, r#""b" -32601"#, r#""c" -32601"#, "null -32600"]);
}

#[test]
fn a_line_over_the_limit_is_dropped_and_the_rest_goes_on() {
    let fixture = fixture!(no_git);
    let output = fixture.sh("(head -c 67108865 /dev/zero; echo; echo next) | agent-trace --acp -- cat").ok();
    let output = output.says("a line from the editor was dropped: it is over 64 MiB");
    let (error, rest) = output.stdout.split_once('\n').unwrap();
    assert_eq!((&serde_json::from_str::<Value>(error).unwrap()["error"]["code"], rest), (&json!(-32600), "next\n"));
}

#[test]
fn a_slow_editor_holds_up_no_call_and_gets_all_of_the_output() {
    let fixture = fixture!(no_git);
    let agent = "yes | head -c 3000000 & sleep 0.3; rm notes.md; wait; printf end; exit 7";
    let editor = "until ! test -e notes.md; do sleep 0.05; done; wc -c";
    let script = format!("(agent-trace --acp -- sh -c '{agent}' || echo status=$? >&2) | ({editor})");
    fixture.sh(&script).ok().prints("3000003").says("status=7");
}

#[test]
fn the_agent_sees_either_stream_close() {
    let fixture = fixture!(no_git);
    fixture.sh("(agent-trace --acp -- yes || echo status=$? >&2) | head -n 1").ok().says("status=141");
    let agent = "exec >&-; until test -e closed; do sleep 0.05; done";
    fixture.sh(&format!("agent-trace --acp -- sh -c '{agent}' | (cat; touch closed)")).ok();
}

#[test]
fn a_signal_refuses_the_question_and_ends_the_agent() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    editor.prompt("s1", "rm ~/other/a");
    editor.question();
    fixture.sh(&format!("kill {}", editor.front.id())).ok();
    wait_until("the front has ended", || editor.front.try_wait().unwrap().is_some());
    assert_eq!(editor.close(), Some(143));
    assert!(fixture.exists("~/other/a"));
}
