/* raw native|i386 NUMBER ARG...: makes one system call and prints its result, or minus its errno. An ARG is
 *   a number      @text        %hex bytes
 *   &ARG,ARG      an array of words of the call's own size
 *   =ARG,ARG      an array of 64-bit words
 *   unix, tcp     a new socket; the second is bound to loopback
 *   pidfd:PID
 * Built without PIE, so that 32-bit calls can address the arena. */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static char arena[16][512];
static int used, is_i386;

static long parse(char *word) {
    char *bytes = arena[used], *rest = word + 1;
    used += strchr("@%&=", *word) != NULL;
    switch (*word) {
    case '@':
        return (long)strcpy(bytes, rest);
    case '%':
        for (char *next = bytes; *rest; rest += 2) sscanf(rest, "%2hhx", next++);
        return (long)bytes;
    case '&':
    case '=':
        for (int size = *word == '&' && is_i386 ? 4 : 8, at = 0; rest; at += size) {
            long value = parse(strsep(&rest, ","));
            memcpy(bytes + at, &value, size);
        }
        return (long)bytes;
    case 'u':
        return socket(AF_UNIX, SOCK_STREAM, 0);
    case 't': {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        int server = socket(AF_INET, SOCK_STREAM, 0);
        return bind(server, (void *)&address, sizeof address) ? -1 : server;
    }
    case 'p':
        return syscall(SYS_pidfd_open, atoi(word + strlen("pidfd:")), 0);
    default:
        return strtol(word, NULL, 0);
    }
}

static long call(long number, long *a) {
#ifdef __x86_64__
    if (is_i386) {
        int result;
        /* The kernel ignores the high half of a register, so the supervisor must too. */
        long noise = 0x5a5aL << 32;
        __asm__ volatile("xchg %[last], %%rbp; int $0x80; xchg %[last], %%rbp"
                         : "=a"(result)
                         : "a"(number), "b"(a[0] ^ noise), "c"(a[1] ^ noise), "d"(a[2]), "S"(a[3]), "D"(a[4]),
                           [last] "r"(a[5])
                         : "memory", "r8", "r9", "r10", "r11");
        return result;
    }
#endif
    long result = syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    return result < 0 ? -errno : result;
}

int main(int argc, char **argv) {
    long args[6] = {0};
    is_i386 = !strcmp(argv[1], "i386");
    for (int i = 3; i < argc; i++) args[i - 3] = parse(argv[i]);
    printf("%ld\n", call(atol(argv[2]), args));
}
