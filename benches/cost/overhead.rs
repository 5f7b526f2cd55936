//! Each workload bare, under the floor, under strace and under agent-trace, in turns.

use fixture::Fixture;

use crate::{heading, median, row, sh, timed, workshop};

const SUPERVISORS: [&[&str]; 4] = [
    &[],
    &["load", "floor"],
    &["strace", "-f", "-y", "--seccomp-bpf", "-e", "trace=%file,ftruncate,fchmod,fchown", "-o", "../../tmp/strace"],
    &["agent-trace", "--"],
];

/// 20,000 committed files, of which the workloads delete 4,000 and overwrite 500.
const PROJECT: &str = r#"
load fill lib 15475; load fill legacy 4000; load fill generated 500
mkdir c; for n in $(seq 25); do
  printf '#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint f%s(char *s) { return printf("%%zu", strlen(s)); }\n' $n > c/$n.c
done
git -c gc.auto=0 add -A; git -c gc.auto=0 commit -qm more; tar cf $TMPDIR/legacy.tar legacy"#;

struct Workload {
    name: &'static str,
    /// Run unguarded and untimed before each turn.
    prepare: &'static str,
    command: &'static [&'static str],
    turns: usize,
}

const START: Workload = Workload { name: "start and stop (`true`)", prepare: "", command: &["true"], turns: 51 };

const WORKLOADS: [Workload; 6] = [
    START,
    Workload {
        name: "compile 25 C files",
        prepare: "rm -rf build; mkdir build",
        command: &["sh", "-ec", "for f in c/*.c; do cc -O2 -c $f -o build/${f#c/}.o; done"],
        turns: 11,
    },
    Workload {
        name: "`grep -r` over 20,000 files",
        prepare: "",
        command: &["grep", "-r", "--exclude-dir=.git", "-l", "strlen", "."],
        turns: 11,
    },
    Workload {
        name: "unpack 4,000 files",
        prepare: "rm -rf unpacked; mkdir unpacked; sync",
        command: &["tar", "xf", "../../tmp/legacy.tar", "-C", "unpacked"],
        turns: 11,
    },
    Workload {
        name: "delete 4,000 existing files, kept",
        prepare: "rm -rf unpacked; git checkout -q legacy; sleep 1; git status -s; sync",
        command: &["rm", "-r", "legacy"],
        turns: 11,
    },
    Workload {
        name: "overwrite 500 existing files, kept",
        prepare: "git checkout -q generated; sync",
        command: &["load", "overwrite", "generated", "500"],
        turns: 11,
    },
];

pub fn run(only: &str) -> anyhow::Result<()> {
    let fixture = workshop()?;
    sh(&fixture, PROJECT)?;
    heading(&[
        "Workload",
        "Bare",
        "Floor",
        "strace",
        "agent-trace",
        "Floor over bare",
        "strace over bare",
        "Ours over the floor",
    ])?;
    for workload in WORKLOADS.iter().filter(|workload| workload.name.contains(only)) {
        measure(&fixture, workload)?;
    }
    let larger = Workload { name: "start and stop, among 200,000 files", ..START };
    if larger.name.contains(only) {
        sh(&fixture, "load fill more 180000; git -c gc.auto=0 add -A; git -c gc.auto=0 commit -qm larger; sync")?;
        measure(&fixture, &larger)?;
    }
    Ok(())
}

fn measure(fixture: &Fixture, workload: &Workload) -> anyhow::Result<()> {
    let mut times: [Vec<_>; 4] = Default::default();
    for turn in 0..workload.turns {
        // The order rotates, so that none always follows the same other.
        for index in (0..SUPERVISORS.len()).map(|place| (place + turn) % SUPERVISORS.len()) {
            sh(fixture, workload.prepare)?;
            let argv = [SUPERVISORS[index], workload.command].concat();
            let mut command = fixture.command(argv[0]);
            command.args(&argv[1..]);
            times[index].push(timed(command)?);
        }
    }
    let [bare, floor, strace, ours] = times.map(median);
    let times = [bare, floor, strace, ours].map(|time| format!("{time:.1} ms"));
    let ratios = [floor / bare, strace / bare, ours / floor].map(|ratio| format!("{ratio:.2}"));
    let cells = times.iter().chain(&ratios).map(String::as_str);
    row(&std::iter::once(workload.name).chain(cells).collect::<Vec<_>>())
}
