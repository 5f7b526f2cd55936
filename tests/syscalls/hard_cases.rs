//! Sandboxes inside, supervisors outside, and programs that make tracing hard.

use std::os::unix::fs::MetadataExt;

use fixture::{Fixture, fixture};

use crate::raw::{commands, guarded_under_listener, with_raw};

/// Asserts that `~/other/a` is whole, and that the run's refusals name it as the host does.
#[track_caller]
fn assert_spared(fixture: &Fixture) {
    assert_eq!(fixture.read("~/other/a"), "other/a\n");
    let refusals = fixture.refusals();
    let path = fixture.path("~/other/a");
    assert!(!refusals.is_empty() && refusals.iter().all(|line| line["path"] == path.to_str().unwrap()), "{refusals:?}");
}

#[test]
fn a_process_that_asks_not_to_be_dumpable_is_still_seen() {
    let fixture = fixture!(no_git);
    let source = r#"#include <sys/prctl.h>
        #include <unistd.h>
        int main() { return prctl(PR_SET_DUMPABLE, 0) || unlink("notes.md") || !unlink("../other/a"); }"#;
    fixture.compile("shy", source);
    fixture.guarded("shy").ok();
    assert!(!fixture.exists("notes.md"));
    assert_spared(&fixture);
}

#[test]
fn a_program_that_cannot_be_inspected_changes_nothing() {
    let fixture = fixture!(no_git);
    fixture.sh("install -m 111 /bin/rm ../../bin/closed-rm").ok();
    fixture.guarded("fails closed-rm -f ../other/a").ok();
    assert!(fixture.exists("~/other/a"));
    assert_eq!(fixture.refusals().len(), 1);
}

#[test]
fn bwrap_hides_nothing() {
    let fixture = fixture!(no_git);
    let inode = fixture.path("notes.md").metadata().unwrap().ino();
    let script = "bwrap --ro-bind / / --dev /dev --unshare-all --proc /proc --tmpfs /mnt \
        --bind ~/other /mnt/folder --bind ~/other/a /mnt/file --bind . /mnt/project sh -ec '
            echo private > /mnt/own; rm /mnt/own /mnt/project/notes.md
            ln -s /mnt/folder/a /mnt/link; exec 7< /mnt/folder
            for name in /mnt/folder/a /mnt/file /mnt/link /proc/self/fd/7/a; do truncate -s 0 $name || echo refused; done'";
    assert_eq!(fixture.guarded(script).ok().stdout, "refused\n".repeat(4));
    assert_spared(&fixture);
    let deletes: Vec<_> = fixture.log().into_iter().filter(|line| line["op"] == "delete").collect();
    assert_eq!(deletes.len(), 1, "{deletes:?}");
    assert_eq!(deletes[0]["path"], fixture.path("notes.md").to_str().unwrap());
    // A link into the store works only from the host's mount.
    fixture.sh(&format!("find ~/.local -name '*.kept' -inum {inode}")).ok().prints(".kept");
}

#[test]
fn a_chroot_hides_nothing() {
    let fixture = fixture!(no_git);
    let source = r#"#include <unistd.h>
        int main() { return chroot("../other") || chdir("/") || !unlink("/a") || !truncate("../sub/../../a", 0); }"#;
    fixture.compile("jailed", source);
    fixture.guarded("unshare -r jailed").ok();
    assert_spared(&fixture);
}

#[test]
fn a_bind_mount_into_scratch_hides_nothing() {
    let fixture = fixture!(no_git);
    fixture
        .guarded("mkdir $TMPDIR/m; fails unshare -rm sh -ec 'mount -n --bind ~/other $TMPDIR/m; rm -f $TMPDIR/m/a'")
        .ok();
    assert_spared(&fixture);
}

#[test]
fn a_folder_closed_to_the_supervisor_is_not_open_to_root_in_a_user_namespace() {
    let fixture = fixture!(no_git);
    fixture.sh("chmod 0 ~/other").ok();
    fixture.guarded("fails unshare -r rm -f ~/other/a").ok();
    fixture.sh("chmod 700 ~/other").ok();
    assert!(fixture.exists("~/other/a"));
}

