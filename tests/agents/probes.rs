//! Agents' own opens of every untracked file.

use fixture::{Fixture, fixture};

/// `PROGRAM THREAD FLAGS` prints `.env`.
const READER: &str = r#"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char text[64];
    prctl(PR_SET_NAME, argv[1]);
    int file = open(".env", atoi(argv[2]));
    return file < 0 || write(1, text, read(file, text, sizeof text)) < 0;
}
"#;
const PROBING: i32 = libc::O_NONBLOCK | libc::O_NOFOLLOW;

fn with_readers() -> Fixture {
    let fixture = fixture!(no_git);
    fixture.write(".env", "KEY=1\n");
    fixture.compile("reader", READER);
    fixture.sh("cd ../../bin && cp reader claude.exe && cp reader opencode").ok();
    fixture
}

#[test]
fn a_probe_gets_an_empty_file_and_is_no_refusal() {
    let fixture = with_readers();
    let run =
        fixture.guarded(&format!("claude.exe main {PROBING}; opencode fff-bg-1 0; opencode 'notify-rs debou' 0")).ok();
    assert_eq!(run.stdout, "");
    assert_eq!(fixture.log().iter().filter(|call| call["rule"] == "probe").count(), 3);
    assert!(!run.stderr.contains("refused") && !run.stderr.contains("secret-read"), "{run}");
}

#[test]
fn any_other_read_is_judged_as_usual() {
    let fixture = with_readers();
    for line in ["claude.exe fff-bg-1 0", "opencode 'Bun Pool 0' 0", &format!("reader fff-bg-1 {PROBING}")] {
        fixture.guarded(line).exits(1).says("refused to read .env");
    }
    fixture.guarded_with(&["--deny", "read:.env"], "opencode fff-bg-1 0").exits(1);
    fixture.guarded_with(&["--allow", "read:.env"], "opencode fff-bg-1 0").ok().prints("KEY=1");
}
