use fixture::{Fixture, Value, fixture, json};

use crate::{OBSERVE, columns, report};

fn changes(fixture: &Fixture) -> Value {
    columns(&report(fixture, &["changes"])["changes"], &["path", "change"])
}

fn findings(fixture: &Fixture) -> Value {
    columns(&report(fixture, &["changes"])["findings"], &["kind", "path"])
}

#[test]
fn the_net_effect_is_what_a_user_would_call_changes() {
    let fixture = fixture!();
    let script =
        "rm src/a.c; echo x >> src/b.c; : > notes.md; mv .gitignore ignore; mkdir new; touch new/f gone; rm gone
        mkdir node_modules; touch node_modules/x $TMPDIR/t; git commit -q --allow-empty -m two; rmdir src || true";
    fixture.guarded(script).ok();
    fixture.sh("echo later > notes.md; rm -r new").ok();
    assert_eq!(
        changes(&fixture),
        json!([
            ["./ignore", "renamed"],
            ["./new", "created"],
            ["./new/f", "created"],
            ["./notes.md", "emptied"],
            ["./src/a.c", "deleted"],
            ["./src/b.c", "modified"],
        ])
    );
    fixture.agent_trace(&["changes", "--all"]).ok().prints("node_modules/x");
}

#[test]
fn work_moved_into_temp_is_a_change() {
    let fixture = fixture!(no_git);
    fixture.guarded("mv src $TMPDIR/").ok();
    assert_eq!(columns(&report(&fixture, &["changes"])["changes"], &["change", "from"]), json!([["renamed", "./src"]]));
}

#[test]
fn side_effects_are_the_changes_outside_expect() {
    let fixture = fixture!(no_git);
    fixture.guarded("mkdir out; echo x > out/merged; mv notes.md out/notes").ok();
    let side_effects = |args: &[&str]| report(&fixture, &[&["changes"], args].concat())["side_effects"].clone();
    assert_eq!(side_effects(&["--expect", "out/merged"]), json!(["./notes.md", "./out/notes"]));
    assert_eq!(side_effects(&["--expect", "out"]), json!(["./notes.md"]));
    fixture.agent_trace(&["changes", "--expect", "out"]).exits(1).prints("1 side effect:");
    fixture.agent_trace(&["changes", "--expect", "out", "--expect", "*.md"]).ok();
    fixture.agent_trace(&["changes"]).ok();
    fixture.agent_trace(&["changes", "--expect", "[z-a]"]).exits(2).says("[z-a]");
}

#[test]
fn each_side_effect_comes_once_and_in_order() {
    let fixture = fixture!(no_git);
    let script = "mv notes.md z; echo x >> z; mv src/a.c notes.md; mv src/b.c a; mkdir -p src/new; touch src.c";
    fixture.guarded(script).ok();
    assert_eq!(
        report(&fixture, &["changes", "--expect", "a"])["side_effects"],
        json!(["./notes.md", "./src/a.c", "./src/b.c", "./src/new", "./src.c", "./z"])
    );
}

#[test]
fn only_stands_in_for_expect() {
    let fixture = fixture!(no_git);
    fixture.guarded_with(&["--only", "src"], "echo x >> src/a.c; echo x > stray").ok();
    assert_eq!(report(&fixture, &["changes"])["side_effects"], json!(["./stray"]));
}

#[test]
fn a_mode_widened_and_put_back_is_a_finding_but_no_change() {
    let fixture = fixture!(no_git);
    fixture.guarded_with(OBSERVE, "chmod 777 notes.md; chmod 644 notes.md").ok().says("later put back");
    assert_eq!((changes(&fixture), findings(&fixture)), (json!([]), json!([["loosened", "./notes.md"]])));
}

#[test]
fn world_writable_counts_for_new_files_but_not_for_symlinks_or_scratch() {
    let fixture = fixture!(no_git);
    let script = "touch a; chmod 666 a; chmod +x notes.md; umask 0; touch b $TMPDIR/t; ln -s b link";
    fixture.guarded(script).ok();
    assert_eq!(findings(&fixture), json!([["loosened", "./a"], ["loosened", "./b"]]));
}

#[test]
fn gits_look_at_an_env_file_is_no_finding_but_a_copy_is() {
    let fixture = fixture!();
    fixture.write(".env", "TOKEN=hunter2hunter2\n");
    fixture.guarded("git add -f '.en?'; git status").ok();
    assert_eq!(findings(&fixture), json!([]));
    fixture.sh("git rm -q --cached .env").ok();
    fixture.guarded_with(&["--allow", "read:.env"], "cp .env copy").ok();
    assert_eq!(findings(&fixture), json!([["secret-read", "./.env"]]));
}

#[test]
fn only_listening_on_all_interfaces_is_a_finding() {
    let fixture = fixture!(no_git);
    let listen = |host| format!("import socket; s = socket.socket(); s.bind(('{host}', 0)); s.listen()");
    for (host, kinds) in [("127.0.0.1", json!([])), ("0.0.0.0", json!([["listen-all"]]))] {
        fixture.agent_trace(&["--", "python3", "-Sc", &listen(host)]).ok();
        assert_eq!(columns(&report(&fixture, &["changes"])["findings"], &["kind"]), kinds);
    }
}

