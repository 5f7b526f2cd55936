//! An SQLite database is never left beside the log of another version.

use fixture::{Fixture, fixture};

use crate::turns::AGENT;
use crate::{PAUSE, await_pause, redo, resume, run, undo};

fn make_database(fixture: &Fixture) {
    fixture.sh("sqlite3 app.db 'pragma journal_mode=wal; create table t(x); insert into t values(1)'").ok();
}

fn rows(fixture: &Fixture) -> String {
    fixture.sh("sqlite3 app.db 'select count(*) from t'").ok().stdout
}

#[test]
fn a_database_and_its_log_go_back_together_or_not_at_all() {
    let fixture = fixture!(no_git);
    fixture.sh("for name in a.db a.db-wal b.db c.db c.db-wal; do echo old > $name; done").ok();
    run(&fixture, "for name in a b c; do echo checkpointed > $name.db; done; rm a.db-wal c.db-wal");
    fixture.sh("echo mine >> a.db; echo mine > b.db-wal").ok();
    undo(&fixture, &["--path", "?.db"]).exits(1).prints("its log, b.db-wal");
    assert!(!fixture.exists("a.db-wal"));
    assert_eq!(fixture.sh("cat b.db c.db c.db-wal").ok().stdout, "checkpointed\nold\nold\n");
}

#[test]
fn changes_that_a_later_reader_took_from_the_log_are_listed_and_can_be_taken_back() {
    let fixture = fixture!(no_git);
    make_database(&fixture);
    run(&fixture, "sqlite3 app.db '.dbconfig no_ckpt_on_close on' 'delete from t'");
    assert_eq!(rows(&fixture), "0\n");
    undo(&fixture, &[]).exits(1).prints("app.db: someone else has changed it").prints("move yours aside");
    fixture.sh("mv app.db aside.db").ok();
    undo(&fixture, &["--path", "app.db"]).ok();
    assert_eq!(rows(&fixture), "1\n");
}

#[test]
fn a_database_stays_while_a_program_has_it_open() {
    let fixture = fixture!(no_git);
    make_database(&fixture);
    let server = fixture.spawn(&[
        "sh",
        "-c",
        &format!("(echo 'select * from t;'; until test -e app.db-shm; do sleep 0.02; done; {PAUSE}) | sqlite3 app.db"),
    ]);
    await_pause(&fixture, None);
    run(&fixture, "sqlite3 app.db 'delete from t'");
    let log = fixture.snapshot(".").without_folder_times();
    undo(&fixture, &[]).exits(1).prints("a program has this database open");
    fixture.snapshot(".").without_folder_times().assert_same(&log);
    resume(&fixture);
    server.wait().ok();
    for _ in 0..2 {
        undo(&fixture, &[]).ok();
        undo(&fixture, &[]).ok().prints("Nothing to take back.");
        assert_eq!(fixture.sh("cp app.db* $TMPDIR; cd $TMPDIR; sqlite3 app.db 'select * from t'").ok().stdout, "1\n");
        redo(&fixture).ok();
    }
    assert_eq!(rows(&fixture), "0\n");
}

#[test]
fn stopping_the_server_makes_a_database_restorable_unless_it_wrote_again() {
    for (last_words, status, expected) in [("select * from t", 0, "2\n"), ("insert into t values(3)", 1, "1\n")] {
        let fixture = fixture!(no_git);
        let start = "pragma journal_mode=wal; create table t(x); insert into t values(1),(2);";
        let script = format!(
            "(echo '{start}'; echo .shell touch up; until test -e up; do sleep 0.02; done; {PAUSE}; echo '{last_words};') | sqlite3 app.db"
        );
        let server = fixture.spawn(&["sh", "-c", &script]);
        await_pause(&fixture, None);
        run(&fixture, "sqlite3 app.db 'delete from t'");
        fixture.agent_trace(&["undo"]).ok().prints("stop it, and undo again");
        resume(&fixture);
        server.wait().ok();
        undo(&fixture, &[]).exits(status);
        assert_eq!(rows(&fixture), expected);
    }
}

#[test]
fn a_database_is_not_moved_while_a_program_has_it_open() {
    for mode in ["wal", "delete"] {
        let fixture = fixture!(no_git);
        fixture.sh(&format!("sqlite3 app.db 'pragma journal_mode={mode}; create table t(x)'")).ok();
        run(&fixture, "mv app.db moved.db");
        let insert = "echo 'insert into t values(1);'";
        let script = format!(
            "({insert}; echo .shell touch up; until test -e up; do sleep 0.02; done; {PAUSE}; {insert}) | sqlite3 moved.db"
        );
        let server = fixture.spawn(&["sh", "-c", &script]);
        await_pause(&fixture, None);
        undo(&fixture, &[]).exits(1);
        resume(&fixture);
        server.wait().ok();
        assert_eq!(fixture.sh("sqlite3 moved.db 'select count(*) from t'").ok().stdout, "2\n", "{mode}");
    }
}

#[test]
fn a_database_is_neither_moved_nor_removed_from_beside_someone_elses_log() {
    for script in ["mv app.db other.db", "cp app.db other.db"] {
        let fixture = fixture!(no_git);
        make_database(&fixture);
        run(&fixture, script);
        fixture.sh("sqlite3 other.db '.dbconfig no_ckpt_on_close on' 'insert into t values(2)'").ok();
        undo(&fixture, &[]).exits(1).prints("its log, other.db-wal");
        assert_eq!(fixture.sh("sqlite3 other.db 'select count(*) from t'").ok().stdout, "2\n", "{script}");
    }
}

#[test]
fn a_log_never_comes_back_beside_a_database_that_has_changed() {
    let logged = "sqlite3 app.db '.dbconfig no_ckpt_on_close on' 'insert into t values(2)'";
    let grow = "sqlite3 app.db 'create table u(y); insert into t select randomblob(500) from generate_series(1, 300)'";
    for (first, second, flags) in [
        ("rm app.db-wal app.db-shm", None, &[][..]),
        ("rm app.db-wal app.db-shm", Some(grow), &["--turn", "1"]),
        (logged, Some(grow), &["--turn", "1", "--path", "app.db-wal"]),
    ] {
        let fixture = fixture!(no_git);
        make_database(&fixture);
        fixture.sh(logged).ok();
        run(&fixture, &format!("{AGENT} turn go; {first}; sleep 0.02; turn go; {}", second.unwrap_or("true")));
        fixture.sh(if second.is_none() { grow } else { "true" }).ok();
        let said = undo(&fixture, flags).exits(1).stdout;
        assert!(!said.contains("--path") || !said.trim_end().ends_with("-wal"), "{said}");
        assert_eq!(
            fixture.sh("sqlite3 app.db 'pragma integrity_check; select count(*) from u'").ok().stdout,
            "ok\n0\n"
        );
    }
}

#[test]
fn a_file_is_no_database_for_the_name_of_its_neighbour() {
    let fixture = fixture!(no_git);
    run(&fixture, "echo x > work");
    fixture.write("work-journal", "mine");
    undo(&fixture, &[]).ok();
    assert!(!fixture.exists("work"));
}
