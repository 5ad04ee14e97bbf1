/*
 * What keeps a run's instances in step, in memory that their processes share. It takes no lock, so
 * a process may die at any point, and every wait ends once the run is stopped.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct barrier {
    _Atomic uint64_t counts; /* the members in the high half; in the low, those that wait */
    atomic_uint round;       /* a futex */
};

struct run_barriers {
    struct barrier run;       /* before the first iteration, and after the last */
    struct barrier iteration; /* for sync_every_iteration */
    atomic_uint stopped;      /* a futex */
};

/* NULL when out of memory. */
struct run_barriers *barriers_create(unsigned members);
void barriers_destroy(struct run_barriers *barriers);

/* Safe in a signal handler. */
void barriers_stop(struct run_barriers *barriers);

static inline bool barriers_stopped(const struct run_barriers *barriers)
{
    return atomic_load(&barriers->stopped);
}

/* Each returns false if the run is stopped. */
bool barriers_wait(struct run_barriers *barriers, struct barrier *barrier);
bool barriers_sleep_until(struct run_barriers *barriers, int64_t instant);

/* The others no longer wait for this member. */
void barrier_leave(struct barrier *barrier);
