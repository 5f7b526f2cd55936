use fixture::{Fixture, fixture};

use crate::explain;

#[track_caller]
fn preview(fixture: &Fixture, command: &str) -> Vec<String> {
    serde_json::from_value(explain(fixture, &format!("--profile careful exec '{command}'"))["preview"].take()).unwrap()
}

#[test]
fn a_force_push_shows_the_commits_that_it_drops() {
    let fixture = fixture!();
    let script = r#"git init -q --bare ../remote.git; git remote add origin ../remote.git
        git commit -q --allow-empty -m "$(printf 'theirs\033[2J')"; git push -qu origin main; git commit -q --amend --allow-empty -m ours"#;
    fixture.sh(script).ok();
    for command in ["git push -f", "git -C src push origin +HEAD:refs/heads/main", "git push --mirror origin"] {
        let lines = preview(&fixture, command);
        assert_eq!(lines[0], "Drops 1 commit from origin/main, as last fetched", "{command}");
        assert!(lines[1].ends_with(r" theirs\x1b[2J"), "{lines:?}");
    }
    assert!(preview(&fixture, "git push -f origin main:new")[0].contains("not known"));
}

#[test]
fn reset_checkout_and_clean_show_the_files_that_they_discard() {
    let fixture = fixture!();
    let script = "git commit -q --allow-empty -m two; echo x >> src/a.c; echo x >> notes.md; git add notes.md
        touch -d 2001-01-01 src/b.c; mkdir data; touch draft data/x";
    fixture.sh(script).ok();
    let before = fixture.snapshot(".");
    let reset = preview(&fixture, "git -C src reset --hard HEAD~");
    assert_eq!(
        reset[..4],
        ["Discards uncommitted changes to 2 files", "  notes.md", "  src/a.c", "Takes 1 commit off the branch"]
    );
    assert_eq!(preview(&fixture, "git checkout -- .")[1..], ["  src/a.c"]);
    assert_eq!(preview(&fixture, "git checkout HEAD -- notes.md")[1..], ["  notes.md"]);
    assert_eq!(preview(&fixture, "git clean -qf --no-dry-run")[1..], ["  draft"]);
    assert_eq!(preview(&fixture, "git clean -fdx -e draft")[1..], ["  data/"]);
    assert_eq!(fixture.snapshot("."), before);
}
