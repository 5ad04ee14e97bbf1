#include "base/last_thread.h"

#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/thread.h"

/* Field numbers in /proc/self/stat, from proc(5). */
enum {
    STAT_NAME = 2,
    STAT_THREADS = 20,
};

enum {
    THREAD_NAME_BYTES = 32,
};

/* The signal mask of the program's thread that first made us start a thread. */
static sigset_t program_mask;

void last_thread_note_start(void)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;

    if (!atomic_flag_test_and_set(&noted))
        pthread_sigmask(SIG_BLOCK, NULL, &program_mask);
}

/*
 * The link vanishes when the main thread exits. Reading the link needs no descriptor, so the check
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
    char text[1024];
    const char *field = strrchr(attribute_read(text, sizeof(text), "/proc/self/stat"), ')');

    if (!field || strncmp(field, ") Z", strlen(") Z")) != 0)
        return -1;
    for (int number = STAT_NAME; field && number < STAT_THREADS; number++)
        field = strchr(field + 1, ' ');

    /* The count includes the zombie main thread. strtol() would need glibc 2.38's C23 variant. */
    return field ? (long)strtod(field, NULL) - 1 : -1;
}

/* The program's threads inherit its name, which may have the prefix too. */
static long count_threads_named(const char *prefix)
{
    char program[THREAD_NAME_BYTES], name[THREAD_NAME_BYTES];
    long count = 0;
    glob_t files;

    if (glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &files) != 0)
        return 0;
    attribute_read(program, sizeof(program), "/proc/self/comm");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        attribute_read(name, sizeof(name), "%s", files.gl_pathv[i]);
        count += strncmp(name, prefix, strlen(prefix)) == 0 && strcmp(name, program) != 0;
    }
    globfree(&files);
    return count;
}

/*
 * The exit handlers get a thread of their own, which counts as the program's. Their launches are
 * therefore gated, our threads keep serving them, and signals can interrupt them.
 */
static _Noreturn void *exit_program(void *unused)
{
    (void)unused;
    prctl(PR_SET_NAME, "exit");
    pthread_sigmask(SIG_SETMASK, &program_mask, NULL);
    exit(EXIT_SUCCESS);
}

/* Threads may start and end while they are being listed, so they are counted before and after. */
void last_thread_check(const char *prefix)
{
    static atomic_flag exiting = ATOMIC_FLAG_INIT;
    long surviving = main_thread_may_have_exited() ? count_surviving_threads() : -1;
    pthread_t thread;

    if (surviving < 0 || count_threads_named(prefix) != surviving ||
        count_surviving_threads() != surviving || atomic_flag_test_and_set(&exiting))
        return;
    if (background_thread_start(&thread, exit_program, NULL) == 0)
        pthread_detach(thread);
    else
        atomic_flag_clear(&exiting);
}
