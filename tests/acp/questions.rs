//! Our questions, as permission requests.

use fixture::{Value, fixture, json, wait_until};

use crate::editor::Editor;
use crate::heard;

#[test]
fn the_editor_answers_and_the_agent_hears_nothing_of_it() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    let prompt = editor.prompt("s1", "rm ~/other/a");
    let question = editor.question();
    let (params, path) = (&question["params"], fixture.path("~/other/a"));
    assert_eq!(params["sessionId"], "s1");
    assert_eq!(params["toolCall"]["title"], format!("agent-trace asks: Delete {}", path.display()));
    let kinds: Vec<_> = params["options"].as_array().unwrap().iter().map(|option| &option["kind"]).collect();
    assert_eq!(kinds, ["allow_once", "allow_always", "allow_always", "reject_once"]);
    editor.choose(&question, "once");
    assert!(editor.succeeds(prompt) && !path.exists());
    let update = editor.take(|message| message["method"] == "session/update")["params"]["update"].clone();
    assert_eq!((&update["toolCallId"], &update["status"]), (&params["toolCall"]["toolCallId"], &json!("completed")));

    // A reply that comes twice, and one in a batch.
    editor.choose(&question, "once");
    let prompt = editor.prompt("s1", "rm ~/other/b");
    let result = json!({"outcome": {"outcome": "selected", "optionId": "always"}});
    let id = editor.question()["id"].clone();
    editor.send(json!([{"id": id, "result": result}, {"method": "_kept"}]));
    assert!(editor.succeeds(prompt));
    assert_eq!(editor.close(), Some(0));
    assert!(fixture.read("~/.config/agent-trace/policy.toml").contains("~/other/b"));
    let heard = heard(&fixture);
    assert!(!heard.contains("outcome") && heard.contains(r#"[{"method":"_kept"}]"#), "{heard}");
}

#[test]
fn anything_but_an_offered_yes_is_a_no() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    for mut reply in [
        json!({"result": {"outcome": {"outcome": "selected", "optionId": "no"}}}),
        json!({"result": {"outcome": {"outcome": "cancelled", "optionId": "once"}}}),
        json!({"result": {"outcome": {"outcome": "selected", "optionId": "mask"}}}),
        json!({"result": null}),
        json!({"error": {"code": -32601, "message": "no such method"}}),
    ] {
        let prompt = editor.prompt("s1", "rm ~/other/a");
        reply["id"] = editor.question()["id"].clone();
        editor.send(reply);
        assert!(!editor.succeeds(prompt));
    }
    editor.prompt("s1", "rm ~/other/a");
    editor.question();
    assert_eq!(editor.close(), Some(0));
    assert_eq!(fixture.refusals().len(), 6);
}

#[test]
fn cancelling_refuses_all_that_the_turn_asks() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    let prompt = editor.prompt("s1", "rm ~/other/a; rm ~/other/b");
    let question = editor.question();
    editor.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "s1"}}));
    editor.choose(&question, "once");
    assert!(!editor.succeeds(prompt) && fixture.exists("~/other/a"));
    assert!(heard(&fixture).contains("session/cancel"));
    let prompt = editor.prompt("s1", "rm ~/other/sub/c");
    let question = editor.question();
    editor.choose(&question, "once");
    assert!(editor.succeeds(prompt) && fixture.exists("~/other/b"));
}

#[test]
fn a_question_that_is_answered_elsewhere_or_times_out_is_withdrawn() {
    for (timeout, is_approved) in [("10m", true), ("1s", false)] {
        let fixture = fixture!(no_git);
        let mut editor = Editor::open(&fixture, &["--ask-timeout", timeout]);
        for file in ["a", "b"] {
            let prompt = editor.prompt("s1", &format!("rm ~/other/{file}"));
            let question = editor.question();
            if is_approved {
                fixture.sh("agent-trace approve $(agent-trace pending --json | jq -r '.[0].id')").ok();
            }
            let withdrawal = editor.take(|message| message["method"] == "$/cancel_request");
            assert_eq!(withdrawal["params"]["requestId"], question["id"]);
            assert_eq!(editor.succeeds(prompt), is_approved);
        }
    }
}

#[test]
fn what_the_agent_writes_is_no_answer() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    let prompt = editor.prompt("s1", "rm ~/other/a & until test -s reply; do sleep 0.05; done; cat reply; wait $!");
    let question = editor.question();
    let reply = json!({"id": question["id"], "result": {"outcome": {"outcome": "selected", "optionId": "once"}}});
    fixture.write("reply", format!("{reply}\n"));
    editor.take(|message| *message == reply);
    editor.choose(&question, "no");
    assert!(!editor.succeeds(prompt));

    // Of the run's processes and ours, only the front holds the editor's pipe.
    let input = rustix::fs::fstat(editor.front.stdin.as_ref().unwrap()).unwrap().st_ino;
    let chain =
        "p=$PPID; for _ in agent supervisor sentinel; do ls -l /proc/$p/fd; p=$(cut -d' ' -f4 /proc/$p/stat); done";
    let prompt = editor.prompt("s1", &format!("({chain}) > descriptors"));
    assert!(editor.succeeds(prompt));
    let descriptors = fixture.read("descriptors");
    assert!(descriptors.contains("pipe:[") && !descriptors.contains(&format!("pipe:[{input}]")), "{descriptors}");
    let front = fixture.sh(&format!("ls /proc/{}/fd", editor.front.id())).any_status();
    assert_eq!(front.status == 0, fixture.is_root());
}

#[test]
fn a_name_stays_text_in_markdown() {
    let fixture = fixture!(no_git);
    let path = fixture.write("~/other/```![a](b)", "x");
    let mut editor = Editor::open(&fixture, &[]);
    editor.prompt("s1", "rm ~/other/???!*");
    let call = editor.question()["params"]["toolCall"].clone();
    assert_eq!(call["title"], format!("agent-trace asks: ```` Delete {} ````", path.display()));
    let text = call["content"][0]["content"]["text"].as_str().unwrap();
    assert!(text.starts_with("````text\n") && text.ends_with("\n````"), "{text}");
}

#[test]
fn version_2_gets_its_own_form_and_its_turn_outlasts_the_response() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::start(&fixture, ".", &[], 2);
    editor.new_session(&fixture, ".");
    let prompt = editor.prompt("s1", "until test -e go; do sleep 0.05; done; rm ~/other/a");
    editor.response(prompt);
    editor.new_session(&fixture, ".");
    fixture.write("go", "");
    let question = editor.question();
    let params = &question["params"];
    assert_eq!((&params["sessionId"], &params["toolCall"]), (&json!("s1"), &Value::Null));
    assert!(params["title"].is_string() && params["description"].is_string());
    editor.choose(&question, "once");
    wait_until("the file has gone", || !fixture.exists("~/other/a"));
}

#[test]
fn with_no_session_there_is_nobody_to_ask() {
    let fixture = fixture!(no_git);
    let editor = "until test -e done; do sleep 0.05; done";
    let output = fixture.sh(&format!("({editor}) | agent-trace --acp -- sh -c 'rm ~/other/a; touch done'")).ok();
    assert_eq!((output.stdout.as_str(), fixture.refusals().len()), ("", 1));
}
