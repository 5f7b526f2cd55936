//! `--turn` and `--call`: just that work goes back, and later work stays.

use fixture::{Fixture, fixture};

use crate::{PAUSE, await_pause, redo, resume, run, undo};

/// Shell functions that report prompts and tool calls as an agent's hook does.
pub const AGENT: &str = r#"
    turn() { printf '{"hook_event_name":"UserPromptSubmit","prompt":"%s"}' "$1" | agent-trace hook; }
    tool() {
        printf '{"hook_event_name":"%sToolUse","tool_use_id":"%s","tool_name":"Bash","tool_input":{"command":"%s"}}' "$@" |
            agent-trace hook
    }
    call() { tool Pre "$1" "$2"; sh -c "$2"; tool Post "$1" "$2"; }
"#;

/// Runs each command as a turn, in a project whose file `n` counts from 1 to 9.
#[track_caller]
fn session(fixture: &Fixture, turns: &[&str]) {
    fixture.sh("seq 9 > n").ok();
    let turns: String = turns.iter().map(|command| format!("turn go; {command}\n")).collect();
    run(fixture, &format!("{AGENT}{turns}"));
}

#[track_caller]
fn words(fixture: &Fixture, script: &str) -> String {
    fixture.sh(&format!("{{ {script}; }} | xargs")).ok().stdout.trim().to_owned()
}

const IN_PLACE: &str = "text=$(sed s/1/one/ n); echo \"$text\" > n";

#[test]
fn an_edit_is_taken_out_however_it_and_later_work_saved_or_moved_the_file() {
    for (first, second, file, expected) in [
        ("sed -i s/1/one/ n", "sed -i s/9/nine/ n", "n", "1 2 3 4 5 6 7 8 nine"),
        (IN_PLACE, "sed -i s/9/nine/ n", "n", "1 2 3 4 5 6 7 8 nine"),
        (IN_PLACE, "echo 10 >> n", "n", "1 2 3 4 5 6 7 8 9 10"),
        ("sed -i s/1/one/ n", "mv n n~; sed s/9/nine/ n~ > n; rm n~", "n", "1 2 3 4 5 6 7 8 nine"),
        ("sed -i s/1/one/ n", "mv n m; sed -i s/9/nine/ m", "m", "1 2 3 4 5 6 7 8 nine"),
        ("mv n m", "sed -i s/9/nine/ m", "n", "1 2 3 4 5 6 7 8 nine"),
        ("mv n m; sed -i s/1/one/ m", "echo 10 >> m", "n", "1 2 3 4 5 6 7 8 9 10"),
        ("rm src/a.c", "mv src lib", "lib/a.c", "proj/src/a.c"),
        ("chmod +x n", "echo 10 >> n", "n; find n -executable", "1 2 3 4 5 6 7 8 9 10"),
        ("sed -i s/1/one/ n", "chmod +x n", "n; find n -executable", "1 2 3 4 5 6 7 8 9 n"),
        ("mkdir d; echo a > d/a", "echo b > d/b", "d/*", "b"),
    ] {
        let fixture = fixture!(no_git);
        session(&fixture, &[first, second]);
        let after = fixture.snapshot(".").without_folder_times();
        for _ in 0..2 {
            undo(&fixture, &["--turn", "1"]).ok();
            assert_eq!(words(&fixture, &format!("cat {file}")), expected, "{first}, then {second}");
            undo(&fixture, &["--turn", "1"]).ok().prints("Nothing to take back");
            redo(&fixture).ok();
            fixture.snapshot(".").without_folder_times().assert_same(&after);
        }
    }
}

#[test]
fn what_cannot_be_merged_is_left_whole_and_listed() {
    for (first, second) in [
        ("sed -i s/1/one/ n", "sed -i s/one/two/ n"),
        ("sed -i s/1/one/ n", "printf '\\0' >> n"),
        ("sed -i s/1/one/ n", "rm n"),
        ("rm n", "echo new > n"),
        ("echo a > new", "echo b >> new"),
    ] {
        let fixture = fixture!(no_git);
        session(&fixture, &[first, second]);
        let after = fixture.snapshot(".");
        undo(&fixture, &["--turn", "1"]).exits(1).prints("later work in the run changed it too");
        fixture.snapshot(".").assert_same(&after);
    }
}

#[test]
fn turns_go_back_in_any_order() {
    for order in [["last", "2..", "1"], ["2", "1", "3"], ["1", "3", "2"]] {
        let fixture = fixture!(no_git);
        session(&fixture, &["sed -i s/1/a/ n", "sed -i s/5/b/ n; rm notes.md", "sed -i s/9/c/ n; touch new"]);
        order.iter().for_each(|turn| _ = undo(&fixture, &["--turn", turn]).ok());
        assert_eq!(words(&fixture, "cat n; ls"), "1 2 3 4 5 6 7 8 9 n notes.md src", "{order:?}");
    }
}

