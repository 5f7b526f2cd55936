//! Random sequences of real file operations: undo gives the first tree, redo the last, and `--to` each one between.
//! One operation is also a turn, and those after it another. Taking it back alone and redoing that loses nothing.
//!
//! The trees have hard links across folders. The operations include descriptors that outlive their names, and processes
//! that race on a few names. The store is beside the tree, or on another file system.
//!
//! `AGENT_TRACE_SEQUENCES` sets how many each test tries, `AGENT_TRACE_SEED` which, and `AGENT_TRACE_SHRINKS` how many
//! simpler ones after a failure.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use fixture::{Fixture, NodeKind, Snapshot, fixture};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const TREE: &str = "tree";
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// What an operand is chosen from.
#[derive(Clone, Copy, Debug)]
enum Aim {
    File,
    Folder,
    Anything,
    /// A name in some folder, free or not.
    Name,
}

use Aim::*;

const VERBS: &[(&str, Aim, Aim)] = &[
    ("create", Name, Name),
    ("create", Name, Name),
    ("overwrite", Name, Name),
    ("overwrite", File, Name),
    ("write", File, Name),
    ("append", File, Name),
    ("open", File, Name),
    ("truncate", File, Name),
    ("mmap", File, Name),
    ("unlink", File, Name),
    ("unlink", File, Name),
    ("unlink", Anything, Name),
    ("rename", Anything, Name),
    ("rename", File, File),
    ("rename", Folder, Name),
    ("noreplace", Anything, Name),
    ("exchange", Anything, Anything),
    ("link", File, Name),
    ("link", Anything, Name),
    ("symlink", Anything, Name),
    ("mkdir", Name, Name),
    ("mkdir", Name, Name),
    ("mkfifo", Name, Name),
    ("rmdir", Folder, Name),
    ("rmdir", Folder, Name),
    ("chmod", Anything, Name),
    ("setxattr", Anything, Name),
    ("removexattr", Anything, Name),
    ("times", Anything, Name),
    ("race", Name, Name),
    ("race", File, Anything),
    ("hold", File, Name),
    ("hold-unlink", File, Name),
    ("hold-unlink", File, Name),
    ("held-write", File, Name),
    ("held-write", File, Name),
    ("held-write", File, Name),
    ("held-truncate", File, Name),
    ("held-chmod", File, Name),
    ("held-reopen", File, Name),
];

#[derive(Clone, Debug)]
struct Operation {
    verb: (&'static str, Aim, Aim),
    picks: [Index; 2],
    number: u16,
}

impl Operation {
    fn line(&self, tree: &Snapshot) -> String {
        let (verb, first, second) = self.verb;
        let [path, other] = [(first, self.picks[0]), (second, self.picks[1])].map(|(aim, pick)| {
            let mut paths = candidates(tree, aim);
            paths.retain(|path| path != Path::new(""));
            Path::new(TREE).join(paths.get(pick.index(paths.len().max(1))).map_or(Path::new("missing/a"), |path| path))
        });
        format!("{verb} {} {} {}", path.display(), other.display(), self.number)
    }
}

fn candidates(tree: &Snapshot, aim: Aim) -> Vec<PathBuf> {
    let of_kind = |kind| tree.0.iter().filter(move |(_, node)| node.kind == kind).map(|(path, _)| path.clone());
    match aim {
        File => of_kind(NodeKind::File).collect(),
        Folder => of_kind(NodeKind::Folder).collect(),
        Anything => tree.0.keys().cloned().collect(),
        Name => of_kind(NodeKind::Folder).flat_map(|folder| NAMES.map(|name| folder.join(name))).collect(),
    }
}

fn operations(most: usize) -> impl Strategy<Value = Vec<Operation>> {
    let operation = (select(VERBS), any::<[Index; 2]>(), any::<u16>());
    prop::collection::vec(operation.prop_map(|(verb, picks, number)| Operation { verb, picks, number }), 1..=most)
}

/// The program in `operations.c`, which waits between operations while the test looks at the tree.
struct Driver {
    child: Child,
    answers: BufReader<ChildStdout>,
    story: String,
}

impl Driver {
    fn start(fixture: &Fixture, argv: &[&str]) -> Self {
        let mut command = fixture.command(argv[0]);
        let mut child = command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child, story: String::new() }
    }

    fn operate(&mut self, line: &str) -> bool {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut errno = String::new();
        assert!(self.answers.read_line(&mut errno).unwrap() > 0, "no answer to {line}");
        self.story += &format!("  {line}: errno {errno}");
        errno == "0\n"
    }

    fn finish(mut self) -> String {
        assert!(self.child.wait().unwrap().success());
        self.story
    }
}

/// A run of random operations in a random tree.
struct Sequence {
    /// The tree before each operation, and after the last.
    trees: Vec<Snapshot>,
    /// How many of the trees come before a descriptor is held. `--to` cannot tell later writes through it apart.
    exact: usize,
    story: String,
}

