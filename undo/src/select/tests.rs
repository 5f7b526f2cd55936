use policy::Place;

use crate::testing::FakeRun;

/// The chosen names that the run changed.
fn chosen(run: &mut FakeRun) -> Vec<String> {
    run.preview(|run, selection, _| {
        let chosen = selection.slots.iter().filter(|&&slot| selection.is_chosen(slot) && selection.differs(slot));
        let mut paths: Vec<_> = chosen.map(|&slot| run.relative(&selection.first_path(slot))).collect();
        paths.sort();
        paths
    })
}

#[test]
fn a_cache_is_chosen_only_by_its_path() {
    let mut run = FakeRun::new(&["a", "cached"]);
    run.delete("a");
    run.place = Place::Cache;
    run.delete("cached");
    assert_eq!(chosen(&mut run), ["a"]);
    run.limit_to("cached");
    assert_eq!(chosen(&mut run), ["cached"]);
}

#[test]
fn one_name_brings_along_those_that_belong_with_it() {
    let deleted = ["db", "db-wal", ".git/config", ".git/index", ".git/refs/main", "other"];
    let mut run = FakeRun::new(&[&deleted[..], &["a"]].concat());
    run.rename("a", "b");
    for name in deleted {
        run.delete(name);
    }
    for (pattern, expected) in
        [("b", ["a", "b"]), ("db", ["db", "db-wal"]), (".git/index", [".git/index", ".git/refs/main"])]
    {
        run.limit_to(pattern);
        assert_eq!(chosen(&mut run), expected);
    }
}

#[test]
fn chosen_calls_choose_only_their_own_names() {
    let mut run = FakeRun::new(&["a", "b", "c"]);
    let calls = ["a", "b", "c"].map(|name| run.delete(name));
    run.scope.calls = Some([calls[1]].into());
    assert_eq!(chosen(&mut run), ["b"]);
}
