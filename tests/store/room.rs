//! What the store spends its room on.

use crate::full_disk::on_disk;
use crate::*;

fn limited(size: &str) -> Fixture {
    let fx = fixture!(no_git);
    fx.write("~/.config/agent-trace/policy.toml", format!("[store]\nmax_size = \"{size}\"\n"));
    fx
}

/// The number of kept files that are not links to each other.
fn kept_inodes(fx: &Fixture) -> usize {
    fx.sh("find ~/.local -name '*.kept' -printf '%i\\n' | sort -u").ok().stdout.lines().count()
}

#[test]
fn the_copy_of_a_file_that_stays_as_it_was_is_dropped() {
    let fx = fixture!(no_git);
    fx.sh("seq 50000 > large").ok();
    let before = fx.snapshot(".");
    run(&fx, "exec 3<> large 4<> large; : >> notes.md; : >> src/a.c; echo new > src/a.c");
    assert_eq!((kept_inodes(&fx), &fx.runs()[0]["kept_bytes"]), (1, &4096.into()));
    fx.agent_trace(&["undo", "--apply"]).ok();
    fx.snapshot(".").assert_same(&before);
}

#[test]
fn a_database_is_kept_while_its_changes_are_still_in_its_log() {
    let fx = fixture!(no_git);
    fx.sh("echo data > app.db").ok();
    run(&fx, ": >> app.db; echo change > app.db-wal");
    assert_eq!(kept_inodes(&fx), 1);
}

#[test]
fn identical_content_is_stored_and_counted_once() {
    let fx = limited("1MB");
    let runs = ["a", "b", "c", "d"].map(|name| {
        fx.sh(&format!("seq 60000 > {name}")).ok();
        run(&fx, &format!("echo junk > {name}"))
    });
    assert_eq!(kept_inodes(&fx), 1);
    fx.agent_trace(&["gc"]).ok().prints("freed 0 B");
    // As long, with the same ends, and yet different.
    fx.sh("seq 60000 | sed s/^30000/30001/ > e; echo same > f; echo same > g").ok();
    let before = fx.snapshot(".");
    run(&fx, "for name in e f g; do echo junk > $name; done");
    assert_eq!(kept_inodes(&fx), 3);
    fx.agent_trace(&["undo", "--apply"]).ok();
    fx.snapshot(".").assert_same(&before);

    std::fs::remove_dir_all(journal(&fx, &runs[0]).parent().unwrap()).unwrap();
    fx.agent_trace(&["undo", &runs[3], "--apply"]).ok();
    fx.sh("seq 60000 | cmp - d").ok();
}

#[test]
fn a_runs_own_versions_go_before_any_original_and_never_cause_a_refusal() {
    for save in ["> new; mv new saved", "> saved"] {
        let fx = limited("2MB");
        fx.sh("head -c 300000 /dev/urandom > saved; head -c 300000 /dev/urandom > draft").ok();
        let before = fx.snapshot(".");
        let first = run(&fx, "rm draft");
        let script = format!("for size in $(seq 300000 300011) 3000000 1; do head -c $size /dev/urandom {save}; done");
        fx.guarded(&script).ok().says("in between");
        assert_eq!(fx.refusals().len(), 0);
        fx.agent_trace(&["changes"]).ok().says("in between");
        fx.agent_trace(&["undo", "--apply"]).ok();
        fx.agent_trace(&["undo", &first, "--apply"]).ok();
        fx.snapshot(".").without_folder_times().assert_same(&before.without_folder_times());
    }
}

#[test]
fn someone_elses_edit_during_the_run_is_no_version_of_the_runs() {
    let fx = fixture!(no_git);
    let held = hold(&fx, "gate", "echo one > file; echo two > file", "echo three > file; echo four > file");
    let id = text(&fx.runs()[0]["id"]);
    wait_until("the file is seen closed", || fx.read(journal(&fx, &id)).lines().any(|it| it.starts_with("{\"closed")));
    fx.sh("sleep 0.1; echo by the user > file").ok();
    release(&fx, "gate");
    held.wait().ok();
    fx.agent_trace(&["gc", "--max-size", "0"]).ok().prints("in-between versions");
    assert_eq!(fx.sh("find ~/.local -name '*.kept' -exec cat {} +").ok().stdout, "by the user\n");
}

