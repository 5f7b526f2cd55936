use std::fs;

use super::*;
use crate::inspect::Inspector;
use crate::recorder::Recorder;
use crate::testing::FakeRun;

fn contents<const N: usize>(run: &FakeRun, names: [&str; N]) -> [String; N] {
    names.map(|name| fs::read_to_string(run.path(name)).unwrap())
}

#[test]
fn a_cycle_of_renames_goes_back_and_is_redone() {
    let mut run = FakeRun::new(&["a", "b"]);
    for (from, to) in [("a", "aside"), ("b", "a"), ("aside", "b")] {
        run.rename(from, to);
    }
    let ended = run.end();
    let undo = run.take_back(&ended).recorded_as.unwrap();
    assert_eq!(contents(&run, ["a", "b"]), ["a", "b"]);
    assert_eq!(fs::read_dir(run.path("")).unwrap().count(), 2);
    run.take_back(&run.store.run(&undo).unwrap());
    assert_eq!(contents(&run, ["a", "b"]), ["b", "a"]);
}

#[test]
fn what_someone_writes_after_the_plan_was_made_is_not_destroyed() {
    let mut run = FakeRun::new(&["deleted", "edited", "other"]);
    run.delete("deleted");
    run.write("edited", "run");
    run.delete("other");
    run.write("new", "run");
    let replayed = run.replay();
    let selection = crate::select::select(&replayed, &run.scope);
    let recorder = Recorder::new(run.store.clone(), replayed.runs[0].start().clone(), Vec::new());
    let mut disk = Disk::new(&replayed, Some(recorder));
    let mut inspector = Inspector::new(&selection, &mut disk, None);
    let (draft, placement) = crate::plan::draft(&selection, &mut inspector, &|_, _, _| {});
    let mut plan = crate::conflicts::resolve(&selection, &mut inspector, draft, &placement);
    assert!(!plan.has_problems());

    let names = ["deleted", "edited", "new"];
    for name in names {
        fs::write(run.path(name), "someone else").unwrap();
    }
    carry_out(&selection, &mut disk, &mut plan, &|_, _, _| {});
    assert_eq!(contents(&run, names), ["someone else"; 3]);
    assert_eq!(contents(&run, ["other"]), ["other"]);
    assert_eq!(plan.steps.iter().filter(|step| matches!(step.reason(), Some(Reason::Failed(_)))).count(), 2);
    // After those two failures, the removal of what the run made is not even tried.
    assert_eq!(plan.steps.iter().filter(|step| step.reason().is_some()).count(), 3);
}
