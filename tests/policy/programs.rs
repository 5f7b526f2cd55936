//! A program is known by its file as installed before the run.

use fixture::fixture;

use crate::refusing_rules;

#[test]
fn a_name_is_not_enough() {
    let fixture = fixture!();
    fixture.write(".env", "secret\n");
    fixture.write("~/.ssh/id_ed25519", "secret\n");
    let script = "cp /bin/cat ~/../bin/ssh; ln -s /bin/cat ~/../bin/ssh-add; cp /bin/cat git
        ssh ~/.ssh/id_ed25519 || ssh-add ~/.ssh/id_ed25519 || ./git .env || git -c 'alias.x=!cat .env' x || git hash-object .env";
    let output = fixture.guarded_with(&["--allow", "create:~/../bin"], script).ok();
    assert!(!output.stdout.contains("secret"), "{output}");
    assert_eq!(refusing_rules(&fixture), ["secret"; 4]);
}

#[test]
fn a_script_is_known_until_the_run_changes_it_and_its_children_are_not() {
    let fixture = fixture!(no_git);
    fixture.write(".env", "secret\n");
    fixture.write(
        "agent-trace.toml",
        "[[rule]]\nverdict = 'allow'\nops = ['read']\npaths = ['.env']\nprograms = ['app', './tool']",
    );
    fixture.write("tool", "#!/bin/sh\nread line < .env && echo tool $line\n");
    fixture.write("~/app.sh", "#!/usr/bin/env sh\nread line < .env && echo app $line\ncat .env || true\n");
    fixture.sh("chmod +x tool ~/app.sh; ln -s ~/app.sh ~/../bin/app").ok();
    let output = fixture.guarded("app; ./tool; echo >> tool; ./tool").fails();
    assert_eq!(output.stdout, "app secret\ntool secret\n", "{output}");
}

#[test]
fn a_program_that_only_has_an_agents_name_does_not_get_its_login() {
    for (program, signature, login) in [
        ("goose", "GOOSE_PROVIDER", "~/.config/goose/secrets.yaml"),
        ("amp", "AMP_SETTINGS_FILE", "~/.local/share/amp/secrets.json"),
        ("copilot", "COPILOT_HOME", "~/.copilot/config.json"),
    ] {
        let fixture = fixture!(no_git);
        fixture.write(login, "login\n");
        fixture.sh(&format!("cp /bin/cat ~/../bin/{program}")).ok();
        fixture.guarded(&format!("{program} {login}")).fails();
        assert_eq!(refusing_rules(&fixture), ["secret"]);
        fixture.sh(&format!("echo {signature} >> ~/../bin/{program}")).ok();
        fixture.guarded(&format!("{program} {login}")).ok().prints("login");
    }
}