#[test]
fn versions_do_not_use_up_the_disks_inodes_or_bytes() {
    on_disk(
        "size=16m,nr_inodes=300",
        "echo first > beat
        guarded 'for n in $(seq 300); do echo $n > beat; done; for n in $(seq 300); do echo $n > new; mv new beat; done'
        agent-trace undo --apply; grep first beat
        guarded 'for n in $(seq 12); do head -c 3M /dev/zero > new; mv new beat; done'
        agent-trace undo --apply; grep first beat",
    );
}

#[test]
fn a_linked_file_comes_back_though_a_copy_would_not_fit() {
    on_disk(
        "size=16m",
        "head -c 9M /dev/urandom > big; chmod 640 big; look() { cksum big; stat -c '%a %y' big; }; look > $TMPDIR/was
        guarded 'chmod 600 big; rm big'
        agent-trace undo --apply; look | cmp - $TMPDIR/was
        agent-trace redo --apply; test ! -e big
        agent-trace undo --apply; look | cmp - $TMPDIR/was",
    );
}

/// Files of 1.2 MB, and a store with room for one of them.
fn with_room_for_one(names: &str) -> Fixture {
    let fx = limited("2MB");
    fx.sh(&format!("for name in {names}; do head -c 1200000 /dev/urandom > $name; done")).ok();
    fx
}

#[test]
fn the_copy_of_an_unchanged_file_costs_no_earlier_run_its_files() {
    let fx = with_room_for_one("old db");
    let before = fx.snapshot(".").without_folder_times();
    let first = run(&fx, "rm old");
    run(&fx, ": <> db");
    fx.agent_trace(&["undo", &first, "--apply"]).ok();
    fx.snapshot(".").without_folder_times().assert_same(&before);
}

#[test]
fn the_copy_of_an_unchanged_file_causes_no_refusal_and_still_serves_if_it_changes() {
    let fx = with_room_for_one("old db");
    let before = fx.snapshot(".");
    run(&fx, "exec 3<> db; rm old; echo junk >&3");
    // Undo keeps what it replaces.
    fx.write("~/.config/agent-trace/policy.toml", "");
    fx.agent_trace(&["undo", "--apply"]).ok();
    fx.snapshot(".").assert_same(&before);
}

#[test]
fn copies_of_files_that_do_change_count_after_all() {
    let fx = with_room_for_one("a b c");
    fx.guarded("echo junk 1<> a; echo junk 1<> b; fails eval 'echo junk 1<> c'").ok().says("store is full");
}

#[test]
fn a_file_counts_once_however_many_of_its_names_go() {
    let fx = with_room_for_one("one other");
    fx.sh("ln one two; ln one three").ok();
    let before = fx.snapshot(".");
    run(&fx, "rm one two three; fails rm other");
    fx.agent_trace(&["undo", "--apply"]).ok();
    fx.snapshot(".").assert_same(&before);
}

#[test]
fn a_name_that_the_run_gave_to_an_old_file_needs_no_room() {
    let fx = with_room_for_one("old log");
    let before = fx.snapshot(".").without_folder_times();
    let first = run(&fx, "rm old");
    run(&fx, "ln log extra; rm extra");
    fx.agent_trace(&["undo", &first, "--apply"]).ok();
    fx.snapshot(".").without_folder_times().assert_same(&before);

    // The file itself is still kept, once an earlier run has made way.
    run(&fx, "rm old");
    run(&fx, "ln log extra; rm extra; rm log");
    fx.agent_trace(&["undo", "--apply"]).ok();
    assert!(fx.exists("log") && !fx.exists("extra"));
}

#[test]
fn the_summary_counts_only_the_versions_that_are_left() {
    let output = limited("2MB").guarded("for n in $(seq 6); do head -c 1200000 /dev/urandom > saved; done").ok();
    output.says("(kept: 1 file, 1.2 MB)");
}
