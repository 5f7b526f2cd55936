//! `hook install` and `hook uninstall`.

use fixture::{Value, fixture, json};

use crate::with_hooked_agents;

const GEMINI: &str = r#"{
    // Mine.
    "theme": "dark",
    "hooks": {
        "AfterTool": [
            {"hooks": [{"type": "command", "command": "lint"}]}
        ]
    }
}
"#;

#[test]
fn the_users_settings_stay_and_come_back_byte_for_byte() {
    let fixture = fixture!(no_git);
    fixture.write("~/.gemini/settings.json", GEMINI);
    fixture.agent_trace(&["hook", "install", "gemini"]).ok().prints("Added");
    let installed = fixture.read("~/.gemini/settings.json");
    let settings: Value = serde_json::from_str(&installed.replace("// Mine.", "")).unwrap();
    assert!(installed.contains("// Mine."));
    assert_eq!(settings["theme"], "dark");
    assert_eq!(settings["hooks"]["AfterTool"][0], json!({"hooks": [{"type": "command", "command": "lint"}]}));
    assert_eq!(settings["hooks"]["AfterTool"][1]["hooks"][0]["name"], "agent-trace");

    fixture.agent_trace(&["hook", "install", "gemini"]).ok().prints("already");
    assert_eq!(fixture.read("~/.gemini/settings.json"), installed);
    fixture.agent_trace(&["hook", "uninstall", "gemini"]).ok().prints("Removed");
    assert_eq!(fixture.read("~/.gemini/settings.json"), GEMINI);
}

#[test]
fn a_symlinked_file_stays_linked_and_keeps_its_mode() {
    let mut fixture = fixture!(no_git);
    fixture.set_env("CODEX_HOME", fixture.mkdir("~/moved"));
    fixture.write("~/dotfiles/hooks.json", "{}");
    fixture.sh("chmod 640 ~/dotfiles/hooks.json && ln -s ../dotfiles/hooks.json ~/moved/").ok();
    fixture.agent_trace(&["hook", "install", "codex"]).ok().prints("trust");
    assert!(fixture.read("~/dotfiles/hooks.json").contains("PostToolUse"));
    fixture.sh("test -L ~/moved/hooks.json && stat -c %a ~/dotfiles/hooks.json").ok().prints("640");
}

#[test]
fn a_file_that_the_agent_could_not_read_is_left_alone() {
    let fixture = fixture!(no_git);
    for text in ["{\"hooks\": ", "[]", "{\"hooks\": 1}", "{\"hooks\": {\"PostToolUse\": {}}}", "// no\n{}"] {
        fixture.write("~/.codex/hooks.json", text);
        fixture.agent_trace(&["hook", "install", "codex"]).fails().says("hooks.json was left as it is");
        assert_eq!(fixture.read("~/.codex/hooks.json"), text);
    }
}

#[test]
fn an_installed_hook_does_nothing_outside_a_run_even_once_the_program_is_gone() {
    let fixture = with_hooked_agents(fixture!(no_git));
    assert_eq!(fixture.sh("gemini 'rm ~/other/a'").ok().json(), json!({"status": 0, "note": ""}));
    assert!(!fixture.store().exists());
    std::fs::remove_file(fixture.binary()).unwrap();
    assert_eq!(fixture.sh("codex 'rm ~/other/b'").ok().json(), json!({"status": 0, "note": ""}));
}

#[test]
fn an_automatic_hook_is_said_to_need_no_install() {
    let output = fixture!(no_git).agent_trace(&["hook", "install", "claude"]).exits(2).says("claude is automatic");
    assert!(!output.stderr.contains("similar"), "{output}");
}