#[test]
fn a_file_that_one_program_made_earlier_is_no_temporary_name_to_a_later_turn_or_call() {
    let script = r#"
import json, os, subprocess
def hook(event, **rest):
    subprocess.run(["agent-trace", "hook"], input=json.dumps({"hook_event_name": event, **rest}).encode(), check=True)
hook("UserPromptSubmit")
open("draft", "w").write("work")
"#;
    let call = r#"hook("PreToolUse", tool_use_id="c1", tool_name="Bash", tool_input={"command": "x"})"#;
    for (boundary, flags) in [(r#"hook("UserPromptSubmit")"#, ["--turn", "2"]), (call, ["--call", "c1"])] {
        let fixture = fixture!(no_git);
        fixture
            .write("~/agent.py", format!("{script}{boundary}\nos.rename('draft', 'notes.md'); os.remove('notes.md')"));
        run(&fixture, "python3 ~/agent.py");
        undo(&fixture, &flags).ok();
        assert_eq!(words(&fixture, "cat notes.md draft"), "proj/notes.md work", "{flags:?}");
    }
}

#[test]
fn a_version_that_a_turn_only_opened_comes_back_after_a_whole_undo() {
    let fixture = fixture!(no_git);
    session(&fixture, &["echo new > n", "mkdir $TMPDIR/mark; : >> n"]);
    undo(&fixture, &[]).ok();
    undo(&fixture, &["--to", &crate::mark(&fixture, "mark")]).ok();
    assert_eq!(fixture.read("n"), "new\n");
}

#[test]
fn a_turns_refs_go_back_and_a_later_turns_stay() {
    let fixture = fixture!();
    let commits = words(&fixture, "git rev-list --count HEAD");
    session(&fixture, &["git add n; git commit -qm n", "git branch kept", "git branch gone", "git tag later"]);
    undo(&fixture, &["--turn", "3"]).ok();
    undo(&fixture, &["--turn", "1"]).ok();
    assert_eq!(words(&fixture, "git rev-list --count HEAD"), commits);
    assert_eq!(
        words(&fixture, "git fsck --no-dangling; git branch -l kept gone; git tag; git ls-files n"),
        "kept later"
    );
}

#[test]
fn a_commit_that_later_work_builds_on_stays_and_a_refreshed_index_is_no_conflict() {
    let fixture = fixture!();
    let turns = [
        "touch -d 2001-01-01 src/a.c; git status; echo x > new",
        "git add n; git commit -qm n",
        "git commit -qm 2 --allow-empty",
    ];
    session(&fixture, &turns);
    let head = words(&fixture, "git rev-parse HEAD");
    undo(&fixture, &["--turn", "1"]).ok();
    undo(&fixture, &["--turn", "2"]).exits(1).prints("later work in the run");
    assert!(!fixture.exists("new"));
    assert_eq!(words(&fixture, "git rev-parse HEAD"), head);
}

#[test]
fn turns_and_tool_calls_are_listed_named_and_chosen() {
    let fixture = fixture!(no_git);
    session(
        &fixture,
        &["call a 'sed -i s/1/a/ n'; call b 'sed -i s/9/b/ n'", "turn 'use API_TOKEN=abc'; call c 'rm notes.md'"],
    );
    let turns = fixture.agent_trace(&["turns", "--json"]).ok().json();
    assert_eq!((&turns[2]["turn"], &turns[2]["prompt"]), (&3.into(), &"use API_TOKEN=***".into()));
    assert_eq!((&turns[0]["tool_calls"][1]["id"], &turns[2]["changes"][0]["change"]), (&"b".into(), &"deleted".into()));
    fixture.agent_trace(&["timeline"]).ok().prints("turn 3  use API_TOKEN=***");
    fixture.agent_trace(&["blame", "notes.md"]).ok().prints("in turn 3");
    fixture.agent_trace(&["runs", "--since", "1h", "--project", "."]).ok().prints("1 deleted, 1 modified").prints("go");
    assert_eq!(fixture.agent_trace(&["runs", "--json", "--since", "2999-01-01"]).ok().json(), serde_json::json!([]));
    let changes = fixture.agent_trace(&["changes", "--turn", "last", "--json"]).ok().json()["changes"].take();
    assert_eq!(changes.as_array().unwrap().len(), 1, "{changes}");
    undo(&fixture, &["--turn", "4"]).exits(2).says("has 3 turns");
    undo(&fixture, &["--call", "z"]).exits(2).says("no tool call z");
    undo(&fixture, &["--call", "1.1"]).ok();
    assert_eq!(words(&fixture, "cat n"), "1 2 3 4 5 6 7 8 b");
    run(&fixture, "true");
    fixture.agent_trace(&["turns"]).ok().says("hook install");
}

#[test]
fn the_model_is_told_once_what_went_back_in_a_live_run() {
    let fixture = fixture!(no_git);
    let running =
        fixture.spawn_guarded(&[], &format!("{AGENT} turn 1; rm notes.md; mkdir $TMPDIR/own; {PAUSE}; turn 2; turn 3"));
    await_pause(&fixture, None);
    undo(&fixture, &["--turn", "last"]).ok();
    assert!(fixture.exists(fixture.tmp().join("own")));
    resume(&fixture);
    let told = running.wait().ok().stdout;
    assert_eq!(told.matches("notes.md").count(), 1, "{told}");
}

#[test]
fn the_model_is_told_what_it_destroyed_that_git_cannot_restore() {
    let fixture = fixture!();
    fixture.sh("echo 1 > gone; echo 2 > emptied; echo 3 > edited; echo 4 > moved").ok();
    let told = |calls: &str| fixture.guarded_with(&[], &format!("{AGENT} turn go; {calls}")).ok().stdout;
    assert_eq!(
        told("call a 'git rm -qf src/b.c; echo 5 > edited; sed -i s/5/6/ edited; mv moved m; touch t; rm t'"),
        ""
    );
    let note = told("call b 'rm gone; : > emptied'");
    assert!(note.contains("/gone") && note.contains("/emptied") && note.contains("--apply"), "{note}");
}

#[test]
fn from_inside_the_run_an_undo_is_a_question() {
    let script = format!("{AGENT} turn 1; rm notes.md; agent-trace undo --turn 1; agent-trace undo --turn 1 --apply");
    let fixture = fixture!(no_git);
    fixture.guarded_with(&["--on-ask", "deny"], &script).exits(2).prints("restore").says("refused");
    assert!(!fixture.exists("notes.md"));
    undo(&fixture, &[]).ok();
    fixture.guarded_with(&["--on-ask", "allow"], &script).ok().prints("restored");
    assert!(fixture.exists("notes.md"));
}

#[test]
fn a_branch_that_a_later_turn_has_checked_out_stays() {
    let fixture = fixture!();
    session(&fixture, &["git branch topic", "git switch -q topic"]);
    undo(&fixture, &["--turn", "1"]).exits(1).prints("HEAD: later work");
    assert_eq!(words(&fixture, "git log --format=%s"), "one");
    undo(&fixture, &["--turn", "1.."]).ok();
    assert_eq!(words(&fixture, "git branch --format='%(refname:short)'"), "main");
}

#[test]
fn a_copy_stays_if_a_later_turn_has_deleted_the_original() {
    for (copy, original, name) in
        [("cp -r src lib", "src", "lib/a.c"), ("cp notes.md x", "notes.md", "x"), ("tar cf x.tar src", "src", "x.tar")]
    {
        let fixture = fixture!(no_git);
        session(&fixture, &[&format!("{copy}; echo proj/other.md > other"), &format!("rm -r {original}")]);
        undo(&fixture, &["--turn", "1"]).exits(1).prints(&format!("{name}: it may be the only copy"));
        assert!(fixture.exists(name) && !fixture.exists("other"), "{copy}");
        undo(&fixture, &["--turn", "2"]).ok();
        undo(&fixture, &["--turn", "1"]).ok();
        assert!(fixture.exists(original) && !fixture.exists(name), "{copy}");
    }
}

#[test]
fn a_file_that_later_turns_moved_can_be_named_as_the_turn_knew_it() {
    let fixture = fixture!(no_git);
    session(&fixture, &["echo x >> src/a.c; echo x >> n", "mv src/a.c src/m.c", "mv src lib"]);
    undo(&fixture, &["--turn", "1", "--path", "src/a.c"]).ok();
    assert_eq!(words(&fixture, "cat lib/m.c; tail -1 n"), "proj/src/a.c x");
}

#[test]
fn a_turn_that_was_taken_back_while_it_went_on_stays_so_after_later_edits() {
    let fixture = fixture!(no_git);
    fixture.sh("seq 9 > n").ok();
    let script = format!("{AGENT} turn go; sed -i s/1/one/ n; {PAUSE}; touch more; turn go; sed -i s/9/nine/ n");
    let session = fixture.spawn(&["agent-trace", "--", "sh", "-c", &script]);
    await_pause(&fixture, None);
    undo(&fixture, &["--turn", "1"]).ok();
    resume(&fixture);
    session.wait().ok();
    undo(&fixture, &["--turn", "1"]).ok();
    assert_eq!(words(&fixture, "cat n; ls -d m* || true"), "1 2 3 4 5 6 7 8 nine");
}
