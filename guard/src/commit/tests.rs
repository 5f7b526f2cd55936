use jiff::Timestamp;
use record::Limits;

use super::*;
use crate::operation::OperationKind::Delete;
use crate::testing::{TestCall, World};

fn setup() -> (World, Committer) {
    let world = World::new();
    ["a", "b", "../.cache/c"].iter().for_each(|path| drop(world.write(path, "x")));
    let (journal, host) = (world.begin_run(Limits::default()).0, Arc::clone(&world.host));
    let committer = Committer::new(journal, Arc::clone(&world.context), host.clone(), host);
    (world, committer)
}

fn refuse(world: &World, committer: &Committer, call: &TestCall, path: &str) {
    committer.refuse(*world.judge(call, Delete, path).into_line());
}

fn tool_call(committer: &Committer, id: &str, input: &str, ended: bool) -> Vec<String> {
    let (id, input) = (Some(id.into()), Some(input.into()));
    committer.tool_call(ToolCall { time: Timestamp::now(), ended, id, tool: "Edit".into(), input })
}

#[test]
fn a_call_is_on_record_after_its_process_and_a_folders_time_only_once() {
    let (world, committer) = setup();
    let rm = world.command("rm");
    for path in ["a", "b", "../.cache/c"] {
        assert!(committer.commit(BackedUp(world.approved(&rm, Delete, path))).is_ok());
    }
    let describe = |entry: &Entry| match entry {
        Entry::Call(call) => format!("call {} with {} times", call.seq, call.folder_times.len()),
        Entry::Process(process) => process.argv[0].to_string(),
        Entry::Buffered(buffered) => format!("buffering {}", buffered.folders.len()),
        other => format!("{other:?}"),
    };
    let lines: Vec<_> = world.entries().iter().map(describe).collect();
    assert_eq!(lines, ["rm", "call 1 with 1 times", "call 2 with 0 times", "buffering 1", "call 3 with 0 times"]);
    assert_eq!(*world.host.events.lock().unwrap(), ["changed a", "changed b"]);
}

#[test]
fn only_the_first_call_in_a_cache_waits_for_its_line() {
    let (world, committer) = setup();
    world.write("../.cache/deep/d", "x");
    let rm = world.command("rm");
    for path in ["../.cache/c", "../.cache/deep/d"] {
        assert!(committer.commit(BackedUp(world.approved(&rm, Delete, path))).is_ok());
    }
    let buffered = |folders| Entry::Buffered(record::Buffered { folders });
    let entries = world.entries();
    assert_eq!((entries.len(), &entries[1]), (3, &buffered(vec![world.path("../.cache").into()])));
    committer.settle(true);
    let entries = world.entries();
    assert_eq!((entries.len(), &entries[4]), (5, &buffered(Vec::new())));
}

#[test]
fn every_refusal_is_recorded_but_each_step_is_told_once() {
    let (world, committer) = setup();
    let rm = world.command("rm");
    ["a", "a", "b"].iter().for_each(|path| refuse(&world, &committer, &rm, path));
    let is_refusal = |entry: &&Entry| matches!(entry, Entry::Call(call) if call.verdict == Verdict::Deny);
    assert_eq!(world.entries().iter().filter(is_refusal).count(), 3);
    assert_eq!(*world.host.events.lock().unwrap(), ["refused a", "refused b"]);
}

#[test]
fn the_model_hears_of_a_refusal_with_the_tool_call_that_names_its_path() {
    let (world, committer) = setup();
    tool_call(&committer, "1", "proj/a", false);
    tool_call(&committer, "2", "proj/b", false);
    refuse(&world, &committer, &world.command("agent"), "b");
    assert!(tool_call(&committer, "1", "proj/a", true).is_empty());
    let expected = format!("to delete {} (rule project)", world.path("b").display());
    assert_eq!(tool_call(&committer, "2", "proj/b", true), [expected]);
}

#[test]
fn the_model_does_not_hear_of_what_the_agent_tried_between_tool_calls() {
    let (world, committer) = setup();
    refuse(&world, &committer, &world.command("agent"), "a");
    tool_call(&committer, "1", "ls", false);
    assert!(tool_call(&committer, "1", "ls", true).is_empty());
}
