//! Who a call is put down to.

use std::ffi::OsString;
use std::sync::Arc;

use agent_trace_tracer::{HeldCall, Process, Request, descendants, descends_from, kill_descendants};

use crate::scene::{Scene, names, python, scenes, sh};

/// The process behind each mkdir.
fn makers(scene: &Scene, argv: Vec<OsString>) -> Vec<Arc<Process>> {
    scene.observe(argv, |call| matches!(call.request(), Request::Mkdir { .. }).then(|| call.process().unwrap())).0
}

fn lineage(process: &Process) -> Vec<&str> {
    process.lineage().map(|process| process.argv[0].to_str().unwrap()).collect()
}

#[test]
fn lineage_runs_through_forks_and_execs() {
    for scene in scenes() {
        let makers = makers(&scene, sh("(mkdir a; true); exec nice mkdir b"));
        assert_eq!(lineage(&makers[0]), ["mkdir", "sh", "env"]);
        assert_eq!(lineage(&makers[1]), ["mkdir", "nice", "sh", "env"]);
        assert_eq!(makers[1].exe, std::fs::canonicalize("/bin/mkdir").unwrap());
        assert_eq!((&makers[1].argv[1], &makers[1].script), (&"b".into(), &None));
    }
}

#[test]
fn a_script_reads_as_it_was_typed() {
    for scene in scenes() {
        scene.write("direct.txt", "#!/bin/sh\nmkdir \"$1\"; true");
        scene.write("relayed.txt", "#!/usr/bin/env sh\nmkdir \"$1\"; true");
        let script = "for name in direct relayed; do install $name.txt $name; PATH=.:$PATH $name $name.d; done";
        let makers = makers(&scene, sh(script));
        assert_eq!(makers.len(), 2);
        for (maker, name) in makers.iter().zip(["direct", "relayed"]) {
            assert_eq!(lineage(maker), ["mkdir", name, "sh", "env"]);
            let script = maker.parent.as_ref().unwrap();
            assert_eq!(script.argv, [name, &format!("{name}.d")]);
            assert_eq!(
                (&script.exe, &script.script),
                (&std::fs::canonicalize("/bin/sh").unwrap(), &Some(scene.path(name)))
            );
        }
    }
}

#[test]
fn neither_a_new_title_nor_a_failed_exec_changes_a_process() {
    let script = "
os.mkdir('a')
start = int(open('/proc/self/stat').read().split()[47])
ctypes.memmove(start, b'title\\0', 6)
open('garbage', 'w').close(); os.chmod('garbage', 0o700)
libc.execv(b'./garbage', (ctypes.c_char_p * 2)(b'garbage', None))
os.mkdir('b')
if os.fork() == 0:
    os.mkdir('c')
else:
    os.wait()";
    for scene in scenes() {
        let [first, later, fork] = &makers(&scene, python(script))[..] else { panic!("expected three calls") };
        assert!(Arc::ptr_eq(first, later));
        assert!(fork.is_fork() && fork.pid != first.pid && fork.id != first.id);
        assert_eq!((&fork.exe, &fork.argv), (&first.exe, &python(script)));
        assert!(Arc::ptr_eq(fork.parent.as_ref().unwrap(), first));
    }
}

#[test]
fn an_exec_of_the_same_program_is_noticed_without_address_randomisation() {
    for scene in scenes() {
        scene.write("again", ": > $1; [ $1 = b ] || exec sh again b");
        let look =
            |call: &HeldCall| (names(call, "a") || names(call, "b")).then(|| call.process().unwrap().argv[2].clone());
        assert_eq!(scene.observe(sh("setarch -R sh -c 'sh again a'"), look).0, ["a", "b"]);
    }
}

#[test]
fn a_fork_keeps_its_program_after_its_parent_has_moved_on() {
    let script = "
reader, writer = os.pipe()
if os.fork() == 0:
    os.close(writer)
    os.read(reader, 1)
    os.mkdir('late')
else:
    os.set_inheritable(writer, True)
    os.execv('/bin/true', ['true'])";
    for scene in scenes() {
        // `cat` ends when the orphan does.
        let makers = makers(&scene, [sh("\"$@\" | cat"), vec!["sh".into()], python(script)].concat());
        assert_eq!(lineage(&makers[0]), ["python3", "python3", "sh", "env"]);
    }
}

#[test]
fn an_exec_by_a_second_thread_replaces_the_process() {
    let script =
        "import _thread, time\n_thread.start_new_thread(os.execv, ('/bin/mkdir', ['mkdir', 'a']))\ntime.sleep(60)";
    for scene in scenes() {
        assert_eq!(lineage(&makers(&scene, python(script))[0]), ["mkdir", "python3", "env"]);
    }
}

#[test]
fn a_pid_used_again_is_a_new_process() {
    // Only in a pid namespace can the next pid be chosen, and the supervisor has to be inside it.
    if std::process::id() != 1 {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut inside = std::process::Command::new("unshare");
        inside.args(["-rpf", "--mount-proc"]).arg(std::env::current_exe().unwrap()).args(["--exact", &name]);
        let output = inside.output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    // Start times are in ticks of 10 ms.
    let script = "for name in a b; do echo 499 > /proc/sys/kernel/ns_last_pid; mkdir $name; sleep 0.02; done";
    for scene in scenes() {
        let makers = makers(&scene, sh(script));
        assert_eq!((makers[0].pid, makers[1].pid), (500, 500));
        assert_eq!((&makers[1].argv[1], lineage(&makers[1])), (&"b".into(), vec!["mkdir", "sh", "env"]));
    }
}

#[test]
fn dead_processes_are_let_go() {
    let script = "
for number in range(400):
    if os.fork() == 0:
        os.mkdir(str(number))
        os._exit(0)
    os.wait()";
    for scene in scenes() {
        let earlier = std::sync::Mutex::new(Vec::new());
        let count_alive = move |call: &HeldCall| {
            let mut earlier = earlier.lock().unwrap();
            earlier.extend(
                matches!(call.request(), Request::Mkdir { .. }).then(|| Arc::downgrade(&call.process().unwrap())),
            );
            Some(earlier.iter().filter(|process| process.strong_count() > 0).count())
        };
        let most = scene.observe(python(script), count_alive).0.into_iter().max().unwrap();
        assert!((1..200).contains(&most), "{most} processes were remembered");
    }
}

#[test]
fn a_variable_is_read_from_the_process() {
    for scene in scenes() {
        let look = |call: &HeldCall| {
            names(call, "a").then(|| ["MARK", "MAR"].map(|name| call.process().unwrap().env_var(name)))
        };
        assert_eq!(scene.observe(sh("MARK=x=1 mkdir a"), look).0, [[Some("x=1".into()), None]]);
    }
}

#[test]
fn a_tree_can_be_listed_and_killed() {
    for scene in scenes() {
        let look = |call: &HeldCall| {
            let caller = names(call, "never").then(|| call.process().unwrap())?;
            let shell = caller.parent.as_ref().unwrap().pid;
            let below = descendants(shell);
            let related = (descends_from(caller.pid, shell), descends_from(shell, caller.pid));
            kill_descendants(shell);
            Some((below.len(), below.contains(&caller.pid), related))
        };
        let (seen, _) = scene.observe(sh("sleep 600 & (mkdir never; true) || true; wait"), look);
        assert_eq!(seen, [(3, true, (true, false))]);
    }
}
