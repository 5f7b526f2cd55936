//! What a shim does, ours or a home-made one.

use crate::{AGENT, GUARDED, SHIMS, enabled, script, shimmed, with_agent};

#[test]
fn only_a_plain_request_for_help_or_the_version_gets_no_run() {
    let fixture = enabled();
    for arguments in ["--version", "--help", "-V", "exec --help", "completion zsh"] {
        fixture.sh(&shimmed(&format!("codex {arguments}"))).ok().prints(&format!("run= ({arguments})"));
    }
    assert!(!fixture.store().exists());
    for arguments in ["-p --help", "--version go", "exec -- --help", "-v", "--"] {
        fixture.sh(&shimmed(&format!("codex {arguments}"))).ok().prints(&format!("run=yes ({arguments})"));
    }
}

#[test]
fn there_is_one_run_however_the_shim_is_reached() {
    let fixture = enabled();
    let commands = [
        "codex again again go",
        "agent-trace -- codex go",
        "agent-trace -- env codex go",
        "cp -r ~/.local/share/agent-trace/shims $TMPDIR; PATH=$TMPDIR/shims:$PATH codex again go",
        "AGENT_TRACE_RUN=$(agent-trace runs --json | jq -r '.[0].id') codex go",
    ];
    for command in commands {
        let output = fixture.sh(&shimmed(command)).ok().prints(GUARDED);
        assert!(!output.stderr.contains("already inside"), "{output}");
    }
    assert_eq!(fixture.runs().len(), commands.len());
    assert!(fixture.exists("~/other/a"));
}

#[test]
fn the_agent_behind_a_shim_is_still_recognised() {
    let fixture = with_agent();
    script(&fixture, "~/bin/pi", &format!("# pi-coding-agent\n{AGENT}"));
    fixture.sh("agent-trace enable --yes").ok();
    for command in ["pi", "agent-trace -- pi", "agent-trace -- env pi"] {
        fixture.sh(&shimmed(command)).ok().prints("pi run=yes (-e ");
    }
}

#[test]
fn a_shim_follows_an_agent_that_moves_and_says_when_it_is_gone() {
    let fixture = enabled();
    fixture.sh(&shimmed("mv ~/bin ~/new; PATH=$PATH:~/new codex go")).ok().prints(GUARDED);
    fixture.sh(&shimmed("codex go")).exits(127).says("agent-trace disable codex");
    fixture.sh(&shimmed("agent-trace doctor")).ok().prints("codex is enabled, but not on PATH");
}

#[test]
fn without_its_guard_the_agent_does_not_start() {
    let fixture = enabled();
    let real = fixture.path("~/bin/codex").display().to_string();
    fixture
        .sh(&shimmed("AGENT_TRACE_BACKEND=ptrac codex go"))
        .exits(125)
        .says("`ptrac`")
        .says("notify, ptrace")
        .says(&real);
    fixture.write("agent-trace.toml", "not a policy");
    fixture.sh(&shimmed("codex go")).exits(125).says("agent-trace.toml").says(&real).says("agent-trace disable");

    let moved = "rm agent-trace.toml; mkdir ~/moved; mv $FIXTURE_ROOT/bin/agent-trace ~/moved";
    fixture.sh(&shimmed(&format!("{moved}; PATH=$PATH:~/moved codex go"))).ok().prints(GUARDED);
    fixture.sh(&shimmed("~/moved/agent-trace doctor")).ok().prints("codex is not able to start");
    let output = fixture.sh(&shimmed("codex go")).exits(125).says("is gone");
    assert!(fixture.exists("~/other/a"));
    let way_out = output.stderr.rsplit(": ").next().unwrap();
    fixture.sh(&shimmed(&format!("{way_out}codex plain"))).ok().prints("run= (plain)");
}

#[test]
fn a_run_can_neither_change_the_shims_nor_switch_them_off() {
    let fixture = enabled();
    let before = fixture.snapshot("~/.local/share");
    for attempt in [
        format!("rm {SHIMS}/codex"),
        format!("chmod -x {SHIMS}/codex"),
        format!("touch {SHIMS}/git"),
        format!("echo > {SHIMS}/../env.sh"),
        format!("echo > {SHIMS}/../editors/codex"),
        "mv ~/.local/share ~/.local/gone".into(),
    ] {
        fixture.guarded(&attempt).fails().says("Permission denied");
    }
    for command in ["disable", "enable --yes claude"] {
        let script = format!("env -u AGENT_TRACE_RUN agent-trace {command}");
        fixture.guarded_with(&["--on-ask", "allow"], &script).exits(2).says("inside a run");
    }
    fixture.snapshot("~/.local/share").assert_same(&before);
}

