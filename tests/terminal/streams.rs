//! Without a terminal, the command's streams, signals and status are its own.

use fixture::{fixture, wait_until};
use nix::sys::signal::Signal;

use crate::{is_running, pid_in, signal};

/// Prints a line for each `SIGTERM`, and exits on `SIGUSR1`.
const COUNTER: &str = r#"#include <signal.h>
#include <unistd.h>
static void on(int signal) { if (signal == SIGUSR1) _exit(0); write(1, "term\n", 5); }
int main(void) { signal(SIGTERM, on); signal(SIGUSR1, on); write(1, "ready\n", 6); for (;;) pause(); }"#;

#[test]
fn the_status_is_the_commands() {
    let fixture = fixture!(no_git);
    fixture.guarded("exit 7").exits(7);
    fixture.guarded("kill -KILL $$").exits(137);
    fixture.agent_trace(&["--", "./notes.md"]).exits(126);
    fixture.agent_trace(&["--", "no-such-program"]).exits(127).says("no-such-program");
}

#[test]
fn the_command_starts_as_it_would_without_us() {
    let fixture = fixture!();
    fixture.write("state", "grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status; ls /proc/self/fd; ulimit -n; cut -d' ' -f5,6 /proc/self/stat");
    fixture
        .sh("exec 7< notes.md; trap '' HUP; ulimit -Sn 256; sh state > bare; agent-trace -- sh state > guarded")
        .ok();
    assert_eq!(fixture.read("guarded"), fixture.read("bare"));
}

#[test]
fn a_signal_reaches_the_command_once_by_either_route() {
    let fixture = fixture!(no_git);
    fixture.compile("counter", COUNTER);
    for to_group in [false, true] {
        let run = fixture.spawn(&["agent-trace", "--", "counter"]);
        wait_until("it is ready", || run.stdout() == "ready\n");
        signal(if to_group { -run.pid() } else { run.pid() }, Signal::SIGTERM);
        wait_until("the signal has arrived", || run.stdout().contains("term"));
        run.signal(libc::SIGUSR1);
        assert_eq!(run.wait().ok().stdout, "ready\nterm\n");
    }
}

#[test]
fn a_pipe_ends_with_the_command_though_the_supervisor_stays() {
    let fixture = fixture!(no_git);
    let daemon = "sleep 600 > /dev/null 2>&1 3>&- & echo $! > pid";
    fixture.sh(&format!("agent-trace -- sh -c '{daemon}' 2>&1 3>&1 | cat")).ok().prints("sleep 600");
    assert!(is_running(pid_in(&fixture, "pid")));
    fixture.agent_trace(&["stop"]).ok();
    assert!(!is_running(pid_in(&fixture, "pid")));
}

#[test]
fn a_closed_pipe_ends_the_writer_and_not_the_guard() {
    let fixture = fixture!(no_git);
    let script = "yes; echo $? > writer; rm -f ~/other/a 2> /dev/null; exit 4";
    fixture.sh(&format!("{{ agent-trace -- sh -c '{script}' 2>&1 || echo $? > front; }} | head -n1")).ok();
    assert_eq!([fixture.read("writer"), fixture.read("front")], ["141\n", "4\n"]);
    assert_eq!(fixture.refusals().len(), 1);
}
