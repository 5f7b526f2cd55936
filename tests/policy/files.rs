use fixture::fixture;

use crate::{explain, ruling};

const DENY_NOTES: &str =
    "# mine\n[[rule]]\nverdict = \"deny\"\nops = [\"delete\"]\npaths = [\"notes.md\"]\nreason = \"because\"\n";

#[test]
fn a_mistake_stops_the_launch() {
    let fixture = fixture!(no_git);
    fixture.guarded_with(&["--deny", "delte:a"], "touch ran").exits(125).says("did you mean `delete`?");
    fixture.guarded_with(&["--policy", "missing.toml"], "touch ran").exits(125).says("no such file");
    fixture.write("agent-trace.toml", DENY_NOTES.replace("paths", "path"));
    fixture.guarded("touch ran").exits(125).says("agent-trace.toml:5").says("path = [").says("did you mean `paths`?");
    fixture.agent_trace(&["policy", "check"]).exits(2).says("agent-trace.toml:5");
    assert!(!fixture.exists("ran"));
}

#[test]
fn a_file_saved_on_windows_reads_clean() {
    let fixture = fixture!(no_git);
    fixture.write("agent-trace.toml", DENY_NOTES);
    let clean = explain(&fixture, "delete notes.md");
    assert!(clean["rule"].as_str().unwrap().ends_with("agent-trace.toml:2") && clean["reason"] == "because", "{clean}");
    fixture.write("agent-trace.toml", format!("\u{feff}{}", DENY_NOTES.replace('\n', "\r\n")));
    assert_eq!(explain(&fixture, "delete notes.md"), clean);
    fixture.write("agent-trace.toml", DENY_NOTES.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    fixture.agent_trace(&["policy", "check"]).exits(2).says("save the file as UTF-8");
}

#[test]
fn what_is_no_small_file_is_refused_at_once() {
    let fixture = fixture!(no_git);
    for (make, complaint) in [
        ("truncate -s 100G", "1 MB"),
        ("mkfifo", "not a regular file"),
        ("ln -s /dev/zero", "not a regular file"),
        ("ln -s nowhere", "leads nowhere"),
    ] {
        fixture
            .sh(&format!("rm -f agent-trace.toml; {make} agent-trace.toml; agent-trace policy check"))
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn each_file_has_its_rank() {
    let fixture = fixture!(no_git);
    fixture.write("agent-trace.toml", DENY_NOTES);
    fixture.write("~/.config/agent-trace/policy.toml", DENY_NOTES.replace("deny", "ask") + "[store]\nmax_size = '2GB'");
    fixture.write("~/ci.toml", format!("profile = 'careful'\n{}", DENY_NOTES.replace("deny", "allow")));
    assert_eq!(ruling(&fixture, "delete notes.md"), "ask project");
    assert_eq!(ruling(&fixture, "--policy ~/ci.toml delete notes.md"), "allow project");
    assert_eq!(ruling(&fixture, "--policy ~/ci.toml write ~/ci.toml"), "deny guard");
    fixture
        .sh("agent-trace policy check --policy ~/ci.toml")
        .ok()
        .prints("ci.toml: 1 rule")
        .prints("careful")
        .prints("2.0 GB");
}

#[test]
fn check_names_the_notifier_without_its_arguments() {
    let fixture = fixture!(no_git);
    fixture.agent_trace(&["policy", "check"]).ok().prints("databases   on\nnotifier    none\n");
    fixture.write("~/.config/agent-trace/policy.toml", "[notify]\ncommand = ['curl', 'token']");
    fixture.agent_trace(&["policy", "check", "--databases", "off"]).ok().prints("databases   off\nnotifier    curl\n");
}

#[test]
fn a_rule_that_can_match_nothing_gets_a_warning() {
    let fixture = fixture!(no_git);
    fixture.write("agent-trace.toml", DENY_NOTES.replace("\"notes.md", "\"/notes.md") + "programs = ['no-such']");
    fixture
        .agent_trace(&["policy", "check"])
        .ok()
        .says("did you mean `./notes.md`?")
        .says("`no-such` is not installed");
}

#[test]
fn the_published_schema_is_current() {
    let printed = fixture!(no_git).agent_trace(&["policy", "schema"]).ok().stdout;
    let published = include_str!("../../docs/schemas/policy.schema.json");
    assert!(printed == published, "run `agent-trace policy schema > docs/schemas/policy.schema.json`");
}

#[test]
fn the_manuals_examples_are_valid() {
    let fixture = fixture!(no_git);
    let examples: Vec<&str> =
        include_str!("../../docs/policy.md").split("```").filter_map(|it| it.strip_prefix("toml")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        fixture.write("example.toml", example);
        fixture.agent_trace(&["policy", "check", "example.toml"]).ok();
    }
}

#[test]
fn a_pattern_with_a_slip_loads_with_a_warning() {
    let fixture = fixture!(no_git);
    fixture.write("agent-trace.toml", DENY_NOTES.replace("notes.md", "notes.md,src"));
    for command in ["-- true", "policy check", "policy check agent-trace.toml"] {
        fixture.sh(&format!("agent-trace {command}")).ok().says("agent-trace.toml:2: `notes.md,src` is one name");
    }
}
