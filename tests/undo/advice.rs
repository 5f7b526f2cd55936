//! What undo advises works when it is followed.

use fixture::{Fixture, fixture};

use crate::{run, undo};

/// The text between `before` and `after`.
fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before).unwrap().1.split_once(after).unwrap().0
}

#[test]
fn a_kept_version_comes_back_by_the_printed_path_from_any_folder() {
    let scripts = [("echo agent >> \"$1\"", "src/it's [1]*"), ("echo agent >> \"$1\"; mv \"$1\" new", "new")];
    for (script, changed) in scripts {
        let fixture = fixture!(no_git);
        fixture.write("src/it's [1]*", "old");
        run(&fixture, &format!("set -- src/it*; {script}"));
        fixture.write(changed, "mine");
        let advice = fixture.sh("cd src; agent-trace undo --apply").exits(1).stdout.clone();
        fixture
            .sh(&format!(
                "mv \"{changed}\" aside; cd src; agent-trace undo --apply {}",
                between(&advice, "as in: ", "\n")
            ))
            .ok();
        assert_eq!(fixture.read("src/it's [1]*") + &fixture.read("aside"), "oldmine");
    }
}

#[test]
fn files_come_back_once_their_folder_is_made_again() {
    let fixture = fixture!(no_git);
    run(&fixture, "rm src/a.c");
    fixture.sh("rm -r src").ok();
    let output = undo(&fixture, &[]).exits(1).prints("make the folder again");
    assert!(!output.stdout.contains("aside"));
    fixture.mkdir("src");
    undo(&fixture, &[]).ok();
    assert_eq!(fixture.read("src/a.c"), "proj/src/a.c\n");
}

#[test]
fn gits_settings_come_back_once_yours_are_moved_aside() {
    let fixture = fixture!();
    let before = fixture.read(".git/config");
    run(&fixture, "git config a.b run");
    fixture.sh("git config a.c mine").ok();
    undo(&fixture, &[]).exits(1).prints("move yours aside");
    fixture.sh("mv .git/config aside").ok();
    undo(&fixture, &["--path", ".git/config"]).ok();
    assert_eq!(fixture.read(".git/config"), before);
}

fn latest_id(fixture: &Fixture) -> String {
    fixture.runs()[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn the_printed_redo_takes_back_this_undo_and_not_the_latest_in_the_project() {
    let fixture = fixture!(no_git);
    run(&fixture, "rm notes.md");
    undo(&fixture, &[]).ok();
    fixture.sh("cd ~/other; agent-trace -- rm a").ok();
    let said = undo(&fixture, &[&latest_id(&fixture)]).ok().stderr.clone();
    fixture.sh(&format!("{} --apply", between(&said, "`", "`"))).ok();
    assert!(fixture.exists("notes.md") && !fixture.exists("~/other/a"));
}

#[test]
fn after_a_run_that_changed_nothing_the_last_that_did_is_named_and_left() {
    let fixture = fixture!(no_git);
    run(&fixture, "rm src/a.c");
    run(&fixture, "rm notes.md");
    let id = latest_id(&fixture);
    run(&fixture, "echo x > made; rm made");
    run(&fixture, "true");
    let said = undo(&fixture, &[]).ok().says(&id).stderr.clone();
    assert!(!fixture.exists("notes.md"));
    fixture.sh(&format!("{} --apply", between(&said, "`", "`"))).ok();
    assert!(fixture.exists("notes.md"));
    assert!(!undo(&fixture, &[&id]).ok().stderr.contains("changed no"));
}

#[test]
fn the_latest_run_here_may_have_had_this_as_its_second_project() {
    let fixture = fixture!();
    fixture.sh("cd ~/other; git init -q; agent-trace -- touch earlier").ok();
    fixture.guarded_with(&["--project", ".", "--project", "../other"], "rm ../other/a").ok();
    fixture.sh("cd ~/other; agent-trace runs --project .").ok().prints("rm ../other/a");
    fixture.sh("cd ~/other; agent-trace undo --apply").ok();
    assert!(fixture.exists("~/other/a") && fixture.exists("~/other/earlier"));
}

#[test]
fn a_refused_command_is_named_once_however_often_it_is_on_path() {
    let fixture = fixture!(no_git);
    fixture.sh("mkdir one two; cp /bin/true one/tool; cp /bin/true two/tool").ok();
    let output = fixture.guarded_with(&["--deny", "exec:tool*"], "PATH=$PWD/one:$PWD/two:$PATH env tool now").fails();
    assert_eq!(fixture.refusals().len(), 2);
    assert!(output.stderr.contains("to run tool now") && !output.stderr.contains("tool now, "), "{output}");
}
