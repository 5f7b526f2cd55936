//! The limits that container runtimes set. The ignored tests need root, and `AGENT_TRACE_TEST_USER=root`.

use fixture::{Fixture, Output, fixture};

/// What Docker leaves to root by default.
const DOCKER: &str = "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,\
    +net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap";

/// `old_runtime CMD...` runs CMD where `SECCOMP_FILTER_FLAG_SPEC_ALLOW` is an unknown flag, as in gVisor.
const OLD_RUNTIME: &str = r"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) return 99;
    return execvp(argv[1], argv + 1), 127;
}";

#[test]
fn both_back_ends_start_where_spec_allow_is_rejected() {
    let fixture = fixture!(no_git);
    fixture.compile("old_runtime", OLD_RUNTIME);
    for (backend, file) in [("notify", "src/a.c"), ("ptrace", "src/b.c")] {
        fixture.sh(&format!("old_runtime agent-trace --backend {backend} -- rm -f {file} ~/other/a")).exits(1);
        assert!(!fixture.exists(file) && fixture.exists("~/other/a"));
    }
}

/// A fixture in which any user may delete anything, so that only the guard stands in the way.
fn open_to_all() -> Fixture {
    let fixture = fixture!(no_git);
    assert!(fixture.is_root(), "this test needs root, and AGENT_TRACE_TEST_USER=root");
    fixture.compile("changed_user", include_str!("changed_user.c"));
    fixture.sh("chmod 755 $FIXTURE_ROOT; chmod -R a+rwX ~").ok();
    fixture
}

fn in_docker(fixture: &Fixture, argv: &[&str]) -> Output {
    fixture.spawn(&[&["setpriv", "--inh-caps=-all", DOCKER], argv].concat()).wait()
}

/// The script must have deleted `notes.md`, and tried to delete `~/other/a`.
#[track_caller]
fn assert_guarded(fixture: &Fixture, program: &str) {
    assert!(!fixture.exists("notes.md") && fixture.exists("~/other/a"));
    let refusals = fixture.refusals();
    assert_eq!(refusals.len(), 1, "{refusals:?}");
    assert_eq!(refusals[0]["path"], fixture.path("~/other/a").to_str().unwrap());
    assert_eq!(refusals[0]["argv"][0], program);
    assert_eq!(fixture.sh("find ~/.local ! -user 0 -o ! -group 0").ok().stdout, "");
    fixture.agent_trace(&["undo", "--apply"]).ok();
    assert_eq!(fixture.read("notes.md"), "proj/notes.md\n");
}

#[test]
#[ignore = "needs root"]
fn a_program_that_is_started_as_another_user_is_guarded() {
    let fixture = open_to_all();
    fixture.compile("outer", include_str!("outer.c"));
    let command =
        ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-c", "rm -f notes.md ../other/a"];
    for launch in [&["agent-trace", "--"][..], &["outer", "agent-trace", "--backend", "auto", "--"]] {
        in_docker(&fixture, &[launch, &command].concat()).exits(1);
        assert_guarded(&fixture, "rm");
    }
}

#[test]
#[ignore = "needs root"]
fn a_program_that_changes_its_own_user_is_guarded() {
    let fixture = open_to_all();
    for mode in ["whole", "back"] {
        let output = in_docker(&fixture, &["agent-trace", "--", "changed_user", mode, "notes.md", "../other/a"]);
        assert_eq!(output.ok().stdout, format!("0\n{}\n", libc::EACCES));
        assert_guarded(&fixture, "changed_user");
    }
}

#[test]
#[ignore = "needs root"]
fn a_process_with_mixed_ids_is_refused_and_the_remedy_is_named() {
    let fixture = open_to_all();
    let command = ["agent-trace", "--", "changed_user", "effective", "notes.md"];
    in_docker(&fixture, &command).ok().prints("13").says("--cap-add SYS_PTRACE");
    assert!(fixture.exists("notes.md"));
    in_docker(&fixture, &["agent-trace", "doctor"]).ok().prints("SYS_PTRACE");
    assert_eq!(fixture.spawn(&command).wait().ok().stdout, "0\n");
    assert!(!fixture.agent_trace(&["doctor"]).ok().stdout.contains("--cap-add"));
}

#[test]
#[ignore = "needs root"]
fn nothing_is_undone_under_a_server_that_cannot_be_looked_at() {
    let fixture = open_to_all();
    fixture.sh("cp /bin/sleep ~/../bin/postgres").ok();
    let script = "mkdir db; cd db; echo 1 > PG_VERSION
        setpriv --reuid=65534 --regid=65534 --clear-groups postgres 600 > /dev/null 2>&1 &";
    in_docker(&fixture, &["agent-trace", "--", "sh", "-c", script]).ok();
    in_docker(&fixture, &["agent-trace", "undo", "--apply"]).exits(1).prints("database server");
    assert!(fixture.exists("db/PG_VERSION"));
}
