//! Start-up files as people have them.

use std::os::unix::fs::MetadataExt;

use crate::{GUARDED, enabled, with_agent};

const MARK: &str = "# added by agent-trace enable";

#[test]
fn disable_leaves_no_trace_after_any_number_of_enables() {
    let fixture = with_agent();
    fixture.write("~/.bashrc", "a=1\r\nb=\"no final newline\"");
    fixture.write("~/.profile", b"# \xff is not UTF-8\n");
    fixture.write("~/dotfiles/zshrc", "");
    fixture.write("~/.zlogin", "c=1\n");
    fixture.sh("cd; chmod 640 .bashrc; setfacl -m u:1:rw .profile; ln -s dotfiles/zshrc .zshrc; ln -s dotfiles/missing .zshenv; ln .zlogin twin").ok();
    let before = fixture.snapshot("~").without_times();
    fixture.sh("agent-trace enable --yes").ok();
    let once = fixture.snapshot("~");
    fixture.sh("agent-trace enable").ok().prints("Nothing to change");
    fixture.snapshot("~").assert_same(&once);

    for file in [".bashrc", ".profile", "dotfiles/zshrc", "dotfiles/missing", "twin"] {
        assert_eq!(fixture.read(format!("~/{file}")).matches(MARK).count(), 1, "{file}");
    }
    fixture.sh("test -L ~/.zshrc; test -L ~/.zshenv; test $(stat -c %a ~/.bashrc) = 640").ok();
    fixture.sh("agent-trace disable").ok().prints("Removed the shim for codex");
    fixture.snapshot("~").without_times().assert_same(&before);
    assert!(!fixture.exists("~/.local"));
    fixture.sh("agent-trace disable").ok().prints("No agent was enabled");
}

#[test]
fn the_users_later_lines_stay_and_enable_goes_after_them() {
    let fixture = enabled();
    fixture.sh("echo 'PATH=~/bin:$PATH' >> ~/.bashrc").ok();
    fixture.sh("bash -ic 'agent-trace doctor'").ok().prints("codex is shadowed");
    fixture.sh("agent-trace enable --yes; bash -ic 'codex go'").ok().prints(GUARDED);
    fixture.sh("echo damaged > ~/.local/share/agent-trace/enabled.json; agent-trace disable").ok().says("is ignored");
    assert_eq!(fixture.read("~/.bashrc"), "PATH=~/bin:$PATH\n");
    assert!(!fixture.exists("~/.zshrc"));
}

#[test]
fn a_file_that_cannot_be_changed_is_left_to_the_user() {
    let fixture = with_agent();
    fixture.write("~/store/bashrc", "a=1\n");
    fixture.sh("cd; ln -s store/bashrc .bashrc; ln -s /dev/null .zlogin; ln -s unmounted/zshrc .zshrc").ok();
    let read_only = "bwrap --dev-bind / / --ro-bind ~/store ~/store agent-trace";
    let output = fixture.sh(&format!("{read_only} enable --yes")).exits(1);
    let output = output.says("Read-only").says("not a regular file").says("folder that is not there");
    let output = output.prints("Not finished");
    fixture.sh(&format!("{read_only} enable")).exits(1).prints("Not finished");
    assert_eq!(fixture.read("~/.bashrc"), "a=1\n");
    assert!(!fixture.exists("~/unmounted"));
    fixture.sh("zsh -c 'codex go'").ok().prints(GUARDED);

    let line = output.stderr.lines().find(|line| line.ends_with(MARK)).unwrap();
    fixture.write("~/store/bashrc", format!("{}\na=1\n", line.trim()));
    fixture.sh(&format!("rm ~/.zlogin ~/.zshrc; {read_only} enable --yes; bash -ic 'codex go'")).ok().prints(GUARDED);
    fixture.sh(&format!("{read_only} disable")).exits(1).says("by hand");
    fixture.sh("bash -ic 'codex plain'").ok().prints("run= (plain)");
}

#[test]
fn a_file_keeps_its_owner() {
    let fixture = with_agent();
    let file = fixture.write("~/.bashrc", "a=1\n");
    if fixture.is_root() {
        std::os::unix::fs::chown(&file, Some(1234), Some(5678)).unwrap();
    }
    let state = || file.metadata().map(|it| ((it.uid(), it.gid()), it.ino())).unwrap();
    let before = state();
    fixture.sh("agent-trace enable --yes").ok();
    assert_eq!(state().0, before.0);
    assert_ne!(state().1, before.1, "it is replaced in one step");
}

#[test]
fn the_line_comes_after_the_users_path_wherever_the_file_stops() {
    for rest in [
        "[[ $- != *i* ]] && return\n",
        "f() {\nreturn\n}\ncase $- in\n*i*) ;;\n*) return ;;\nesac\n",
        "[ -e ~/none ] && return\nPATH=~/bin:$PATH\n[ -z \"$PS1\" ] &&\nreturn\n",
        "[ -n \"$PS1\" ]\n[ $? = 0 ] || return\nPATH=/none\n",
        "false | cat\n[ \"${PIPESTATUS[0]}\" = 1 ] || { PATH=/none; return; }\n",
        "false\nif true &&\nfalse; then :; fi\nfalse\nif\n[ $? = 0 ]; then PATH=/none\nreturn\nfi\n",
        "cat <<X | grep agent-trace && PATH=/none\nreturn\nX\n",
        "a=1 \\\n",
        "true \\",
    ] {
        let (fixture, text) = (with_agent(), format!("export PATH=\"$HOME/bin:$PATH\"\n{rest}"));
        fixture.write("~/.bashrc", &text);
        fixture.sh("agent-trace enable --yes; agent-trace enable").ok().prints("Nothing to change");
        fixture.sh("SSH_CLIENT=1 SHLVL=0 bash -c 'codex go'").ok().prints(GUARDED);
        fixture.sh("agent-trace disable").ok();
        assert_eq!(fixture.read("~/.bashrc"), text);
    }
}

#[test]
fn disable_finds_the_shims_under_another_data_folder() {
    let fixture = with_agent();
    fixture.sh(r#"XDG_DATA_HOME=~/"my data" agent-trace enable --yes"#).ok();
    fixture.sh("XDG_DATA_HOME=~/elsewhere agent-trace disable").ok().prints("Removed the shim for codex");
    assert!(!fixture.exists("~/my data"));
}
