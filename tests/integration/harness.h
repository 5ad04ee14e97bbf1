/*
 * Real gpuarbd processes for tests. $GPUARB_TEST_BACKEND chooses their back end (default: cpu), and
 * $GPUARB_TEST_VERBOSE shows their logs even when all is well. $GPUARB_TEST_FILTER is a pattern for
 * the names of the tests to run.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/util.h"
#include "tests/test.h"

/* Bounds every wait for something that must happen. No test passes by reaching it. */
#define TIMEOUT_NS (30 * SEC)

/*
 * The daemons' silence_timeout, where a test's configuration names none. On a crowded machine a
 * process can go without the CPU for the default, and would then let go of those that it holds.
 */
#define SILENCE_NS SEC

/* Polls for what no descriptor announces. */
#define await_true(condition)                                                                      \
    for (int64_t until_ = clock_now() + TIMEOUT_NS; !(condition); sleep_until(clock_now() + MSEC)) \
        if (clock_now() > until_)                                                                  \
    fail_msg("never came true: %s", #condition)

const char *test_backend(void);
bool backend_is(const char *name);

/* Skips a test that would show nothing new on a GPU. */
void cpu_only(void);

/* A path in the build folder, such as "bin/gpuarbd". It lasts for the next three calls. */
PRINTF_LIKE(1, 2) const char *build_path(const char *format, ...);

/* A file's bytes, with a NUL after them. The caller frees them. size may be NULL. */
char *read_file(const char *path, size_t *size);

/* Waits for a child. Returns its exit status, or 128 plus the signal that ended it. */
int await_exit(pid_t pid);

/* Sends SIGSTOP, and waits: kill() returns while the process's threads may still be at work. */
void freeze(pid_t pid);

long resident_kib(pid_t pid);
size_t count_descriptors(pid_t pid);
size_t count_threads_taking_signals(pid_t pid);

struct output {
    int status; /* as from await_exit() */
    char text[16384];
};

/* Runs a program to its end, and collects its standard output and error together. */
void run_program(struct output *output, const char *const argv[]);
#define RUN(output, ...) run_program(output, (const char *const[]){ __VA_ARGS__, NULL })

struct daemon {
    pid_t pid;
    char folder[32]; /* a test may keep files here; they go with the daemon */
    char socket[64];
    char config[64];
    char log[64];
};

/* Returns once it listens. config is JSON, or NULL for four CUs where the back end is the CPU. */
void daemon_start(struct daemon *daemon, const char *config);
void daemon_start_program(struct daemon *daemon, const char *program, const char *config);

/* For a reload. */
void rewrite_config(const struct daemon *daemon, const char *text);

/* Fails the test unless the daemon exits with 0, its socket gone and no sanitizer's report made. */
void daemon_stop(struct daemon *daemon);
void daemon_await_stop(struct daemon *daemon); /* the same, with no signal sent */
void daemon_kill(struct daemon *daemon);

/* A line is written a little after what it tells of, so wait for it with await_true(). */
unsigned times_logged(const struct daemon *daemon, const char *words);

/* The one that run_with_daemon() starts. $GPUARB_SOCKET names it. */
extern struct daemon shared_daemon;

/* For main(): runs the tests against one daemon, since a GPU is slow to start. */
int run_tests_with_daemon(const struct CMUnitTest *tests, size_t count, const char *config);
#define run_with_daemon(tests, config) run_tests_with_daemon(tests, ARRAY_SIZE(tests), config)

/* The same, but on any back end except the CPU it reports one skip and starts nothing. */
int run_tests_on_cpu(const struct CMUnitTest *tests, size_t count, const char *config);
#define run_on_cpu(tests, config) run_tests_on_cpu(tests, ARRAY_SIZE(tests), config)
