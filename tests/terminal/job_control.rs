//! On a terminal, a run behaves as its command would.

use fixture::{fixture, wait_until};
use nix::sys::signal::Signal;

use crate::window::Window;
use crate::{is_running, pid_in, signal, stat};

#[test]
fn the_command_gets_a_terminal_and_leaves_ours_as_it_was() {
    let fixture = fixture!(no_git);
    let mut window = Window::shell(&fixture, 80);
    fixture.write(
        "script",
        "stty -g <&2 > inside; test -t 0 && test ! -t 1 && echo asking >&2; read line; echo $line; exit 7",
    );
    window.enter(
        "stty intr ^G; stty -g > before; agent-trace -- sh script > out; echo status=$?; stty -g > after; echo do''ne",
    );
    window.wait_for("asking");
    window.enter("typed");
    window.wait_for("done");
    assert!(window.shows("status=7"));
    assert_eq!(fixture.read("out"), "typed\n");
    assert_eq!([fixture.read("inside"), fixture.read("after")], [fixture.read("before"), fixture.read("before")]);
}

#[test]
fn input_typed_before_the_start_reaches_the_command() {
    let fixture = fixture!(no_git);
    let mut window = Window::shell(&fixture, 80);
    window.enter("mkfifo go; echo wai''ting; cat go; agent-trace -- sh -c 'read line; echo got=$line'");
    window.wait_for("waiting");
    window.enter("early");
    window.wait_for("early");
    fixture.sh(": > go").ok();
    window.wait_for("got=early");
}

#[test]
fn all_output_arrives_before_the_prompt_returns() {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, 80, "-q", "seq 30000");
    window.wait_for("29999 30000 status=0");
}

#[test]
fn ctrl_c_stops_a_loop_in_a_shell_and_in_a_script() {
    let fixture = fixture!(no_git);
    let each = "for i in 1 2; do agent-trace -- sh -c \"echo round=$i; exec sleep 600\"; done";
    fixture.write("loop", each);
    for line in [each, "bash loop", "sh loop"] {
        let mut window = Window::shell(&fixture, 200);
        window.enter(line);
        window.wait_for("round=1");
        window.press("\x03");
        window.wait_for_shell();
        window.enter("echo status=$?");
        window.wait_for("status=130");
        assert!(!window.shows("round=2"), "{line}");
    }
}

#[test]
fn a_handled_ctrl_c_arrives_once_and_ends_nothing() {
    let fixture = fixture!(no_git);
    let script = "trap 'echo >> caught; echo handled' INT; echo ready; until read line; do :; done";
    let mut window = Window::running(&fixture, 80, "", script);
    window.wait_for("ready");
    window.press("\x03");
    window.wait_for("handled");
    window.enter("");
    window.wait_for("status=0");
    assert_eq!(fixture.read("caught"), "\n");
}

#[test]
fn an_interactive_shell_has_its_own_job_control() {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, 120, "", "PS1='inner> ' exec bash --norc");
    window.wait_for("inner>");
    window.enter("sh -c 'echo job=$((1 + 1)); exec sleep 600'");
    window.wait_for("job=2");
    window.press("\x1a");
    window.wait_for("Stopped");
    window.enter("kill -KILL %%; exec sh -c 'exit 8'");
    window.wait_for("status=8");
}

#[test]
fn ctrl_z_suspends_and_fg_resumes() {
    let fixture = fixture!(no_git);
    fixture.write("script", "echo $$ > pid; echo ready; read line; echo got=$line; exit 5");
    // On a pty of its own, below a script, and in a pipeline, where it has the terminal itself.
    for line in [
        "agent-trace -- sh script",
        "sh -c 'agent-trace -- sh script; exit $?'",
        "set -o pipefail; agent-trace -- sh script | cat",
    ] {
        let mut window = Window::shell(&fixture, 120);
        window.enter(line);
        window.wait_for("ready");
        window.press("\x1a");
        window.wait_for("Stopped");
        let is_stopped = || "Tt".contains(stat(pid_in(&fixture, "pid")).unwrap().state);
        assert!(is_stopped());
        window.enter("fg; echo status=$?");
        wait_until("the command goes on", || !is_stopped());
        window.enter("back");
        window.wait_for("status=5");
        assert!(window.shows("got=back"));
    }
}

