//! What comes back.

use std::os::unix::fs::MetadataExt;

use fixture::fixture;
use rustix::fs::{XattrFlags, setxattr};

use crate::{redo, round_trip, run, undo};

#[test]
fn content_modes_times_symlinks_and_empty_folders() {
    round_trip(
        &fixture!(no_git),
        "mkdir -m 750 empty; ln -s notes.md link; mkfifo pipe; touch -d @1000000000 src/a.c; : > nothing",
        "rmdir empty; ln -sf src link; rm pipe nothing; chmod 755 notes.md; echo x > src/a.c; sed -i s/b/c/ src/b.c
         mkdir -p new/deep; echo y > new/deep/file",
    );
}

#[test]
fn extended_attributes_of_deleted_and_of_replaced_files() {
    let fixture = fixture!(no_git);
    for name in ["notes.md", "src/a.c", "src"] {
        setxattr(fixture.path(name), "user.origin", b"\0\xff", XattrFlags::empty()).unwrap();
    }
    round_trip(&fixture, "", "echo x > new; mv new notes.md; rm -r src");
}

#[test]
fn extended_attributes_of_what_may_not_be_read() {
    let fixture = fixture!(no_git);
    let setup =
        "mkdir box; setfattr -n user.a -v 1 notes.md src/a.c src/b.c box; chmod 200 notes.md src/*; chmod 300 box";
    let script = "setfattr -n user.a -v 2 notes.md box; setfattr -x user.a src/a.c; echo new > src/b.c; rm src/b.c";
    round_trip(&fixture, setup, script);
}

#[test]
fn content_that_changed_under_the_same_size_and_time() {
    round_trip(&fixture!(no_git), "cp -p notes.md stamp", "printf X 1<> notes.md; touch -r stamp notes.md");
}

#[test]
fn cycles_of_renames_and_folders_turned_inside_out() {
    round_trip(
        &fixture!(no_git),
        "mkdir -p outer/inner; echo 1 > outer/inner/untouched",
        "mv src/a.c t; mv src/b.c src/a.c; mv notes.md src/b.c; mv t notes.md
         mv outer/inner t; mv outer t/outer; mv t outer; mv src t; mkdir src; mv t src/src",
    );
}

#[test]
fn files_that_many_processes_moved_onto_one_name_at_once() {
    let fixture = fixture!(no_git);
    fixture.sh("for name in $(seq 100); do echo $name > src/$name; done").ok();
    let before = fixture.snapshot(".");
    for each in ["mv $f sorted", "rm -f sorted; mv $f sorted || true"] {
        run(&fixture, &format!("ls src/* | xargs -P 8 -n 10 sh -c 'for f; do {each}; done' sh"));
        undo(&fixture, &[]).ok();
        fixture.snapshot(".").assert_same(&before);
    }
}

#[test]
fn a_file_in_place_of_a_folder_and_a_folder_in_place_of_a_file() {
    let script = "mv src/a.c t; rm -r src; mv t src; mv notes.md t; mkdir notes.md; mv t notes.md/notes.md";
    round_trip(&fixture!(no_git), "", script);
}

#[test]
fn hard_link_groups_with_names_that_the_run_never_touched() {
    round_trip(
        &fixture!(no_git),
        "ln notes.md unseen; ln src/a.c twin; seq 300000 > big; ln big big2; ln big big3",
        "echo junk > notes.md; rm notes.md src/a.c twin big; echo junk >> big2; ln src/b.c extra",
    );
}

#[test]
fn hard_links_to_symlinks_and_pipes() {
    round_trip(&fixture!(no_git), "ln -s x link; ln -P link link2; mkfifo pipe; ln pipe pipe2", "rm link pipe");
}

#[test]
fn a_pipe_whose_time_was_set_first() {
    round_trip(&fixture!(no_git), "mkfifo stays goes", "touch -c -d @5 stays goes; rm goes");
}

#[test]
fn read_only_and_closed_folders_and_files() {
    round_trip(
        &fixture!(no_git),
        "mkdir -p ro/sub shut; echo 1 > ro/sub/f; echo 2 > shut/f; echo 3 > hidden; chmod 555 ro/sub ro; chmod 0 hidden",
        "chmod -R u+w ro; rm -r ro; rm -f hidden; echo x > shut/f; chmod 0 shut/f shut
         mkdir -p made/in; echo y > made/in/f; chmod 0 made/in/f made/in made; rm src/a.c; chmod 500 src",
    );
}

#[test]
fn a_tree_deeper_than_a_path_may_be_long_with_few_descriptors() {
    let fixture = fixture!(no_git);
    let descend = |step| format!("n=$(printf %0100d 0); for i in $(seq 60); do {step} cd -P $n; done");
    fixture.sh(&format!("mkdir deep; cd deep; {}; echo bottom > file", descend("mkdir $n;"))).ok();
    run(&fixture, "rm -r deep");
    fixture.sh("ulimit -n 64; agent-trace undo --apply").ok();
    fixture.sh(&format!("cd deep; {}; cat file", descend(""))).ok().prints("bottom");
    redo(&fixture).ok();
    assert!(!fixture.exists("deep"));
}

#[test]
fn nothing_is_written_through_a_symlink_that_the_run_planted() {
    let fixture = fixture!(no_git);
    let other = fixture.snapshot("~/other");
    round_trip(&fixture, "", "rm -r src notes.md; ln -s ../other src; ln -s ../other/a notes.md");
    fixture.snapshot("~/other").assert_same(&other);
}

#[test]
fn a_restored_file_is_not_the_kept_inode_and_keeps_its_holes() {
    let fixture = fixture!(no_git);
    fixture.sh("truncate -s 200M sparse; echo end >> sparse").ok();
    let kept = fixture.path("notes.md").metadata().unwrap().ino();
    run(&fixture, "rm notes.md sparse");
    undo(&fixture, &[]).ok();
    let [notes, sparse] = ["notes.md", "sparse"].map(|name| fixture.path(name).metadata().unwrap());
    assert!(notes.ino() != kept && notes.nlink() == 1);
    assert!(sparse.len() == (200 << 20) + 4 && sparse.blocks() < 10_000);
}

#[test]
fn two_runs_on_one_file_go_back_one_after_the_other() {
    let fixture = fixture!(no_git);
    let before = fixture.snapshot(".").without_folder_times();
    run(&fixture, "echo one > notes.md; mkdir made; echo one > made/file");
    let first = fixture.runs()[0]["id"].as_str().unwrap().to_owned();
    run(&fixture, "echo second > notes.md; rm -r made");
    undo(&fixture, &[&first]).exits(1).prints("notes.md: someone else has changed it since");
    undo(&fixture, &[]).ok();
    undo(&fixture, &[&first]).ok();
    fixture.snapshot(".").without_folder_times().assert_same(&before);
}

#[test]
fn a_chmod_is_taken_back_though_its_caller_was_busy_until_the_file_was_deleted() {
    let script = r#"perl -e 'if (!fork) { 1 until (stat "key")[2] & 4; unlink "key"; exit } chmod 0644, "key"; 1 while -e "key"; wait'"#;
    round_trip(&fixture!(no_git), "echo x > key; chmod 600 key", script);
}
