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

struct rally {
    struct barrier run;       /* before the first iteration, and after the last */
    struct barrier iteration; /* for sync_every_iteration */
    atomic_uint stopped;      /* a futex */
};

/* NULL when out of memory. */
struct rally *rally_create(unsigned members);
void rally_destroy(struct rally *rally);

/* Safe in a signal handler. */
void rally_stop(struct rally *rally);

static inline bool rally_is_stopped(const struct rally *rally)
{
    return atomic_load(&rally->stopped);
}

/* Each returns false if the run is stopped. */
bool rally_meet(struct rally *rally, struct barrier *barrier);
bool rally_sleep_until(struct rally *rally, int64_t instant);

/* The others no longer wait for this member. */
void barrier_leave(struct barrier *barrier);
