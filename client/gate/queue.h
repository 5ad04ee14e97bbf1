/*
 * The process's work on one GPU, as the daemon hears of it. A job lasts from a launch until the
 * work has drained and the program has gone quiet. During a lease, the job is the lease's.
 */
#pragma once

#include "client/common/lease_client.h"
#include "client/gate/launch_bound.h"
#include "client/gate/stream_state.h"

struct gate_queue {
    struct list link;
    char uuid[UUID_BYTES];
    struct lease_client *lease_client; /* NULL while unmanaged */
    bool leased; /* the client library owns the lease_client, and begins and ends the job */
    pthread_t leaseholder;
    unsigned waiters; /* threads that use it while they are without the lock */

    bool open; /* it has a job */
    uint64_t job;
    struct list busy_streams; /* those with work in flight */
    struct usage usage;
    bool metered; /* while a job is uncontested, the daemon charges it by the clock instead */
    int64_t metered_ns;
    int64_t started_ns, launched_ns, drained_ns;

    struct work_key last_key;
    int64_t waited_ns;    /* when the program saw its last launch end; 0 if it has not */
    unsigned resumptions; /* waits in a row after which it soon launched again */
    unsigned most_waits, most_waits_age; /* in one recent request, and how many requests ago */
    uint32_t preemptions;                /* as the daemon has counted them */
    struct launch_bound launch_bound;
    bool asked_overlap; /* for its job */
};

/* What the next launch may do. Begins a job if there is none. */
void gate_queue_check(struct gate_queue *queue, struct lease_view *view, int64_t now);

void gate_queue_poll(struct gate_queue *queue, enum poll_depth depth, int64_t now);
void gate_queue_report(struct gate_queue *queue, const struct lease_view *view);

/*
 * The process's own queue does not wake the daemon as it writes records, since that system call
 * would delay an urgent launch. This must follow, once the launch has gone or the thread will wait.
 */
void gate_queue_wake_daemon(struct gate_queue *queue);

/* A launch has been asked for; it is about to go. */
void gate_queue_resume(struct gate_queue *queue, int64_t now);
void gate_queue_charge(struct gate_queue *queue, struct stream_state *state, struct work_key key,
                       int64_t now);

/* The program has waited for the device. */
void gate_queue_after_wait(struct gate_queue *queue, int64_t now);

/* For the keeper. Returns when to call again; NEVER for after the next launch. */
int64_t gate_queue_monitor(struct gate_queue *queue, int64_t now);

/* Whatever is still in flight is charged to nobody. */
void gate_queue_end_job(struct gate_queue *queue, int64_t now);
