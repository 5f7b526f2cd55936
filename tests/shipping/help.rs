use fixture::{Fixture, fixture};

/// The commands that the help of `parent` lists.
fn commands(fixture: &Fixture, parent: &[&str]) -> Vec<String> {
    let help = fixture.agent_trace(&[parent, &["-h"]].concat()).ok().stdout;
    let list = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = list.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).map(String::from).collect();
    assert!(!names.is_empty(), "{help}");
    names
}

#[test]
fn bash_completes_commands_options_and_values() {
    let fixture = fixture!(no_git);
    let script = r#"
        source <(agent-trace completions bash)
        function=$(complete -p agent-trace | sed 's/.*-F \([^ ]*\).*/\1/')
        COMP_WORDS=(agent-trace "$@") COMP_CWORD=$#
        "$function" agent-trace "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    let complete =
        |words: &[&str]| fixture.spawn(&[&["bash", "-c", script, "bash"], words].concat()).wait().ok().stdout;
    assert_eq!(complete(&["doc"]), "doctor\n");
    assert_eq!(complete(&["--mode", "dr"]), "dry-run\n");
    assert_eq!(complete(&["doctor", "--js"]), "--json\n");
    assert_eq!(complete(&["policy", "ex"]), "explain\n");
    assert_eq!([complete(&["ma"]), complete(&["--inner"])], ["\n", "\n"]);
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_an_error() {
    let fixture = fixture!(no_git);
    fixture.agent_trace(&["completions", "zsh"]).ok().prints("#compdef agent-trace").prints("--ask-timeout");
    fixture.agent_trace(&["completions", "fish"]).ok().prints("complete -c agent-trace").prints("ask-timeout");
    fixture.agent_trace(&["completions", "csh"]).exits(2).says("bash");
    fixture.sh("agent-trace completions bash > /dev/full").exits(2).says("No space left");
}

#[test]
fn every_command_has_a_manual_page() {
    let fixture = fixture!(no_git);
    fixture.agent_trace(&["man", "pages/man1"]).ok();
    let page = |name: &str| fixture.read(format!("pages/man1/{name}.1")).replace(r"\-", "-");
    let main = page("agent-trace");
    assert!(main.contains("--ask-timeout") && main.contains("EXIT STATUS"), "{main}");
    for command in commands(&fixture, &[]) {
        assert!(main.contains(&format!("agent-trace-{command}(1)")), "{command}: {main}");
        assert!(page(&format!("agent-trace-{command}")).contains(&format!("agent-trace {command}")), "{command}");
    }
    for command in commands(&fixture, &["policy"]) {
        assert!(page(&format!("agent-trace-policy-{command}")).contains(&format!("agent-trace policy {command}")));
    }
    fixture.agent_trace(&["man", "notes.md"]).exits(2).says("cannot create notes.md");
}
