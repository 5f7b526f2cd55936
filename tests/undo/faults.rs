//! Killed processes, and copies that are missing.

use fixture::{Fixture, Snapshot, fixture, wait_until};

use crate::{PAUSE, await_pause, redo, run, undo};

/// Kills `agent-trace VERB --apply` once its journal has `lines` lines, or lets it finish.
fn kill_after(fixture: &Fixture, verb: &str, lines: usize) {
    let runs = || fixture.store().join("runs").read_dir().unwrap().map(|run| run.unwrap().path()).max().unwrap();
    let earlier = runs();
    let mut command = fixture.spawn(&["agent-trace", verb, "--apply"]);
    let written = |run: std::path::PathBuf| std::fs::read_to_string(run.join("journal.jsonl")).unwrap_or_default();
    let start = std::time::Instant::now();
    while command.is_running() && start.elapsed() < fixture::time_limit() {
        if Some(runs()).filter(|run| *run != earlier).is_some_and(|run| written(run).lines().count() >= lines) {
            command.signal(libc::SIGKILL);
            break;
        }
        std::thread::yield_now();
    }
    command.wait().any_status();
}

#[test]
fn an_undo_or_redo_that_is_killed_at_any_point_finishes_when_run_again() {
    let fixture = fixture!(no_git);
    let setup = "for d in 1 2 3; do mkdir -p d$d/sub d$d/ro; cd d$d; for f in a b c e sub/f ro/g; do seq 999 > $f; echo $f >> $f
        done; ln c twin; ln -s a link; chmod 555 ro; cd ..; done";
    let script =
        "for d in 1 2 3; do cd d$d; mv a t; mv b a; mv t b; echo x > c; sed -i 1d e; rm -r sub link; mv ro moved
        chmod 755 moved; rm moved/g; chmod 500 moved; mkdir ro; echo y > ro/new; cd ..; done";
    fixture.sh(setup).ok();
    let before = fixture.snapshot(".");
    run(&fixture, script);
    let after = fixture.snapshot(".");
    let rounds = std::env::var("AGENT_TRACE_TEST_KILLS").map_or(4, |rounds| rounds.parse().unwrap());
    let mut points = std::iter::successors(Some(7), |point| Some((point * 73 + 41) % 139));
    let mut interrupt = |verb, expected: &Snapshot| {
        for lines in points.by_ref().take(2) {
            kill_after(&fixture, verb, lines);
        }
        fixture.agent_trace(&[verb, "--apply"]).ok();
        fixture.snapshot(".").assert_same(expected);
    };
    for _ in 0..rounds {
        interrupt("undo", &before);
        interrupt("redo", &after);
    }
    assert!(fixture.runs().iter().any(|run| run["state"] == "died"), "no kill landed");
}

#[test]
fn a_run_whose_supervisor_died_goes_back_and_the_preview_says_what_it_cannot_tell() {
    let fixture = fixture!(no_git);
    let before = fixture.snapshot(".");
    let running = fixture.spawn_guarded(&[], &format!("rm src/a.c; exec 3> notes.md; echo agent >&3; {PAUSE}"));
    await_pause(&fixture, None);
    let journal = fixture.sh("head -n 1 ~/.local/state/agent-trace/runs/*/journal.jsonl").ok().json();
    fixture.sh(&format!("kill -KILL {}", journal["start"]["pid"])).ok();
    running.wait().any_status();
    wait_until("the run is dead", || fixture.runs()[0]["state"] == "died");
    fixture.agent_trace(&["undo"]).ok().prints("notes.md: cannot tell");
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").assert_same(&before);
    redo(&fixture).ok();
    assert_eq!(fixture.read("notes.md"), "agent\n");
}

