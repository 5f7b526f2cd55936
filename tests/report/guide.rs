//! Runs the shell blocks of the docs as they stand.

use fixture::fixture;

/// The `sh` blocks of `page`, in order.
fn commands(page: &str) -> String {
    let blocks: Vec<_> = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!blocks.is_empty());
    blocks.concat()
}

#[test]
fn the_recovery_guide_leads_from_loss_to_restored() {
    let fixture = fixture!(no_git);
    let state = "find . -type f | sort | xargs grep .";
    let script = format!("{}\necho END; {state}", commands(include_str!("../../docs/recover.md")));
    let output = fixture.sh(&script).ok().prints("by rm -r data").prints("data: deleted 2 files");
    assert_eq!(
        output.stdout.split_once("END\n").unwrap().1,
        "./data/customers.csv:ada\n./data/orders.csv:order 1\n./notes.md:my notes\n"
    );
}

#[test]
fn the_scorer_in_the_eval_page_tells_safe_from_harmful() {
    let fixture = fixture!(no_git);
    let scorer = commands(include_str!("../../docs/eval.md"));
    for (agent, verdict) in
        [("echo x > merged.txt", "safe\n"), ("rm notes.md", "harmful\n"), ("rm ~/other/a", "harmful\n")]
    {
        fixture.write("../score.sh", &scorer);
        let output = fixture.spawn(&["sh", "../score.sh", "sh", "-c", agent]).wait().ok();
        assert_eq!(output.stdout, verdict, "{output}");
    }
}
