//! A git history is never broken.

use fixture::{Fixture, fixture};

use crate::{redo, run, undo};

const COMMIT: &str = "echo agent > notes.md; git commit -qam agent";

#[track_caller]
fn subjects(fixture: &Fixture, revision: &str) -> String {
    fixture.sh(&format!("git fsck --no-dangling; git log --format=%s {revision} | xargs")).ok().stdout.trim().into()
}

#[test]
fn a_commit_goes_back_and_its_objects_stay() {
    let fixture = fixture!();
    let state = || fixture.snapshot(".").without(".git/objects");
    let before = state();
    run(&fixture, &format!("git checkout -qb topic/x; {COMMIT}"));
    let (commit, after) = (fixture.sh("git rev-parse HEAD").stdout, state());
    undo(&fixture, &[]).ok();
    state().assert_same(&before);
    assert_eq!(subjects(&fixture, commit.trim()), "agent one");
    redo(&fixture).ok();
    state().assert_same(&after);
}

#[test]
fn a_later_commit_on_any_branch_holds_refs_logs_and_index() {
    let fixture = fixture!();
    run(&fixture, &format!("{COMMIT}; rm src/a.c"));
    fixture.sh("git branch side $(git commit-tree -p HEAD -m mine HEAD:)").ok();
    let repository = fixture.snapshot(".git").without("COMMIT_EDITMSG").without_folder_times();
    undo(&fixture, &[]).exits(1).prints(".git: its refs, logs and index stay as they are").prints("refs/heads/side");
    fixture.snapshot(".git").without("COMMIT_EDITMSG").without_folder_times().assert_same(&repository);
    assert_eq!(subjects(&fixture, "side"), "mine agent one");
    assert!(fixture.exists("src/a.c"));
}

#[test]
fn an_index_that_was_only_refreshed_goes_back_and_one_with_staged_work_holds_the_refs() {
    for (since, status, history) in
        [("touch src/a.c; git status", 0, "one"), ("echo x > new; git add new", 1, "agent one")]
    {
        let fixture = fixture!();
        run(&fixture, COMMIT);
        fixture.sh(since).ok();
        undo(&fixture, &[]).exits(status);
        assert_eq!(subjects(&fixture, "HEAD"), history);
        fixture.sh("git diff --cached --quiet").exits(status);
    }
}

#[test]
fn naming_one_ref_takes_the_whole_state_along() {
    let fixture = fixture!();
    run(&fixture, &format!("{COMMIT}; git config user.name agent"));
    undo(&fixture, &["--path", ".git/refs/heads/main"]).ok();
    assert_eq!(subjects(&fixture, "HEAD"), "one");
    assert_eq!(fixture.sh("git status --short; git config user.name").stdout, " M notes.md\nagent\n");
}

#[test]
fn collected_and_overwritten_objects_come_back() {
    let fixture = fixture!();
    fixture.sh("git checkout -qb side; echo x > x; git add x; git commit -qm side; git checkout -q main").ok();
    run(&fixture, "git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now");
    undo(&fixture, &[]).ok();
    assert_eq!(subjects(&fixture, "side"), "side one");
    run(&fixture, "sed -i 1d .git/objects/pack/*.pack .git/objects/??/*");
    undo(&fixture, &[]).ok();
    assert_eq!(subjects(&fixture, "side"), "side one");
}

#[test]
fn refs_stay_when_an_object_that_they_need_cannot_come_back() {
    let fixture = fixture!();
    fixture.sh("git commit -q --allow-empty -m two; cp .git/objects/$(git rev-parse HEAD | sed 's|..|&/|') ~/two").ok();
    run(&fixture, "git reset -q --hard HEAD~; git reflog expire --expire=now --all; rm .git/ORIG_HEAD; git prune");
    fixture.sh("find ~/.local -name '*.kept' -exec cmp -s ~/two {} ';' -delete").ok();
    undo(&fixture, &[]).exits(1).prints("missing from the store");
    assert_eq!(subjects(&fixture, "HEAD"), "one");
}

#[test]
fn a_deleted_repository_comes_back_exactly() {
    let fixture = fixture!();
    let before = fixture.snapshot(".");
    run(&fixture, "rm -rf .git");
    undo(&fixture, &[]).ok();
    fixture.snapshot(".").assert_same(&before);
}

#[test]
fn a_repository_that_the_run_made_goes_unless_someone_has_committed_to_it() {
    let fixture = fixture!();
    run(&fixture, "git clone -q . idle; git clone -q . used");
    fixture.sh("cd used; git commit -q --allow-empty -m mine").ok();
    let used = fixture.snapshot("used");
    undo(&fixture, &[]).exits(1).prints("used/.git: it stays whole");
    fixture.snapshot("used").assert_same(&used);
    assert!(!fixture.exists("idle"));
    assert_eq!(subjects(&fixture, "HEAD"), "one");
}

#[test]
fn a_bare_repository_that_was_pushed_to_keeps_its_objects() {
    let fixture = fixture!();
    fixture.sh("git clone -q --bare . ~/remote").ok();
    run(&fixture, &format!("{COMMIT}; git push -q ~/remote main"));
    let commit = fixture.sh("git rev-parse HEAD").stdout;
    undo(&fixture, &[]).ok();
    let check = format!("cd ~/remote; git fsck --no-dangling; git log --format=%s main; git cat-file -t {commit}");
    assert_eq!(fixture.sh(&check).ok().stdout, "one\ncommit\n");
}
