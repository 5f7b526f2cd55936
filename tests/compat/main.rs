//! Stores written by released versions must open whole, and undo.
//!
//! Each `vN/` holds a home directory `before.tar` a run and `after.tar` it, store and policy included. They are never
//! edited. A journal names absolute paths, so the home directory is always mounted at `/home/user`.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use fixture::{Fixture, Output, fixture};

const RUN: &str = r#"
cat .env
git commit -qam "by the run"
echo more >> notes.md; echo new > made.txt; : > src/a.c; sed -i s/proj/edited/ src/b.c
mv src lib; rm -r data; rm twin "$(printf 'odd\377\nname')"; chmod 700 script; ln -sfn lib pointer
rm ~/other/a || true"#;

fn at_home(fixture: &Fixture, home: &Path, script: &str) -> Output {
    let view = "--dev-bind / / --tmpfs /home --unshare-user --uid 1000 --gid 1000 --setenv HOME /home/user";
    let mut argv: Vec<&str> = ["bwrap"].into_iter().chain(view.split(' ')).collect();
    argv.extend(["--bind", home.to_str().unwrap(), "/home/user", "--chdir", "/home/user/proj", "sh", "-ec", script]);
    fixture.spawn(&argv).wait()
}

fn unpack(fixture: &Fixture, archive: &[u8], name: &str) -> std::path::PathBuf {
    let (file, home) =
        (fixture.write(fixture.tmp().join("home.tar"), archive), fixture.mkdir(fixture.root().join(name)));
    fixture.sh(&format!("tar xpf {} --no-same-owner --xattrs -C {}", file.display(), home.display())).ok();
    home
}

#[test]
fn version_1_reads_and_undoes() {
    let fixture = fixture!(no_git);
    let before = unpack(&fixture, include_bytes!("v1/before.tar"), "before");
    let home = unpack(&fixture, include_bytes!("v1/after.tar"), "after");
    // Undo leaves a repository's objects in place.
    let tree = |home: &Path| fixture.snapshot(home.join("proj")).without(".git/objects").without_folder_times();
    let after = tree(&home);

    at_home(&fixture, &home, "agent-trace policy check").ok();
    let log = at_home(&fixture, &home, "agent-trace log --json").ok();
    assert!(!log.stderr.contains("damaged"), "{}", log.stderr);
    let refused: Vec<_> = log.json_lines().into_iter().filter(|call| call["verdict"] == "deny").collect();
    assert_eq!((refused.len(), &refused[0]["path"]), (1, &"/home/user/other/a".into()));
    at_home(&fixture, &home, "agent-trace changes").ok().prints("made.txt").prints("secret-read");
    at_home(&fixture, &home, "agent-trace timeline").ok().prints("rm -r data");

    at_home(&fixture, &home, "agent-trace undo --apply && git fsck").ok();
    tree(&home).assert_same(&tree(&before));
    at_home(&fixture, &home, "agent-trace redo --apply").ok();
    tree(&home).assert_same(&after);
}

#[test]
#[ignore = "writes the archives for a new format version into AGENT_TRACE_ARCHIVES"]
fn record_this_version() {
    let fixture = fixture!();
    let policy =
        "[store]\nmax_age = \"36500d\"\n\n[[rule]]\nverdict = \"allow\"\nops = [\"read\"]\npaths = [\".env\"]\n";
    fixture.write("~/.config/agent-trace/policy.toml", policy);
    fixture.write("agent-trace.toml", "[thresholds]\nfiles = 50\n");
    let more = r#"echo A=1 > .env; echo edit >> src/a.c; mkdir -p data/empty; echo 1 > data/one; echo 2 > script
        setfattr -n user.tag -v kept data/one; ln script twin; ln -s src pointer; echo 3 > "$(printf 'odd\377\nname')""#;
    fixture.sh(more).ok();
    let pack = |name: &str| {
        let tar = format!("tar cf $TMPDIR/{name} --format=posix --xattrs --sort=name --numeric-owner -C ~ .");
        at_home(&fixture, &fixture.home(), &tar).ok();
        let folder = std::env::var_os("AGENT_TRACE_ARCHIVES").unwrap();
        std::fs::copy(fixture.tmp().join(name), Path::new(&folder).join(name)).unwrap();
    };
    pack("before.tar");
    let script = fixture.write(fixture.tmp().join("run.sh"), RUN);
    let run =
        format!("agent-trace -- sh -ec \"$(cat {})\"; rm -f ~/.local/state/agent-trace/ballast", script.display());
    at_home(&fixture, &fixture.home(), &run).ok();
    pack("after.tar");
}
