//! Undo never leaves less than it found.

use fixture::{Fixture, fixture};

use crate::{run, undo};

fn lose_copy_of(fixture: &Fixture, content: &str) {
    fixture.wait_for_runs();
    fixture.sh(&format!("rm $(grep -rl --include='*.kept' {content} ~/.local)")).ok();
}

#[test]
fn what_the_run_made_stays_while_a_file_is_lost_unless_it_is_named() {
    let fixture = fixture!(no_git);
    run(&fixture, "mkdir out; cp src/a.c out/copy; cp src/a.c $TMPDIR/copy; gzip src/a.c; rm notes.md");
    lose_copy_of(&fixture, "src/a.c");
    undo(&fixture, &["--path", "src"]).exits(1).prints("src/a.c.gz: it may be the only copy");
    undo(&fixture, &[]).exits(1).prints("out/copy: it may be the only copy");
    fixture.sh("ls src/a.c.gz out/copy $TMPDIR/copy notes.md").ok();
    undo(&fixture, &["--path", "src/a.c.gz", "--path", "out"]).ok();
    assert!(!fixture.exists("src/a.c.gz") && !fixture.exists("out"));
}

#[test]
fn the_new_name_of_an_edited_file_stays_if_the_old_content_is_lost() {
    let fixture = fixture!(no_git);
    run(&fixture, "sed -i s/proj/x/ notes.md; mv notes.md new.md");
    lose_copy_of(&fixture, "proj/notes");
    undo(&fixture, &["--path", "notes.md"]).exits(1);
    assert_eq!(fixture.read("new.md"), "x/notes.md\n");
}

#[test]
fn a_damaged_line_may_hide_a_lost_file() {
    let fixture = fixture!(no_git);
    run(&fixture, "gzip notes.md");
    fixture.wait_for_runs();
    fixture.sh(r#"sed -i '/"op":"delete".*notes.md/s/^./X/' ~/.local/state/agent-trace/runs/*/journal.jsonl"#).ok();
    undo(&fixture, &[]).exits(1).prints("notes.md.gz: it may be the only copy");
    assert!(fixture.exists("notes.md.gz"));
}

#[test]
fn what_the_run_made_stays_if_restoring_fails() {
    let fixture = fixture!(no_git);
    fixture.sh("seq 100000 > results").ok();
    let before = fixture.snapshot(".").without_folder_times();
    run(&fixture, "gzip results");
    fixture
        .sh("trap '' XFSZ; ulimit -f 200; agent-trace undo --apply")
        .exits(1)
        .prints("results.gz: it may be the only");
    assert!(fixture.exists("results.gz"));
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before);
}

#[test]
fn either_name_of_an_edited_and_renamed_file_takes_both_back() {
    let scripts = [
        "sed -i s/proj/x/ notes.md; mv notes.md new.md",
        "mv notes.md new.md; sed -i s/proj/x/ new.md",
        "mv notes.md notes.md~; echo x > notes.md; rm notes.md~; mv notes.md between; mv between new.md",
        "echo x > t; mv t notes.md; echo y > t; mv t src/a.c; mv notes.md new.md",
    ];
    for (script, name) in scripts.into_iter().flat_map(|script| [(script, "notes.md"), (script, "new.md")]) {
        let fixture = fixture!(no_git);
        run(&fixture, &format!("{script}; echo y > src/a.c"));
        undo(&fixture, &["--path", name]).ok();
        assert_eq!(fixture.sh("cat *.md src/a.c").ok().stdout, "proj/notes.md\ny\n", "{name} after {script}");
    }
}

#[test]
fn an_archive_stays_while_a_conflict_keeps_a_file_from_coming_back() {
    for (script, since, copy, mend) in [
        ("gzip notes.md", "echo mine > notes.md", "notes.md.gz", "rm notes.md"),
        ("cp notes.md notes.md~; rm notes.md", "echo mine > notes.md", "notes.md~", "rm notes.md"),
        ("tar cf old.tar src; rm src/*", "rmdir src", "old.tar", "mkdir src"),
    ] {
        let fixture = fixture!(no_git);
        run(&fixture, &format!("{script}; echo x > unrelated"));
        fixture.sh(since).ok();
        undo(&fixture, &[]).exits(1).prints(&format!("{copy}: it may be the only copy"));
        assert!(fixture.exists(copy) && !fixture.exists("unrelated"), "{script}");
        fixture.sh(mend).ok();
        undo(&fixture, &[]).ok();
        assert!(!fixture.exists(copy), "{script}");
    }
}

#[test]
fn a_conflict_over_an_edit_keeps_nothing_that_the_run_made() {
    let fixture = fixture!(no_git);
    run(&fixture, "sed -i s/proj/x/ notes.md; echo x >> src/a.c; gzip -k notes.md");
    fixture.sh("echo mine | tee -a notes.md src/a.c").ok();
    undo(&fixture, &[]).exits(1);
    assert!(!fixture.exists("notes.md.gz"));
}
