//! Whatever happens to our own processes and their readers, the tree is guarded or ended.

use fixture::{fixture, wait_until};
use nix::sys::signal::Signal;

use crate::{is_running, pending, pid_in, question_id, signal, stat};

/// Leaves the pids of the supervisor and of a detached process.
const DETACH: &str = "echo $PPID > supervisor; setsid -f sh -c 'echo $$ > detached; exec sleep 600'";

fn parent(pid: i32) -> i32 {
    stat(pid).unwrap().ppid
}

#[test]
fn killing_any_of_our_processes_ends_the_tree() {
    for victim in ["front", "sentinel", "supervisor", "the front's group"] {
        let fixture = fixture!(no_git);
        let run = fixture.spawn_guarded(&["--on-ask", "wait"], &format!("{DETACH}; rm ~/other/a"));
        let (supervisor, detached) = (pid_in(&fixture, "supervisor"), pid_in(&fixture, "detached"));
        question_id(&fixture);
        let pid = match victim {
            "front" => run.pid(),
            "sentinel" => parent(supervisor),
            "supervisor" => supervisor,
            _ => -run.pid(),
        };
        signal(pid, Signal::SIGKILL);
        run.wait().exits(if victim == "supervisor" { 125 } else { 137 });
        wait_until("all have ended", || !is_running(detached) && !is_running(supervisor));
        assert!(fixture.exists("~/other/a"), "{victim}");
    }
}

#[test]
fn killing_the_supervisor_after_the_front_has_gone_ends_the_tree() {
    let fixture = fixture!(no_git);
    fixture.guarded(DETACH).ok();
    let (supervisor, detached) = (pid_in(&fixture, "supervisor"), pid_in(&fixture, "detached"));
    let sentinel = parent(supervisor);
    signal(supervisor, Signal::SIGKILL);
    wait_until("all have ended", || !is_running(detached) && !is_running(sentinel));
}

#[test]
fn a_scripts_kill_0_spares_the_guard() {
    let fixture = fixture!(no_git);
    fixture.guarded("trap '' TERM; kill 0; rm -f ~/other/a || exit 6").exits(6);
}

#[test]
fn a_question_goes_with_its_caller() {
    let fixture = fixture!(no_git);
    let run = fixture.spawn_guarded(&["--on-ask", "wait"], "rm ~/other/a & echo $! > pid; exec sleep 600");
    let id = question_id(&fixture);
    signal(pid_in(&fixture, "pid"), Signal::SIGKILL);
    pending(&fixture, 0);
    fixture.agent_trace(&["approve", &id]).fails().says("is not waiting");
    fixture.agent_trace(&["stop"]).ok();
    run.wait().exits(143);
}

#[test]
fn a_stalled_watch_and_a_stalled_front_hold_nothing_up() {
    let fixture = fixture!(no_git);
    fixture.sh("mkfifo go").ok();
    // Far more lines, of changes and of refusals, than the sockets hold.
    let work = "read x < go; long=$(printf %0200d 0)
        for i in $(seq 1000); do true > $long$i; true > $long$i.no || :; done 2> /dev/null; touch finished";
    let run = fixture.spawn_guarded(&["--deny", "create:*.no"], work);
    let watch = fixture.spawn(&["agent-trace", "watch"]);
    wait_until("watch has attached", || watch.stdout().contains("read x"));
    [&watch, &run].iter().for_each(|process| process.signal(libc::SIGSTOP));
    fixture.sh("echo > go").ok();
    wait_until("the work is done", || fixture.exists("finished"));
    run.signal(libc::SIGCONT);
    assert!(run.wait().ok().stderr.lines().count() < 40, "live lines are limited");
    watch.signal(libc::SIGCONT);
    watch.wait().ok();
}

#[test]
fn the_working_directory_may_go_and_descriptors_may_be_few() {
    let fixture = fixture!(no_git);
    let script = "rmdir $PWD; for i in $(seq 40); do rm -f ~/other/a & done; wait; exit 3";
    fixture
        .sh(&format!("mkdir gone; cd gone; ulimit -n 256; agent-trace --project .. -- sh -c '{script}'"))
        .exits(3)
        .says("other/a");
    assert!(fixture.exists("~/other/a") && !fixture.exists("gone"));
}
