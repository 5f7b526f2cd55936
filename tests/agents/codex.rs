//! An interactive Codex must not hand its work to a server outside the run.

use fixture::{Fixture, fixture};

const SOCKET: &str = "~/.codex/app-server-control/app-server-control.sock";

/// An executable that prints its arguments, and whose help is `help`.
fn compile_codex(fixture: &Fixture, help: &str) {
    let source = format!(
        r#"#include <stdio.h>
        const char help[] = "{help}";
        int main(int argc, char **argv) {{ while (*++argv) printf("%s;", *argv); }}"#
    );
    fixture.compile("codex", &source);
}

#[track_caller]
fn arguments(fixture: &Fixture, line: &str) -> String {
    let run = fixture.sh(&format!("agent-trace {line}")).ok();
    assert!(!run.stderr.contains("unguarded"), "{run}");
    run.stdout
}

#[test]
fn a_session_is_told_to_use_no_server() {
    let fixture = fixture!(no_git);
    fixture.write(SOCKET, "");
    compile_codex(&fixture, "--no-daemon");
    assert_eq!(arguments(&fixture, "-- codex go"), "--no-daemon;go;");
    assert_eq!(arguments(&fixture, "--no-hooks -- codex resume"), "--no-daemon;resume;");
    assert_eq!(arguments(&fixture, "-- codex go --no-daemon"), "go;--no-daemon;");
    assert_eq!(arguments(&fixture, "-- codex exec go"), "exec;go;");
}

#[test]
fn a_version_without_the_option_is_not_given_it() {
    let fixture = fixture!(no_git);
    fixture.mkdir("~/.codex/app-server-control");
    compile_codex(&fixture, "--model");
    assert_eq!(arguments(&fixture, "-- codex go"), "go;");
}

#[test]
fn the_binary_is_found_in_an_npm_package_and_behind_a_shim_a_servers_traces_decide() {
    let fixture = fixture!(no_git);
    let script = "#!/bin/sh\necho \"$@\"\n";
    fixture.write("~/lib/@openai/codex/bin/codex.js", script);
    let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    fixture.write(format!("~/lib/@openai/codex-linux-{platform}/vendor/target/bin/codex"), "--no-daemon");
    fixture.write("~/shims/codex", script);
    fixture.sh("chmod -R +x ~/lib ~/shims && ln -s ~/lib/@openai/codex/bin/codex.js ../../bin/codex").ok();
    assert_eq!(arguments(&fixture, "-- codex go"), "--no-daemon go\n");
    assert_eq!(arguments(&fixture, "-- ~/shims/codex go"), "go\n");
    fixture.mkdir("~/.codex/app-server-control");
    assert_eq!(arguments(&fixture, "-- ~/shims/codex go"), "--no-daemon go\n");
}

#[test]
fn a_session_that_a_script_starts_asks_while_a_server_runs() {
    let fixture = fixture!(no_git);
    compile_codex(&fixture, "--no-daemon");
    assert_eq!(arguments(&fixture, "-- sh -c 'codex go'"), "go;");
    fixture.write(SOCKET, "");
    for script in ["codex go", "timeout 60 codex go"] {
        assert_eq!(fixture.guarded(script).fails().says("without --no-daemon").stdout, "");
    }
    fixture.guarded_with(&["--allow", "exec:codex go"], "codex go").ok().prints("go;");
    fixture.guarded_with(&["--on-ask", "allow"], "timeout 60 codex go").ok();
    assert_eq!(fixture.log().iter().filter(|call| call["rule"] == "codex-server").count(), 1);
    fixture.guarded("codex --no-daemon; codex -m x exec go; codex --codex-run-as-apply-patch; which codex").ok();
}

#[test]
fn the_summary_warns_of_a_client_that_was_asked_for() {
    let fixture = fixture!(no_git);
    compile_codex(&fixture, "--no-daemon");
    fixture.agent_trace(&["--", "codex", "--remote=unix://"]).ok().says("client of a server");
}
