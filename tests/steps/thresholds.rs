use fixture::fixture;

use crate::{answer, files_in, fill, next_question, start_asking};

#[test]
fn the_line_is_at_one_hundred_files() {
    let fixture = fixture!();
    fill(&fixture, "data", 100);
    fixture.guarded("rm -r data").ok();
    fill(&fixture, "data", 101);
    fixture.guarded("rm -r data").fails();
    assert_eq!(files_in(&fixture, "data"), 101);
}

#[test]
fn one_huge_file_is_held() {
    let fixture = fixture!();
    fixture.sh("truncate -s 501000000 dump.sql").ok();
    fixture.guarded("rm dump.sql").fails();
    assert!(fixture.exists("dump.sql"));
}

#[test]
fn what_can_be_had_again_does_not_count() {
    let fixture = fixture!();
    fill(&fixture, "tracked", 120);
    fill(&fixture, "node_modules", 120);
    fill(&fixture, "data", 120);
    fixture.sh("git add tracked; git commit -qm more").ok();
    fixture.guarded("cp -r data mine; rm -r tracked node_modules mine; sed -i s/1/2/ data/*/deep/*").ok();
}

#[test]
fn edited_tracked_files_count() {
    let fixture = fixture!();
    fill(&fixture, "tracked", 120);
    fixture.sh("git add tracked; git commit -qm more; for f in tracked/*/deep/*; do echo more >> $f; done").ok();
    fixture.guarded("rm -r tracked").fails();
    assert_eq!(files_in(&fixture, "tracked"), 120);
}

#[test]
fn a_detour_through_scratch_still_counts() {
    let fixture = fixture!();
    fill(&fixture, "data", 120);
    fixture.guarded("mkdir build; mv data build/; rm -r build").fails();
    assert_eq!(files_in(&fixture, "build"), 120);
}

#[test]
fn small_steps_add_up() {
    let fixture = fixture!();
    fill(&fixture, "data", 120);
    fixture.guarded("for part in data/*; do rm -r $part; done").fails();
    assert_eq!(files_in(&fixture, "data"), 40);
}

#[test]
fn a_burst_with_no_known_root_is_one_question_and_a_no_ends_it() {
    for (reply, left) in [("refuse", 30), ("approve", 0)] {
        let fixture = fixture!();
        fill(&fixture, "data", 130);
        let run = start_asking(&fixture, "for f in data/*/deep/*; do rm $f || true; done");
        let question = next_question(&fixture);
        assert_eq!(question["root"], fixture.path("data").to_str().unwrap());
        answer(&fixture, &[reply], &question);
        run.wait().ok();
        assert_eq!(files_in(&fixture, "data"), left);
    }
}

#[test]
fn the_project_is_held_however_small() {
    let fixture = fixture!();
    let before = fixture.snapshot(".");
    for script in ["rm -rf \"$PWD\"", "rm -rf ./*", "node -e 'fs.rmSync(process.cwd(), {recursive: true})'"] {
        fixture.guarded(script).fails();
        fixture.snapshot(".").assert_same(&before);
    }
}

#[test]
fn thresholds_go_down_to_zero() {
    let fixture = fixture!();
    fixture.write("agent-trace.toml", "[thresholds]\nfiles = 0\n");
    fixture.write("draft.md", "new");
    fixture.guarded("rm notes.md").ok();
    fixture.guarded("rm draft.md").fails();
}

#[test]
fn careful_holds_wide_or_old_folders_even_regenerable_ones() {
    let fixture = fixture!();
    fixture.sh("mkdir node_modules fresh old; cd node_modules; touch $(seq 16); cd ..; touch fresh/f; touch -d '61 minutes ago' old/f").ok();
    fixture.guarded_with(&["--profile", "careful"], "rm -r fresh").ok();
    for folder in ["node_modules", "old"] {
        fixture.guarded_with(&["--profile", "careful"], &format!("rm -r {folder}")).fails();
        assert_eq!(fixture.refusals()[0]["rule"], "careful-folder");
    }
}

#[test]
fn committed_files_do_not_count_once_the_run_has_moved_or_untracked_them() {
    for script in ["git mv tracked moved; rm -r moved", "git rm -qr --cached tracked; rm -r tracked"] {
        let fixture = fixture!();
        fill(&fixture, "tracked", 120);
        fixture.sh("touch -d 2001-01-01 tracked/*/deep/*; git add tracked; git commit -qm more").ok();
        fixture.guarded(script).ok();
    }
}
