#include "client/gate/last_thread.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "client/gate/gate.h"

/* Field numbers in /proc/self/stat, from proc(5). */
enum {
    STAT_NAME = 2,
    STAT_THREADS = 20,
};

/* The signal mask of the program's thread that first made the gate start a thread. */
static sigset_t program_mask;

void last_thread_note_start(void)
{
    if (gate.threads == 0)
        pthread_sigmask(SIG_BLOCK, NULL, &program_mask);
}

/*
 * The link vanishes when the main thread exits. Reading the link needs no descriptor, so the gate
 * does not disturb a running program that relies on getting the lowest free descriptor.
 */
static bool main_thread_may_have_exited(void)
{
    char first;

    return readlink("/proc/self/exe", &first, sizeof(first)) < 0;
}

/* Returns how many threads have outlived the main thread, or -1 if that is alive or unknown. */
static long count_surviving_threads(void)
{
    char text[1024] = "";
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    const char *field;

    if (fd < 0)
        return -1;
    field = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    if (!field || strncmp(field, ") Z", strlen(") Z")) != 0)
        return -1;
    for (int number = STAT_NAME; field && number < STAT_THREADS; number++)
        field = strchr(field + 1, ' ');

    /* The count includes the zombie main thread. strtol() would need glibc 2.38's C23 variant. */
    return field ? (long)strtod(field, NULL) - 1 : -1;
}

/*
 * The exit handlers get a thread of their own, which is not one of the gate's. Their launches are
 * therefore gated, the monitor keeps serving them, and signals can interrupt them.
 */
static _Noreturn void *exit_program(void *unused)
{
    (void)unused;
    pthread_sigmask(SIG_SETMASK, &program_mask, NULL);
    exit(EXIT_SUCCESS);
}

void last_thread_check(void)
{
    pthread_t thread;
    bool finished;

    if (!main_thread_may_have_exited())
        return;
    gate_lock();
    finished = count_surviving_threads() == gate.threads;
    gate_unlock();
    if (finished && background_thread_start(&thread, exit_program, NULL) == 0)
        pthread_detach(thread);
}
