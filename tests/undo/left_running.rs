//! A run whose command has exited, and which stays live because of what it left running.

use fixture::{Fixture, fixture, wait_until};

use crate::turns::AGENT;
use crate::{PAUSE, redo, resume, undo};

/// Runs `script`, which leaves something running. Returns the run's id, and its summary.
#[track_caller]
fn leave(fixture: &Fixture, script: &str) -> (String, String) {
    let summary = fixture.guarded(&format!("{AGENT} exec > /dev/null 2>&1; {script}")).ok().stderr.clone();
    (fixture.runs()[0]["id"].as_str().unwrap().to_owned(), summary)
}

#[test]
fn undo_spares_what_is_open_and_finishes_after_the_stop_that_it_advises() {
    let fixture = fixture!(no_git);
    fixture.sh("echo old > old.log; echo a > a").ok();
    let before = fixture.snapshot(".").without_folder_times();
    let script = "rm a; echo b > b; mkdir logs here; (cd here; exec sleep 600) > logs/new.log 2> old.log &";
    let (id, summary) = leave(&fixture, script);
    assert!(summary.contains(&format!("to end: agent-trace stop {id}")), "{summary}");
    assert!(summary.contains(&format!("  agent-trace undo {id}")), "{summary}");
    assert_eq!(fixture.runs()[0]["left_running"][0]["argv"], fixture::json!(["sleep", "600"]));
    fixture.agent_trace(&["runs"]).ok().prints("left running: sleep 600 (pid ").says(&format!("stop {id}"));

    for _ in 0..2 {
        let output = undo(&fixture, &[]).exits(1).prints("new.log").prints("old.log").prints("here");
        output.says(&format!("`agent-trace stop {id}`"));
        assert!(
            fixture.exists("a") && !fixture.exists("b") && fixture.exists("logs/new.log") && fixture.exists("here")
        );
        redo(&fixture).ok();
        assert!(!fixture.exists("a") && fixture.exists("b"));
    }
    undo(&fixture, &[]).exits(1);
    fixture.agent_trace(&["stop", &id]).ok().says("sleep 600 (pid ");
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before);
    assert_eq!(fixture.runs().last().unwrap()["left_running"], fixture::json!([]));
}

#[test]
fn what_the_run_changes_after_an_undo_goes_back_with_the_next() {
    let fixture = fixture!(no_git);
    fixture.sh("echo a > a; echo b > b; echo c > c").ok();
    let before = fixture.snapshot(".").without_folder_times();
    let later = "echo later >> a; rm b c; echo later > new";
    leave(&fixture, &format!("turn one; echo run > a; echo run > new; turn two; rm b; ({PAUSE}; {later}) &"));
    undo(&fixture, &["--turn", "2"]).ok();
    assert_eq!([fixture.read("a"), fixture.read("b")], ["run\n", "b\n"]);
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before);
    resume(&fixture);
    fixture.wait_for_runs();
    assert_eq!(fixture.read("a"), "a\nlater\n");
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before);
}

#[test]
fn a_servers_data_and_its_socket_stay_whole() {
    let fixture = fixture!(no_git);
    fixture.sh("cp /bin/sleep ~/../bin/postgres; mkdir db; echo 1 > db/PG_VERSION; echo 1 > db/table").ok();
    let before = fixture.snapshot(".").without_folder_times();
    let script = "echo 2 > db/table; echo 2 > db/index; touch other; (cd db; exec postgres 600) &
        tmux -f /dev/null -S ./socket new -d sleep 600";
    let (id, _) = leave(&fixture, script);
    undo(&fixture, &[]).exits(1).prints("database server");
    assert_eq!([fixture.read("db/table"), fixture.read("db/index")], ["2\n", "2\n"]);
    assert!(!fixture.exists("other"));
    fixture.sh("tmux -S ./socket has-session").ok();
    fixture.agent_trace(&["stop", &id]).ok();
    fixture.sh("rm -f socket").ok();
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before);
}

#[test]
fn later_runs_are_chosen_and_pruned_as_usual_and_may_end_it() {
    let fixture = fixture!(no_git);
    let (id, _) = leave(&fixture, "touch first; sleep 600 & echo $! > $TMPDIR/pid");
    fixture.guarded("touch second").ok();
    undo(&fixture, &[]).ok();
    assert!(fixture.exists("first") && !fixture.exists("second"));
    fixture.agent_trace(&["gc", "--max-age", "0"]).ok();
    assert_eq!(fixture.runs().iter().map(|run| run["id"].clone()).collect::<Vec<_>>(), [id]);
    fixture.guarded("kill $(cat $TMPDIR/pid)").ok();
    fixture.wait_for_runs();
}

#[test]
fn gits_maintenance_is_not_named_and_undo_waits_for_it() {
    let fixture = fixture!();
    fixture.write(".git/hooks/reference-transaction", format!("#!/bin/sh\n{PAUSE}\n").replace("mkdir", "mkdir -p"));
    fixture.sh("chmod +x .git/hooks/reference-transaction").ok();
    let (_, summary) = leave(&fixture, "touch new; git gc --quiet &");
    assert!(!summary.contains("running"), "{summary}");
    let undoing = fixture.spawn(&["agent-trace", "undo", "--apply", "--path", "new"]);
    wait_until("undo waits", || undoing.stderr().contains("waiting for git"));
    assert!(fixture.exists("new"));
    resume(&fixture);
    undoing.wait().ok();
    assert!(!fixture.exists("new"));
}

#[test]
fn an_edit_in_a_regenerable_folder_after_the_command_is_spared() {
    let fixture = fixture!();
    leave(&fixture, "mkdir node_modules; echo installed > node_modules/a.js; sleep 600 &");
    fixture.sh("echo patched >> node_modules/a.js").ok();
    undo(&fixture, &[]).exits(1);
    assert_eq!(fixture.read("node_modules/a.js"), "installed\npatched\n");
}
