//! A waiting question is heard: the bell, the desktop, and the user's own command.

use fixture::{Fixture, Value, fixture, json, wait_for, wait_until};

use crate::window::{CHOICES, Window};
use crate::{pending, pid_in, question_id, stat};

const POLICY: &str = "~/.config/agent-trace/policy.toml";
/// Says yes, which only a process outside the run can.
const APPROVE: &str = "agent-trace approve $(jq -r .id)";
const ODD_NAME: &str = "<b>;\x1b]0;x\x07&";

fn set_notifier(fixture: &Fixture, argv: &[&str]) {
    fixture.write(POLICY, format!("[notify]\ncommand = {}\n", json!(argv)));
}

#[track_caller]
fn lines_in(fixture: &Fixture, file: &str, number: usize) -> Vec<String> {
    wait_for("the notifier has written", || {
        let text = std::fs::read_to_string(fixture.path(file)).ok()?;
        (text.matches('\n').count() == number).then(|| text.lines().map(str::to_owned).collect())
    })
}

fn with_notify_send(fixture: Fixture) -> Fixture {
    fixture.write("~/source", "#!/bin/sh\nprintf '%s\\n' \"$@\" >> ~/sent\n");
    fixture.sh("install ~/source ../../bin/notify-send").ok();
    fixture.write(format!("~/other/{ODD_NAME}"), "x");
    fixture
}

#[test]
fn each_question_reaches_the_notifier_and_auto_waits_for_the_answer() {
    let fixture = fixture!(no_git);
    set_notifier(&fixture, &["sh", "-c", "cat >> ~/heard; echo noise; echo noise >&2"]);
    let run = fixture.spawn_guarded(&["-q"], "rm ~/other/a & rm ~/other/b; wait");
    let questions = pending(&fixture, 2);
    for line in lines_in(&fixture, "~/heard", 2) {
        let heard: Value = serde_json::from_str(&line).unwrap();
        assert!(questions.contains(&heard), "{heard} is not among {questions:?}");
        fixture.agent_trace(&["approve", heard["id"].as_str().unwrap()]).ok();
    }
    let output = run.wait().ok();
    assert_eq!(output.stdout + &output.stderr, "");
    assert!(!fixture.exists("~/other/a") && !fixture.exists("~/other/b"));
}

#[test]
fn the_notifier_is_outside_the_run_even_after_the_front_has_returned() {
    let fixture = fixture!(no_git);
    set_notifier(&fixture, &["sh", "-c", &format!("echo $PPID > ~/parent; {APPROVE}")]);
    fixture.guarded("(until test -e go; do sleep 0.05; done; rm ~/other/a) &").ok();
    fixture.write("go", "");
    fixture.wait_for_runs();
    assert!(!fixture.exists("~/other/a"));
    let parent = pid_in(&fixture, "~/parent");
    wait_until("the notifier's process has ended", || !crate::is_running(parent));
}

#[test]
fn a_slow_notifier_delays_nothing_and_leaves_no_zombie() {
    let fixture = fixture!(no_git);
    let script = format!("(sh -c 'echo $$ > ~/orphan' &); echo $$ > ~/slow; {APPROVE}; exec sleep 600");
    set_notifier(&fixture, &["sh", "-c", &script]);
    let run = fixture.spawn(&[
        "sh",
        "-c",
        "agent-trace -- sh -c 'rm ~/other/a; until test -e go; do sleep 0.05; done' | cat",
    ]);
    let (orphan, slow) = (pid_in(&fixture, "~/orphan"), pid_in(&fixture, "~/slow"));
    wait_until("the orphan is reaped", || stat(orphan).is_none());
    fixture.write("go", "");
    run.wait().ok();
    assert!(crate::is_running(slow) && !fixture.exists("~/other/a"));
}

#[test]
fn a_failure_is_told_and_the_question_still_waits() {
    for (argv, script, why) in [
        (&["sh", "-c", "exit 7"][..], "", "it ended with exit status: 7"),
        (&["no-such-notifier"], "", "no-such-notifier was not found"),
        (&["~/proj/notify"], "echo 'touch ~/ran' >> notify", "notify has changed since the run began"),
        (&["sh", "~/proj/notify"], "echo 'touch ~/ran' >> notify", "notify has changed since the run began"),
        // A folder of the project is on PATH.
        (&["notify"], "", "notify was not found"),
    ] {
        let mut fixture = fixture!(no_git);
        fixture.sh("echo '#!/bin/sh' > notify; chmod +x notify").ok();
        let folders = [fixture.project(), fixture.root().join("bin"), "/usr/bin".into(), "/bin".into()];
        fixture.set_env("PATH", std::env::join_paths(folders).unwrap());
        set_notifier(&fixture, argv);
        let run = fixture.spawn_guarded(&[], &format!("{script}\nrm ~/other/a"));
        wait_until(why, || run.stderr().contains(why));
        fixture.agent_trace(&["approve", &question_id(&fixture)]).ok();
        let told = run.wait().ok();
        assert_eq!(told.stderr.matches("the [notify] command failed").count(), 2, "live, and in the summary: {told}");
        assert!(!fixture.exists("~/ran"));
    }
}