impl Sequence {
    /// The operation at the index `turn` is the first turn.
    fn play(fixture: &Fixture, setup: &[Operation], run: &[Operation], turn: usize) -> Self {
        let script = "chmod -R u+rwx tree 2>/dev/null || :; rm -rf tree $XDG_STATE_HOME/agent-trace $TMPDIR/*
            mkdir -p tree/c/c tree/d; for name in a b c/a c/c/b; do echo $name > tree/$name; done
            ln tree/a tree/d/a; ln tree/a tree/c/c/a; ln tree/c/a tree/d/b; exec operations";
        let mut driver = Driver::start(fixture, &["sh", "-ec", script]);
        driver.operate("open tree/a - 0");
        for operation in setup {
            driver.operate(&operation.line(&fixture.snapshot(TREE)));
        }
        let before = driver.finish();
        let mut driver = Driver::start(fixture, &["agent-trace", "--quiet", "--on-ask", "allow", "--", "operations"]);
        let mut trees = vec![fixture.snapshot(TREE)];
        let mut during = String::new();
        for (index, operation) in run.iter().enumerate() {
            // A record by which `--to` can name this moment.
            assert!(driver.operate(&format!("mkdir {}/{index} - 0", fixture.tmp().display())));
            if index == turn || index == turn + 1 {
                assert!(driver.operate("turn - - 0"));
            }
            driver.story.clear();
            driver.operate(&operation.line(&trees[index]));
            during += &driver.story;
            trees.push(fixture.snapshot(TREE));
        }
        driver.finish();
        let exact = run.iter().position(|it| it.verb.0.starts_with("hold")).map_or(run.len(), |index| index + 1);
        Self { trees, exact, story: format!("before the run:\n{before}in the run:\n{during}") }
    }

    fn expect(&self, fixture: &Fixture, command: &[&str], tree: usize) -> Result<serde_json::Value, TestCaseError> {
        let output = fixture.agent_trace(&[command, &["--apply", "--json"]].concat()).any_status();
        let (mut found, mut expected) = (fixture.snapshot(TREE), self.trees[tree].clone());
        // A journal holds only the first time of each folder.
        if command.contains(&"--to") || command.contains(&"--turn") {
            (found, expected) = (found.without_folder_times(), expected.without_folder_times());
        }
        let differences = found.differences(&expected).join("\n");
        prop_assert!(
            output.status == 0 && differences.is_empty(),
            "{}for tree {tree}: {output}{differences}",
            self.story
        );
        Ok(output.json())
    }
}

/// One turn alone may meet conflicts, but its redo gives the last tree. With all after it, it gives the tree before it.
fn check_turn(fixture: &Fixture, sequence: &Sequence, tree: usize) -> Result<(), TestCaseError> {
    let last = sequence.trees.len() - 1;
    let is_exact = sequence.exact == last;
    for turns in ["1..", "1"].into_iter().skip(usize::from(!is_exact)) {
        let result = match turns.ends_with('.') {
            true => sequence.expect(fixture, &["undo", "--turn", turns], tree)?,
            false => fixture.agent_trace(&["undo", "--turn", turns, "--apply", "--json"]).any_status().json(),
        };
        if let Some(undo) = result["recorded_as"].as_str() {
            sequence.expect(fixture, &["redo", undo], last)?;
        }
        let found = fixture.snapshot(TREE).differences(&sequence.trees[last]).join("\n");
        prop_assert!(found.is_empty(), "{}after turn {turns}, from tree {tree}: {result}\n{found}", sequence.story);
    }
    Ok(())
}

fn check(fixture: &Fixture, sequence: &Sequence, order: Index) -> Result<(), TestCaseError> {
    let last = sequence.trees.len() - 1;
    let log = fixture.log();
    check_turn(fixture, sequence, order.index(last))?;
    sequence.expect(fixture, &["undo"], 0)?;
    let repeated = sequence.expect(fixture, &["undo"], 0)?;
    prop_assert!(repeated["actions"] == serde_json::json!([]), "{}a repeated undo: {repeated}", sequence.story);
    sequence.expect(fixture, &["redo"], last)?;
    sequence.expect(fixture, &["undo"], 0)?;
    // 13 is prime to the number of trees, so this visits each once, jumping both ways.
    for tree in (0..last).map(|step| (order.index(last) + step * 13) % last).filter(|&tree| tree < sequence.exact) {
        let mark = fixture.tmp().join(tree.to_string());
        let seq = &log.iter().find(|call| call["path"] == mark.to_str().unwrap()).unwrap()["seq"];
        sequence.expect(fixture, &["undo", "--to", &seq.to_string()], tree)?;
    }
    sequence.expect(fixture, &["undo"], 0).map(drop)
}

pub fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn undo_redo_and_to_give_back_every_tree() {
    let fixture = fixture!(no_git);
    let state = fixture.mkdir("~/.local/state");
    try_sequences(fixture, &state);
}

#[test]
fn so_they_do_with_the_store_on_another_file_system() {
    let (fixture, state) = (fixture!(no_git), tempfile::tempdir_in("/dev/shm").unwrap());
    assert_ne!(state.path().metadata().unwrap().dev(), fixture.root().metadata().unwrap().dev());
    fixture.give(state.path());
    try_sequences(fixture, state.path());
}

fn try_sequences(mut fixture: Fixture, state: &Path) {
    fixture.set_env("XDG_STATE_HOME", state);
    fixture.compile("operations", include_str!("operations.c"));
    let mut runner = TestRunner::new(Config {
        cases: setting("AGENT_TRACE_SEQUENCES", 12),
        rng_seed: RngSeed::Fixed(setting("AGENT_TRACE_SEED", 1).into()),
        max_shrink_iters: setting("AGENT_TRACE_SHRINKS", 80),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&(operations(12), operations(12), any::<Index>()), |(setup, run, order)| {
        check(&fixture, &Sequence::play(&fixture, &setup, &run, order.index(run.len())), order)
    });
    if let Err(proptest::test_runner::TestError::Fail(why, _) | proptest::test_runner::TestError::Abort(why)) = outcome
    {
        panic!("{why}");
    }
}
