// Makes one real file operation for each line of its input, and answers with its errno.
// A line is: VERB PATH OTHER NUMBER
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static int put(const char *path, int flags, off_t offset, const char *text) {
    int file = open(path, flags | O_NONBLOCK, 0666);
    if (file < 0) return -1;
    int result = *text && pwrite(file, text, strlen(text), offset) < 0 ? -1 : 0;
    close(file);
    return result;
}

static int map(const char *path, long number) {
    struct stat found;
    int file = open(path, O_RDWR | O_NONBLOCK);
    if (file < 0) return -1;
    fstat(file, &found);
    char *bytes = mmap(NULL, found.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (bytes == MAP_FAILED) return -1;
    bytes[number % found.st_size] ^= 1;
    return munmap(bytes, found.st_size);
}

// Descriptors that stay open, and so may outlive their names.
static int held[2] = {-1, -1};

static int hold(const char *path, int flags, long number) {
    close(held[number % 2]);
    return held[number % 2] = open(path, flags | O_NONBLOCK);
}

// Reports a prompt, as an agent's hook does.
static int start_turn(void) {
    static const char prompt[] = "{\"hook_event_name\": \"UserPromptSubmit\"}\n";
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) < 0 || write(ends[1], prompt, strlen(prompt)) < 0) return -1;
    close(ends[1]);
    pid_t hook = fork();
    if (hook == 0) {
        dup2(ends[0], STDIN_FILENO);
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execlp("agent-trace", "agent-trace", "hook", NULL);
        _exit(127);
    }
    close(ends[0]);
    return waitpid(hook, &status, 0) == hook && status == 0 ? 0 : -1;
}

static int operate(const char *verb, const char *path, const char *other, long number);

// Several processes work at once on two names, and on a name inside each.
static int race(const char *path, const char *other, long number) {
    static const char *verbs[] = {"create", "overwrite", "log",      "log",  "write", "unlink", "unlink",  "rename",
                                  "rename", "noreplace", "exchange", "link", "mkdir", "rmdir",  "truncate"};
    char inner[2][1100];
    snprintf(inner[0], sizeof inner[0], "%s/a", path);
    snprintf(inner[1], sizeof inner[1], "%s/a", other);
    const char *names[] = {path, other, path, other, inner[0], inner[1]};
    for (int process = 0; process < 3; process++) {
        if (fork() != 0) continue;
        srandom(number * 3 + process);
        for (int step = 0; step < 20; step++) {
            const char *verb = verbs[random() % (sizeof verbs / sizeof *verbs)];
            operate(verb, names[random() % 6], names[random() % 6], random() % 8000 | 1);
        }
        _exit(0);
    }
    while (wait(NULL) > 0) {}
    return 0;
}

static int operate(const char *verb, const char *path, const char *other, long number) {
    static const int modes[] = {0644, 0600, 0755, 0444, 0555, 0700, 0, 0200, 0100, 0777, 02755, 04755};
    struct timespec times[2] = {{0, UTIME_OMIT}, {1000000000 + number % 3, 5}};
    char text[64], name[16], link_to_held[32];
    int file = held[held[number % 2] < 0 ? 1 - number % 2 : number % 2];
    snprintf(link_to_held, sizeof link_to_held, "/proc/self/fd/%d", file);
    snprintf(text, sizeof text, "%0*ld\n", 5 + (int)(number % 2), number);
    snprintf(name, sizeof name, "user.%c", 'a' + (int)(number % 2));
#define IS(word) (strcmp(verb, word) == 0)
    if (IS("create")) return put(path, O_WRONLY | O_CREAT | O_EXCL, 0, number % 5 ? text : "");
    if (IS("overwrite")) return put(path, O_WRONLY | O_CREAT | O_TRUNC, 0, text);
    if (IS("write")) return put(path, O_RDWR, number % 4, text);
    if (IS("append")) return put(path, O_WRONLY | O_APPEND, 0, text);
    if (IS("log")) return put(path, O_WRONLY | O_APPEND | O_CREAT, 0, text);
    if (IS("race")) return race(path, other, number);
    if (IS("hold")) return hold(path, number % 3 ? O_RDWR : O_RDONLY, number);
    if (IS("hold-unlink")) return hold(path, number % 3 ? O_RDWR : O_RDONLY, number) < 0 ? -1 : unlink(path);
    if (IS("held-write")) return pwrite(file, text, strlen(text), number % 9);
    if (IS("held-truncate")) return ftruncate(file, number % 12);
    if (IS("held-chmod")) return fchmod(file, number % 3 ? 0600 : 0755);
    if (IS("held-reopen")) return put(link_to_held, O_WRONLY | O_TRUNC, 0, text);
    if (IS("open")) return put(path, O_RDWR, 0, "");
    // Now and then large enough to be kept in another way.
    if (IS("truncate")) return truncate(path, number % 8 ? number % 12 : 1100000 + number);
    if (IS("mmap")) return map(path, number);
    if (IS("unlink")) return unlink(path);
    if (IS("rename")) return rename(path, other);
    if (IS("noreplace")) return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_NOREPLACE);
    if (IS("exchange")) return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
    if (IS("link")) return link(path, other);
    // Only a last name, so that no symlink leads out of the tree.
    if (IS("symlink")) return symlink(strrchr(path, '/') + 1, other);
    if (IS("turn")) return start_turn();
    if (IS("mkdir")) return mkdir(path, 0777);
    if (IS("mkfifo")) return mkfifo(path, 0666);
    if (IS("rmdir")) return rmdir(path);
    if (IS("chmod")) return chmod(path, modes[number % (sizeof modes / sizeof *modes)]);
    if (IS("setxattr")) return lsetxattr(path, name, text, strlen(text), 0);
    if (IS("removexattr")) return lremovexattr(path, name);
    if (IS("times")) return utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
    abort();
}

int main(void) {
    char verb[16], path[1024], other[1024];
    long number;
    while (scanf("%15s %1023s %1023s %ld", verb, path, other, &number) == 4) {
        printf("%d\n", operate(verb, path, other, number) < 0 ? errno : 0);
        fflush(stdout);
    }
    return 0;
}
