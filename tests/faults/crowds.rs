use fixture::fixture;

/// 128 threads and 128 processes wait for one signal, then each overwrites a file, makes one and deletes it.
const CROWD: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
static int gate[2];
static void *work(void *number) {
    char old[32], new[32], go;
    sprintf(old, "old/%ld", (long)number);
    sprintf(new, "new%ld", (long)number);
    if (read(gate[0], &go, 1) != 1) _exit(2);
    if (close(open(old, O_WRONLY | O_TRUNC)) || close(creat(new, 0644)) || unlink(new)) { perror(new); _exit(1); }
    return 0;
}
int main(void) {
    static char go[256];
    pthread_t threads[128];
    int status;
    if (pipe(gate)) return 2;
    for (long n = 128; n < 256; n++) if (!fork()) _exit(work((void *)n) != 0);
    for (long n = 0; n < 128; n++) if (pthread_create(&threads[n], 0, work, (void *)n)) return 2;
    if (write(gate[1], go, 256) != 256) return 2;
    for (int n = 0; n < 128; n++) pthread_join(threads[n], 0);
    while (wait(&status) > 0) if (status) return 1;
}"#;

#[test]
fn a_crowd_of_256_under_a_limit_of_256_descriptors_loses_no_record_and_leaks_none() {
    let fixture = fixture!(no_git);
    fixture.compile("crowd", CROWD);
    // Large enough that each copy goes to a worker while its caller waits.
    (0..256).for_each(|number| drop(fixture.write(format!("old/{number}"), vec![b'x'; 70_000 + number])));
    let before = fixture.snapshot(".");
    let count = "sleep 0.3; ls /proc/$PPID/fd | wc -l";
    let output =
        fixture.sh(&format!("ulimit -n 256; agent-trace -- sh -ec 'crowd; {count}; crowd; crowd; {count}'")).ok();
    let open: Vec<u32> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!(open[0] > 0, "the descriptors could not be listed: {output}");
    assert!(open[1] <= open[0] + 8, "descriptors grew: {open:?}");
    let log = fixture.log();
    for op in ["write", "create", "delete"] {
        assert_eq!(log.iter().filter(|call| call["op"] == op && call["verdict"] == "allow").count(), 3 * 256, "{op}");
    }
    fixture.agent_trace(&["undo", "--apply"]).ok();
    fixture.snapshot(".").assert_same(&before);
}

#[test]
fn a_reused_pid_is_not_taken_for_the_program_that_had_it() {
    let fixture = fixture!(no_git);
    fixture.write("~/.ssh/id_ed25519", "hidden-value");
    // In a pid namespace of its own, the next pid can be chosen. ssh-keygen may read the key; a shell may not.
    // Left to itself the kernel reuses no pid within a millisecond, and the guard relies on that.
    fixture.write(
        "~/reuse",
        "next() { echo 499 > /proc/sys/kernel/ns_last_pid; }
        next; ssh-keygen -l -f ~/.ssh/id_ed25519 & first=$!; wait
        sleep 0.002; next; (read -r key < ~/.ssh/id_ed25519; echo $key) & second=$!; wait
        echo pids $first $second",
    );
    let namespace = "unshare --user --map-root-user --pid --fork --mount-proc";
    let output =
        fixture.sh(&format!("{namespace} agent-trace --allow write:/proc/sys/kernel/ns_last_pid -- sh ~/reuse")).ok();
    assert_eq!(output.stdout, "\npids 500 500\n");
    let reads = fixture.log().into_iter().filter(|call| call["op"] == "read");
    let mut verdicts: Vec<_> = reads.map(|call| format!("{} {}", call["argv"][0], call["verdict"])).collect();
    verdicts.dedup();
    assert_eq!(verdicts, [r#""ssh-keygen" "allow""#, r#""sh" "deny""#]);
}
