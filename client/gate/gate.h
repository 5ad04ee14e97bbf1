/*
 * The gate holds a program's launches in the threads that make them. It never buffers one, and
 * never holds its lock across one. Whatever becomes of the daemon, the program goes on.
 *
 *     call.c        what each hooked call means
 *     admission.c   when a launch may go
 *     lane.c        what a stream has in flight
 *     queue.c       the jobs on one GPU, as the daemon hears of them
 *     membership.c  joining the daemon and losing it; leases
 *     keeper.c      the thread that watches while the program is not calling
 *     control.c     the thread that sets a context's time slice
 */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "client/gate/launch_predictor.h"
#include "proto/lease_page.h"

/* For GPUARB_DEBUG=gate. */
struct gate_stats {
    uint64_t launches[LAUNCH_KINDS];
    uint64_t paced, unmeasured, onto_empty; /* dry: a paced launch found nothing in flight */
    uint64_t jobs, events, timed;
    int64_t held_ns, room_ns, lead_ns, longest_ns;
};

struct gate {
    pthread_mutex_t lock; /* guards all of the gate's state but its hooks and runtimes */
    struct list queues, streams, captures, controls;
    bool closed; /* the program is exiting, and the driver may be gone */
    struct gate_stats stats;
    struct {
        bool started;
        bool polling;         /* it will look at the queues again within a tick */
        atomic_uint sleeping; /* a futex */
    } monitor;
};

extern struct gate gate;
extern struct costs gate_costs;
extern struct launch_predictor gate_predictor;

/* Whether this thread is in a hooked call. What the runtime calls from there goes straight on. */
extern _Thread_local bool gate_entered;

void gate_lock(void);
void gate_unlock(void);

/*
 * Starts one of the gate's threads, or warns of this consequence. From then on the gate follows
 * forks and the program's exit. The thread's first call is gate_enter_thread().
 */
void gate_start_thread(void *(*run)(void *), void *argument, const char *consequence);
void gate_enter_thread(const char *name);
