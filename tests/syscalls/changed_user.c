/* changed_user MODE PATH...: becomes user 65534 without an exec, as apt's helpers do, and then deletes each PATH. It
 * prints each errno, or 0. With `whole` it has threads and a timer, and does that in a fork. With `effective` it changes
 * only its effective id, and with `back` it then changes that back. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void handle(int signal) {}

static void *idle(void *unused) {
    for (;;) pause();
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "whole")) {
        pthread_t thread;
        sigset_t mask;
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle}, NULL);
        for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, idle, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
        for (int i = 0; i < 20; i++)
            if (setegid(1) || setegid(0)) return 2;
        if (setresgid(65534, 65534, 65534) || setresuid(65534, 65534, 65534)) return 3;
        alarm(0);
        if (sigprocmask(SIG_BLOCK, NULL, &mask) || sigismember(&mask, SIGALRM)) return 4;
        if (fork()) {
            while (wait(NULL) > 0 || errno == EINTR) {}
            return 0;
        }
    } else if (seteuid(65534) || (!strcmp(argv[1], "back") && seteuid(0))) {
        return 5;
    }
    for (int i = 2; i < argc; i++) printf("%d\n", unlink(argv[i]) ? errno : 0);
}