#[test]
fn bg_and_then_fg_gives_the_keyboard_back() {
    let fixture = fixture!(no_git);
    let mut window = Window::running(
        &fixture,
        80,
        "",
        "trap 'echo resumed' CONT; echo ready; until read line; do :; done; echo got=$line",
    );
    window.wait_for("ready");
    window.press("\x1a");
    window.wait_for("status=148");
    window.enter("bg");
    window.wait_for("resumed");
    window.enter("echo shell=$((6 * 7)); fg");
    window.wait_for("shell=42");
    window.enter("back");
    window.wait_for("got=back");
}

#[test]
fn a_command_that_is_continued_from_outside_wakes_the_front() {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, 80, "", "echo $$ > pid; kill -STOP $$; echo went-on");
    window.wait_for("Stopped");
    signal(pid_in(&fixture, "pid"), Signal::SIGCONT);
    window.wait_for("went-on");
}

#[test]
fn a_resize_reaches_the_command() {
    let fixture = fixture!(no_git);
    let mut window =
        Window::running(&fixture, 80, "", "trap 'stty size; exit' WINCH; stty size; while :; do read line; done");
    window.wait_for("30 80");
    window.resize(63);
    window.wait_for("30 63");
}

#[test]
fn a_pipeline_and_a_background_job_leave_the_keyboard_alone() {
    let fixture = fixture!(no_git);
    let mut window = Window::shell(&fixture, 120);
    window.enter("agent-trace -- sh -c 'echo started; exec sleep 600' | { read x; echo pager-$x; read key < /dev/tty; echo key=$key; }");
    window.wait_for("pager-started");
    window.enter("k");
    window.wait_for("key=k");
    window.press("\x03");
    window.wait_for_shell();
    window.enter("agent-trace -- sh -c 'echo job=$((1 + 1)); exec sleep 600' &");
    window.wait_for("job=2");
    window.enter("kill %%; wait %%; echo status=$?");
    window.wait_for("status=143");
}

#[test]
fn a_process_left_behind_still_prints_and_is_still_guarded() {
    let fixture = fixture!(no_git);
    fixture.sh("mkfifo go").ok();
    let mut window = Window::running(&fixture, 80, "", "(read x < go; rm -f ~/other/a; echo left-behind-ended) &");
    window.wait_for("status=0");
    fixture.sh("echo > go").ok();
    window.wait_for("left-behind-ended");
    assert!(fixture.exists("~/other/a"));
    fixture.wait_for_runs();
    assert_eq!(fixture.refusals().len(), 1);
}

#[test]
fn closing_the_terminal_hangs_up_the_job_but_not_what_ignores_that() {
    let fixture = fixture!(no_git);
    fixture.sh("mkfifo go").ok();
    let script =
        "(trap '' HUP; echo $$ > pid; read x < go; rm -f ~/other/a; touch went-on) > /dev/null 2>&1 & exec sleep 600";
    let mut window = Window::running(&fixture, 80, "", script);
    let command = pid_in(&fixture, "pid");
    window.hang_up();
    wait_until("the command has ended", || !is_running(command));
    fixture.sh("echo > go").ok();
    fixture.wait_for_runs();
    assert!(fixture.exists("went-on") && fixture.exists("~/other/a"));
}

#[test]
fn refusals_show_live_but_not_over_a_full_screen_program() {
    let fixture = fixture!(no_git);
    let script = "printf 'half a line'; rm -f ~/other/a 2> /dev/null; read x
        printf '\\033[?1049h\\033[Hfull'; read x; rm -f ~/other/b 2> /dev/null; echo tried; read x; echo seen; read x";
    let mut window = Window::running(&fixture, 120, "--on-ask deny", script);
    window.wait_for("refused to delete ~/other/a");
    assert!(window.text().lines().any(|line| line.starts_with("agent-trace refused")));
    for cue in ["full", "tried", "seen"] {
        window.enter("");
        window.wait_for(cue);
    }
    assert!(!window.shows("refused"));
}
