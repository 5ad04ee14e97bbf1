/* Tests in which the double has time slices: see nvidiactl.h for the device that holds them. */
#pragma once

#include "tests/gate/nvidiactl.h"
#include "tests/gate/rig.h"
#include "tests/watch/nvml.h"

/*
 * Such a test has its own control device, its own NVML, which at first lists no process, and its
 * own daemon, which is shared_daemon while the test lasts.
 */
int begin_sliced_test(void **state);
int end_sliced_test(void **state);
#define SLICED_TEST(test) { #test "_with_slices", test, begin_sliced_test, end_sliced_test, NULL }

extern struct nvidiactl *nvidiactl;
extern struct nvml_double *nvml;

/* Each starts a daemon in place of one that has ended. Running programs will find it. */
void start_sliced_daemon(const char *config);
void start_daemon_without_nvml(void);

/* In microseconds. */
enum {
    DEFAULT_SLICE = 0, /* every group has what libcuda gave it */
    SHORT_SLICE = 128,
    SHARED_LONG_SLICE = 4000,
    LONG_SLICE = 20000,
    ANY_LONG_SLICE = -1, /* either of those two, which depends on whether a survey has been made */
};

/* Whether the process has channel groups on that GPU, and the device holds this slice for each. */
bool device_holds(pid_t pid, unsigned gpu, int slice_us);

/* Whether the status of the named queue gives this slice, and a reason with these words. */
bool status_shows(const char *name, int slice_us, const char *reason);

/* Waits until both hold at once. The process is the one that has the queue's context. */
void await_slice(const char *name, int slice_us, const char *reason);

/* Parts of the reasons that status gives. */
#define BECAUSE_BELOW "a higher queue is open"
#define BECAUSE_TOP "outranks every other"
#define BECAUSE_UNRANKED "no other context outranks it"

/* Returns the program once it has run a job and is idle again, so that its queue is open. */
struct gated_program *join(struct gated_program *program, const char *name);
#define JOINED(name, ...) join(PROGRAM(name, __VA_ARGS__), name)

/* The programs "top" and "low", once they have their long and their short slice. */
struct pair {
    struct gated_program *top, *low;
};
struct pair start_pair(void);

enum pacing {
    UNPACED,
    LOOSELY_PACED,
    TIGHTLY_PACED,
    UNCLEARLY_PACED,
};

/* Runs a job in the program, and judges its pacing. A stall can mislead, so use await_true(). */
enum pacing pacing_of(struct gated_program *program);

/*
 * Calls run_job() for a program with this period. Returns whether the process then recorded a timed
 * event on GPU 0 at about the next release. A stall can mislead, so use await_true().
 */
bool preloads_after(void (*run_job)(void *), void *argument, pid_t pid, int64_t period_ns);
