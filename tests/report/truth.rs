//! Reports do not call lost what is still there, or pass off others' work as the run's.

use fixture::{Fixture, fixture, json, wait_until};

use crate::{columns, report};

/// Runs `first` and `last` in one run, and `between` outside it. Returns the summary.
fn interrupted(fixture: &Fixture, first: &str, between: &str, last: &str) -> String {
    let script = format!("{first}; touch $TMPDIR/up; until test -e $TMPDIR/go; do sleep .02; done; {last}");
    let run = fixture.spawn_guarded(&[], &script);
    wait_until("the first part is done", || fixture.exists(fixture.tmp().join("up")));
    fixture.sh(&format!("{between}; touch $TMPDIR/go")).ok();
    run.wait().ok().stderr
}

#[test]
fn a_file_that_a_program_replaces_is_overwritten_and_not_deleted() {
    let fixture = fixture!();
    fixture.sh("echo edit >> src/a.c").ok();
    fixture.guarded("git checkout -q -- src/a.c; install -m 644 src/a.c src/b.c; rm notes.md").ok();
    let windows = columns(&report(&fixture, &["timeline"])["windows"], &["deleted", "overwritten"]);
    assert_eq!(windows, json!([[0, 1], [0, 1], [1, 0]]));
}

#[test]
fn what_came_back_during_the_run_is_not_told_as_lost() {
    let fixture = fixture!();
    let between = "agent-trace undo --path notes.md --path .gitignore --apply; git checkout -q src/a.c";
    let summary = interrupted(&fixture, "rm notes.md .gitignore src/a.c", between, "rm .gitignore");
    let line = |label| summary.lines().find(|line| line.trim_start().starts_with(label)).unwrap();
    assert!(line("taken back").contains("notes.md") && line("taken back").contains("src/a.c"), "{summary}");
    assert!(line("deleted").contains(".gitignore") && !line("deleted").contains(','), "{summary}");
    let changes = columns(&report(&fixture, &["changes"])["changes"], &["path", "taken_back"]);
    assert_eq!(changes, json!([["./.gitignore", null], ["./notes.md", true], ["./src/a.c", null]]));
}

#[test]
fn an_edit_by_someone_else_is_marked() {
    let fixture = fixture!();
    fixture.sh("for name in alone in-place replaced; do seq 9 > $name; done").ok();
    let edit = |line| format!("sed -i s/{line}/agent/ alone in-place replaced");
    // An edit that comes before the guard has seen the file closed counts as the run's.
    let closed = "$(grep -c '^{\"closed' ~/.local/state/agent-trace/runs/*/journal.jsonl)";
    let mine =
        format!("until test {closed} -ge 3; do sleep .02; done; echo mine >> in-place; sed -i s/5/mine/ replaced");
    interrupted(&fixture, &edit(1), &mine, &edit(9));
    let changes = columns(&report(&fixture, &["changes"])["changes"], &["path", "changed_by_others"]);
    assert_eq!(changes, json!([["./alone", null], ["./in-place", true], ["./replaced", true]]));
    fixture.agent_trace(&["changes", "--diff"]).ok().prints("someone else");
}

#[test]
fn a_diff_uses_the_version_that_a_later_run_kept() {
    let fixture = fixture!();
    fixture.guarded("echo monday > notes.md; echo monday > new").ok();
    let first = fixture.runs()[0]["id"].as_str().unwrap().to_owned();
    fixture.guarded("rm new").ok();
    fixture.guarded("echo tuesday >> notes.md").ok();
    let diff = fixture.agent_trace(&["changes", &first, "--diff"]).ok().stdout;
    assert!(diff.matches("+monday").count() == 2 && !diff.contains("tuesday"), "{diff}");
}
