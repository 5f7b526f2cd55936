use fixture::{Fixture, Value, fixture, json};

use crate::{columns, shorten};

fn blame(fixture: &Fixture, path: &str, keys: &[&str]) -> Value {
    let mut output = fixture.agent_trace(&["blame", path, "--json"]).ok();
    output.stdout = shorten(fixture, &output.stdout);
    columns(&output.json_lines().into(), keys)
}

#[test]
fn a_file_is_followed_through_renames_of_it_and_of_its_folder() {
    let fixture = fixture!(no_git);
    for script in ["echo x >> src/a.c; echo x >> src/b.c", "mv src lib", "mv lib/a.c lib/z.c", "rm -r lib"] {
        fixture.guarded(script).ok();
    }
    let story = json!([["write", "./src/a.c"], ["rename", "./src"], ["rename", "./lib/a.c"], ["delete", "./lib/z.c"]]);
    assert_eq!(blame(&fixture, "lib/z.c", &["op", "path"]), story);
    assert_eq!(blame(&fixture, "gone/../src/a.c", &["op", "path"]), story);
    let runs: Value = fixture.runs().iter().rev().map(|run| json!([run["id"]])).collect();
    assert_eq!(blame(&fixture, "src/a.c", &["run"]), runs);
}

#[test]
fn a_former_name_is_let_go_once_the_file_has_left_it() {
    let fixture = fixture!(no_git);
    fixture.guarded("mv notes.md old.md; echo x > notes.md").ok();
    assert_eq!(blame(&fixture, "old.md", &["op"]), json!([["rename"]]));
}

#[test]
fn a_folder_covers_what_is_in_it_and_each_call_has_its_outcome() {
    let fixture = fixture!(no_git);
    fixture.guarded_with(&["--deny", "delete:b.c"], ": <> src/a.c; rm src/a.c; rm notes.md src/b.c").fails();
    assert_eq!(
        blame(&fixture, "src", &["op", "outcome"]),
        json!([["write", "no-effect"], ["delete", "done"], ["delete", "refused"]])
    );
    fixture.agent_trace(&["blame", "src/b.c"]).ok().prints("(refused)  by rm notes.md src/b.c");
    fixture.agent_trace(&["blame", "untouched"]).ok().says("nothing touched");
}
