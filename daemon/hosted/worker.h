/*
 * The daemon's side of a worker: a tenant's place on a device, which outlives the processes that
 * serve it. When one dies its started jobs fail, and the next one gets the resources and the rest.
 */
#pragma once

#include "core/pool.h"
#include "daemon/sched/queue.h"
#include "daemon/state/outbox.h"
#include "daemon/state/process.h"

enum worker_state {
    WORKER_DOWN,
    WORKER_OPENING,   /* the process is making its context */
    WORKER_RESTORING, /* and then attaching what jobs may need */
    WORKER_READY,
    WORKER_ENDING, /* it has been told to go, or killed */
};

/* One process, and the ways to reach it. */
struct worker_process {
    struct child child;
    struct worker *worker;
    struct ring_pair rings;
    struct outbox commands;
    bool grants_are_stale;
    struct runner_settings settings; /* as it last heard them */
    int64_t slice_ns;                /* likewise; -1 before it has heard of any */
    bool slice_unanswered;
    struct runner_counters counters;
    struct reason exit_reason; /* why it is ending, if known */
    bool opened;
    int64_t ready_ns;

    int64_t quiet_since_ns; /* it has had jobs, and said nothing; otherwise 0 */
    bool pinged;            /* since which it is timed anew */
    bool silent;

    int refusal; /* the daemon's own, of the resource being attached */
    struct reason why_refused;
};

struct worker {
    struct runner runner;
    struct daemon *daemon;
    struct list in_daemon;
    uint64_t id;
    unsigned refs;
    struct client *owner; /* of an isolated worker */

    enum worker_state state;
    struct worker_process *process;
    uint64_t generation; /* how many of its processes have ended */
    uv_timer_t timer;    /* to restart it, retire it or kill it */
    int64_t back_off_ns;
    unsigned failed_starts; /* processes lost since a job last started */
    bool retiring;

    struct map jobs; /* that its process has, by id */

    struct list resources;
    struct list resource_ops; /* resources that the process has yet to attach or detach */
    struct resource *resource_in_flight;
    struct resource *builtins;
    struct pool pool;
    uint64_t addresses_used;
    uint64_t pinned_bytes;
};

static inline struct worker *worker_of(const struct queue *queue)
{
    return container_of(queue->runner, struct worker, runner);
}

/* Returns a reference to the client's worker on that device. It starts on worker_demand(). */
int worker_for(struct client *client, struct device *device, struct worker **found,
               struct reason *why);
struct worker *worker_ref(struct worker *worker);
void worker_unref(struct worker *worker);

/* Something waits for it: starts a process if there is none and none is due. */
void worker_demand(struct worker *worker);

static inline bool worker_is_open(const struct worker *worker)
{
    return worker->state == WORKER_RESTORING || worker->state == WORKER_READY;
}

/* Call when a chore has been sent or answered: one that takes too long costs the process. */
void worker_watch(struct worker *worker);

/* Its process has answered the order to open, or has attached a resource. */
void worker_opened(struct worker *worker, int result, const struct reason *why);
void worker_check_ready(struct worker *worker);

void worker_kill(struct worker *worker, const struct reason *why);

static inline bool worker_is_silent(const struct worker *worker)
{
    return worker->process && worker->process->silent;
}

/* Its part of the device's hardware queues. */
unsigned worker_max_streams(const struct worker *worker);

/* Adds to the warning if the device has too few of them to give each of its workers any. */
void worker_warn_of_crowding(struct runner *runner, struct reason *warning);

void workers_stop_all(struct daemon *daemon);
