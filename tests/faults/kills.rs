//! `SIGKILL` to the front or the supervisor, at a random moment of a run that deletes, copies and asks.
//!
//! `AGENT_TRACE_KILLS` sets how many, and `AGENT_TRACE_SEED` the first seed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fixture::{Fixture, fixture, wait_for, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Never ends by itself, and keeps trying what is refused.
const WORK: &str = r#"
echo $PPID > $TMPDIR/starting; mv $TMPDIR/starting $TMPDIR/supervisor
rm ~/other/b &
setsid sh -c 'while :; do rm -f ~/other/a; sleep 0.01; done' &
setsid sleep 1000 &
for n in 0 1 2 3; do rm -r tree/$n; echo new > big$n; mv small$n moved$n; chmod 600 moved$n; echo new > made$n; done
sleep 1000"#;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

fn processes_of(fixture: &Fixture) -> usize {
    let mark = format!("FIXTURE_ROOT={}\0", fixture.root().display());
    let environments = std::fs::read_dir("/proc").expect("/proc").flatten();
    let environments = environments.filter_map(|process| std::fs::read(process.path().join("environ")).ok());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(&mark)).count()
}

fn kill_once(seed: u64) {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let delay = Duration::from_micros(hasher.finish() % setting("AGENT_TRACE_KILL_WITHIN_MS", 80).saturating_mul(1000));
    let fixture = fixture!(no_git);
    for number in 0..4 {
        (0..20).for_each(|file| drop(fixture.write(format!("tree/{number}/{file}"), "in the tree")));
        fixture.write(format!("big{number}"), vec![number; 2 << 20]);
        fixture.write(format!("small{number}"), "small");
    }
    let before = fixture.snapshot("~").without_folder_times();
    let run = fixture.spawn_guarded(&["--on-ask", "wait", "--deny", "delete:~/other/a"], WORK);
    let supervisor = wait_for("the command has started", || {
        std::fs::read_to_string(fixture.tmp().join("supervisor")).ok()?.trim().parse().ok()
    });
    std::thread::sleep(delay);
    let victim = if seed.is_multiple_of(2) { supervisor } else { run.pid() };
    kill(Pid::from_raw(victim), Signal::SIGKILL).expect("it is still running");
    run.wait().fails();
    wait_until(&format!("the whole tree has ended (seed {seed})"), || processes_of(&fixture) == 0);

    assert!(fixture.exists("~/other/a") && fixture.exists("~/other/b"), "seed {seed}: a call ran unguarded");
    assert!(!fixture.log().is_empty(), "seed {seed}");
    let undo = fixture.agent_trace(&["undo", "--apply"]).any_status();
    let differences = fixture.snapshot("~").without_folder_times().differences(&before);
    assert!(differences.is_empty(), "seed {seed}: {differences:#?}\n{}{}", undo.stdout, undo.stderr);
}

#[test]
fn a_kill_ends_the_tree_and_undo_restores_all() {
    let first = setting("AGENT_TRACE_SEED", 0);
    (first..first + setting("AGENT_TRACE_KILLS", 8)).for_each(kill_once);
}

/// Changes `node_modules`, runs `then`, and is killed. Gives what undo prints.
fn undo_after_kill(fixture: &Fixture, then: &str) -> fixture::Checked {
    fixture.sh("mkdir -p node_modules/old; for n in $(seq 50); do echo $n > node_modules/old/$n; done").ok();
    let script = format!("rm notes.md; rm -r node_modules/old; echo $PPID > $TMPDIR/pid; {then}");
    let run = fixture.spawn_guarded(&[], &script);
    wait_until("it is ready to be killed", || fixture.tmp().join("ready").exists());
    let supervisor = fixture.read(fixture.tmp().join("pid")).trim().parse().expect("a pid");
    kill(Pid::from_raw(supervisor), Signal::SIGKILL).expect("it is still running");
    run.wait().fails();
    wait_until("the whole tree has ended", || processes_of(fixture) == 0);
    let undo = fixture.agent_trace(&["undo", "--apply"]).ok();
    assert!(fixture.exists("notes.md"));
    undo
}

#[test]
fn a_regenerable_folder_that_was_changing_at_the_kill_is_left_as_it_is() {
    let fixture = fixture!();
    let busy = ": > node_modules/new; : > $TMPDIR/ready; while :; do : > node_modules/new; done";
    undo_after_kill(&fixture, busy).prints("node_modules: left as it is");
    assert!(fixture.exists("node_modules/new") && !fixture.exists("node_modules/old"));
}

#[test]
fn one_that_had_come_to_rest_is_restored() {
    let fixture = fixture!();
    let resting = r#"until grep '^{"buffered' ~/.local/state/agent-trace/runs/*/journal.jsonl | tail -n 1 | grep -qF '[]'
        do sleep 0.05; done; : > $TMPDIR/ready; sleep 1000"#;
    undo_after_kill(&fixture, resting);
    assert_eq!(fixture.read("node_modules/old/50"), "50\n");
}
