use fixture::fixture;

use crate::assert_works;

#[test]
fn a_call_that_can_do_no_harm_is_no_refusal() {
    let fixture = fixture!(no_git);
    assert_works(
        &fixture,
        "rm -f ~/other/missing; mkdir -p ~/other/sub; chmod 644 ~/other/a; chown $(id -u) ~/other/a
        fails rmdir ~/other/sub; fails unlink ~/other/sub; fails cat .env; fails eval 'set -C; true > ~/other/a'
        mv -n notes.md ~/other/a || true",
    );
}

#[test]
fn git_goes_about_its_work() {
    let fixture = fixture!();
    fixture.write(".env.local", "A=1\n");
    for number in 0..150 {
        fixture.write(format!("untracked/{number}"), "x");
    }
    assert_works(
        &fixture,
        "git stash -qu; git stash pop -q; git checkout -qb topic; git add untracked; git commit -qm many
        git checkout -q main; git merge -q topic; git worktree add -q ../tree topic; git worktree remove ../tree
        git clone -q . $TMPDIR/clone; rm -rf $TMPDIR/clone; git gc -q --prune=now; git fsck",
    );
}

#[test]
fn streams_and_inherited_files_are_written_freely() {
    let fixture = fixture!(no_git);
    fixture.sh("agent-trace -- sh -ec 'echo one > /dev/null; echo two >> /dev/stdout; echo x > /proc/self/comm' >> ~/other/a").ok();
    assert_eq!(fixture.read("~/other/a"), "other/a\ntwo\n");
    assert!(fixture.refusals().is_empty());
}

#[test]
fn ordinary_reads_are_not_recorded() {
    let fixture = fixture!(no_git);
    fixture.guarded("cat notes.md ~/other/a").ok();
    let log = fixture.log();
    assert!(!log.is_empty() && log.iter().all(|call| call["op"] == "exec"), "{log:?}");
}

#[test]
fn threads_that_race_for_one_name_all_make_progress() {
    let fixture = fixture!(no_git);
    fixture.compile(
        "contend",
        r#"#include <fcntl.h>
        #include <pthread.h>
        #include <unistd.h>
        static void *lock(void *unused) {
            for (int won = 0; won < 20;) {
                int fd = open("lock", O_CREAT | O_EXCL | O_WRONLY | O_NONBLOCK, 0644);
                if (fd >= 0) { close(fd); won++; if (unlink("lock")) _exit(1); }
            }
            return unused;
        }
        int main(void) {
            pthread_t threads[4];
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, lock, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }"#,
    );
    assert_works(&fixture, "contend");
    assert!(!fixture.exists("lock"));
}

#[test]
fn deleting_a_folders_first_entry_through_its_descriptor_is_no_recursive_delete() {
    let fixture = fixture!(no_git);
    for number in 0..150 {
        fixture.write(format!("logs/{number}"), "x");
    }
    let first = "first=$(ls -U logs | head -1)";
    assert_works(&fixture, &format!("{first}; echo x > $TMPDIR/$first; install $TMPDIR/$first logs/"));
    assert_works(&fixture, &format!("{first}; gzip logs/$first"));
}
