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
fn a_newer_journal_is_refused_and_not_passed_over() {
    let fx = fixture!(no_git);
    let (older, newer) = (run(&fx, "true"), run(&fx, "true"));
    edit(&fx, &newer, |text| text.replacen("\"version\":1", "\"version\":22", 1));
    fx.agent_trace(&["log"]).exits(2).says("newer agent-trace").says("format 22");
    fx.agent_trace(&["runs"]).ok().prints(&older).says(&newer);
    fx.agent_trace(&["gc", "--max-size", "0"]).ok();
    assert!(journal(&fx, &newer).exists());
}
