//! What `enable` takes, asks and prints, what `doctor` reports, and a run without `--`.

use fixture::{Value, json};

use crate::{AGENT, GUARDED, SHIMS, enabled, script, shimmed, with_agent};

#[test]
fn nothing_changes_without_a_yes() {
    let fixture = with_agent();
    let before = fixture.snapshot("~");
    let on_terminal =
        "python3 -c 'import os, pty; exit(os.waitstatus_to_exitcode(pty.spawn([\"agent-trace\", \"enable\"])))'";
    fixture.sh("echo y | agent-trace enable").exits(2).prints(".bashrc (new)").prints("shims/codex").says("--yes");
    fixture.sh(&format!("echo | {on_terminal}")).exits(1).prints("Go ahead?");
    fixture.snapshot("~").assert_same(&before);
    assert!(!fixture.exists("~/.local"));
    fixture.sh(&format!("echo y | {on_terminal}; bash -ic 'codex go'")).ok().prints(GUARDED);
}

#[test]
fn it_takes_the_installed_agents_and_a_namesake_only_by_name() {
    let fixture = with_agent();
    for name in ["goose", "amp", "agent", "pi", "acme"] {
        script(&fixture, &format!("~/bin/{name}"), AGENT);
    }
    let shims = || fixture.sh(&format!("ls {SHIMS} | xargs")).ok().stdout;
    fixture.sh("agent-trace enable --yes").ok().prints("agent-trace enable goose");
    assert_eq!(shims(), "codex\n");
    fixture.sh("agent-trace enable --yes goose acme claude").ok().prints("not on PATH yet");
    assert_eq!(shims(), "acme claude codex goose\n");
    for (name, why) in [("cluade", "not on PATH"), ("../x", "name"), ("sh", "not an agent"), ("agent-trace", "not an")]
    {
        fixture.agent_trace(&["enable", "--yes", name]).exits(2).says(why);
    }
    fixture.sh("agent-trace disable acme claude goose pi").ok().prints("pi was not enabled");
    fixture.sh("bash -ic 'codex go'").ok().prints(GUARDED);
    fixture.sh("agent-trace disable codex; test ! -e ~/.bashrc; rm ~/bin/codex").ok();
    fixture.sh("agent-trace enable --yes").exits(2).says("no known agent");
}

#[test]
fn a_file_of_the_users_among_the_shims_is_never_replaced_or_removed() {
    let fixture = enabled();
    fixture.write(format!("{SHIMS}/claude"), "mine");
    fixture.sh("agent-trace enable --yes claude").exits(2).says("was not made by");
    fixture.sh("agent-trace disable").ok();
    assert_eq!(fixture.read(format!("{SHIMS}/claude")), "mine");
}

#[test]
fn the_entries_for_zed_and_jetbrains_are_json() {
    let fixture = with_agent();
    let output = fixture.sh("agent-trace enable --yes gemini codex").ok().prints("codex-acp is an adapter");
    let mut entry = json!({"command": fixture.binary(), "args": ["--acp", "--", "gemini", "--acp"]});
    for editor in ["JetBrains, in", "Zed, in"] {
        let lines = output.stdout.lines().skip_while(|line| !line.starts_with(editor)).skip(1);
        let text: String = lines.take_while(|line| line.starts_with(' ')).collect();
        let settings: Value = format!("{{{text}}}").parse().unwrap();
        assert_eq!(settings["agent_servers"]["gemini (guarded)"], entry);
        entry["type"] = "custom".into();
    }
}

#[test]
fn doctor_says_what_is_covered_and_what_is_shadowed() {
    let fixture = with_agent();
    let doctor = |before: &str, status: &str, found: &str| {
        let output = fixture.sh(&format!("{before}\nagent-trace doctor --json")).ok();
        let report = output.json();
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "agent").unwrap();
        assert!(check["status"] == status && check["found"].as_str().unwrap().contains(found), "{output}");
    };
    doctor("", "warn", "codex is not covered");
    fixture.write("~/.bash_aliases", "alias codex='codex -m x' c=codex\n# alias codex=/old\n");
    fixture.sh("agent-trace enable --yes").ok();
    doctor("", "warn", "shims is not on PATH");
    doctor(&shimmed(""), "ok", "codex is covered");
    doctor(&format!("PATH=$PATH:{SHIMS}"), "warn", "bin/codex comes before its shim");
    for (file, alias) in
        [(".config/fish/config.fish", "alias codex ~/bin/codex"), (".bash_aliases", "alias codex=\"/a b\"")]
    {
        fixture.write(format!("~/{file}"), format!("\n{alias}\n"));
        doctor(&shimmed(""), "warn", &format!("{file}:2"));
        fixture.sh("agent-trace enable").ok().says(&format!("{file}:2"));
    }
}

#[test]
fn an_agent_or_a_path_needs_no_dashes() {
    let fixture = with_agent();
    script(&fixture, "task", "codex go");
    for command in ["codex go", "~/bin/codex go", "-q --log codex codex go", "-q ~/bin/codex go", "./task"] {
        fixture.sh(&format!("agent-trace {command}")).ok().prints(GUARDED);
    }
    fixture.sh("agent-trace codex --help -- -q").ok().prints("run=yes (--help -- -q)");
    assert!(fixture.exists("~/other/a"));
    fixture.sh("agent-trace enabel codex").exits(125).says("agent-trace enable");
    fixture.sh("agent-trace --only notes.md ./task").exits(125).says("-- ./task");
    fixture.sh("agent-trace --quite codex").exits(125).says("--quiet");
    fixture.sh("agent-trace runs codex").exits(2);
}

#[test]
fn an_alias_is_reported_if_and_only_if_it_goes_past_the_shim() {
    let fixture = enabled();
    for (alias, goes_past) in [
        ("cc='~/bin/codex --flag'", true),
        ("cc='clear && A=b env $HOME/bin/codex'", true),
        ("cc='npx -y @openai/codex@latest'", true),
        ("codex='npx codex'", true),
        ("codex='clear;codex'", false),
        ("codex='op run -- codex'", false),
        ("cc='agent-trace -- ~/bin/codex'", false),
        ("cc='cd ~/src/codex'", false),
        (&format!("cc={SHIMS}/codex"), false),
    ] {
        fixture.write("~/.bash_aliases", format!("true && alias {alias}\n"));
        let output = fixture.sh(&shimmed("agent-trace enable; agent-trace doctor")).ok();
        for text in [&output.stdout, &output.stderr] {
            assert_eq!(text.contains(".bash_aliases:1"), goes_past, "{alias}: {output}");
        }
    }
}

#[test]
fn everyday_tools_get_no_shim() {
    let fixture = with_agent();
    for name in ["rm", "cat", "ls", "test", "ssh", "tmux", "npx"] {
        fixture.agent_trace(&["enable", "--yes", name]).exits(2).says("not an agent");
    }
}
