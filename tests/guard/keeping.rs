use fixture::{Fixture, fixture};

#[track_caller]
fn assert_undone(fixture: &Fixture, script: &str) {
    let before = fixture.snapshot(".");
    fixture.guarded(script).ok();
    assert!(!fixture.snapshot(".").differences(&before).is_empty(), "`{script}` changed nothing");
    fixture.agent_trace(&["undo", "--apply"]).ok();
    fixture.snapshot(".").assert_same(&before);
}

fn large() -> Vec<u8> {
    (0..3_000_000_u32).map(|number| number.to_le_bytes()[1]).collect()
}

#[test]
fn a_large_file_deleted_under_one_name_and_overwritten_under_the_other() {
    let fixture = fixture!(no_git);
    fixture.write("one", large());
    fixture.sh("ln one two").ok();
    assert_undone(&fixture, "rm one; echo junk > two");
}

#[test]
fn a_deleted_file_emptied_through_a_descriptor() {
    let fixture = fixture!(no_git);
    fixture.write("big", large());
    assert_undone(&fixture, "exec 5< big 6< notes.md; rm big notes.md; : > /proc/self/fd/5; : > /proc/self/fd/6");
}

#[test]
fn a_file_written_after_it_was_deleted() {
    let fixture = fixture!(no_git);
    assert_undone(&fixture, "exec 5<> notes.md; rm notes.md; echo junk >&5");
}

#[test]
fn many_writers_of_one_large_file_share_one_true_copy() {
    let fixture = fixture!(no_git);
    fixture.write("big", large());
    assert_undone(&fixture, "for writer in 1 2 3 4 5 6; do echo $writer > big & done; wait");
}

#[test]
fn a_log_that_only_grows_is_not_copied_without_end() {
    let fixture = fixture!(no_git);
    fixture.write("log", large());
    assert_undone(&fixture, "for line in $(seq 60); do echo $line >> log; done");
    let copies = fixture.sh("find ~/.local -name '*.kept' -size +1M").ok().stdout.lines().count();
    assert!((1..12).contains(&copies), "{copies} copies");
}

#[test]
fn the_runs_own_scratch_is_not_kept() {
    let fixture = fixture!();
    fixture.guarded("mkdir build; for f in $TMPDIR/t build/o; do echo 1 > $f; echo 2 > $f; rm $f; done").ok();
    assert_eq!(fixture.sh("find ~/.local -name '*.kept'").ok().stdout, "");
}

#[test]
fn a_dependency_folder_comes_back_whole_and_what_rm_spared_is_not_in_the_store() {
    let fixture = fixture!(no_git);
    (0..1500)
        .for_each(|number| _ = fixture.write(format!("node_modules/{}/{number}", number / 50), format!("{number}")));
    let count = |script: &str| fixture.sh(&format!("{script} | wc -l")).ok().stdout.trim().parse::<usize>().unwrap();
    let before = fixture.snapshot(".");
    fixture.guarded("yes | head -n 700 | rm -ri node_modules 2> /dev/null; sleep 0.1").ok();
    let spared = count("find node_modules -type f");
    assert!((800..900).contains(&spared), "{spared}");
    assert_eq!(
        (count("find node_modules -type f -links +1"), count("find ~/.local -name '*.kept'")),
        (0, 1500 - spared)
    );
    fixture.agent_trace(&["undo", "--apply"]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before.without_folder_times());

    fixture.guarded("rm -r node_modules").ok();
    assert!(fixture.log().iter().all(|call| call["before"]["kind"] != "file" || call["before"]["links"] == 1));
    fixture.agent_trace(&["undo", "--apply"]).ok();
    assert_eq!(count("find node_modules -type f -size +0"), 1500);
}

#[test]
fn ignoring_a_folder_during_the_run_does_not_make_its_old_files_disposable() {
    for ignore in [
        "echo vendor >> .gitignore",
        "echo vendor > new; mv new src/.gitignore",
        "echo vendor >> .git/info/exclude",
        "mkdir -p ~/.config/git; echo vendor > ~/.config/git/ignore",
    ] {
        let fixture = fixture!();
        fixture.write("src/vendor/lib.js", "patch");
        assert_undone(&fixture, &format!("{ignore}; echo junk > src/vendor/lib.js"));
    }
    let fixture = fixture!();
    fixture.sh("mkdir dist; cd dist; touch $(seq 150)").ok();
    crate::assert_refused(
        &fixture,
        "cp -p .gitignore $TMPDIR; echo dist >> .gitignore; rm -r dist || cp -p $TMPDIR/.gitignore .",
    );
}

#[test]
fn a_folder_that_was_ignored_or_that_the_run_makes_stays_regenerable_when_the_rules_change() {
    let fixture = fixture!();
    fixture.write("~/.config/git/ignore", "vendor\n");
    fixture.sh("echo /target >> .gitignore; echo .next > .git/info/exclude").ok();
    fixture.sh("for name in build target vendor .next; do mkdir $name; touch $name/old; done").ok();
    let script =
        "printf 'dist\\nbuild\\n' > .gitignore; mkdir dist; touch dist/new; rm -r build target vendor .next dist";
    fixture.guarded(script).ok();
    let deletes = fixture.log().into_iter().filter(|call| call["op"] == "delete");
    assert_eq!(deletes.map(|call| call["place"].clone()).collect::<Vec<_>>(), ["regenerable"; 10]);
}
