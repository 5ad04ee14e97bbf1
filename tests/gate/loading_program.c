/*
 * A program that loads the driver at run time, and does unusual things to its process. Each line of
 * its input is one command, and is answered by "= RESULT".
 */
#include "tests/gate/loading_program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "base/util.h"

enum {
    DESCRIPTORS = 1024,
};

static void *driver, *context;
static bool by_version;

static void *look_up(const char *name)
{
    return by_version ? dlvsym(driver, name, "libcuda.so.1") : dlsym(driver, name);
}

/* Every function that this program calls takes at most two words. */
static unsigned call(const char *name, void *first, void *second)
{
    void *address = look_up(name);

    return address ? (__extension__(unsigned (*)(void *, void *)) address)(first, second)
                   : NOT_FOUND;
}

static unsigned launch(void)
{
    if (dlsym(driver, "plugin_launch"))
        return call("plugin_launch", NULL, NULL);
    if (!context)
        call("cuDevicePrimaryCtxRetain", (void *)&context, NULL);
    call("cuCtxSetCurrent", context, NULL);
    return call("cuGraphLaunch", (void *)1, NULL) + call("cuStreamSynchronize", NULL, NULL);
}

static int launch_in_thread(void *unused)
{
    (void)unused;
    return (int)launch();
}

/* The gate's own threads start under the same default. */
static unsigned launch_on_small_stack(void)
{
    pthread_attr_t attributes;
    thrd_t thread;
    int result = NOT_FOUND;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 * KIB);
    pthread_setattr_default_np(&attributes);
    if (thrd_create(&thread, launch_in_thread, NULL) == thrd_success)
        thrd_join(thread, &result);
    return (unsigned)result;
}

/* Puts a socket of the program's, with a byte waiting in it, in the place of every other socket. */
static int pair[2];
static bool reused[DESCRIPTORS];

static unsigned reuse_sockets(void)
{
    unsigned count = 0;
    struct stat status;

    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
        reused[fd] = fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair);
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        count += reused[fd] && dup2(pair[0], fd) == fd;
    send(pair[1], "", 1, 0);
    return count == 0;
}

/* Counts what has been closed, read or written. */
static unsigned count_damage(void)
{
    char byte;
    unsigned damage = (recv(pair[0], &byte, 1, MSG_PEEK) != 1) + (recv(pair[1], &byte, 1, 0) >= 0);
    struct stat ours, status;

    fstat(pair[0], &ours);
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        damage += reused[fd] && (fstat(fd, &status) < 0 || status.st_ino != ours.st_ino);
    return damage;
}

/* Runs kernels of a millisecond, and closes every descriptor after each. */
static unsigned launch_and_close(long count)
{
    unsigned result = 0;

    for (; count > 0; count--) {
        result |= call("cuGraphLaunch", (void *)1000, NULL);
        result |= call("cuStreamSynchronize", NULL, NULL);
        closefrom(STDERR_FILENO + 1);
    }
    return result;
}

static unsigned exit_in_child(pid_t child, unsigned (*work)(void))
{
    int status = -1;

    if (child == 0)
        exit(work ? (int)work() : 0); /* NOLINT(concurrency-mt-unsafe): this is what is tested */
    waitpid(child, &status, 0);
    return (unsigned)status;
}

static void launch_at_exit(void)
{
    printf("= %u\n", launch());
}

static int serve_input(void *answers_first);

/* The child takes over the input, and answers this command. */
static unsigned start_child(const char *how)
{
    static char stack[MIB] __attribute__((aligned(16)));
    char *const argv[] = { "/proc/self/exe", "child", NULL };
    pid_t child = -1;

    if (strcmp(how, "clone") == 0) {
        child = clone(serve_input, stack + sizeof(stack), SIGCHLD, stack);
    } else if (strcmp(how, "posix_spawn") == 0) {
        posix_spawn(&child, argv[0], NULL, NULL, argv, environ);
    } else if ((child = vfork()) == 0) { /* NOLINT: vfork() is what is tested */
        execv(argv[0], argv);
        _exit(EXIT_FAILURE);
    }
    return exit_in_child(child, NULL);
}

/* The kernel refuses both calls to a process that has more than one thread. */
static unsigned change_namespaces(void)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0 ||
        setns(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), CLONE_NEWNS) < 0)
        return (unsigned)errno;
    return 0;
}

static void ignore_signal(int number)
{
    (void)number;
}

/* Without SA_RESTART, each signal makes a wait in the gate fail with EINTR. */
static unsigned launch_under_signals(void)
{
    const struct timeval interval = { .tv_usec = 500 };
    unsigned result;

    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ interval, interval }, NULL);
    result = launch();
    signal(SIGALRM, SIG_IGN);
    return result;
}

static unsigned clear_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        memset(*variable, 0, strlen(*variable));
    return (unsigned)clearenv();
}

static unsigned run_command(const char *verb, const char *word)
{
    if (strcmp(verb, "open-deep") == 0)
        return !(driver = dlopen(word, RTLD_LAZY | RTLD_DEEPBIND));
    if (strcmp(verb, "open-apart") == 0)
        return !(driver = dlmopen(LM_ID_NEWLM, word, RTLD_NOW));
    if (strcmp(verb, "is-unloaded") == 0)
        return dlopen(word, RTLD_NOW | RTLD_NOLOAD) != NULL;
    if (strcmp(verb, "clear-environment") == 0)
        return clear_environment();
    if (strcmp(verb, "child") == 0)
        return start_child(word);
    if (strcmp(verb, "change-namespaces") == 0)
        return change_namespaces();
    if (strcmp(verb, "launch-under-signals") == 0)
        return launch_under_signals();
    if (strcmp(verb, "open") == 0)
        return !(driver = dlopen(word, RTLD_NOW));
    if (strcmp(verb, "close") == 0)
        return (unsigned)dlclose(driver);
    if (strcmp(verb, "by-version") == 0)
        return !(by_version = true);
    if (strcmp(verb, "call") == 0)
        return call(word, NULL, NULL);
    if (strcmp(verb, "launch") == 0)
        return launch();
    if (strcmp(verb, "small-stack") == 0)
        return launch_on_small_stack();
    if (strcmp(verb, "reuse") == 0)
        return reuse_sockets();
    if (strcmp(verb, "launch-and-close") == 0)
        return launch_and_close(strtol(word, NULL, 10));
    if (strcmp(verb, "damage") == 0)
        return count_damage();
    if (strcmp(verb, "damage-in-child") == 0)
        return exit_in_child(fork(), count_damage);
    if (strcmp(verb, "raw-fork") == 0)
        return exit_in_child(_Fork(), NULL);
    if (strcmp(verb, "at-exit") == 0)
        return (unsigned)atexit(launch_at_exit);
    if (strcmp(verb, "exit") == 0)
        exit(0); /* NOLINT(concurrency-mt-unsafe): only this thread exits */
    if (strcmp(verb, "endless") == 0)
        return call("cuGraphLaunch", (void *)((uintptr_t)1 << 39), NULL);
    return NOT_FOUND;
}

static int serve_input(void *answers_first)
{
    char line[PATH_MAX];

    if (answers_first)
        puts("= 0");
    while (fgets(line, sizeof(line), stdin)) {
        char *word = line, *verb = strsep(&word, " \n");

        printf("= %u\n", run_command(verb, strsep(&word, "\n")));
    }
    return 0;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    return serve_input(argc > 1 ? argv[1] : NULL);
}
