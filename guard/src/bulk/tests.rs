use super::*;
use crate::testing::{TestCall, World};

/// Takes a delete through the stage, running the jobs that it waits for. Returns the bulk question, if there is one.
fn delete(world: &World, bulk: &Bulk, call: &TestCall, path: &str) -> Option<Arc<NeedsApproval>> {
    loop {
        match bulk.assess(world.judge(call, OperationKind::Delete, path)) {
            Ok(Assessed { concern: Some(Concern::Bulk(part)), .. }) => return Some(part),
            Ok(Assessed { judged, counted, .. }) => {
                bulk.released(&mut Approved { judged, counted, pretended: None });
                return None;
            }
            Err(Stop::Wait(Key::BulkCheck(process))) => {
                let checked = bulk.check_for(process).unwrap().run(&world.context);
                bulk.accept(checked);
            }
            Err(_) => panic!("it stopped for another reason"),
        }
    }
}

fn world_with_files(count: usize) -> (World, Bulk) {
    let world = World::new();
    (0..count).for_each(|number| drop(world.write(&format!("data/{number}"), "x")));
    world.write("other", "x");
    let bulk = Bulk::new(Arc::clone(&world.context));
    (world, bulk)
}

#[test]
fn a_large_recursive_delete_needs_a_yes_before_its_first_file() {
    for (files, is_asked) in [(100, false), (101, true)] {
        let (world, bulk) = world_with_files(files);
        let part = delete(&world, &bulk, &world.command("rm -r data"), "data/0");
        let found = part.map(|part| (part.rule.clone(), part.paths.root.clone()));
        assert_eq!(found, is_asked.then(|| ("mass-delete".into(), world.path("data"))));
    }
}

#[test]
fn a_failed_rmdir_gives_the_root_away() {
    let (world, bulk) = world_with_files(101);
    let program = world.command("ruby");
    bulk.rmdir_failed(&program.process, world.path("data"));
    assert_eq!(delete(&world, &bulk, &program, "data/0").unwrap().rule, "mass-delete");
}

#[test]
fn single_deletes_add_up_across_processes_and_toward_a_later_recursive_one() {
    let (world, bulk) = world_with_files(100);
    for number in 0..100 {
        assert!(delete(&world, &bulk, &world.command("unlink"), &format!("data/{number}")).is_none());
    }
    assert_eq!(delete(&world, &bulk, &world.command("unlink"), "other").unwrap().rule, BURST);
    world.write("small/x", "x");
    let part = delete(&world, &bulk, &world.command("rm -r small"), "small/x").unwrap();
    assert!(part.reason.starts_with("with the deletes just before it, 101 files"), "{}", part.reason);
}