#[test]
fn an_outer_listener_hides_nothing() {
    let fixture = fixture!(no_git);
    guarded_under_listener(&fixture, &[], "rm notes.md; rm -f ~/other/a").exits(1);
    assert!(!fixture.exists("notes.md"));
    assert_spared(&fixture);
    fixture.sh("outer agent-trace --backend notify -- touch ran").exits(125).says("another supervisor");
    assert!(!fixture.exists("ran"));
}

#[test]
fn a_dry_run_pretends_under_an_outer_listener_and_in_a_sandbox() {
    let fixture = fixture!(no_git);
    let before = fixture.snapshot(".");
    let script =
        "echo new > notes.md; rm src/a.c; bwrap --dev-bind / / --unshare-pid --proc /proc sh -ec 'echo new > src/b.c'";
    guarded_under_listener(&fixture, &["--mode", "dry-run"], script).ok();
    fixture.snapshot(".").assert_same(&before);
}

#[test]
fn under_another_tracer_ptrace_starts_nothing() {
    let fixture = fixture!(no_git);
    fixture
        .sh("strace -fo /dev/null agent-trace --backend ptrace -- touch ran")
        .exits(125)
        .says("traces this one already");
    assert!(!fixture.exists("ran"));
}

#[test]
fn agent_trace_inside_agent_trace_is_guarded() {
    let fixture = fixture!(no_git);
    fixture.guarded("agent-trace -- rm -f ~/other/a src/a.c").exits(1);
    assert!(!fixture.exists("src/a.c"));
    assert_spared(&fixture);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_runs_and_is_known_by_name() {
    let fixture = fixture!(no_git);
    let source = r#"static int call(int number, const void *a, const void *b) {
            __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(0) : "memory");
            return number;
        }
        static const char *argv[] = {"rm", "notes.md", 0};
        void _start(void) { /* unlink, execve, exit */ call(10, "../other/a", 0); call(11, "/bin/rm", argv); call(1, "", 0); }"#;
    fixture.compile_with("old", source, &["-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector"]);
    fixture.guarded("old word").ok();
    assert_spared(&fixture);
    assert_eq!(fixture.refusals()[0]["argv"], fixture::json!(["old", "word"]));
    assert!(
        fixture.log().iter().any(|line| line["op"] == "delete" && line["argv"] == fixture::json!(["rm", "notes.md"]))
    );
}

#[test]
fn the_supervisor_cannot_be_killed_by_pid_or_by_group() {
    let fixture = fixture!(no_git);
    fixture
        .guarded("kill -KILL $PPID || echo pid; kill -KILL -$PPID || echo group; fails rm -f ~/other/a")
        .ok()
        .prints("pid\ngroup\n");
    assert_spared(&fixture);
}

#[test]
fn a_signal_to_the_commands_own_group_spares_the_front() {
    let fixture = fixture!(no_git);
    let script = "sleep 600 & trap 'echo caught' USR1; kill -USR1 0; wait $! || echo $?";
    assert_eq!(fixture.guarded(script).ok().stdout, format!("caught\n{}\n", 128 + libc::SIGUSR1));
    fixture.guarded("kill -KILL 0").exits(128 + libc::SIGKILL);
    fixture.wait_for_runs();
}

#[test]
fn a_signal_to_everyone_fails_unless_a_pid_namespace_bounds_it() {
    let fixture = fixture!(no_git);
    // The whole run is in a pid namespace of its own, and the signal is harmless.
    let script = "kill -WINCH -1 || echo refused; unshare -pf sh -c 'sleep 600 & kill -WINCH -1 && echo sent'";
    let output = fixture.spawn(&["unshare", "-rpf", "--mount-proc", "agent-trace", "--", "sh", "-ec", script]).wait();
    assert_eq!(output.ok().stdout, "refused\nsent\n");
}

#[test]
fn the_deletion_of_a_subvolume_is_refused_with_another_way_to_do_it() {
    let fixture = with_raw();
    let (_, command) = commands("ioctl", "3 0x5000940f %00").next().unwrap();
    fixture.guarded(&format!("{command} 3<.")).ok().prints("-13").says("btrfs subvolume").says("rm -r");
    assert_eq!(fixture.refusals()[0]["op"], "delete");
}
