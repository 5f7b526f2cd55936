use crate::*;

const WORK: &str = "rm notes.md; mv src/a.c src/c.c; chmod 600 src/b.c; rm ../other/a || true";

/// Each call that is no exec, as `OP NAME`.
fn calls(fx: &Fixture, filters: &[&str]) -> Vec<String> {
    let lines = fx.agent_trace(&[&["log", "--json"], filters].concat()).ok().json_lines();
    let brief = |line: &Value| format!("{} {}", text(&line["op"]), text(&line["path"]).rsplit('/').next().unwrap());
    lines.iter().filter(|line| line["op"] != "exec").map(brief).collect()
}

#[test]
fn json_lines_have_the_published_fields() {
    let fx = fixture!();
    fx.guarded_with(&["--log", fx.tmp().join("copy").to_str().unwrap()], WORK).ok();
    fx.wait_for_runs();
    let lines = fx.log();
    let schema: Value = serde_json::from_str(include_str!("../../docs/schemas/log.schema.json")).unwrap();
    for line in &lines {
        assert!(schema["required"].as_array().unwrap().iter().all(|field| line.get(text(field)).is_some()), "{line}");
        assert!(line.as_object().unwrap().keys().all(|field| schema["properties"].get(field).is_some()), "{line}");
    }
    assert!(lines.is_sorted_by(|a, b| a["seq"].as_u64() < b["seq"].as_u64()));
    let argv = fixture::json!(["mv", "src/a.c", "src/c.c"]);
    let [exec, rename] = lines.iter().filter(|line| line["argv"] == argv).collect::<Vec<_>>()[..] else {
        panic!("{lines:?}")
    };
    assert_eq!((&exec["op"], &rename["op"], &exec["pid"]), (&"exec".into(), &"rename".into(), &rename["pid"]));
    assert_eq!(rename["to"], fx.path("src/c.c").to_str().unwrap());
    assert!(text(&rename["exe"]).ends_with("/mv"));
    assert_eq!(fx.sh("cat $TMPDIR/copy").ok().json_lines(), lines);
}

#[test]
fn filters_narrow_the_calls() {
    let fx = fixture!();
    let id = run(&fx, WORK);
    assert_eq!(calls(&fx, &[]), ["delete notes.md", "rename a.c", "chmod b.c", "delete a"]);
    assert_eq!(calls(&fx, &["--op", "rename,chmod"]), ["rename a.c", "chmod b.c"]);
    assert_eq!(calls(&fx, &["--path", "src/"]), ["rename a.c", "chmod b.c"]);
    assert_eq!(calls(&fx, &["--path", "c.c", "--path", "~/other"]), ["rename a.c", "delete a"]);
    assert_eq!(calls(&fx, &["--verdict", "ask"]), ["delete a"]);
    assert_eq!(calls(&fx, &["--verdict", "allow", "--op", "delete"]), ["delete notes.md"]);

    let renamed = text(&fx.log().iter().find(|line| line["op"] == "rename").unwrap()["time"]);
    assert_eq!(calls(&fx, &["--until", &renamed]), ["delete notes.md", "rename a.c"]);
    assert_eq!(calls(&fx, &["--since", &renamed]).len(), 3);
    assert_eq!(calls(&fx, &["--since", "1h", "--until", "2999-01-01"]).len(), 4);
    assert!(calls(&fx, &["--until", &format!("{}Z", &renamed[..16])]).contains(&"rename a.c".into()));
    fx.agent_trace(&["runs", "--since", "14:30"]).ok();
    assert!(calls(&fx, &["--until", "1d"]).is_empty());

    let view = fx.agent_trace(&["log"]).ok().says(&id).prints("src/a.c -> src/c.c").prints("deny   delete  ~/other/a");
    assert_eq!(view.stdout.lines().count(), fx.log().len());
    assert_eq!(fx.agent_trace(&["log", "--raw"]).ok().stdout, fx.read(journal(&fx, &id)));

    fx.agent_trace(&["log", "--since", "soon"]).exits(2).says("such as");
    fx.agent_trace(&["log", "--op", "remove"]).exits(2).says("delete");
    fx.agent_trace(&["log", "--path", "src/[a"]).exits(2).says("src/[a");
}

#[test]
fn names_survive_and_stay_text() {
    let fx = fixture!(no_git);
    run(&fx, r#"touch "$(printf 'a\033[2J\302\233\377')""#);
    assert!(calls(&fx, &[]).contains(&"create a\x1b[2J\u{9b}\u{fffd}ff".into()));
    let shown = fx.sh("for form in '' --json --raw; do agent-trace log $form; done; agent-trace runs").ok();
    assert!(!shown.prints(r"a\x1b[2J\xc2\x9b\xff").to_string().contains(['\x1b', '\u{9b}']));
}

#[test]
fn follow_shows_calls_as_they_come_and_ends_with_the_run() {
    let fx = fixture!(no_git);
    let run = hold(&fx, "gate", "rm src/a.c", "rm src/b.c");
    let mut follower = fx.spawn(&["agent-trace", "log", "--follow", "--op", "delete"]);
    wait_until("the first delete is shown", || follower.stdout().contains("src/a.c"));
    // With its reader gone, a follower does not wait for the run.
    let piped = fx.sh("{ agent-trace log --follow || echo status $? >&2; } | head -n 1").ok().prints("exec");
    assert!(!piped.stderr.contains("status"), "{piped}");
    assert!(follower.is_running());
    release(&fx, "gate");
    run.wait().ok();
    assert_eq!(follower.wait().ok().prints("src/b.c").stdout.lines().count(), 2);
}
