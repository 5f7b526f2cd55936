//! The preview, the confirmation, and who may apply.

use std::io::{Read, Write};
use std::process::Stdio;

use fixture::{Fixture, fixture, json, wait_until};

use crate::{redo, run, undo};

#[test]
fn a_preview_changes_nothing_and_lists_each_action() {
    let fixture = fixture!(no_git);
    run(
        &fixture,
        "rm src/a.c; echo x > notes.md; mv src/b.c b.c; chmod 600 .gitignore; echo x > \"$(printf 'a\\033b')\"",
    );
    let after = fixture.snapshot(".");
    let preview = fixture.agent_trace(&["undo"]).ok().says("--apply");
    let lines =
        ["reset     .gitignore", r"remove    a\x1bb", "revert    notes.md", "restore   src/a.c", "(back from b.c)"];
    lines.into_iter().fold(preview, |preview, line| preview.prints(line));
    let preview = fixture.agent_trace(&["undo", "--json", "--path", "a.c"]).ok().json();
    let restore = json!({"action": "restore", "path": fixture.path("src/a.c"), "kind": "file", "bytes": 13});
    assert_eq!((&preview["applied"], &preview["actions"]), (&json!(false), &json!([restore])));
    fixture.snapshot(".").assert_same(&after);
    assert_eq!(fixture.runs().len(), 1);
}

#[test]
fn many_files_fold_into_a_line_that_hides_no_other() {
    let fixture = fixture!(no_git);
    fixture.sh("mkdir -p src/many; cd src/many; seq 300 | xargs touch").ok();
    run(&fixture, "rm -r src/many; echo x > src/a.c");
    let preview =
        fixture.agent_trace(&["undo"]).ok().prints("src/many/: restore 300 files and 1 folder").prints("src/a.c");
    assert_eq!(preview.stdout.lines().count(), 3);
    assert_eq!(fixture.agent_trace(&["undo", "--verbose"]).ok().stdout.lines().count(), 303);
}

fn answer_on_a_terminal(fixture: &Fixture, typed_ahead: &str, answer: &str) {
    let pty = nix::pty::openpty(None, None).unwrap();
    let mut terminal = std::fs::File::from(pty.master);
    terminal.write_all(typed_ahead.as_bytes()).unwrap();
    let stream = || Stdio::from(pty.slave.try_clone().unwrap());
    let mut child =
        fixture.command("agent-trace").arg("undo").stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
    rustix::io::ioctl_fionbio(&terminal, true).unwrap();
    let mut screen = Vec::new();
    wait_until("it asks", || {
        let _ = terminal.read_to_end(&mut screen);
        screen.ends_with(b"[y/N] ")
    });
    terminal.write_all(answer.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_terminal_is_asked_and_type_ahead_is_no_answer() {
    let fixture = fixture!(no_git);
    run(&fixture, "rm notes.md");
    answer_on_a_terminal(&fixture, "y\n", "\n");
    assert!(!fixture.exists("notes.md"));
    answer_on_a_terminal(&fixture, "", "y\n");
    assert!(fixture.exists("notes.md"));
}

#[test]
fn a_traced_program_cannot_apply() {
    let fixture = fixture!(no_git);
    run(&fixture, "rm notes.md");
    let id = fixture.runs()[0]["id"].take();
    fixture.guarded(&format!("agent-trace undo {id} --apply")).exits(2).says("from inside a run");
    assert!(!fixture.exists("notes.md"));
}

#[test]
fn two_undos_at_once_do_the_work_once() {
    let fixture = fixture!(no_git);
    fixture.sh("cd src; seq 200 | xargs touch").ok();
    let before = fixture.snapshot(".");
    run(&fixture, "rm -r src");
    for command in [(); 2].map(|()| fixture.spawn(&["agent-trace", "undo", "--apply"])) {
        command.wait().ok();
    }
    fixture.snapshot(".").assert_same(&before);
    assert_eq!(fixture.runs().len(), 2);
}

#[test]
fn dry_runs_refused_calls_and_repeated_redos_change_nothing() {
    let fixture = fixture!(no_git);
    redo(&fixture).exits(2).says("no undo");
    fixture.guarded_with(&["--mode", "dry-run"], "rm notes.md").ok();
    undo(&fixture, &[]).ok().says("dry run").prints("Nothing to take back.");
    fixture.guarded("rm notes.md ~/other/a").fails();
    assert_eq!(undo(&fixture, &["--json"]).ok().json()["actions"].as_array().unwrap().len(), 1);
    redo(&fixture).ok();
    redo(&fixture).ok().prints("Nothing to take back.");
}

#[test]
fn a_project_that_has_been_moved_is_not_mistaken_for_another() {
    let fixture = fixture!();
    run(&fixture, "echo x > new");
    let id = fixture.runs()[0]["id"].as_str().unwrap().to_owned();
    fixture.sh("git init -q ~/second; cd ~/second; agent-trace -- touch work").ok();
    let moved = "mv $PWD ~/moved; trap \"mv ~/moved $PWD\" EXIT; cd ~/moved";
    fixture.sh(&format!("{moved}; agent-trace undo --apply")).exits(2).says("move it back first");
    fixture.sh(&format!("{moved}; agent-trace undo {id} --apply")).ok().says("if you moved it");
    assert!(fixture.exists("~/second/work"));
    undo(&fixture, &[]).ok();
    assert!(!fixture.exists("new"));
}
