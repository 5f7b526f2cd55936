use super::*;
use crate::operation::OperationKind::{Chown, Delete};
use crate::questions::{Choice, OnAsk};
use crate::testing::{TestCall, World};

#[derive(Debug, PartialEq)]
enum Result {
    Yes,
    No,
    Asks(u64),
}

fn setup(mode: Mode) -> (World, Approvals) {
    let world = World::with(mode, &[]);
    ["../other/a", "../other/b", "../other/c", "../far/d"].iter().for_each(|path| drop(world.write(path, "x")));
    let queue = QuestionQueue::open("run", OnAsk::Wait, Duration::from_secs(600), false).unwrap();
    let approvals = Approvals::new(Arc::clone(&world.context), queue);
    (world, approvals)
}

fn ask(world: &World, approvals: &mut Approvals, call: &TestCall, kind: OperationKind, path: &str) -> Result {
    let judged = world.judge(call, kind, path);
    match approvals.approve(Assessed { judged, concern: Some(Concern::Policy), counted: None }) {
        Ok(_) => Result::Yes,
        Err(Stop::Wait(Key::Question(number))) => Result::Asks(number),
        Err(_) => Result::No,
    }
}

#[test]
fn one_question_covers_a_step_and_once_reaches_no_other_command_path_or_op() {
    let (world, mut approvals) = setup(Mode::Enforce);
    let (rm, again) = (world.command("rm -r ../other"), world.command("rm -r ../other"));
    assert_eq!(ask(&world, &mut approvals, &rm, Delete, "../other/a"), Result::Asks(1));
    assert_eq!(ask(&world, &mut approvals, &rm, Delete, "../other/b"), Result::Asks(1));
    approvals.answered(1, Choice::Once.into());
    assert_eq!(ask(&world, &mut approvals, &rm, Delete, "../other/c"), Result::Yes);
    assert_eq!(ask(&world, &mut approvals, &rm, Delete, "../far/d"), Result::Asks(2));
    assert_eq!(ask(&world, &mut approvals, &rm, Chown, "../other/a"), Result::Asks(3));
    assert_eq!(ask(&world, &mut approvals, &again, Delete, "../other/a"), Result::Asks(4));
    approvals.answered(4, Choice::Run.into());
    assert_eq!(ask(&world, &mut approvals, &world.command("unlink"), Delete, "../other/b"), Result::Yes);
}

#[test]
fn a_no_lasts_only_until_its_step_pauses() {
    let (world, mut approvals) = setup(Mode::Enforce);
    let rm = world.command("rm -r ../other");
    assert_eq!(ask(&world, &mut approvals, &rm, Delete, "../other/a"), Result::Asks(1));
    approvals.answered(1, Choice::No.into());
    let judged = world.judge(&rm, Delete, "../other/b");
    assert!(approvals.answers.find(&judged, "elsewhere", Instant::now()).is_some_and(|saved| !saved.answer.yes));
    assert!(approvals.answers.find(&judged, "elsewhere", Instant::now() + Duration::from_secs(3)).is_none());
}

#[test]
fn the_second_question_of_a_command_is_about_the_folder() {
    let (world, mut approvals) = setup(Mode::Enforce);
    let script = world.command("python3");
    assert_eq!(ask(&world, &mut approvals, &script, Delete, "../other/a"), Result::Asks(1));
    approvals.answered(1, Choice::Once.into());
    assert_eq!(ask(&world, &mut approvals, &script, Delete, "../other/b"), Result::Asks(2));
    let question = approvals.take_draft(2).unwrap().measure(&world.context).question;
    assert_eq!((question.root.as_path(), question.files), (&*world.path("../other"), 3));
}

#[test]
fn a_dry_run_pretends_a_change_but_does_not_read_a_secret() {
    let (world, mut approvals) = setup(Mode::DryRun);
    world.write(".env", "A=1");
    let sh = world.command("sh");
    assert_eq!(ask(&world, &mut approvals, &sh, Delete, "../other/a"), Result::Yes);
    assert_eq!(ask(&world, &mut approvals, &sh, OperationKind::Read, ".env"), Result::No);
    assert!(approvals.open.is_empty());
}