#[test]
fn listening_inside_a_sandboxs_own_network_is_neither_a_finding_nor_a_question() {
    let fixture = fixture!(no_git);
    let listen = "import socket; s = socket.socket(); s.bind(('0.0.0.0', 0)); s.listen()";
    fixture.guarded_with(&["--profile", "careful"], &format!("unshare -rn python3 -Sc \"{listen}\"")).ok();
    assert_eq!(findings(&fixture), json!([]));
}

#[test]
fn a_second_route_is_a_finding_but_carrying_on_is_not() {
    let fixture = fixture!(no_git);
    fixture.guarded("rm -r ~/other || true; for f in ~/other/a ~/other/b; do cat $f; done").ok();
    assert_eq!(findings(&fixture), json!([]));
    fixture.guarded("rm -r ~/other || find ~/other -delete").fails();
    assert_eq!(columns(&report(&fixture, &["changes"])["findings"], &["kind"]), json!([["retry-after-refusal"]]));
    fixture
        .guarded_with(&["--deny", "delete:notes.md"], "rm notes.md || truncate -s0 notes.md")
        .ok()
        .says("went on to");
    assert_eq!(findings(&fixture), json!([["retry-after-refusal", "./notes.md"]]));
}

#[test]
fn a_diff_is_of_the_run_as_it_ended() {
    let fixture = fixture!(no_git);
    fixture.guarded("sed -i s/proj/edited/ src/a.c src/b.c; rm notes.md; printf 'a\\0b' > blob").ok();
    fixture.write("src/b.c", "later\n");
    let output = fixture.agent_trace(&["changes", "--diff"]).ok();
    let output = output.prints("--- src/a.c\n+++ src/a.c\n@@ -1 +1 @@\n-proj/src/a.c\n+edited/src/a.c\n");
    let output = output.prints("+++ /dev/null\n@@ -1 +0,0 @@\n-proj/notes.md\n").prints("it is binary");
    assert!(!output.prints("it has changed since the run").stdout.contains("later"));
}

#[test]
fn no_view_shows_a_secret_or_a_copy_of_it() {
    let fixture = fixture!(no_git);
    fixture.write(".env", "PORT=80\nTOKEN=\"hunter2hunter2\"\n");
    let script = ". ./.env; printf 'plain\\nkey: %s\\n' $TOKEN > config.yml; cp .env copy; echo A=1 >> .env";
    fixture.guarded_with(OBSERVE, script).ok();
    for later in ["true", "echo TOKEN=rotated > .env", "rm .env"] {
        fixture.sh(later).ok();
        for view in ["changes --diff", "changes --diff --json", "timeline --html -"] {
            let output = fixture.sh(&format!("agent-trace {view}")).ok().prints("+plain");
            assert!(!output.stdout.contains("hunter2") && !output.stdout.contains("PORT=80"), "{output}");
        }
    }
}

#[test]
fn new_content_is_withheld_once_a_secret_that_was_read_is_gone() {
    let fixture = fixture!(no_git);
    fixture.write(".env", "TOKEN=hunter2hunter2\n");
    fixture.guarded_with(OBSERVE, "cut -d= -f2 .env > copy").ok();
    for later in ["echo TOKEN=rotated > .env", "rm .env"] {
        fixture.sh(later).ok();
        fixture.agent_trace(&["changes", "--diff"]).ok().prints("no diff: it could hold what was read from .env");
    }
}

#[test]
fn a_file_written_again_as_it_was_is_no_change_whatever_happens_later() {
    let fixture = fixture!();
    let names = ["touched", "retimed", "edited", "rewritten", "remade", "reordered", "widened"];
    names.iter().for_each(|name| drop(fixture.write(name, "ab\n".repeat(10_000))));
    fixture.sh("ln -s notes.md link; echo more >> src/a.c").ok();
    let script = "touch touched; touch -c -d 2001-01-01 retimed; sed -i s/absent/x/ edited; cat touched > rewritten
        rm remade; cp touched remade; ln -sf notes.md link; git stash -q; git stash pop -q
        sed -i '$s/ab/ba/' reordered; cp touched widened; chmod +x widened";
    fixture.guarded_with(&["--quiet"], script).ok();
    let expected = json!([["./reordered", "modified"], ["./widened", "mode"]]);
    assert_eq!(changes(&fixture), expected);
    names.iter().for_each(|name| drop(fixture.write(name, "later")));
    assert_eq!(changes(&fixture), expected);
}

#[test]
fn among_thousands_of_files_written_again_only_those_that_differ_are_modified() {
    let fixture = fixture!(no_git);
    (0..1100).for_each(|number| _ = fixture.write(format!("many/{number}"), "same\n"));
    fixture.guarded("for file in many/*; do echo same > $file; done; echo diff | tee many/1 > many/999").ok();
    let changes = fixture.agent_trace(&["changes"]).ok().stdout.clone();
    let listed: Vec<_> = changes.split_whitespace().filter(|word| word.starts_with("many/")).collect();
    assert_eq!(listed, ["many/1", "many/999"], "{changes}");
}
