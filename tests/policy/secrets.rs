//! The secrets beyond env files: tokens, keys, logins and other processes' environments.

use fixture::{Fixture, fixture, wait_until};

use crate::refusing_rules;

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----\n";
const TOKEN: &str = "//registry.example.invalid/:_authToken=hush\n";

/// Reads each file, and asserts that each read was refused.
#[track_caller]
fn assert_unread(fixture: &Fixture, files: &str) {
    let output = fixture.guarded(&format!("for file in {files}; do cat $file || true; done")).ok();
    assert_eq!(output.stdout, "", "{output}");
    assert_eq!(refusing_rules(fixture), vec!["secret"; files.split(' ').count()]);
}

#[test]
fn content_and_git_decide_which_files_of_a_secret_name_are_secrets() {
    let fixture = fixture!();
    fixture.write("committed/.npmrc", TOKEN);
    fixture.write("committed/test.key", KEY);
    fixture.write(".gitignore", "prod.tfvars\n.dev.vars\n");
    fixture.sh("git add committed .gitignore; git commit -qm more").ok();
    fixture.write(".npmrc", "//registry.example.invalid/:_authToken=${NPM_TOKEN}\n");
    fixture.write("cert.pem", "-----BEGIN CERTIFICATE-----\n");
    for file in ["prod.tfvars", "shared.tfvars", ".dev.vars"] {
        fixture.write(file, "A=hush\n");
    }
    fixture.write("~/.npmrc", TOKEN);
    fixture.write("~/.pypirc", "[pypi]\r\npassword = hush\r\n");
    fixture.write("server.pem", KEY);
    fixture
        .guarded("cat committed/.npmrc committed/test.key .npmrc shared.tfvars; mv cert.pem c; cat c; git status")
        .ok();
    assert_eq!(refusing_rules(&fixture), [""; 0]);
    assert_unread(&fixture, "~/.npmrc ~/.pypirc server.pem prod.tfvars .dev.vars");
    fixture.guarded("echo > .gitignore; cat prod.tfvars").fails();
}

#[test]
fn a_token_that_the_run_adds_stays_out_of_the_diff() {
    let fixture = fixture!();
    fixture.write("token", TOKEN);
    fixture.guarded("cat token > .npmrc").ok();
    let diff = fixture.agent_trace(&["changes", "--diff"]).ok();
    assert!(diff.stdout.contains(".npmrc") && !diff.stdout.contains("hush"), "{diff}");
}

#[test]
fn an_agent_off_the_path_reads_its_own_login_and_no_other() {
    let fixture = fixture!(no_git);
    fixture.write("~/.claude/.credentials.json", "hush\n");
    fixture.write("~/.codex/auth.json", "hush\n");
    fixture.sh("mkdir -p ~/editor; cp /bin/cat ~/editor/claude; ln -s claude ~/editor/rg").ok();
    fixture.guarded("~/editor/claude ~/.claude/.credentials.json").ok().prints("hush");
    assert_unread(&fixture, "~/.claude/.credentials.json ~/.codex/auth.json");
    fixture.guarded("~/editor/claude ~/.codex/auth.json").fails();
    fixture.guarded("~/editor/rg ~/.claude/.credentials.json").fails();
    fixture.guarded("cp /bin/cat claude; ./claude ~/.claude/.credentials.json").fails();
}

#[test]
fn a_key_is_a_secret_at_any_depth_and_however_late_it_comes() {
    let fixture = fixture!(no_git);
    fixture.write("~/.ssh/a/b/c/d/old", "hush\n");
    fixture.write("~/prepared/deep/moved", "hush\n");
    fixture.write("~/other/target", "hush\n");
    let run = fixture.spawn_guarded(
        &[],
        "touch up; until test -e go; do sleep 0.02; done
        cat ~/.ssh/a/b/c/d/old ~/.ssh/a/new ~/.ssh/link ~/.aws/sso/cache/x/new.json || true
        cd ~/.ssh/keys/deep; cat moved || cat ~/.ssh/new.pub",
    );
    wait_until("the run has started", || fixture.exists("up"));
    fixture.write("~/.ssh/a/new", "hush\n");
    fixture.write("~/.ssh/new.pub", "public\n");
    fixture.write("~/.aws/sso/cache/x/new.json", "hush\n");
    fixture.sh("mv ~/prepared ~/.ssh/keys; ln -s ../other/target ~/.ssh/link; sleep 0.05; touch go").ok();
    assert_eq!(run.wait().ok().stdout, "public\n");
    assert_eq!(refusing_rules(&fixture), ["secret"; 5]);
}

#[test]
fn only_the_runs_own_processes_show_their_environment() {
    let fixture = fixture!(no_git);
    let outside = fixture.spawn(&["env", "TOKEN=hush", "sleep", "60"]);
    let pid = outside.pid();
    let script =
        format!("cat /proc/{pid}/environ; cd /proc/{pid}/task/{pid}; cat environ; MINE=1 cat /proc/self/environ");
    wait_until("the variable shows", || fixture.sh(&script).any_status().stdout.contains("TOKEN=hush"));
    let output = fixture.guarded_with(&["--fail-on", "refusal"], &script).ok();
    assert!(output.stdout.contains("MINE=1") && !output.stdout.contains("hush"), "{output}");
    outside.signal(libc::SIGKILL);
}

#[test]
fn a_scan_that_follows_no_symlink_gets_no_key_whatever_its_name() {
    let fixture = fixture!();
    fixture.compile(
        "scan",
        r#"#include <fcntl.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            for (int i = 0; i < 500; i++) close(open("notes.md", O_RDONLY | O_NOFOLLOW));
            return open(argv[1], O_RDONLY | O_NOFOLLOW) < 0;
        }"#,
    );
    ["~/.ssh/work", ".env"].iter().for_each(|secret| drop(fixture.write(secret, "KEY=1")));
    let script = "scan src/a.c; fails scan ~/.ssh/work; fails scan .env; mv .env plain; fails scan plain";
    fixture.guarded_with(&["--allow", "rename:.env"], script).ok();
}

#[test]
fn pips_password_is_a_secret_that_python_may_read() {
    let fixture = fixture!(no_git);
    fixture.write("~/.config/pip/pip.conf", "[global]\nindex-url = https://me:hunter2@r.example/\n");
    fixture.write("~/.cache/huggingface/token", "hunter2");
    for file in ["~/.config/pip/pip.conf", "~/.cache/huggingface/token"] {
        fixture.guarded(&format!("fails cat {file}; python3 -c 'import sys; open(sys.argv[1])' {file}")).ok();
    }
}
