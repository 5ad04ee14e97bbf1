/*
 * Runs real gpuarbd processes for tests. $GPUARB_TEST_BACKEND chooses their back end (default:
 * cpu). $GPUARB_TEST_VERBOSE prints their logs even when the tests pass. $GPUARB_TEST_FILTER is a
 * pattern for the names of the tests to run.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/util.h"
#include "tests/test.h"

/* The timeout of every wait for something that must happen. Reaching it fails the test. */
#define TIMEOUT_NS (30 * SEC)

/*
 * The silence_timeout of a daemon whose test configuration sets none. It is longer than the
 * default, because on a loaded machine a healthy process can be off the CPU for that long. The
 * daemon would then take it for silent, and run the jobs that a test expects to be held.
 */
#define SILENCE_NS SEC

/*
 * Tests run with this in $GPUARB_CONTEXT, so their clients share a worker unless they ask for
 * another. Many tests are about queues in one context, and a GPU is slow to start a new one.
 */
#define TEST_CONTEXT "test"

/* Polls a condition every millisecond, and fails the test after TIMEOUT_NS. */
#define await_true(condition)                                                                      \
    for (int64_t until_ = clock_now() + TIMEOUT_NS; !(condition); sleep_until(clock_now() + MSEC)) \
        if (clock_now() > until_)                                                                  \
    fail_msg("never came true: %s", #condition)

const char *test_backend(void);
bool backend_is(const char *name);

/* Skips the calling test on any back end but the CPU's, where a GPU would add no coverage. */
void cpu_only(void);

/* A sanitized gate needs its sanitizer's library, and loads only into sanitized programs. */
void plain_build_only(void);

/*
 * Returns a path in the build folder, given one such as "bin/gpuarbd". The result stays valid for
 * the next three calls.
 */
PRINTF_LIKE(1, 2) const char *build_path(const char *format, ...);

/* Returns a file's bytes, with a NUL after them. The caller frees them. size may be NULL. */
char *read_file(const char *path, size_t *size);

/* Like fork(), but the child gets the signal if this process ends first. */
pid_t fork_dependant(int death_signal);

/* Waits for a child. Returns its exit status, or 128 plus the signal that ended it. */
int await_exit(pid_t pid);

/* Sends SIGSTOP, and waits until every thread has stopped, which kill() alone does not do. */
void freeze(pid_t pid);

long resident_kib(pid_t pid);
size_t count_descriptors(pid_t pid);
size_t count_threads_taking_signals(pid_t pid);

struct output {
    int status; /* as await_exit() returns it */
    char text[16384];
};

/* Runs a program to its end, and collects its standard output and error together. */
void run_program(struct output *output, const char *const argv[]);
#define RUN(output, ...) run_program(output, (const char *const[]){ __VA_ARGS__, NULL })

struct daemon {
    pid_t pid;
    char folder[32]; /* a test may keep files here; removed when the daemon ends */
    char socket[64];
    char config[64];
    char log[64];
};

/*
 * Starts a daemon, and returns once it accepts connections. config is JSON text, or NULL for the
 * defaults with four CUs on the CPU back end.
 */
void daemon_start(struct daemon *daemon, const char *config);
void daemon_start_program(struct daemon *daemon, const char *program, const char *config);

/* Replaces the daemon's configuration file. The caller then makes the daemon reload it. */
void rewrite_config(const struct daemon *daemon, const char *text);

/*
 * Sends SIGINT. Fails the test unless the daemon exits with 0, removes its socket and logs no
 * sanitizer report.
 */
void daemon_stop(struct daemon *daemon);
void daemon_await_stop(struct daemon *daemon); /* the same checks, with no signal sent */
void daemon_kill(struct daemon *daemon);

/* Ends the daemon with this signal, and starts another with the same socket and configuration. */
void daemon_restart(struct daemon *daemon, int signal);

/*
 * Counts the occurrences of `words` in the daemon's log. The daemon logs from another thread, a
 * little after the event, so wait for a line with await_true().
 */
unsigned times_logged(const struct daemon *daemon, const char *words);

/* The daemon that run_with_daemon() starts. $GPUARB_SOCKET names its socket. */
extern struct daemon shared_daemon;

/* For main(): runs all the tests against one shared daemon, since a GPU is slow to start. */
int run_tests_with_daemon(const struct CMUnitTest *tests, size_t count, const char *config);
#define run_with_daemon(tests, config) run_tests_with_daemon(tests, ARRAY_SIZE(tests), config)

/*
 * Like run_with_daemon(), but on any back end except the CPU's it reports one skip and runs
 * nothing.
 */
int run_tests_on_cpu(const struct CMUnitTest *tests, size_t count, const char *config);
#define run_on_cpu(tests, config) run_tests_on_cpu(tests, ARRAY_SIZE(tests), config)
