//! Random git commands by the run, then by the user, then an undo, in each repository format.
//!
//! `AGENT_TRACE_GIT_SEQUENCES` sets how many are tried, and `AGENT_TRACE_SEED` which. `AGENT_TRACE_SHRINKS` limits the
//! tries at making a failing one shorter.

use fixture::{Fixture, fixture};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

use crate::git_formats::{FORMATS, make_repository};
use crate::random::setting;
use crate::{redo, run, undo};

/// Each may fail, as a merge does with nothing to merge. `$N` differs for each.
const BY_RUN: &[&str] = &[
    "echo $N > file; git commit -qam run",
    "echo $N > new$N; git add new$N; git commit -qm run",
    "echo $N > file; git add file",
    "git commit -q --amend --allow-empty -m amended$N",
    "git checkout -qb topic/$N",
    "git checkout -q old",
    "git checkout -q --detach",
    "git branch -D old",
    "git branch -f old",
    "git branch -m old renamed",
    "git tag -am run run$N",
    "git tag -d v1",
    "git reset -q --hard HEAD~",
    "git reset -q --soft HEAD~",
    "git merge -q --no-edit old",
    "git rebase -q old",
    "echo $N > file; git stash -q",
    "git stash drop -q",
    "git fetch -q",
    "git gc -q",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "git -C ../hooks commit -q --allow-empty -m run$N",
    "git -C config commit -q --allow-empty -m run$N",
    "git fetch -q --depth 1",
];

/// None of these may keep the run's work from going back.
const HOUSEKEEPING: &[&str] = &[
    "git gc -q",
    "git gc -q; git -C config gc -q",
    "git pack-refs --all",
    "git repack -qAd",
    "git reflog expire --all",
    "touch stable; git status; git -C ../hooks status",
    "git -C ../origin commit -q --allow-empty -m theirs$N; git -C ../origin tag theirs$N; git fetch -q",
];

/// `keep` notes a commit that must stay reachable.
const WORK: &[&str] = &[
    "git commit -q --allow-empty -m mine$N && keep .",
    "git checkout -qb mine$N && git commit -q --allow-empty -m mine$N && keep .",
    "git branch saved$N && keep .",
    "git -C ../hooks commit -q --allow-empty -m mine$N && keep ../hooks",
    "git -C config commit -q --allow-empty -m mine$N && keep config",
    "echo $N > staged$N; git add staged$N",
    "git prune",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
];

const STATE: &str = r"for folder in . ../hooks config; do (cd $folder
    git for-each-ref | grep -v -e refs/remotes -e refs/tags/theirs
    git rev-parse HEAD --symbolic-full-name HEAD; git stash list --format=%H; git ls-files -s) done";
const FSCK: &str = "for folder in . ../hooks config; do git -C $folder fsck --no-dangling; done";
const KEEP: &str = r#"keep() { echo "$1 $(git -C $1 rev-parse HEAD)" >> ../commits; }"#;
const SURVIVE: &str = "while read folder id; do git -C $folder rev-list --all | grep -c $id; done < ../commits";

fn script(commands: &[&str], first: usize) -> String {
    commands.iter().zip(first..).map(|(command, n)| format!("N={n}; {{ {command}; }} || true\n")).collect()
}

fn check(format: &str, is_packed: bool, by_run: &[&str], by_user: &[&str]) -> Result<(), TestCaseError> {
    let fixture: Fixture = fixture!(no_git);
    make_repository(&fixture, format);
    let sh = |script: &str| fixture.sh(&format!("cd ../work; {script}")).ok().stdout;
    let holds = |script: &str| {
        let output = fixture.sh(&format!("cd ../work; {script}")).any_status();
        prop_assert!(output.status == 0, "{script}: {}{}", output.stdout, output.stderr);
        Ok(())
    };
    sh(if is_packed { "touch ../commits; git gc -q" } else { "touch ../commits" });
    let has_state = |expected: &str, when: &str| {
        let state = sh(STATE);
        let only_in = |a: &str, b: &str| Vec::from_iter(a.lines().filter(|it| !b.contains(it)).map(str::to_owned));
        prop_assert!(
            state == expected,
            "{when}\nlacks {:#?}\nhas {:#?}",
            only_in(expected, &state),
            only_in(&state, expected)
        );
        Ok(())
    };
    let before = sh(STATE);
    run(&fixture, &format!("cd ../work; {}", script(by_run, 0)));
    sh(&format!("{KEEP}; {}", script(by_user, 100)));
    let after = sh(STATE);

    let undone = undo(&fixture, &[]).any_status();
    let said = format!("{}{}", undone.stdout, undone.stderr);
    prop_assert!(matches!(undone.status, 0 | 1), "{said}");
    holds(FSCK)?;
    holds(SURVIVE)?;
    if said.contains(".git: its refs, logs and index stay as they are") {
        has_state(&after, &said)?;
    }
    if by_user.iter().all(|command| HOUSEKEEPING.contains(command)) {
        prop_assert!(undone.status == 0, "{said}");
        has_state(&before, &said)?;
        let repeated = fixture.agent_trace(&["undo"]).ok().stdout;
        prop_assert!(repeated.contains("Nothing to take back"), "a second undo: {repeated}");
        if before != after {
            let redone = redo(&fixture).any_status();
            has_state(&after, &format!("after a redo: {}", redone.stdout))?;
        }
        holds(FSCK)?;
    }
    Ok(())
}

#[test]
fn the_repository_stays_sound_and_only_the_runs_work_goes_back() {
    let mut runner = TestRunner::new(Config {
        cases: setting("AGENT_TRACE_GIT_SEQUENCES", 8),
        rng_seed: RngSeed::Fixed(setting("AGENT_TRACE_SEED", 1).into()),
        max_shrink_iters: setting("AGENT_TRACE_SHRINKS", 20),
        failure_persistence: None,
        ..Config::default()
    });
    let by_user = vec(prop_oneof![2 => select(HOUSEKEEPING), 1 => select(WORK)], 0..4);
    let sequence = (select(FORMATS), any::<bool>(), vec(select(BY_RUN), 1..5), by_user);
    match runner.run(&sequence, |(format, is_packed, by_run, by_user)| check(format, is_packed, &by_run, &by_user)) {
        Ok(()) => {}
        Err(TestError::Fail(why, sequence)) => panic!("{sequence:#?}\n{why}"),
        Err(TestError::Abort(why)) => panic!("{why}"),
    }
}
