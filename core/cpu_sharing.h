/*
 * Decides whether the daemon and its workers do their polling on one CPU.
 *
 * An urgent job passes through the daemon and a worker, and waking either of them takes tens of
 * microseconds, so both poll. Polling needs little of a CPU, though. Threads that take turns on one
 * CPU pass a job on at the cost of a context switch. So they share a CPU while most of its time is
 * spare, and each takes its own CPU when their real work would have to queue.
 *
 * The decision keeps a balance, to which spare time is added and from which used time is taken. It
 * makes no system call; the caller passes in the time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* The balance at which sharing begins, unless sharing has just failed. */
#define SHARING_ENTRY_NS (10 * MSEC)

/* The largest balance during sharing, and so the longest burst that sharing outlasts. */
#define SHARING_RESERVE_NS (2 * MSEC)

/* It starts zeroed. */
struct cpu_sharing {
    bool is_on;
    int64_t balance_ns;
    int64_t back_off_ns; /* added to SHARING_ENTRY_NS */
    int64_t began_ns;
    int64_t stalled_ns; /* the total of the recent long turns */
};

/* Records a turn of the daemon's loop. The length includes other threads' time on that CPU. */
void cpu_sharing_note_turn(struct cpu_sharing *sharing, int64_t length_ns, bool had_work,
                           int64_t now);

/* Records a job that came to an empty queue, and whose client may therefore be waiting for it. */
void cpu_sharing_note_round_trip(struct cpu_sharing *sharing);

/* Whether long turns have been frequent, so that the threads would do better on another CPU. */
bool cpu_sharing_is_disturbed(const struct cpu_sharing *sharing);

/* Ends the sharing. The next attempt comes later if this one was brief. */
void cpu_sharing_end(struct cpu_sharing *sharing, int64_t now);

/* Ends the sharing, and forgets the past. Call this when no worker has anything to poll for. */
void cpu_sharing_reset(struct cpu_sharing *sharing);
