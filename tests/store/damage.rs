use crate::*;

fn edit(fx: &Fixture, id: &str, change: impl FnOnce(String) -> String) {
    fx.write(journal(fx, id), change(fx.read(journal(fx, id))));
}

#[test]
fn a_torn_last_line_reads_without_complaint() {
    let fx = fixture!(no_git);
    let id = run(&fx, "rm notes.md");
    let whole = fx.agent_trace(&["log", "--json"]).ok();
    edit(&fx, &id, |text| text[..text.len() - 9].to_owned());
    let torn = fx.agent_trace(&["log", "--json", "--follow"]).ok();
    assert_eq!((torn.stdout, torn.stderr), (whole.stdout, whole.stderr));
    assert_eq!(fx.runs()[0]["state"], "died");
}

#[test]
fn a_damaged_line_is_named_and_the_rest_is_read() {
    let fx = fixture!(no_git);
    let id = run(&fx, "rm src/a.c src/b.c");
    let is_first_delete = |line: &str| line.contains("\"delete\"") && line.contains("src/a.c");
    let number = fx.read(journal(&fx, &id)).lines().position(is_first_delete).unwrap() + 1;
    edit(&fx, &id, |text| text.replacen("\"delete\"", "\0\0\0", 1));
    let log =
        fx.agent_trace(&["log", "--json", "--op", "delete"]).ok().says(&format!("journal.jsonl:{number}: damaged"));
    assert_eq!(log.json()["path"], fx.path("src/b.c").to_str().unwrap());

    edit(&fx, &id, |text| format!("garbage{text}"));
    fx.agent_trace(&["log"]).ok().says("journal.jsonl:1: damaged").prints("src/b.c");
}

#[test]
fn no_report_passes_a_damaged_run_for_a_clean_one() {
    for damage in ["/src.a.c/s/^./x/", "/src.a.c/s/,.verdict.*//", "d"] {
        let fx = fixture!(no_git);
        // Enough calls for `runs` to save what it has read.
        let id = run(&fx, "rm src/a.?; for n in $(seq 60); do : > new$n; done");
        assert!(journal(&fx, &id).with_file_name("outline.json").exists());
        let changes = |expected| fx.agent_trace(&["changes", "--json", "--expect", expected]);
        assert_eq!(changes("*").ok().json()["damage"], fixture::json!([]));
        fx.sh(&format!("sed -i '{damage}' {}", journal(&fx, &id).display())).ok();
        for _ in ["read", "saved"] {
            assert_eq!(fx.runs()[0]["state"], "damaged", "{damage}");
        }
        assert!(changes("new*").exits(1).json()["damage"][0].is_string(), "{damage}");
        fx.agent_trace(&["changes"]).ok().prints("The journal is damaged");
        fx.agent_trace(&["export", "--format", "junit"]).ok().prints("errors=\"1\"").prints("<error ");
    }
}

#[test]
fn a_newer_journal_is_refused_and_not_passed_over() {
    let fx = fixture!(no_git);
    let (older, newer) = (run(&fx, "true"), run(&fx, "true"));
    edit(&fx, &newer, |text| text.replacen("\"version\":1", "\"version\":22", 1));
    fx.agent_trace(&["log"]).exits(2).says("newer agent-trace").says("format 22");
    fx.agent_trace(&["runs"]).ok().prints(&older).says(&newer);
    fx.agent_trace(&["gc", "--max-size", "0"]).ok();
    assert!(journal(&fx, &newer).exists());
}

#[test]
fn a_run_that_lost_its_journal_is_listed_as_damaged_and_not_passed_over() {
    for loss in [": > journal.jsonl; rm ../../index.jsonl", "rm journal.jsonl", ": > journal.jsonl"] {
        let fx = fixture!(no_git);
        run(&fx, "echo good > earlier");
        let id = run(&fx, "rm notes.md");
        fx.sh(&format!("cd {}; {loss}", journal(&fx, &id).parent().unwrap().display())).ok();
        assert_eq!((&fx.runs()[0]["id"], &fx.runs()[0]["state"]), (&id.as_str().into(), &"damaged".into()), "{loss}");
        fx.agent_trace(&["runs"]).ok().prints("damaged");
        fx.agent_trace(&["undo", "--apply"]).fails();
        assert!(fx.exists("earlier"), "{loss}");
    }
}

#[test]
fn a_deleted_file_whose_line_was_lost_is_pointed_to() {
    let fx = fixture!(no_git);
    // The file must be clearly older than the run.
    fx.sh("sleep 0.05").ok();
    let id = run(&fx, "rm notes.md");
    edit(&fx, &id, |text| text[..=text.find('\n').unwrap()].to_owned());
    assert_eq!(fx.runs()[0]["state"], "damaged");
    fx.agent_trace(&["undo", "--apply"]).exits(1).prints("lost the name of 1 deleted file");
    fx.agent_trace(&["changes"]).ok().says("lost the name of 1 deleted file");
}

#[test]
fn after_a_crash_reports_tell_the_same_story_before_and_after_undo() {
    let fx = fixture!(no_git);
    let id = run(&fx, "rm notes.md; echo new > made; echo more >> src/a.c; : >> src/b.c; mv .gitignore moved");
    let story = || {
        let changes = fx.agent_trace(&["changes", &id]).ok().stdout;
        let timeline = fx.agent_trace(&["timeline", &id]).ok().stdout;
        ["notes.md", "made", "src/a.c", "src/b.c", "moved"].map(|name| {
            let is_told = |text: &str| text.lines().any(|line| line.contains(name) && !line.contains("echo"));
            (is_told(&changes), is_told(&timeline))
        })
    };
    let whole = story();
    assert_eq!(whole.map(|(in_changes, _)| in_changes), [true, true, true, false, true]);
    let is_kept = |line: &&str| !["{\"outcome", "{\"closed", "{\"e"].iter().any(|kind| line.starts_with(kind));
    edit(&fx, &id, |text| text.lines().filter(is_kept).map(|line| format!("{line}\n")).collect());
    assert_eq!(story(), whole);
    fx.agent_trace(&["undo", "--apply"]).ok();
    assert!(fx.exists("notes.md") && !fx.exists("made"));
    assert_eq!(story(), whole);
}
