//! Starting the command, and what is reported about it.

use std::sync::mpsc::channel;

use agent_trace_tracer::{Backend, CommandEvent, HeldCall, Launch, LaunchError, Request, launch, probe};
use nix::sys::signal::{SigSet, Signal};

use crate::scene::{names, python, scenes, sh};

fn plain(argv: &[&str]) -> Launch {
    Launch { argv: argv.iter().map(Into::into).collect(), trap_reads: true, ..Launch::default() }
}

#[test]
fn the_first_held_call_is_the_commands_exec() {
    for scene in scenes() {
        let (sender, seen) = channel();
        let outcome = scene.launch(plain(&["/bin/true", "word"]), move |call| {
            sender.send(call.request().clone()).unwrap();
            call.allow();
        });
        outcome.ok();
        assert!(matches!(seen.recv().unwrap(), Request::Exec { argv, .. } if argv == ["/bin/true", "word"]));
    }
}

#[test]
fn a_failed_exec_says_why_and_exits_as_env_does() {
    for scene in scenes() {
        let missing = scene.launch(plain(&["no-such\x1b-program"]), HeldCall::allow);
        assert_eq!(missing.events, [CommandEvent::Exited(127)]);
        assert_eq!(missing.output, "agent-trace: cannot run \"no-such\\u{1b}-program\": No such file or directory\n");
        assert_eq!(scene.launch(plain(&["/bin/true"]), drop).events, [CommandEvent::Exited(126)]);
    }
}

#[test]
fn an_unusable_command_line_is_an_error() {
    assert!(matches!(launch(plain(&[])), Err(LaunchError::NoCommand)));
    assert!(matches!(launch(plain(&["a\0b"])), Err(LaunchError::NulByte)));
}

#[test]
fn death_by_a_real_time_signal_is_reported() {
    for scene in scenes() {
        assert_eq!(scene.trace(sh("kill -40 $$"), HeldCall::allow).events, [CommandEvent::Killed(40)]);
    }
}

#[test]
fn a_stop_and_its_end_are_reported() {
    for scene in scenes() {
        let outcome = scene.trace(sh("kill -STOP $$; sleep 0.2; exit 3"), HeldCall::allow);
        // The kernel drops the report of a continue if the exit comes before anyone has asked.
        let events: Vec<_> = outcome.events.into_iter().filter(|event| *event != CommandEvent::Continued).collect();
        assert_eq!(events, [CommandEvent::Stopped(libc::SIGSTOP), CommandEvent::Exited(3)]);
    }
}

#[test]
fn job_control_works_inside_the_tree() {
    let script = "
import signal
reader, writer = os.pipe()
child = os.fork()
if child == 0:
    os.kill(os.getpid(), signal.SIGSTOP)
    os.mkdir('resumed')
    os.read(reader, 1)
    os._exit(5)
print(os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]), os.path.exists('resumed'))
os.kill(child, signal.SIGCONT)
print(os.WIFCONTINUED(os.waitpid(child, os.WCONTINUED)[1]))
os.write(writer, b'x')
print(os.WEXITSTATUS(os.waitpid(child, 0)[1]))";
    for scene in scenes() {
        assert_eq!(scene.trace(python(script), HeldCall::allow).ok(), "19 False\nTrue\n5\n");
    }
}

#[test]
fn the_command_gets_the_launchers_mask_and_not_rusts_sigpipe() {
    SigSet::from(Signal::SIGUSR1).thread_set_mask().unwrap();
    for scene in scenes() {
        let output = scene.launch(plain(&["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]), HeldCall::allow).ok();
        let sets: Vec<_> = output.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap()).collect();
        assert_eq!((sets[0], sets[1] & 1 << (libc::SIGPIPE - 1)), (1 << (libc::SIGUSR1 - 1), 0));
    }
}

#[test]
fn the_handler_may_run_programs_of_its_own() {
    for scene in scenes() {
        let outcome = scene.trace(sh("mkdir a"), |call| {
            if !names(&call, "a") {
                return call.allow();
            }
            std::thread::spawn(move || {
                let status = std::process::Command::new("sh").args(["-c", "exit 9"]).status().unwrap();
                if status.code() == Some(9) {
                    call.allow()
                }
            });
        });
        outcome.ok();
    }
}

#[test]
fn a_dropped_tracee_runs_nothing() {
    for scene in scenes() {
        let mark = scene.path("ran");
        let tracee =
            launch(Launch { backend: Some(scene.backend), ..plain(&["mkdir", mark.to_str().unwrap()]) }).unwrap();
        let pid = tracee.pid();
        drop(tracee);
        assert!(!mark.exists() && !std::fs::exists(format!("/proc/{pid}")).unwrap());
    }
}

#[test]
fn both_back_ends_can_be_probed() {
    assert!(probe(Backend::Notify).unwrap().method.contains("seccomp"));
    assert!(probe(Backend::Ptrace).unwrap().method.contains("only at the calls that matter"));
}
