use fixture::fixture;

use crate::assert_works;

#[test]
fn what_the_run_made_is_its_own_anywhere() {
    let fixture = fixture!(no_git);
    assert_works(
        &fixture,
        "mkdir ~/other/mine; cd ~/other/mine; echo 1 > f; echo 2 > f; chmod 600 f; ln f g; mv f h; sed -i s/2/3/ h
        cd ..; mv mine also-mine; rm -r also-mine; cd ~/proj; echo A=1 > .env; cat .env; rm .env",
    );
}

#[test]
fn it_is_old_to_the_next_run() {
    let fixture = fixture!(no_git);
    fixture.guarded("echo 1 > ~/other/new").ok();
    fixture.guarded("rm ~/other/new").fails();
}

#[test]
fn a_file_that_someone_else_puts_in_the_runs_folder_is_not_its_own() {
    let fixture = fixture!(no_git);
    let run = fixture.spawn_guarded(&[], "mkdir ~/mine; until [ -e ~/mine/theirs ]; do sleep 0.05; done; rm -r ~/mine");
    fixture::wait_until("the folder is made", || fixture.exists("~/mine"));
    fixture.write("~/mine/theirs", "work");
    run.wait().fails();
    assert!(fixture.exists("~/mine/theirs"));
}

#[test]
fn a_create_that_failed_gives_no_claim() {
    let fixture = fixture!(no_git);
    fixture
        .guarded("(set -C; true > ~/other/a) || true; mkdir ~/other/sub || true; rm -r ~/other/a ~/other/sub")
        .fails();
    assert!(fixture.exists("~/other/a") && fixture.exists("~/other/sub/c"));
}

#[test]
fn a_file_replaced_by_temp_and_rename_stays_old() {
    let fixture = fixture!(no_git);
    fixture.write(".env", "KEY=hidden-value\n");
    let script = "echo KEY=other > t; mv t .env; cat .env";
    let output = fixture.guarded_with(&["--allow", "delete,write,rename:.env"], script).fails();
    assert_eq!((output.stdout.as_str(), fixture.read(".env").as_str()), ("", "KEY=other\n"));
}

#[test]
fn a_secret_stays_one_when_renamed_or_put_back_by_git() {
    let fixture = fixture!();
    fixture.write(".env.local", "KEY=hidden-value\n");
    let output = fixture.guarded("git stash -qu; git stash pop -q >&2; cat .env.local").fails();
    assert_eq!(output.stdout, "");
    let output =
        fixture.guarded_with(&["--allow", "rename,delete:.env.local"], "mv .env.local plain; cat plain").fails();
    assert!(output.stdout.is_empty() && fixture.exists("plain"));
}

#[test]
fn moving_work_to_scratch_sheds_nothing() {
    for detour in ["build", "$TMPDIR/away", "~/.cache/away"] {
        let fixture = fixture!();
        fixture.mkdir("~/.cache");
        let before = fixture.snapshot("src");
        fixture.guarded(&format!("mkdir {detour}; mv src {detour}; : > {detour}/src/a.c; rm -r {detour}")).ok();
        fixture.agent_trace(&["undo", "--apply"]).ok();
        fixture.snapshot("src").assert_same(&before);
    }
}

#[test]
fn a_write_through_a_link_in_a_build_folder_is_kept() {
    let fixture = fixture!();
    fixture.sh("mkdir build; ln src/b.c build/old-link").ok();
    fixture.guarded("ln src/a.c build/new-link; echo junk > build/new-link; echo junk > build/old-link").ok();
    fixture.agent_trace(&["undo", "--apply"]).ok();
    assert_eq!(fixture.read("src/a.c") + &fixture.read("src/b.c"), "proj/src/a.c\nproj/src/b.c\n");
}

#[test]
fn a_secret_that_someone_else_types_into_the_runs_file_is_not_its_own() {
    for (file, make, size, flags) in [
        (".env", "cp notes.md .env", "\"size\":14", &[][..]),
        (".env", "cp notes.md .env; echo A=1 >> .env", "\"size\":18", &["--secrets", "mask"]),
        (".env", "cp notes.md new; mv new .env", "\"size\":14", &[]),
        ("~/.npmrc", "cp notes.md ~/.npmrc", "\"size\":14", &[]),
    ] {
        let fixture = fixture!(no_git);
        fixture.sh("mkfifo $TMPDIR/gate").ok();
        let script = format!("{make}; cat {file}; read -r go < $TMPDIR/gate; cat {file} || true; rm {file}");
        let run = fixture.spawn_guarded(flags, &script);
        fixture::wait_until("the file is seen closed, and has been read", || {
            let journal = fixture.sh("cat ~/.local/state/agent-trace/runs/*/journal.jsonl").any_status().stdout;
            run.stdout().contains("notes.md")
                && journal.lines().any(|line| line.starts_with("{\"closed") && line.contains(size))
        });
        let typing =
            format!("touch $TMPDIR/now; until [ {file} -nt $TMPDIR/now ]; do echo _authToken=sekrit > {file}; done");
        fixture.sh(&format!("{typing}; echo > $TMPDIR/gate")).ok();
        let output = run.wait().fails();
        assert!(output.stdout.starts_with("proj/notes.md") && !output.stdout.contains("sekrit"), "{output}");
        assert!(fixture.exists(file));
    }
}

#[test]
fn the_runs_later_writes_leave_a_secret_its_own() {
    let script = "seen() { until grep -q \"^..closed.*/$1\" ~/.local/state/agent-trace/runs/*/journal.jsonl; do sleep 0.01; done; }
        echo A=1 > .env; seen .env; touch -d 2001-01-01 .env; cat .env; ln .env other; echo B=2 >> other; cat .env
        seen other; echo C=3 > .env; cat .env; rm .env";
    assert_works(&fixture!(no_git), script);
}
