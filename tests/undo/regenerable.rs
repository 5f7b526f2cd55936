//! The run's own files in regenerable folders, whose closing the guard does not watch for.

use fixture::fixture;

use crate::*;

#[test]
fn what_the_run_built_goes_without_a_caveat_however_late_it_was_written() {
    let fixture = fixture!();
    let before = fixture.snapshot(".").without_folder_times();
    run(&fixture, "mkdir build; exec 3> build/a; chmod +x build/a; mv build/a build/b; sleep 0.1; echo late >&3");
    let undone = undo(&fixture, &[]).ok();
    assert!(!undone.stdout.contains("open"), "{}", undone.stdout);
    fixture.snapshot(".").without_folder_times().assert_same(&before);
}

#[test]
fn an_edit_after_the_run_is_spared() {
    let fixture = fixture!();
    run(&fixture, "mkdir build; echo 1 > build/a; echo 2 > build/b");
    fixture.sh("sleep 0.02; echo mine > build/a").ok();
    undo(&fixture, &[]).exits(1).prints("build/a");
    assert_eq!((fixture.read("build/a").as_str(), fixture.exists("build/b")), ("mine\n", false));
}

#[test]
fn a_file_that_was_moved_out_is_watched_like_any_other() {
    for (script, moved) in [("mv build/app/a a", "a"), ("mv build/app app", "app/a")] {
        let fixture = fixture!();
        let wait = "until [ -e $TMPDIR/edited ]; do sleep 0.02; done";
        let live = fixture.spawn_guarded(&[], &format!("mkdir -p build/app; echo 1 > build/app/a; {script}; {wait}"));
        let is_closed = "cat ~/.local/state/agent-trace/runs/*/journal.jsonl | grep -q '^{\"closed'";
        fixture.sh(&format!("until {is_closed}; do sleep 0.02; done; echo mine > {moved}; touch $TMPDIR/edited")).ok();
        live.wait().ok();
        undo(&fixture, &[]).exits(1);
        assert_eq!(fixture.read(moved), "mine\n");
    }
}
