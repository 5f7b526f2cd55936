use std::io::Read;

use record::{Journal, Limits};

use super::*;
use crate::operation::OperationKind::Delete;
use crate::testing::{OVERWRITE, World};

struct Scene {
    world: World,
    backups: Backups,
    _journal: Journal,
}

impl Scene {
    fn new(limits: Limits) -> Self {
        let world = World::new();
        let (journal, writer) = world.begin_run(limits);
        Self { world, backups: Backups::new(writer, Mode::Enforce), _journal: journal }
    }

    /// The state on record, or why it needs a question; and how many jobs it waited for.
    fn back_up(&self, kind: OperationKind, path: &str) -> (Result<State, String>, usize) {
        let call = self.world.command("sh");
        for jobs in 0.. {
            match self.backups.back_up(self.world.approved(&call, kind.clone(), path)) {
                Ok(Ok(BackedUp(call))) => return (Ok(call.judged.line.before.unwrap()), jobs),
                Ok(Err(NotKept { cause, .. })) => return (Err(cause), jobs),
                Err(Stop::Wait(Key::File(file))) => {
                    let done = self.backups.take_job(file).unwrap().run(&mut Vec::new());
                    self.backups.accept(done);
                }
                Err(_) => break,
            }
        }
        panic!("it stopped for another reason")
    }

    fn kept(&self, state: &State) -> Vec<u8> {
        let mut content = Vec::new();
        self.world.run().open_kept(state).unwrap().read_to_end(&mut content).unwrap();
        content
    }
}

#[test]
fn a_delete_is_kept_by_a_link_and_a_write_by_a_copy() {
    let scene = Scene::new(Limits::default());
    for (kind, name, is_link) in [(Delete, "a", true), (OVERWRITE, "b", false)] {
        scene.world.write(name, name);
        let (state, jobs) = scene.back_up(kind, name);
        let state = state.unwrap();
        assert_eq!((state.kept.as_ref().unwrap().how == KeptHow::Link, jobs), (is_link, 0));
        assert_eq!(scene.kept(&state), name.as_bytes());
    }
}

#[test]
fn a_large_copy_is_left_to_a_worker() {
    let (scene, content) = (Scene::new(Limits::default()), vec![7; 100_000]);
    scene.world.write("big", &content);
    let (state, jobs) = scene.back_up(OVERWRITE, "big");
    assert_eq!((scene.kept(&state.unwrap()), jobs), (content, 1));
}

#[test]
fn a_kept_link_becomes_a_copy_before_its_file_is_written_through_another_name() {
    let (scene, content) = (Scene::new(Limits::default()), vec![7; 2 << 20]);
    let (first, second) = (scene.world.write("a", &content), scene.world.path("b"));
    std::fs::hard_link(&first, &second).unwrap();
    let deleted = scene.back_up(Delete, "a").0.unwrap();
    std::fs::remove_file(first).unwrap();
    assert_eq!(scene.backups.links_held(&scene.world.stat("b")), 1);
    scene.back_up(OVERWRITE, "b").0.unwrap();
    std::fs::write(second, "junk").unwrap();
    assert!(scene.kept(&deleted) == content);
}

#[test]
fn what_does_not_fit_after_pruning_needs_a_question() {
    let scene = Scene::new(Limits { max_bytes: 1000, ..Limits::default() });
    scene.world.write("a", [7; 5000]);
    let (result, jobs) = scene.back_up(Delete, "a");
    assert!(result.unwrap_err().starts_with("the store is full") && jobs == 1);
}

#[test]
fn a_workers_copy_that_no_call_takes_gives_its_room_back() {
    let scene = Scene::new(Limits { max_bytes: 150_000, ..Limits::default() });
    let (call, content) = (scene.world.command("sh"), vec![7; 100_000]);
    scene.world.write("a", &content);
    let copy_while_open = || {
        let mut approved = scene.world.approved(&call, Delete, "a");
        approved.judged.line.before.as_mut().unwrap().open = true;
        let Err(Stop::Wait(Key::File(file))) = scene.backups.back_up(approved) else { panic!("it needed no worker") };
        scene.backups.accept(scene.backups.take_job(file).unwrap().run(&mut Vec::new()));
        file
    };
    let kept_files = || std::fs::read_dir(scene.world.run().folder().join("kept")).unwrap().count();

    scene.backups.forget_result(copy_while_open());
    assert_eq!(kept_files(), 0);

    copy_while_open();
    let state = scene.back_up(Delete, "a").0.unwrap();
    assert_eq!((state.kept.as_ref().unwrap().how, kept_files()), (KeptHow::Link, 1));
    assert!(scene.kept(&state) == content);
}
