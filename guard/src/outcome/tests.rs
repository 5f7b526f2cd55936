use std::cell::RefCell;
use std::sync::atomic::Ordering;

use record::{Kept, KeptHow};

use super::*;
use crate::operation::OperationKind::{Create, Delete, Rename};
use crate::testing::{OVERWRITE, World};

/// Each thing that the stage asked for, in a word or two.
impl Records for RefCell<Vec<String>> {
    fn links_held(&self, _: &Stat) -> u32 {
        0
    }

    fn discard(&self, kept: &Kept, _: &State) {
        self.borrow_mut().push(format!("discard {}", kept.file));
    }

    fn write(&self, entry: Entry) {
        self.borrow_mut().push(match entry {
            Entry::Outcome(outcome) => if outcome.done { "done" } else { "failed" }.into(),
            Entry::Closed(closed) => format!("closed with {} bytes", closed.after.size),
            other => format!("{other:?}"),
        });
    }
}

fn setup() -> (World, Outcomes, RefCell<Vec<String>>) {
    let world = World::new();
    world.write("a", "old");
    let outcomes = Outcomes::new(Arc::clone(&world.context));
    (world, outcomes, RefCell::default())
}

fn claim<'a>(outcomes: &'a Outcomes, operation: &Operation, records: &dyn Records) -> Result<Claim<'a>, NotYet> {
    outcomes.claim(&outcomes.begin_resolving(), operation, records).map(Option::unwrap)
}

fn release(outcomes: &Outcomes, judged: Box<Judged<'_>>) {
    outcomes.expect(claim(outcomes, &judged.operation, &RefCell::default()).unwrap(), judged);
}

#[test]
fn a_call_on_the_same_path_waits_until_the_earlier_one_shows() {
    let (world, outcomes, records) = setup();
    release(&outcomes, world.judge(&world.command("rm"), Delete, "a"));
    let (same, other) = (world.operation(OVERWRITE, "a"), world.operation(OVERWRITE, "b"));
    assert_eq!(claim(&outcomes, &other, &records).err(), None);
    assert_eq!(claim(&outcomes, &same, &records).err(), Some(NotYet::Wait(Key::Turn(1))));
    assert!(!outcomes.is_over(1, Some(&records)));
    std::fs::remove_file(world.path("a")).unwrap();
    assert_eq!(claim(&outcomes, &same, &records).err(), Some(NotYet::Stale));
    assert!(outcomes.is_idle() && records.take() == ["done"]);
}

#[test]
fn a_call_that_is_being_judged_holds_back_those_on_its_path_alone() {
    let (world, outcomes, records) = setup();
    world.write("folder/x", "x");
    let first = claim(&outcomes, &world.operation(Delete, "folder/x"), &records).unwrap();
    let above = world.operation(Rename { exchange: false }, "folder moved");
    assert_eq!(claim(&outcomes, &above, &records).err(), Some(NotYet::Wait(Key::Turn(1))));
    assert_eq!(claim(&outcomes, &world.operation(Delete, "a"), &records).err(), None);
    assert!(!outcomes.is_over(1, Some(&records)));
    drop(first);
    assert!(outcomes.is_over(1, None) && claim(&outcomes, &above, &records).is_ok());
}

#[test]
fn a_call_is_resolved_again_if_a_whole_other_call_on_its_path_went_by_meanwhile() {
    let (world, outcomes, records) = setup();
    let (resolving, rm) = (outcomes.begin_resolving(), world.command("rm"));
    let (same, other) = (world.operation(OVERWRITE, "a"), world.operation(OVERWRITE, "b"));
    release(&outcomes, world.judge(&rm, Delete, "a"));
    std::fs::remove_file(world.path("a")).unwrap();
    outcomes.confirm_thread(rm.thread(), &records);
    assert_eq!(outcomes.claim(&resolving, &same, &records).err(), Some(NotYet::Stale));
    assert!(outcomes.claim(&resolving, &other, &records).is_ok());
}

#[test]
fn a_call_that_returned_without_effect_failed_and_loses_its_link() {
    let (world, outcomes, records) = setup();
    let rm = world.command("rm");
    let mut judged = world.judge(&rm, Delete, "a");
    judged.line.before.as_mut().unwrap().kept =
        Some(Kept { file: "link".into(), how: KeptHow::Link, crc32: None, anchor: None });
    release(&outcomes, judged);
    rm.returned.store(true, Ordering::Relaxed);
    assert!(outcomes.is_over(1, Some(&records)));
    assert_eq!(records.take(), ["discard link", "failed"]);
}

#[test]
fn a_new_file_is_the_runs_own_until_it_replaces_an_old_one() {
    let (world, outcomes, records) = setup();
    let editor = world.command("editor");
    release(&outcomes, world.judge(&editor, Create(Kind::File), "draft"));
    world.write("draft", "new");
    outcomes.confirm_thread(editor.thread(), &records);
    assert!(world.context.origins().is_own(&world.stat("draft")));
    release(&outcomes, world.judge(&editor, Rename { exchange: false }, "draft a"));
    std::fs::rename(world.path("draft"), world.path("a")).unwrap();
    outcomes.confirm_thread(editor.thread(), &records);
    assert!(!world.context.origins().is_own(&world.stat("a")));
}

#[test]
fn a_written_file_is_recorded_once_it_is_closed() {
    let (world, outcomes, records) = setup();
    let sh = world.command("sh");
    release(&outcomes, world.judge(&sh, OVERWRITE, "a"));
    let file = std::fs::File::create(world.path("a")).unwrap();
    file.set_len(5).unwrap();
    outcomes.confirm_thread(sh.thread(), &records);
    let tick = |records: &dyn Records| {
        outcomes.confirm_all(Moment::Tick, records);
        outcomes.is_idle()
    };
    assert!(!tick(&records) && records.take() == ["done"]);
    drop(file);
    assert!((0..5000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        tick(&records)
    }));
    assert_eq!(records.take(), ["closed with 5 bytes"]);
}

#[test]
fn a_call_is_resolved_again_if_its_file_was_recorded_as_closed_meanwhile() {
    let (world, outcomes, records) = setup();
    let sh = world.command("sh");
    release(&outcomes, world.judge(&sh, OVERWRITE, "a"));
    world.write("a", "begun");
    outcomes.confirm_thread(sh.thread(), &records);
    let (resolving, early) = (outcomes.begin_resolving(), world.operation(OVERWRITE, "a"));
    world.write("a", "finished");
    outcomes.confirm_all(Moment::Checkpoint, &records);
    assert_eq!(records.take(), ["done", "closed with 8 bytes"]);
    assert_eq!(outcomes.claim(&resolving, &early, &records).err(), Some(NotYet::Stale));
}

#[test]
fn calls_in_a_folder_queue_behind_one_that_waits_for_the_folder() {
    let (world, outcomes, records) = setup();
    world.write("folder/x", "x");
    world.write("folder/y", "y");
    let (whole, later) =
        (world.operation(Rename { exchange: false }, "folder moved"), world.operation(Delete, "folder/y"));
    // A reservation is short, and a loaded machine can outlast it.
    assert!((0..100).any(|_| {
        let first = claim(&outcomes, &world.operation(Delete, "folder/x"), &records).unwrap();
        assert!(claim(&outcomes, &whole, &records).is_err());
        let is_held_back = claim(&outcomes, &later, &records).is_err();
        drop(first);
        assert!(claim(&outcomes, &whole, &records).is_ok());
        is_held_back
    }));
    assert!(claim(&outcomes, &later, &records).is_ok());
}