#[test]
fn no_token_reaches_the_notifier() {
    let fixture = fixture!(no_git);
    set_notifier(&fixture, &["sh", "-c", "cat > ~/heard"]);
    let _run = fixture.spawn_guarded(&["--ask", "exec:env *"], "env true --password=hunter2 https://u:hunter2@host/x");
    let heard = lines_in(&fixture, "~/heard", 1).concat();
    assert!(heard.contains("--password=***") && !heard.contains("hunter2"), "{heard}");
}

#[test]
fn no_here_document_reaches_the_notifier() {
    let script = "cat <<A >f; cat <<-'B' >g\nprivate\n A\nprivate\nA\n\tprivate\n\tB\nrm ~/other/a; echo last";
    let framed = format!("true && eval '{}' && pwd -P >| cwd", script.replace('\'', r#"'"'"'"#));
    for (flags, script, kept) in [(&[][..], &*framed, "echo last"), (&["--ask", "exec:bash *"], script, "cat <<A")] {
        let fixture = fixture!(no_git);
        set_notifier(&fixture, &["sh", "-c", "cat > ~/heard"]);
        let _run = fixture.spawn(&[&["agent-trace"], flags, &["--", "env", "bash", "-c", script]].concat());
        let heard = lines_in(&fixture, "~/heard", 1).concat();
        assert!(heard.contains(kept) && !heard.contains("private"), "{heard}");
    }
}

#[test]
fn doctor_warns_of_a_notifier_that_cannot_start() {
    let fixture = fixture!(no_git);
    fixture.sh("echo '#!/no/python' > ~/tell; chmod +x ~/tell").ok();
    for (program, status, found) in
        [("true", "ok", "/true"), ("no-such", "warn", "not found"), ("~/tell", "warn", "interpreter /no/python")]
    {
        set_notifier(&fixture, &[program]);
        let report = fixture.agent_trace(&["doctor", "--json"]).ok().json();
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "notifier").unwrap();
        assert!(check["status"] == status && check["found"].as_str().unwrap().contains(found), "{check}");
    }
}

#[test]
fn only_the_users_policy_names_a_notifier() {
    let fixture = fixture!(no_git);
    for (command, why) in [
        ("[]", "names no program"),
        ("[\"./notify\"]", "must be absolute"),
        ("[\"curl -d @-\"]", "runs with no shell"),
        (r#""notify-send 'a b'" # mine"#, r#"`command = ["notify-send", "a b"]`"#),
        ("'a | b'", r#"`command = ["sh", "-c", "a | b"]`"#),
    ] {
        fixture.write(POLICY, format!("[notify]\ncommand = {command}\n"));
        fixture.guarded("true").exits(125).says("policy.toml:2").says(why);
    }
    fixture.write(POLICY, "");
    fixture.write("agent-trace.toml", "[notify]\ncommand = [\"true\"]\n");
    fixture.guarded("true").exits(125).says("a project's policy cannot set `[notify]`");
}

#[test]
fn the_bell_rings_once_for_each_question_and_notify_send_gets_plain_text() {
    let fixture = with_notify_send(fixture!(no_git));
    let mut window = Window::running(&fixture, 80, "-q", "rm ~/other/?b* 2>/dev/null; rm ~/other/a");
    window.wait_for(CHOICES);
    let body = format!("Delete {}/&lt;b&gt;;\\\\x1b]0;x\\\\x07&amp;", fixture.path("~/other").display());
    assert_eq!(lines_in(&fixture, "~/sent", 4), ["--app-name=agent-trace", "--", "agent-trace asks", &body]);
    window.answer("n");
    window.wait_for("other/a");
    window.answer("y");
    window.wait_for("status=0");
    assert_eq!(window.output().matches('\x07').count(), 2);
}

#[test]
fn a_terminal_that_can_notify_does_so_unless_that_is_turned_off() {
    for (policy, sequences) in [("", 1), ("[notify]\ndesktop = false\n", 0)] {
        let mut fixture = with_notify_send(fixture!(no_git));
        fixture.set_env("TERM_PROGRAM", "WezTerm");
        fixture.write(POLICY, policy);
        let mut window = Window::running(&fixture, 80, "-q", "rm ~/other/?b*");
        window.answer("y");
        window.wait_for("status=0");
        let body = format!("Delete {}/<b>,\\x1b]0,x\\x07&", fixture.path("~/other").display());
        let sequence = format!("\x1b]777;notify;agent-trace asks;{body}\x1b\\");
        assert_eq!(window.output().matches(&sequence).count(), sequences);
        assert!(!fixture.exists("~/sent"));
    }
}
