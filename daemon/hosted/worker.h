/*
 * The daemon's side of a worker, which runs the jobs of one GPU context; connection/context.h says
 * whose those are. The struct outlives the worker's processes. When a process dies, its started
 * jobs fail, and the next process gets the resources and the waiting jobs.
 */
#pragma once

#include "core/pool.h"
#include "daemon/connection/context.h"
#include "daemon/sched/queue.h"
#include "daemon/state/outbox.h"
#include "daemon/state/process.h"

enum worker_state {
    WORKER_DOWN,
    WORKER_OPENING,   /* the process is creating its GPU context */
    WORKER_RESTORING, /* the process is attaching the resources that jobs may need */
    WORKER_READY,
    WORKER_ENDING, /* the process has been killed or told to exit */
};

/* One process of a worker, with its socket and rings. */
struct worker_process {
    struct child child;
    struct worker *worker;
    struct ring_pair rings;
    struct outbox commands;
    bool has_more_to_flush, grants_are_stale;
    struct runner_settings settings; /* as last sent */
    int64_t slice_ns;                /* as last sent; -1 before the first */
    bool slice_unanswered;
    struct runner_counters counters;
    struct reason exit_reason; /* empty unless the daemon killed the process */
    bool opened;
    bool lacked_room; /* for its context, so the worker starts again once room has been made */
    int64_t ready_ns;

    int64_t quiet_since_ns; /* since when the process has had jobs but sent no event; otherwise 0 */
    bool pinged;            /* a ping is unanswered; quiet_since_ns is when it was sent */
    bool silent;

    int refusal; /* the daemon's own error for the module that is being attached, or 0 */
    struct reason why_refused;
};

struct worker {
    struct runner runner;
    struct daemon *daemon;
    struct list in_daemon;
    uint64_t id;
    unsigned refs;
    struct context_key key;

    /* stream_budget.c sets these. */
    unsigned max_streams;
    bool needs_own_queues;

    enum worker_state state;
    struct worker_process *process;
    uint64_t generation; /* how many of its processes have ended */
    uv_timer_t timer;    /* for restarts, idle retirement and driver timeouts */
    int64_t back_off_ns;
    unsigned failed_starts; /* processes lost since a job last started */
    bool retiring;

    struct map jobs; /* the jobs that the process has been sent, by id */

    struct list resources;
    struct list resource_ops; /* resources that the process has yet to attach or detach */
    struct resource *resource_in_flight;
    struct resource *builtins;
    struct pool pool;
    uint64_t addresses_used;
    uint64_t pinned_bytes;
    struct usage_meter meter; /* of the context's memory, in the name of the first queue */
    uint64_t wanted_bytes;    /* what the driver last refused; see room.h */
};

static inline struct worker *worker_of(const struct queue *queue)
{
    return container_of(queue->runner, struct worker, runner);
}

/* Charges the tenant for the worker and its context. Returns a reference, or NULL. */
struct worker *worker_new(struct tenant *tenant, struct device *device,
                          const struct context_key *key);
struct worker *worker_ref(struct worker *worker);
void worker_unref(struct worker *worker);

/* Call this when a job or request needs the worker. Schedules a start if the worker is down. */
void worker_demand(struct worker *worker);

static inline bool worker_is_open(const struct worker *worker)
{
    return worker->state == WORKER_RESTORING || worker->state == WORKER_READY;
}

/*
 * Call this after sending a resource operation, or receiving its answer. It sets the worker's timer
 * to the driver timeout while an operation is in flight, or to the idle timeout if the worker is
 * unused.
 */
void worker_watch(struct worker *worker);

/* Call the first when the process answers ORDER_OPEN, and the second after a resource operation. */
void worker_opened(struct worker *worker, int result, const struct reason *why);
void worker_check_ready(struct worker *worker);

void worker_kill(struct worker *worker, const struct reason *why);

static inline bool worker_is_silent(const struct worker *worker)
{
    return worker->process && worker->process->silent;
}

/* Stops the worker for good. Its process exits without waiting for running kernels. */
void worker_retire(struct worker *worker);
void workers_stop_all(struct daemon *daemon);