#[test]
fn a_last_call_without_an_outcome_is_judged_by_the_disk() {
    for happened in [true, false] {
        let fixture = fixture!(no_git);
        let before = fixture.snapshot(".").without_folder_times();
        run(&fixture, "rm src/a.c; mv notes.md moved.md");
        fixture.wait_for_runs();
        fixture.sh(r#"sed -i '/"op":"rename"/q' ~/.local/state/agent-trace/runs/*/journal.jsonl"#).ok();
        fixture.sh(if happened { "" } else { "mv moved.md notes.md" }).ok();
        for _ in 0..2 {
            undo(&fixture, &[]).ok();
            fixture.snapshot(".").without_folder_times().assert_same(&before);
        }
    }
}

#[test]
fn an_undo_that_died_while_naming_a_file_takes_no_later_edit_for_its_own() {
    for (afterwards, expected) in
        [("", "proj/notes.md\n"), ("rm notes.md", "proj/notes.md\n"), ("echo mine > notes.md", "mine\n")]
    {
        let fixture = fixture!(no_git);
        run(&fixture, "rm notes.md");
        let id = undo(&fixture, &["--json"]).ok().json()["recorded_as"].as_str().unwrap().to_owned();
        let journal = format!("~/.local/state/agent-trace/runs/{id}/journal.jsonl");
        fixture.sh(&format!(r#"grep -q '"made"' {journal}; sed -i '/"made"/q' {journal}; {afterwards}"#)).ok();
        undo(&fixture, &[]).exits(i32::from(expected == "mine\n"));
        assert_eq!(fixture.read("notes.md"), expected);
    }
}

#[test]
fn many_files_come_back_whatever_the_limit_on_descriptors() {
    let fixture = fixture!(no_git);
    let setup = "mkdir many; cd many; mkdir $(seq 60); for d in $(seq 60); do for f in a b c d e; do echo $d$f > $d/$f; done; done
        chmod 4751 1/a; chmod 0 2/a; chmod 666 3/a; ln 4/a 4/b2; ln 5/a 60/twin; : > 6/a";
    fixture.sh(setup).ok();
    let before = fixture.snapshot("many");
    for limit in [64, 200, 1024] {
        run(&fixture, "rm -rf many");
        fixture.sh(&format!("ulimit -n {limit}; agent-trace undo --apply")).ok();
        fixture.snapshot("many").assert_same(&before);
    }
}

#[test]
fn missing_and_damaged_copies_are_listed_and_the_rest_comes_back() {
    let fixture = fixture!(no_git);
    run(&fixture, "echo agent > notes.md; rm -r src .gitignore");
    let kept = |text| format!("$(grep -rl --include='*.kept' {text} ~/.local)");
    let damage = format!("printf X 1<> {}; rm {}; echo X >> {}", kept("proj/notes"), kept("src/a.c"), kept("build/"));
    fixture.sh(&damage).ok();
    let output = undo(&fixture, &[]).exits(1).prints("notes.md: its kept copy is damaged");
    output.prints("src/a.c: its kept copy is missing").prints(".gitignore: its kept copy has been written to");
    assert_eq!(fixture.sh("cat notes.md src/*").ok().stdout, "agent\nproj/src/b.c\n");
}

#[test]
fn a_damaged_line_is_told_and_the_rest_comes_back() {
    let fixture = fixture!(no_git);
    run(&fixture, "rm notes.md src/a.c");
    fixture.wait_for_runs();
    fixture.sh(r#"sed -i '/"op":"delete".*notes.md/s/^./X/' ~/.local/state/agent-trace/runs/*/journal.jsonl"#).ok();
    undo(&fixture, &[]).exits(1).prints("damaged line");
    assert!(fixture.exists("src/a.c"));
}

#[test]
fn a_regenerable_folder_that_was_not_wholly_kept_is_left_as_it_is() {
    let fixture = fixture!();
    fixture.sh("mkdir -p node_modules/old; echo 1 > node_modules/old/a; : > node_modules/old/empty").ok();
    run(&fixture, "rm -r node_modules notes.md; mkdir -p node_modules/new; echo 2 > node_modules/new/b");
    let installed = fixture.snapshot("node_modules");
    fixture.sh("rm ~/.local/state/agent-trace/runs/*/disposable/*").ok();
    undo(&fixture, &[]).ok().prints("node_modules: left as it is");
    fixture.snapshot("node_modules").assert_same(&installed);
    assert!(fixture.exists("notes.md"));
}

#[test]
fn what_cannot_be_kept_is_not_replaced() {
    let fixture = fixture!(no_git);
    fixture.sh("ln notes.md twin").ok();
    run(&fixture, "seq 100000 > notes.md; rm src/a.c");
    let written = fixture.read("notes.md");
    fixture.sh("trap '' XFSZ; ulimit -f 200; agent-trace undo --apply").exits(1).prints("cannot be kept for redo");
    assert!(fixture.read("notes.md") == written && fixture.exists("src/a.c"));
    undo(&fixture, &[]).ok();
    assert_eq!(fixture.read("twin"), "proj/notes.md\n");
}

#[test]
fn a_store_on_another_file_system() {
    let mut fixture = fixture!(no_git);
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    fixture.give(elsewhere.path());
    fixture.set_env("XDG_STATE_HOME", elsewhere.path());
    let setup = "ln src/a.c src/twin; ln .gitignore unseen";
    crate::round_trip(&fixture, setup, "rm -r src .gitignore; echo x > notes.md; echo y > made");
}
