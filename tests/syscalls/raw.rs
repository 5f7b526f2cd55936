//! Makes raw system calls from shell scripts.

use fixture::{Fixture, Output, fixture};
use tracer::{Abi, Syscall};

/// A fixture with `raw` on its `PATH`.
pub fn with_raw() -> Fixture {
    let fixture = fixture!(no_git);
    fixture.compile_with("raw", include_str!("raw.c"), &["-no-pie", "-fno-pie"]);
    fixture
}

/// The command that makes the call, for each ABI of this machine that has it.
pub fn commands(name: &str, args: &str) -> impl Iterator<Item = (Abi, String)> {
    let row = Syscall::named(name).unwrap();
    let words: Vec<_> = args.split(' ').map(|word| format!("\"{word}\"")).collect();
    Abi::HERE.iter().filter_map(move |&abi| {
        let convention = if abi == Abi::I386 { "i386" } else { "native" };
        Some((abi, format!("raw {convention} {} {}", row.number(abi)?, words.join(" "))))
    })
}

/// Runs a guarded script under another supervisor's listener, which leaves only ptrace's plain stops.
pub fn guarded_under_listener(fixture: &Fixture, flags: &[&str], script: &str) -> Output {
    fixture.compile("outer", include_str!("outer.c"));
    fixture
        .spawn(&[&["outer", "agent-trace", "--backend", "auto"], flags, &["--", "sh", "-ec", script]].concat())
        .wait()
}
