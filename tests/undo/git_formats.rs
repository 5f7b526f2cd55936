//! Undo in each of git's formats, after git's own housekeeping, and with a git that is new or absent.

use fixture::{Fixture, fixture};

use crate::{redo, run, undo};

/// Variables for `git init` and `git clone`, or a setting.
pub const FORMATS: &[&str] = &[
    "true",
    "export GIT_DEFAULT_REF_FORMAT=reftable",
    "export GIT_DEFAULT_HASH=sha256",
    "git config --global core.splitIndex true",
    "export GIT_DEFAULT_REF_FORMAT=reftable GIT_DEFAULT_HASH=sha256; git config --global core.splitIndex true",
];

/// `~/work`, a clone of `~/origin` with a branch, a tag, a stash, the submodule `config` and the worktree `~/hooks`.
pub fn make_repository(fixture: &Fixture, format: &str) {
    let script = format!(
        "cd ~; {format}
        git init -qb main --template= origin; cd origin; echo 1 > file; echo 1 > stable; git add .; git commit -qm one
        git clone -q --template= . ../work; cd ../work
        git -c protocol.file.allow=always submodule add -q ~/origin config; git commit -qm two
        git branch old $(git commit-tree -p HEAD -m old HEAD:); git tag -am v1 v1; git worktree add -q ../hooks
        echo 2 > file; git stash -q; git commit -q --allow-empty -m three"
    );
    fixture.sh(&script).ok();
    let is_reftable = fixture.exists("~/work/.git/reftable");
    assert_eq!(is_reftable, format.contains("reftable"), "this test needs git 2.45 or later, for reftable");
}

fn refs(fixture: &Fixture) -> String {
    let script = "cd ~/work; git fsck --no-dangling; git show-ref --head | grep -v remotes; git stash list --format=%H";
    fixture.sh(script).ok().stdout
}

#[test]
fn refs_that_were_repacked_since_go_back_and_forth() {
    for format in FORMATS {
        let fixture = fixture!(no_git);
        make_repository(&fixture, format);
        fixture.sh("cd ~/work; git gc -q").ok();
        let before = refs(&fixture);
        let script = "git stash drop; echo 3 > file; git commit -qam run; git branch -D old; git checkout -qb old/new";
        run(&fixture, &format!("cd ~/work; {script}"));
        let after = refs(&fixture);
        fixture.sh("cd ~/work; git gc -q; touch stable; git status").ok();
        undo(&fixture, &[]).ok();
        assert_eq!(refs(&fixture), before, "{format}");
        fixture.agent_trace(&["undo"]).ok().prints("Nothing to take back");
        redo(&fixture).ok();
        assert_eq!(refs(&fixture), after, "{format}");
    }
}

#[test]
fn a_submodules_commit_goes_back_once_after_both_repositories_were_repacked() {
    let fixture = fixture!(no_git);
    make_repository(&fixture, FORMATS[0]);
    let head = || fixture.sh("git -C ~/work/config rev-parse HEAD").ok().stdout;
    let before = head();
    run(&fixture, "git -C ~/work/config commit -q --allow-empty -m run");
    fixture.sh("cd ~/work; git gc -q; git -C config gc -q").ok();
    undo(&fixture, &[]).ok();
    assert_eq!(head(), before);
    fixture.agent_trace(&["undo"]).ok().prints("Nothing to take back");
}

#[test]
fn a_run_that_moved_no_ref_goes_back_though_the_refs_were_repacked_since() {
    for format in [FORMATS[0], FORMATS[4]] {
        let fixture = fixture!(no_git);
        make_repository(&fixture, format);
        fixture.sh("cd ~/work; git gc -q").ok();
        run(&fixture, "cd ~/work; git fetch -q; git config some.key run");
        let news = "git -C ../origin commit -q --allow-empty -m news; git fetch -q";
        fixture.sh(&format!("cd ~/work; {news}; {news}; git pack-refs --all")).ok();
        let before = refs(&fixture);
        undo(&fixture, &[]).ok();
        assert_eq!(refs(&fixture), before, "{format}");
        fixture.sh("fails git -C ~/work config some.key").ok();
    }
}

#[test]
fn a_tag_from_an_earlier_fetch_is_nobodys_work_and_one_on_the_runs_commit_is() {
    let fetch = "git -C ../origin commit -q --allow-empty -m news; git -C ../origin tag -am v2 v2; git fetch -q";
    for format in &FORMATS[..2] {
        for (later, status) in [(format!("{fetch}; git fetch -q"), 0), ("git tag v2".into(), 1)] {
            let fixture = fixture!(no_git);
            make_repository(&fixture, format);
            let head = || fixture.sh("git -C ~/work rev-parse HEAD").ok().stdout;
            let before = head();
            run(&fixture, "git -C ~/work commit -q --allow-empty -m run");
            fixture.sh(&format!("cd ~/work; {later}")).ok();
            undo(&fixture, &[]).exits(status);
            assert_eq!(head() == before, status == 0, "{format}: {later}");
            fixture.sh("git -C ~/work rev-parse v2").ok();
        }
    }
}

