//! Sessions: their folders, their turns, and which one is asked.

use fixture::{fixture, json};

use crate::editor::Editor;
use crate::heard;

#[test]
fn each_prompt_is_one_turn_even_if_a_hook_reports_it_too() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    let hook = r#"echo '{"hook_event_name": "UserPromptSubmit"}' | agent-trace hook; rm src/a.c"#;
    for command in ["rm notes.md # --token=hunter2", hook] {
        let prompt = editor.prompt("s1", command);
        assert!(editor.succeeds(prompt));
    }
    let turns = fixture.agent_trace(&["turns", "--json"]).ok().json();
    let prompts: Vec<_> = turns.as_array().unwrap().iter().map(|turn| &turn["prompt"]).collect();
    assert_eq!(prompts, ["rm notes.md # --token=***", hook]);
    fixture.agent_trace(&["undo", "--turn", "1", "--apply"]).ok();
    assert!(fixture.exists("notes.md") && !fixture.exists("src/a.c"));
}

#[test]
fn the_project_is_the_sessions_folder_not_the_one_that_the_agent_starts_in() {
    for start in ["~", "~/other", "/"] {
        let fixture = fixture!();
        let mut editor = Editor::start(&fixture, start, &["--on-ask", "deny"], 1);
        editor.new_session(&fixture, "src");
        let prompt = editor.prompt("s1", "rm a.c ../notes.md && git commit -qam two && ! rm ~/other/a");
        assert!(editor.succeeds(prompt), "{start}: {:?}", fixture.refusals());
        editor.new_session(&fixture, "~");
        let prompt = editor.prompt("s2", "rm other/a");
        assert!(!editor.succeeds(prompt));
        editor.new_session(&fixture, "~/other");
        let prompt = editor.prompt("s3", "rm a");
        assert!(editor.succeeds(prompt));
        assert_eq!(editor.close(), Some(0));
        fixture.agent_trace(&["undo", "--apply"]).ok();
        assert!(fixture.exists("src/a.c") && fixture.exists("~/other/a"));
    }
}

#[test]
fn a_session_is_refused_where_a_stricter_rule_would_be_lost() {
    let fixture = fixture!(no_git);
    for (flag, is_refused) in [("--deny=delete:*.md", true), ("--only=src", true), ("--deny=delete:~/other", false)] {
        let response = Editor::start(&fixture, "~", &[flag], 1).new_session(&fixture, ".");
        assert_eq!(response["error"].is_object(), is_refused, "{flag}: {response}");
    }
    fixture.write(fixture.tmp().join("heard"), "");
    fixture.write("agent-trace.toml", "[[rule]]\nverdict = \"deny\"\nops = [\"delete\"]\npaths = [\"notes.md\"]\n");
    let response = Editor::start(&fixture, "~", &[], 1).new_session(&fixture, ".");
    assert!(response["error"]["message"].as_str().unwrap().contains("add `--project /"), "{response}");
    assert!(!heard(&fixture).contains("session/new"));

    // With the flag, a session makes no project.
    let mut editor = Editor::start(&fixture, "~", &["--project", "proj", "--on-ask", "deny"], 1);
    editor.new_session(&fixture, "~/other");
    let prompt = editor.prompt("s1", "! rm a && ! rm ~/proj/notes.md && rm ~/proj/src/a.c");
    assert!(editor.succeeds(prompt));
}

#[test]
fn the_session_that_is_at_work_is_asked() {
    let fixture = fixture!(no_git);
    let mut editor = Editor::open(&fixture, &[]);
    editor.new_session(&fixture, ".");
    let slow = editor.prompt("s1", "until test -e go; do sleep 0.05; done; rm ~/other/a");
    let quick = editor.prompt("s2", "true");
    assert!(editor.succeeds(quick));
    fixture.write("go", "");
    let question = editor.question();
    assert_eq!(question["params"]["sessionId"], "s1");
    editor.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "s2"}}));
    editor.choose(&question, "once");
    assert!(editor.succeeds(slow));
}
