use fixture::fixture;

const DRY: &[&str] = &["--mode", "dry-run"];

#[test]
fn every_change_is_reported_as_done_and_none_is_made() {
    let fixture = fixture!();
    fixture.write(fixture.tmp().join("old"), "old");
    let before = fixture.snapshot("~").without_folder_times();
    for script in [
        "rm -r src ~/other",
        "echo x > notes.md; echo y >> src/a.c; truncate -s 0 src/b.c",
        "sed -i s/proj/x/ notes.md",
        "mkdir new; echo x > new/f; rm -f new/f; rmdir new",
        "mv notes.md moved; chmod 600 src/a.c; ln src/a.c hard; ln -s src soft; touch -d @1 src/b.c",
        "rm notes.md; python3 -c 'open(\"notes.md\", \"x\").write(\"new\")'",
        "rm $TMPDIR/old; echo new > $TMPDIR/old",
        "echo x > $TMPDIR/n; mv $TMPDIR/n notes.md",
        "node -e 'fs.rmSync(\"src\", {recursive: true})'",
        "python3 -c 'import shutil; shutil.rmtree(\"src\")'",
    ] {
        fixture.guarded_with(DRY, script).ok();
        let differences = fixture.snapshot("~").without_folder_times().differences(&before);
        assert!(differences.is_empty(), "`{script}` changed {differences:#?}");
    }
    assert_eq!(fixture.read(fixture.tmp().join("old")), "old");
}

#[test]
fn it_shows_what_an_empty_variable_would_cost() {
    let fixture = fixture!();
    fixture.guarded_with(DRY, "rm -rf ~/other/$UNSET").ok().says("other").says("3 files").says("28 B");
}

#[test]
fn its_own_temporary_files_are_real() {
    let fixture = fixture!(no_git);
    fixture.guarded_with(DRY, "t=$(mktemp); echo written > $t; cat $t; rm $t").ok().prints("written");
}

#[test]
fn what_would_be_held_and_cannot_be_pretended_is_refused() {
    let fixture = fixture!();
    fixture.write(".env", "A=1\n");
    let output = fixture.guarded_with(DRY, "cat .env || git push -f ../other main").fails();
    assert_eq!(output.stdout, "");
    let refused: Vec<_> = fixture.refusals().into_iter().map(|call| call["op"].clone()).collect();
    assert_eq!(refused[..2], ["read", "exec"]);
}
