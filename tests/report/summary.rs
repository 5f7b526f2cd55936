use fixture::fixture;

use crate::OBSERVE;

#[test]
fn a_run_that_changes_nothing_of_note_ends_in_silence() {
    let fixture = fixture!();
    let output = fixture.guarded("cat notes.md; : >> notes.md; echo x > $TMPDIR/t; git status").ok();
    assert_eq!(output.stderr, "");
}

#[test]
fn changes_are_named_and_the_command_that_it_gives_restores_them() {
    let fixture = fixture!(no_git);
    let before = fixture.snapshot(".");
    let output = fixture.guarded("rm -r src; : > notes.md; echo new > new.md").ok();
    let output = output.says("deleted  src/ (2 files, 26 B)").says("emptied  notes.md").says("created  new.md");
    let undo = output.stderr.lines().find_map(|line| line.split_once("to undo  ")).unwrap().1;
    fixture.sh(&format!("{} --apply", undo.split_once("  (kept: 3 files").unwrap().0)).ok();
    fixture.snapshot(".").assert_same(&before);
}

#[test]
fn a_refused_step_is_one_group_whose_flag_allows_it() {
    let fixture = fixture!(no_git);
    for command in ["rm -r ~/other/d", "find ~/other/d -type f -exec rm {} ';'"] {
        fixture.sh("mkdir -p ~/other/d; cd ~/other/d; touch 1 2 3 4 5").ok();
        // `find` succeeds though its commands fail.
        let output = fixture.guarded(command).exits(i32::from(!command.starts_with("find")));
        let output = output.says("refused     to delete 5 paths in ~/other/d/").says("tried by  rm ");
        let flags: Vec<_> = output.stderr.lines().filter_map(|line| line.split_once("to allow  ")).collect();
        assert_eq!(flags.len(), 1, "{output}");
        fixture.sh(&format!("agent-trace {} -- {command}", flags[0].1)).ok();
        assert!((1..=5).all(|name| !fixture.exists(format!("~/other/d/{name}"))), "{command}");
    }
}

#[test]
fn many_distinct_refusals_are_capped() {
    let fixture = fixture!(no_git);
    fixture.sh("cd ~/other; touch 1 2 3 4 5 6 7").ok();
    let output = fixture.guarded_with(&[], "cd ~/other; rm 1 || rm 2 || rm 3 || rm 4 || rm 5 || rm 6 || rm 7").exits(1);
    assert_eq!(output.stderr.matches("tried by").count(), 4, "{output}");
    output.says("and 3 more: agent-trace timeline");
}

#[test]
fn observe_mode_says_what_would_have_been_refused() {
    let fixture = fixture!(no_git);
    fixture.guarded_with(OBSERVE, "rm ~/other/a").ok().says("would refuse  to delete ~/other/a").says("deleted");
}

#[test]
fn a_dry_run_gives_sizes_and_offers_no_undo() {
    let fixture = fixture!(no_git);
    let output = fixture.guarded_with(&["--mode", "dry-run"], "rm -r src; echo x > notes.md; echo y > new.md").ok();
    let output = output.says("src/ (2 files, 26 B)").says("would overwrite  notes.md (14 B)").says("new.md");
    assert!(!output.stderr.contains("agent-trace undo"), "{output}");
}

#[test]
fn a_new_file_outside_only_is_a_side_effect() {
    let fixture = fixture!(no_git);
    let output = fixture.guarded_with(&["--only", "src"], "echo x >> src/a.c; echo x > stray").ok();
    output.says("outside --only: stray\n");
}

#[test]
fn processes_left_running_are_named() {
    let fixture = fixture!(no_git);
    let output = fixture.guarded("sleep 100 > /dev/null 2>&1 &").ok();
    output.says("sleep 100 (pid ").says("agent-trace stop ");
}

#[test]
fn a_copy_that_was_dropped_as_unchanged_does_not_count_as_kept() {
    let fixture = fixture!(no_git);
    fixture.sh("echo 1 > a; echo 22 > b; sleep 0.05").ok();
    fixture.guarded("true <> b; true <> b; rm a").ok().says("(kept: 1 file, 2 B)");
}