#[test]
fn a_home_made_shim_reaches_the_program_behind_it() {
    let fixture = with_agent();
    script(&fixture, "~/bin/acme", AGENT);
    for (name, body) in [
        ("acme", r#"exec agent-trace -- acme "$@""#),
        ("acme", r#"env -i PATH="$PATH" HOME="$HOME" agent-trace -- "${0##*/}" "$@""#),
        ("acme", r#"guard=agent-trace; $guard -- acme "$@""#),
        ("codex", r#"exec agent-trace --profile careful -- codex "$@""#),
    ] {
        script(&fixture, &format!("~/own/{name}"), body);
        fixture.sh(&format!("PATH=~/own:$PATH {name} go")).ok().prints("(go)");
    }
    assert_eq!(fixture.runs().len(), 4);
    assert!(fixture.exists("~/other/a"));
}

#[test]
fn a_shim_with_nothing_behind_it_ends_with_an_error() {
    let fixture = enabled();
    script(&fixture, "~/bin/acme", "exec agent-trace -- acme");
    fixture.sh("acme").exits(127).says("only a shim");
    // A version manager's shim that finds ours again.
    script(&fixture, "~/manager/codex", r#"exec codex "$@""#);
    fixture.sh(&format!("PATH={SHIMS}:~/manager:$PATH codex --version")).ok().prints("(--version)");
    fixture.sh(&format!("rm ~/bin/codex; PATH={SHIMS}:~/manager:$PATH codex go")).exits(126).says("loop");
}

#[test]
fn the_wrappers_take_what_each_extension_gives_them() {
    let fixture = with_agent();
    script(&fixture, "~/bin/claude", AGENT);
    script(&fixture, "~/extension/bundled", AGENT);
    let output = fixture.sh("agent-trace enable --yes").ok();
    let setting =
        |name: &str| output.stdout.lines().find(|line| line.contains(name)).unwrap().split('"').nth(3).unwrap();
    let (claude, codex) = (setting("claudeCode.claudeProcessWrapper"), setting("chatgpt.cliExecutable"));
    let in_editor = |command: String| fixture.sh(&format!("PATH=/usr/bin:/bin {command}")).ok();
    in_editor(format!("{claude} ~/extension/bundled go")).prints("bundled run=yes (go)");
    in_editor(format!("{claude} /review")).prints("claude run=yes (--plugin-dir=").prints(" /review)");
    in_editor(format!("{codex} app-server")).prints("codex run=yes (app-server)");
    assert!(fixture.exists("~/other/a"));
}

#[test]
fn a_wrapper_that_takes_the_next_on_path_runs_once() {
    let fixture = enabled();
    let next = r#""$(bash -c 'type -ap codex' | grep -vxF "$0" | head -1)""#;
    for exec in ["exec", ""] {
        script(&fixture, "~/outer/codex", &format!(r#"{exec} {next} "$@" outer; exit"#));
        script(&fixture, "~/inner/codex", &format!(r#"{exec} {next} "$@" inner; exit"#));
        let run = |command: &str| fixture.sh(&format!("PATH=~/outer:~/inner:~/outer:$PATH\n{}", shimmed(command))).ok();
        for command in ["codex go", "agent-trace -- codex go", "agent-trace -- sh -c 'codex go'"] {
            run(command).prints("run=yes (go outer inner)");
        }
        // The agent's own start of the command is a new one.
        run("codex again go").prints("(go outer inner outer inner)");
    }
}

#[test]
fn a_home_made_shim_may_name_the_agents_path() {
    let fixture = with_agent();
    script(&fixture, "~/opt/codex", AGENT);
    for path in ["~/opt/codex", r#""$HOME/opt/codex""#] {
        script(&fixture, "~/bin/codex", &format!(r#"exec agent-trace --allow read:.env -- {path} "$@""#));
        fixture.sh("agent-trace doctor").ok().prints("codex is covered by your own");
        fixture.sh("agent-trace enable --yes").ok().prints("opt/codex (your own");
        fixture.sh(&shimmed("codex again go")).ok().prints(GUARDED);
    }
}

#[test]
fn a_tilde_on_path_is_the_home_as_in_bash() {
    let fixture = enabled();
    fixture.sh(&format!("PATH={SHIMS}:'~/bin':/usr/bin:/bin; codex again go")).ok().prints(GUARDED);
}

#[test]
fn a_missing_interpreter_is_named() {
    let fixture = enabled();
    for (line, why) in [(r"/no/python -u", "interpreter /no/python,"), (r"/bin/sh\r", "Windows line endings")] {
        fixture.sh(&format!(r"printf '#!{line}\n' > ~/bin/codex")).ok();
        for command in ["codex go", "codex --version"] {
            fixture.sh(&shimmed(command)).exits(127).says(why);
        }
    }
}

#[test]
fn a_wrapper_for_an_agent_that_was_never_enabled_does_not_advise_disable() {
    let output = enabled().sh(&format!("{SHIMS}/../editors/claude")).exits(127).says("claude is not installed");
    assert!(!output.stderr.contains("disable"), "{output}");
}

#[test]
fn an_agent_that_restarts_itself_is_not_taken_for_a_wrapper() {
    let fixture = enabled();
    script(&fixture, "~/old/codex", "echo stale");
    fixture.write("~/bin/codex", "#!/usr/bin/perl\n@ARGV ? print 'restarted' : exec 'codex', 'again'\n");
    fixture.sh(&format!("chmod +x ~/bin/codex; PATH=$PATH:~/old\n{}", shimmed("codex"))).ok().prints("restarted");
}

#[test]
fn a_home_made_shim_that_builds_the_agents_path_is_run() {
    let fixture = enabled();
    script(&fixture, "~/opt/codex", AGENT);
    script(&fixture, "~/bin/codex", r#"folder=~/opt; exec agent-trace -- "$folder/codex" "$@""#);
    fixture.sh(&shimmed("codex go")).ok().prints(GUARDED);
}