#[test]
fn a_log_that_grew_only_by_being_rewritten_goes_back() {
    let fixture = fixture!(no_git);
    make_repository(&fixture, FORMATS[0]);
    let before = refs(&fixture);
    run(&fixture, "git -C ~/hooks commit -q --allow-empty -m run");
    fixture.sh("git -C ~/work reflog expire --all").ok();
    undo(&fixture, &[]).ok();
    assert_eq!(refs(&fixture), before);
}

#[test]
fn a_reftable_without_any_log_goes_back() {
    let fixture = fixture!(no_git);
    make_repository(&fixture, FORMATS[1]);
    fixture.sh("cd ~/work; git stash drop; git reflog expire --expire=now --all").ok();
    let before = refs(&fixture);
    run(&fixture, "git -C ~/work branch -D old");
    undo(&fixture, &[]).ok();
    assert_eq!(refs(&fixture), before);
}

#[test]
fn a_later_commit_holds_the_refs_although_it_has_been_packed() {
    for (format, script) in FORMATS[..2].iter().flat_map(|it| [(it, "git commit -qam run"), (it, "git add file")]) {
        let fixture = fixture!(no_git);
        make_repository(&fixture, format);
        run(&fixture, &format!("cd ~/work; echo 3 > file; {script}"));
        fixture.sh("cd ~/work; git commit -q --allow-empty -m mine; git gc -q").ok();
        let before = refs(&fixture);
        undo(&fixture, &[]).exits(1).prints("its refs, logs and index stay as they are");
        assert_eq!(refs(&fixture), before, "{format}");
    }
}

#[test]
fn nothing_comes_back_to_an_object_that_has_been_pruned() {
    for format in &FORMATS[..2] {
        for (setup, script) in [("true", "git branch -D old"), ("echo staged > file; git add file", "git reset -q")] {
            let fixture = fixture!(no_git);
            make_repository(&fixture, format);
            fixture.sh(&format!("cd ~/work; {setup}")).ok();
            run(&fixture, &format!("cd ~/work; {script}"));
            fixture.sh("cd ~/work; git prune").ok();
            let before = refs(&fixture);
            undo(&fixture, &[]).exits(1).prints("is gone");
            assert_eq!(refs(&fixture), before, "{format}");
        }
    }
}

#[test]
fn a_submodule_or_worktree_of_any_name_keeps_a_later_commit() {
    for folder in ["~/work/config", "~/hooks"] {
        let fixture = fixture!(no_git);
        make_repository(&fixture, FORMATS[0]);
        run(&fixture, &format!("cd {folder}; echo 3 > file; git commit -qam run"));
        fixture.sh(&format!("cd {folder}; git commit -q --allow-empty -m mine")).ok();
        undo(&fixture, &[]).exits(1);
        let log = fixture.sh(&format!("cd {folder}; git fsck --no-dangling; git log -2 --format=%s")).ok().stdout;
        assert_eq!(log, "mine\nrun\n");
    }
}

#[test]
fn without_git_the_refs_stay_and_a_git_installed_since_will_do() {
    let fixture = fixture!();
    run(&fixture, "echo run > notes.md; git commit -qam run");
    let undo = "PATH=~/only ~/only/agent-trace undo --apply";
    fixture.sh("mkdir ~/only; ln -s $(command -v agent-trace) ~/only/").ok();
    fixture.sh(undo).exits(1).prints("git could not be asked");
    assert_eq!(fixture.sh("git log --format=%s").ok().stdout, "run\none\n");
    fixture.sh(&format!("cp $(command -v git) ~/only/; {undo}")).ok();
    assert_eq!(fixture.sh("git log --format=%s").ok().stdout, "one\n");
}

#[test]
fn an_old_program_that_the_run_put_in_gits_way_is_not_run() {
    let trap = r#"printf '#!/bin/sh\ntouch %s/ran\nexit 1\n' "$TMPDIR" > old/$name; chmod +x old/$name"#;
    let wrapper = r#"mkdir tools; printf '#!/bin/sh\nhelper\n' > tools/git; chmod +x tools/git"#;
    for (setup, plant) in [
        (format!("name=git; {trap}"), "mv old tools"),
        (format!("name=git; {trap}"), "ln -s old tools"),
        (format!("name=helper; {trap}; {wrapper}"), "cp old/helper tools/"),
    ] {
        let fixture = fixture!();
        fixture.sh(&format!("mkdir old; {setup}")).ok();
        run(&fixture, &format!("git commit -q --allow-empty -m run; {plant}"));
        fixture.sh("PATH=$PWD/tools:$PATH agent-trace undo --apply").ok();
        assert!(!fixture.exists(fixture.tmp().join("ran")), "{plant}");
    }
}
