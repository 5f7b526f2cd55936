//! What goes back of a repository always fits what stays: its settings, submodules and worktrees.

use fixture::{Fixture, fixture};

use crate::git_formats::{FORMATS, make_repository};
use crate::{redo, run, undo};

const MINE: &str = "git commit -q --allow-empty -m mine";
const LOCAL: &str = "git -c protocol.file.allow=always";

#[track_caller]
fn in_work(fixture: &Fixture, script: &str) -> String {
    fixture.sh(&format!("cd ~/work; {script}")).ok().stdout
}

fn repository(format: &str) -> Fixture {
    let fixture = fixture!(no_git);
    make_repository(&fixture, format);
    fixture
}

#[test]
fn what_a_later_fetch_has_built_on_a_shallow_or_partial_one_stays_readable() {
    let news = "for n in 1 2 3; do date +%N > ../origin/file; git -C ../origin commit -qam news; done";
    for (format, option) in FORMATS[..2].iter().flat_map(|it| [(it, "--depth 1"), (it, "--filter=blob:none")]) {
        let fixture = repository(format);
        let setup =
            "git -C ../origin config uploadpack.allowFilter true; git remote set-url origin file://$HOME/origin";
        in_work(&fixture, &format!("{setup}; {news}"));
        run(&fixture, &format!("cd ~/work; git fetch -q {option} origin; git branch -D old"));
        in_work(&fixture, &format!("{news}; git fetch -q"));
        undo(&fixture, &[]).exits(1).prints("git needs it as it is");
        in_work(&fixture, "git fsck --no-dangling; git gc -q; git rev-parse old");
    }
}

#[test]
fn a_shallow_fetch_that_nothing_has_built_on_goes_back() {
    let fixture = repository(FORMATS[0]);
    in_work(&fixture, "for n in 1 2; do git -C ../origin commit -q --allow-empty -m $n; done");
    run(&fixture, "cd ~/work; git fetch -q --depth 1");
    undo(&fixture, &[]).ok();
    assert_eq!(in_work(&fixture, "git fsck --no-dangling; git rev-parse --is-shallow-repository"), "false\n");
}

#[test]
fn a_change_of_ref_format_goes_back_whole_or_not_at_all() {
    for (since, flags, status) in [
        ("true", &[][..], 0),
        (MINE, &[], 1),
        ("git config some.key mine", &[], 1),
        ("true", &["--path", ".git/config"], 1),
    ] {
        let fixture = fixture!();
        fixture.sh("git config core.logAllRefUpdates false; rm -r .git/logs").ok();
        run(&fixture, "git refs migrate --ref-format=reftable");
        let before = fixture.sh(&format!("{since}; git show-ref --head")).ok().stdout;
        undo(&fixture, flags).exits(status);
        assert_eq!(fixture.sh("git fsck --no-dangling; git show-ref --head").ok().stdout, before, "{since}");
    }
}

#[test]
fn a_file_that_comes_back_into_a_sparse_checkout_is_not_hidden_from_git() {
    let fixture = fixture!();
    run(&fixture, "git sparse-checkout set nothing");
    fixture.sh(MINE).ok();
    undo(&fixture, &[]).exits(1).prints("git needs it as it is");
    assert_eq!(fixture.sh("echo mine >> src/a.c; git status --short").ok().stdout, " M src/a.c\n");
    assert_eq!(fixture.sh("git sparse-checkout list").ok().stdout, "nothing\n");
}

#[test]
fn a_submodule_that_the_run_checked_out_goes_whole_or_stays_whole() {
    let update = format!("{LOCAL} submodule -q update --init");
    for format in &FORMATS[..2] {
        for since in ["", "echo mine >> file", MINE] {
            let fixture = repository(format);
            in_work(&fixture, "git submodule -q deinit config; rm -rf .git/modules");
            run(&fixture, &format!("cd ~/work; {format}; {update}"));
            if since.is_empty() {
                undo(&fixture, &[]).ok();
                assert!(!fixture.exists("~/work/.git/modules"));
                redo(&fixture).ok();
                in_work(&fixture, "git -C config fsck --no-dangling; git status");
                undo(&fixture, &[]).ok();
                in_work(&fixture, &format!("{update}; git status"));
            } else {
                let state = "cd config; git status --short; git remote -v; git rev-parse HEAD --git-dir";
                let before = in_work(&fixture, &format!("(cd config; {since}); {state}"));
                undo(&fixture, &[]).exits(1);
                assert_eq!(in_work(&fixture, state), before, "{format}: {since}");
            }
        }
    }
}

#[test]
fn a_worktree_moves_back_only_together_with_its_entry_in_the_repository() {
    for since in [MINE, &format!("cd ../moved; {MINE}"), "mkdir ../hooks"] {
        let fixture = repository(FORMATS[0]);
        run(&fixture, "cd ~/work; git worktree move ../hooks ../moved");
        in_work(&fixture, since);
        undo(&fixture, &[]).exits(i32::from(since.starts_with("mkdir")));
        assert_eq!(fixture.exists("~/moved"), since.starts_with("mkdir"));
        assert_eq!(in_work(&fixture, "git worktree prune -v 2>&1; git worktree list").lines().count(), 2, "{since}");
    }
}

#[test]
fn a_deleted_worktree_or_submodule_comes_back_though_the_refs_stay() {
    for format in &FORMATS[..2] {
        for (folder, script) in
            [("../hooks", "git worktree remove -f ../hooks"), ("config", "rm -rf config .git/modules")]
        {
            let fixture = repository(format);
            let state = format!("cd {folder}; git fsck --no-dangling; git status -sb; git log -1 --format=%H");
            let before = in_work(&fixture, &format!("(cd {folder}; {MINE}; echo x > wip; git add wip); {state}"));
            run(&fixture, &format!("cd ~/work; {script}"));
            let head = in_work(&fixture, &format!("{MINE}; git rev-parse HEAD"));
            undo(&fixture, &[]).any_status();
            assert_eq!(in_work(&fixture, &state), before, "{format}: {script}");
            assert_eq!(in_work(&fixture, "git rev-parse HEAD"), head, "{format}: {script}");
            undo(&fixture, &[]).ok().prints("Nothing to take back");
        }
    }
}

#[test]
fn a_deleted_worktree_is_not_entered_again_without_its_branch() {
    let fixture = repository(FORMATS[0]);
    run(&fixture, "cd ~/work; git worktree remove ../hooks; git branch -D hooks");
    in_work(&fixture, MINE);
    undo(&fixture, &[]).exits(1);
    assert!(fixture.exists("~/hooks/file") && !fixture.exists("~/work/.git/worktrees"));
}
