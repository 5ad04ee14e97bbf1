/*
 * The barriers and the stop flag that synchronise the instances of a run. They live in shared
 * memory and take no lock, so a process may die at any point. Stopping the run ends every wait.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct barrier {
    _Atomic uint64_t counts; /* high 32 bits: members; low 32 bits: members that are waiting */
    atomic_uint round;       /* a futex */
};

struct run_barriers {
    struct barrier run;       /* before the first iteration, and after the last */
    struct barrier iteration; /* for sync_every_iteration */
    atomic_uint stopped;      /* a futex */
};

/* Returns NULL if memory runs out. */
struct run_barriers *barriers_create(unsigned members);
void barriers_destroy(struct run_barriers *barriers);

/* Stops the run and wakes every waiter. This is safe to call in a signal handler. */
void barriers_stop(struct run_barriers *barriers);

static inline bool barriers_stopped(const struct run_barriers *barriers)
{
    return atomic_load(&barriers->stopped);
}

/* Both functions return false if the run has been stopped. */
bool barriers_wait(struct run_barriers *barriers, struct barrier *barrier);
bool barriers_sleep_until(struct run_barriers *barriers, int64_t instant);

/* Removes the caller from the barrier, so that the other members no longer wait for it. */
void barrier_leave(struct barrier *barrier);
