use fixture::fixture;

#[test]
fn removing_a_name_that_the_run_made_lowers_the_link_count() {
    let fixture = fixture!(no_git);
    let script = "
        echo new > draft; ln draft final; rm draft
        touch empty; ln empty twin; rm empty
        echo one > replaced; ln replaced other; echo two > next; mv next replaced
        ln notes.md spare; rm spare
        stat -c %h final twin other notes.md";
    let before = fixture.snapshot(".");
    assert_eq!(fixture.guarded(script).ok().stdout, "1\n1\n1\n1\n");
    fixture.agent_trace(&["undo", "--apply"]).ok();
    fixture.snapshot(".").assert_same(&before);
}

#[test]
fn such_a_name_still_comes_back_with_its_content() {
    let fixture = fixture!(no_git);
    fixture.guarded("echo work > draft; ln draft final; rm draft; echo junk > final").ok();
    let delete = fixture.log().into_iter().find(|call| call["op"] == "delete").unwrap();
    fixture.agent_trace(&["undo", "--to", &delete["seq"].to_string(), "--apply"]).ok();
    assert_eq!([fixture.read("draft"), fixture.read("final")], ["work\n", "work\n"]);
}
