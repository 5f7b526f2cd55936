//! Undo follows the file, not the name: hard links, open descriptors and racing processes.

use fixture::fixture;

use crate::*;

#[test]
fn a_change_reaches_names_that_the_run_never_used() {
    for script in [
        "(echo 1 > d/other); rm d/b; echo x >> a; rm a",
        "exec 3>> a; rm a d/b; echo x >&3",
        "exec 3< a; rm a; echo x > /proc/self/fd/3",
        "exec 3< a; rm a; chmod 600 /proc/self/fd/3",
        "echo new > n; ln -f n a; rm a",
    ] {
        round_trip(&fixture!(no_git), "mkdir d e; echo old > a; echo 3 > d/other; ln a d/b; ln a e/c", script);
    }
}

#[test]
fn a_link_that_later_work_has_kept_is_not_written_to_as_one_of_the_files_names() {
    let fixture = fixture!(no_git);
    fixture.sh("echo old > a; ln a b").ok();
    run(&fixture, &format!("{}turn one; echo new >> a; rm a; turn two; rm b", turns::AGENT));
    undo(&fixture, &["--turn", "1"]).ok();
    undo(&fixture, &["--turn", "2"]).ok();
    assert_eq!([fixture.read("a"), fixture.read("b")], ["old\n", "old\nnew\n"]);

    // Another run keeps a file that has a link in the store by a copy, unless it is large.
    fixture.sh("seq 300000 > c; ln c d").ok();
    run(&fixture, "echo new >> c; rm c");
    let first = fixture.runs()[0]["id"].as_str().unwrap().to_owned();
    run(&fixture, "rm d");
    let second = fixture.runs()[0]["id"].as_str().unwrap().to_owned();
    undo(&fixture, &[&first]).ok();
    undo(&fixture, &[&second]).ok();
    assert_eq!(fixture.sh("tail -qn 1 c d").ok().stdout, "300000\nnew\n");
}

#[test]
fn without_an_anchor_another_name_is_found_in_the_project_or_else_listed() {
    let (mut fixture, state) = (fixture!(no_git), tempfile::tempdir_in("/dev/shm").unwrap());
    fixture.give(state.path());
    fixture.set_env("XDG_STATE_HOME", state.path());
    round_trip(&fixture, "mkdir d; ln src/a.c d/h", "echo junk > d/h; rm d/h");
    fixture.sh("ln ~/other/a far").ok();
    run(&fixture, "echo junk > far; rm far");
    let output = undo(&fixture, &[]).any_status();
    assert_eq!((output.status, fixture.read("far").as_str()), (1, "other/a\n"));
    output.prints("far: its other hard links were not found");
    fixture.sh("ln ~/other/b unchanged").ok();
    run(&fixture, "rm unchanged");
    undo(&fixture, &[]).exits(1).prints("unchanged: it comes back as a separate file");
    assert_eq!(fixture.read("unchanged"), "other/b\n");
}

#[test]
fn without_an_anchor_another_name_is_found_in_a_closed_folder() {
    for mode in ["0", "100", "600"] {
        let (mut fixture, state) = (fixture!(no_git), tempfile::tempdir_in("/dev/shm").unwrap());
        fixture.give(state.path());
        fixture.set_env("XDG_STATE_HOME", state.path());
        let setup = format!("mkdir -p d/e; ln notes.md d/e/twin; chmod {mode} d/e d");
        round_trip(&fixture, &setup, "rm notes.md");
        assert!(!fixture.agent_trace(&["undo"]).ok().stdout.contains("separate file"));
    }
}

#[test]
fn a_name_that_cannot_rejoin_a_file_that_was_edited_since_is_listed() {
    for script in ["rm twin", "chmod 644 notes.md; rm twin"] {
        let fixture = fixture!(no_git);
        fixture.sh("ln notes.md twin").ok();
        run(&fixture, script);
        fixture.sh("echo mine > notes.md").ok();
        undo(&fixture, &[]).exits(1).prints("twin: it comes back as a separate file");
        assert_eq!([fixture.read("twin"), fixture.read("notes.md")], ["proj/notes.md\n", "mine\n"]);
    }
}

#[test]
fn a_file_that_a_program_is_writing_stays_until_it_has_stopped() {
    for script in [": > notes.md", "echo new > n; mv n notes.md"] {
        let fixture = fixture!(no_git);
        run(&fixture, script);
        let writer = std::fs::File::options().append(true).open(fixture.path("notes.md")).unwrap();
        let output = undo(&fixture, &[]).any_status();
        assert_eq!(output.status, 1);
        output.prints("a program has it open for writing");
        drop(writer);
        // Another test's child may hold the descriptor until its exec.
        wait_until("undo succeeds", || undo(&fixture, &[]).any_status().status == 0);
        assert_eq!(fixture.read("notes.md"), "proj/notes.md\n");
    }
}

#[test]
fn a_program_that_is_reading_a_file_sees_its_content_come_back() {
    let fixture = fixture!(no_git);
    run(&fixture, "echo junk > notes.md");
    fixture.sh("exec 3< notes.md; agent-trace undo --apply; cat <&3").ok().prints("proj/notes.md\n");
}

#[test]
fn the_runs_own_racing_processes_are_not_someone_else() {
    round_trip(
        &fixture!(no_git),
        "echo orig > log; echo old > log.1",
        "for n in 1 2 3; do (for i in $(seq 150); do echo $i >> log; done) & done
        for i in $(seq 20); do mv log log.1 || :; rm -f log; done; wait",
    );
}
