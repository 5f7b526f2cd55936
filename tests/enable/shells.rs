//! The bare command in each way of starting bash, zsh and fish.

use fixture::Fixture;

use crate::{GUARDED, enabled, script, with_agent};

#[track_caller]
fn assert_guarded(fixture: &Fixture, commands: &[&str]) {
    for command in commands {
        fixture.sh(command).ok().prints(GUARDED);
    }
    assert!(fixture.exists("~/other/a"));
}

#[test]
fn every_kind_of_shell_and_its_scripts_are_guarded() {
    let fixture = with_agent();
    // `/etc/profile` sets PATH afresh, and these put the agent first.
    let put_first = "PATH=~/bin:$PATH\n";
    fixture.write("~/.bashrc", format!("case $- in *i*) ;; *) return ;; esac\n{put_first}"));
    fixture.write("~/.bash_profile", format!(". ~/.bashrc\n{put_first}"));
    fixture.write("~/.zprofile", put_first);
    fixture.write("~/.zshrc", put_first);
    fixture.write("~/.config/fish/config.fish", "set -gx PATH ~/bin $PATH\nfish_add_path -m ~/bin\n");
    script(&fixture, "task", "codex go");
    fixture.sh("agent-trace enable --yes").ok();
    let commands = [
        "bash -ic 'codex go'",
        "bash -lc 'codex go'",
        "bash -uc '. ~/.bashrc; ./task'",
        "zsh -c 'codex go'",
        "zsh -ic ./task",
        "zsh -lc 'codex go'",
        "fish -c 'codex go'",
        "fish -lc ./task",
    ];
    assert_guarded(&fixture, &commands);
    assert_eq!(fixture.runs().len(), commands.len());
}

#[test]
fn the_shims_move_back_to_the_front_once() {
    let fixture = enabled();
    fixture.sh("echo 'PATH=~/bin:$PATH; PROMPT_COMMAND=true' | tee -a ~/.bashrc >> ~/.zshrc").ok();
    let typed = r"printf '%s\n' 'PATH=~/bin:$PATH' false 'echo status=$?; codex go; printenv PATH'";
    let fish = "fish -c 'set PATH ~/bin $PATH; false; echo status=$status; codex go; printenv PATH'";
    for command in [format!("{typed} | bash -i"), format!("{typed} | zsh -i"), fish.into()] {
        let output = fixture.sh(&command).ok().prints(GUARDED).prints("status=1").prints(":/usr/bin:/bin\n");
        assert_eq!(output.stdout.matches("/shims:").count(), 1, "{output}");
    }
}

#[test]
fn moved_settings_folders_are_followed_and_found_again_without_their_variables() {
    let fixture = with_agent();
    fixture.write("~/.zshenv", "echo hello; ZDOTDIR=~/zsh\n");
    fixture.write("~/zsh/.zshrc", "PATH=~/bin:$PATH\n");
    let before = fixture.snapshot("~").without_times();
    fixture.sh("XDG_CONFIG_HOME=~/settings agent-trace enable --yes").ok();
    let fish = "XDG_DATA_HOME=$TMPDIR XDG_CACHE_HOME=$TMPDIR XDG_CONFIG_HOME=~/settings fish -c 'codex go'";
    assert_guarded(&fixture, &["zsh -ic 'codex go'", "zsh -c 'codex go'", fish]);
    fixture.sh("agent-trace disable; test ! -e ~/settings/fish/conf.d/agent-trace.fish; rm -rf ~/settings").ok();
    assert_eq!(fixture.read("~/zsh/.zshrc"), "PATH=~/bin:$PATH\n");
    fixture.sh("rm -rf ~/.local").ok();
    fixture.snapshot("~").without_times().assert_same(&before);
}

#[test]
fn odd_characters_in_paths_stay_text() {
    let mut fixture = with_agent();
    let home = fixture.mkdir(r#"~/it's "my" $(home) \\ `x` *"#);
    fixture.write(home.join("other/a"), "");
    fixture.set_env("HOME", &home);
    fixture.set_env("XDG_DATA_HOME", home.join(r"da'ta \"));
    fixture.sh(r#"cp "$(command -v agent-trace)" ~/at; ~/at enable --yes"#).ok();
    assert_guarded(&fixture, &["bash -ic 'codex go'", "zsh -c 'codex go'", "fish -c 'codex go'"]);
    assert!(home.join("other/a").exists());
    fixture.sh("XDG_DATA_HOME=$TMPDIR/a:b agent-trace enable --yes").exits(2).says("colon");
}

#[test]
fn an_exported_prompt_command_stays_exported() {
    for start in ["", "[[ $- != *i* ]] && return\n"] {
        let fixture = with_agent();
        fixture.write("~/.bashrc", format!("{start}export PROMPT_COMMAND='echo mine'\n"));
        fixture.sh("agent-trace enable --yes").ok();
        fixture.sh(r"printf '%s\n' 'PATH=~/bin:$PATH' 'codex go' | bash -i").ok().prints(GUARDED);
        let output = fixture.sh("bash -ic 'bash --norc -i </dev/null'").ok().prints("mine");
        assert!(!output.stderr.contains("not found"), "{output}");
    }
}
