/* floor COMMAND...: the cheapest supervisor that could exist. It has the kernel hold each call that opens, names or
 * runs a file, or changes its size, mode or owner, and releases the call unread. agent-trace holds more than these.
 *
 * Compiled with -DLOOKUP, it does the least that a guard must: it also holds changes of a file's times, reads each
 * call's path from the caller, and looks it up once. It still decides, records and keeps nothing. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Older headers lack these. */
#define FCHMODAT2 452
#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

static const unsigned held[] = {
    SYS_openat, SYS_openat2, SYS_mkdirat, SYS_linkat, SYS_symlinkat, SYS_renameat, SYS_renameat2, SYS_unlinkat,
    SYS_execve, SYS_execveat, SYS_truncate, SYS_ftruncate, SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat,
#ifdef SYS_open
    SYS_open, SYS_creat, SYS_mkdir, SYS_link, SYS_symlink, SYS_rename, SYS_unlink, SYS_rmdir, SYS_chmod, SYS_chown,
    SYS_lchown,
#endif
#ifdef LOOKUP
    SYS_utimensat,
#endif
};
enum { HELD = sizeof held / sizeof *held };

static int install_filter(void) {
    struct sock_filter code[HELD + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [HELD + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        [HELD + 2] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    for (int i = 0; i < HELD; i++) code[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, held[i], HELD - i, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){HELD + 3, code});
}

#ifdef LOOKUP
static void look_up_path(const struct seccomp_notif *call) {
    const __u64 *args = call->data.args;
    /* What is too small for an address is a descriptor, which a path may follow. */
    int has_descriptor = (int)args[0] == AT_FDCWD || args[0] < 4096, start = has_descriptor ? (int)args[0] : AT_FDCWD;
    /* As agent-trace's filter does, pass over the opens of folders. */
    if (call->data.nr == SYS_openat && args[2] & (O_DIRECTORY | O_PATH)) return;
    char path[256] = "", whole[300];
    struct iovec ours = {path, sizeof path - 1}, theirs = {(void *)args[has_descriptor], sizeof path - 1};
    if (args[has_descriptor] >= 4096) process_vm_readv(call->pid, &ours, 1, &theirs, 1, 0);
    if (start == AT_FDCWD) snprintf(whole, sizeof whole, "/proc/%u/cwd/%s", call->pid, path);
    else snprintf(whole, sizeof whole, "/proc/%u/fd/%d%s%s", call->pid, start, *path ? "/" : "", path);
    stat(*path == '/' ? path : whole, &(struct stat){0});
}
#endif

static void exit_with_command(int signal) {
    int status;
    if (waitpid(-1, &status, WNOHANG) > 0) _exit(status != 0);
}

int main(int argc, char **argv) {
    int ends[2], listener = -1;
    if (argc < 2 || pipe(ends)) errx(2, "usage: floor COMMAND...");
    signal(SIGCHLD, exit_with_command);
    /* Until its exec the child shares our descriptors, so the listener that it makes is ours too. */
    if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) == 0) {
        listener = install_filter();
        if (listener >= 0 && write(ends[1], &listener, sizeof listener) > 0) execvp(argv[1], argv + 1);
        err(2, "%s", argv[1]);
    }
    if (read(ends[0], &listener, sizeof listener) <= 0) err(2, "no listener");
    ioctl(listener, SET_LISTENER_FLAGS, SYNC_WAKE_UP);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
#ifdef LOOKUP
        look_up_path(&call);
#endif
        struct seccomp_notif_resp reply = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
}
