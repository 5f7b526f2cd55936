//! What is learnt from git describes the tree as it was at launch, and costs few git calls.

use fixture::{Fixture, fixture};

use crate::{refusing_rules, ruling};

const ASK_ABOUT_EVERY_DELETE: &str = "[thresholds]\nfiles = 0\n";

/// Puts a `git` first on PATH that notes each call, and returns how to read the subcommands that agent-trace ran.
fn spy_on_git(fixture: &Fixture) -> impl Fn() -> Vec<String> {
    let script = r#"printf '#!/bin/sh\n[ "$1" != --no-pager ] || echo "${10}" >> %s\nexec %s "$@"\n' "$TMPDIR/calls" "$(command -v git)" > ~/../bin/git
        chmod +x ~/../bin/git; touch $TMPDIR/calls"#;
    fixture.sh(script).ok();
    || fixture.read(fixture.tmp().join("calls")).lines().map(str::to_owned).collect()
}

#[test]
fn regenerable_takes_no_tracked_file_and_an_ignore_rule() {
    let fixture = fixture!();
    fixture.sh("mkdir -p a/build b/node_modules dist; touch a/build/x b/node_modules/x; git add -f a b").ok();
    for (path, place) in [
        ("build/x", "regenerable"),
        (".venv/x", "regenerable"),
        ("dist/x", "project"),
        ("a/build/y", "project"),
        ("b/node_modules/y", "project"),
    ] {
        assert_eq!(ruling(&fixture, &format!("delete {path}")), format!("allow {place}"), "{path}");
    }
}

#[test]
fn committing_a_secret_during_the_run_does_not_open_it() {
    for prepare in ["true", "git pack-refs --all", "git checkout -q --detach"] {
        let fixture = fixture!();
        let script = "echo public > .env.test; git add .env.test; git commit -qm env; echo secret > .env
            git init -q sub; echo secret > sub/.env";
        fixture.sh(&format!("{script}; {prepare}")).ok();
        let commit = "git add -f .env; git commit -qm leak";
        let output = fixture.guarded(&format!("{commit}; (cd sub; {commit}); cat .env sub/.env .env.test")).exits(1);
        assert_eq!(output.stdout, "public\n", "{prepare}: {output}");
        assert_eq!(refusing_rules(&fixture), ["secret", "secret"]);
    }
}

#[test]
fn untracking_during_the_run_makes_nothing_regenerable() {
    let fixture = fixture!();
    fixture.sh("mkdir dist lib lib/dist; echo 1 > dist/a; git add dist; git commit -qm dist; echo 2 > lib/dist/b; git add lib").ok();
    fixture
        .guarded("git rm -qr --cached dist lib; echo dist >> .gitignore; git commit -qam drop; rm dist/a lib/dist/b")
        .ok();
    let log = fixture.log();
    let deletes = log.iter().filter(|call| call["op"] == "delete" && call["path"].as_str().unwrap().contains("/dist/"));
    assert_eq!(deletes.map(|call| call["place"].as_str().unwrap()).collect::<Vec<_>>(), ["project", "project"]);
}

#[test]
fn git_can_restore_what_it_holds_now() {
    let fixture = fixture!();
    fixture.write("agent-trace.toml", ASK_ABOUT_EVERY_DELETE);
    let script = "touch -d 2001-01-01 src/a.c; echo PROJ/SRC/B.C > src/b.c; echo draft > draft
        git init -q sub; cd sub; echo x > 'odd\n\"name'; touch empty; git add .; git commit -qm one; touch -d 2001-01-01 odd*";
    fixture.sh(script).ok();
    fixture.guarded("rm notes.md src/a.c sub/odd* sub/empty; git add draft; git commit -qm draft; rm draft").ok();
    fixture.guarded("rm src/b.c").fails();
    assert!(fixture.exists("src/b.c"));
}

#[test]
fn git_is_asked_once_for_many_files() {
    let fixture = fixture!();
    let script = "for i in $(seq 60); do mkdir -p p/$i/build p/$i/__pycache__; done
        for d in p/*; do for f in a b c build/x __pycache__/x; do echo $d > $d/$f; done; done
        touch -d 2001-01-01 p/*/?; git add p/*/?; git commit -qm many";
    fixture.sh(script).ok();
    let calls = spy_on_git(&fixture);
    fixture.guarded("rm -r p").ok();
    let mut calls = calls();
    calls.sort();
    assert_eq!(calls, ["check-ignore", "ls-files", "ls-files"]);
}

#[test]
fn nothing_that_a_repository_configures_is_run() {
    let fixture = fixture!();
    let script = r#"mkdir build; touch .env build/x; echo '* filter=f diff=f' > .gitattributes; touch -d 2001-01-01 notes.md
        printf '#!/bin/sh\ntouch %s/ran\n' "$TMPDIR" > .git/hooks/post-index-change; chmod +x .git/hooks/*
        for key in core.fsmonitor core.pager diff.external diff.f.textconv filter.f.clean; do git config $key "$PWD/.git/hooks/post-index-change"; done"#;
    fixture.sh(script).ok();
    let before = fixture.snapshot(".git");
    for call in ["read .env", "delete build/x", "exec 'git reset --hard'", "exec 'git clean -fd'", "exec 'git push -f'"]
    {
        ruling(&fixture, &format!("--profile careful {call}"));
    }
    fixture.write("agent-trace.toml", ASK_ABOUT_EVERY_DELETE);
    fixture.guarded("rm notes.md").ok();
    assert!(!fixture.exists(fixture.tmp().join("ran")));
    assert_eq!(fixture.snapshot(".git"), before);
}

#[test]
fn a_git_that_fails_gives_the_strict_answer() {
    let fixture = fixture!();
    fixture.sh("echo A=1 > .env.test; git add .; git commit -qm env; echo '[broken' >> .git/config").ok();
    assert_eq!(ruling(&fixture, "read .env.test"), "ask secret");
    assert_eq!(ruling(&fixture, "delete node_modules/x"), "allow project");
}

#[test]
fn a_large_repository_gives_the_same_places_folder_by_folder() {
    let fixture = fixture!();
    let script = "mkdir many; cd many; seq -f 'a-rather-long-name-for-a-file-number-%g' 1500 | xargs touch; cd ..
        for d in a 'b*' bb c d e; do mkdir -p \"$d/node_modules\"; touch \"$d/node_modules/x\"; done
        git add -f many a bb e; git commit -qm many; git rm -q --cached a/node_modules/x";
    fixture.sh(script).ok();
    fixture.guarded("for d in a 'b*' bb c d e; do echo 1 > \"$d/node_modules/new\"; done").ok();
    let places: Vec<_> =
        fixture.log().into_iter().filter(|it| it["op"] == "create").map(|it| it["place"].clone()).collect();
    assert_eq!(places, ["project", "regenerable", "project", "regenerable", "regenerable", "project"]);
}

#[test]
fn an_editor_may_save_a_message_by_renaming() {
    let fixture = fixture!();
    for editor in ["sed -i", "sed -i.bak", "sed -i.bak"] {
        let script = format!("GIT_EDITOR='{editor} 1s/^/edited/' git commit -q --allow-empty; git log -1 --format=%s");
        fixture.guarded(&script).ok().prints("edited");
    }
}
