/*
 * The gate is a library that a preloaded stub loads into a program that uses a GPU driver. It
 * delays each launch in the thread that makes it, and never buffers one. The program keeps running
 * if the daemon stops or dies.
 *
 *     stub/           the stub; stub.h is its interface with the gate
 *     hook.h          the wrapper around each driver entry point
 *     call.c          what the gate does before and after each kind of call
 *     streak.c        the short path for launches that need no pacing
 *     throttle.c      when a launch may go
 *     stream_state.c  what a stream has in flight
 *     capture.c       what the gate may ask the driver while a graph is being captured
 *     context_drop.c  the calls that may destroy a context
 *     queue.c         the jobs on one GPU, as the daemon hears of them
 *     connection.c    connecting and reconnecting to the daemon
 *     lease_hooks.c   the leases that the program takes through the client library
 *     monitor.c       the thread that watches the work while the program is not calling
 *     control.c       the thread that sets a context's time slice
 *     memory/         counting the program's GPU memory, and limiting it
 *
 * Lock order: the dynamic loader's lock, then gate.lock, then a lease_client's lock. The gate
 * records and queries events under gate.lock, so the driver's locks come after it too. gate.lock is
 * never held across the program's own call, or while a launch waits. The lock in base/timeslice.c
 * comes last, because the driver calls that file's ioctl(), so any driver call may take it.
 */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/map.h"
#include "client/gate/launch_predictor.h"
#include "client/gate/stub.h"
#include "proto/lease_page.h"

/* Counters that any file of the gate adds to, and that GPUARB_DEBUG=gate prints at exit. */
struct gate_stats {
    uint64_t launches[LAUNCH_KINDS];
    uint64_t paced, unmeasured, onto_empty; /* onto_empty: paced launches on an idle stream */
    uint64_t jobs, events, timed;
    uint64_t logged; /* launches in streaks */
    int64_t held_ns, room_ns, lead_ns, longest_ns;
};

struct gate {
    pthread_mutex_t lock; /* guards all of the gate's state except its hooks and libraries */
    struct list queues, streams, captures, controls;
    struct list pending_leases; /* queues that are kept out of `queues` until their first grant */
    atomic_uint capture_count;
    unsigned joining_captures; /* threads in a call that may make a stream part of a capture */
    struct map streams_by_key; /* the streams that have not been destroyed */
    bool closed; /* the program is exiting, so the gate's threads must leave the driver alone */
    pid_t pid;   /* of the process that started the gate's threads */
    struct gate_stats stats;
    _Atomic(void (*)(void)) after_wait; /* if set, is called without the lock after each wait */
    struct {
        bool started;
        bool available;       /* the thread is polling, or will be as soon as a launch wakes it */
        bool polling;         /* the thread will check the queues again within one tick */
        atomic_uint sleeping; /* the thread sleeps until the next launch; a futex */
    } monitor;
};

extern struct gate gate;
extern struct costs gate_costs;
extern struct launch_predictor gate_predictor;

void gate_lock(void); /* also ends the streak; see streak.h */
void gate_unlock(void);

/*
 * Call with the gate's lock. Starts one of the gate's threads, which must first call
 * gate_enter_thread() and must never return. If that fails, warns the user of the consequence and
 * returns false. Also registers the gate's exit handler.
 */
bool gate_start_thread(void *(*run)(void *), void *argument, const char *consequence);
void gate_enter_thread(const char *name); /* the name must start with GATE_THREAD_PREFIX */
