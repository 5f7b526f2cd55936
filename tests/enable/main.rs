//! `enable` and `disable`, and the shims in real shells.
#![allow(clippy::unwrap_used)]

mod command;
mod rc_files;
mod shells;
mod shims;

use std::os::unix::fs::PermissionsExt;

use fixture::{Fixture, fixture};

const SHIMS: &str = "~/.local/share/agent-trace/shims";
/// Tries a delete that a run refuses, if told to `go`. It starts itself again for `again`.
const AGENT: &str = r#"case ${1-} in go) rm -f ~/other/a ;; again) shift; codex "$@"; exit ;; esac
echo "${0##*/} run=${AGENT_TRACE_RUN:+yes} ($*)""#;
const GUARDED: &str = "codex run=yes (go)";

/// A home with a stand-in for Codex in `~/bin`. `PATH` leaves out `/usr/local/bin`, where real agents may be.
fn with_agent() -> Fixture {
    let mut fixture = fixture!(no_git);
    script(&fixture, "~/bin/codex", AGENT);
    let path = format!("{}/bin:{}/bin:/usr/bin:/bin", fixture.root().display(), fixture.home().display());
    fixture.set_env("PATH", path);
    fixture
}

fn enabled() -> Fixture {
    let fixture = with_agent();
    fixture.sh("agent-trace enable --yes").ok();
    fixture
}

fn script(fixture: &Fixture, path: &str, body: &str) {
    // Written by another process, as an open descriptor here would give other tests' forks `ETXTBSY`.
    let (file, text) = (fixture.path(path), format!("#!/bin/sh\n{body}\n"));
    fixture.mkdir(file.parent().unwrap());
    fixture.spawn(&["sh", "-c", r#"printf %s "$1" > "$0""#, file.to_str().unwrap(), &text]).wait().ok();
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// `script` with the shims first on `PATH`.
fn shimmed(script: &str) -> String {
    format!("PATH={SHIMS}:$PATH\n{script}")
}
