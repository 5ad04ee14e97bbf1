/*
 * Queues whose jobs run in their client's own context. The daemon cannot stop such a job. It can
 * only stop waiting for it: when its runner falls silent, or it is cancelled or out of time.
 */
#pragma once

#include "daemon/sched/job.h"

struct lease_queue;

/* How the daemon and the runner hear from each other. */
struct lease_link {
    void (*send_grant)(struct lease_queue *lease, struct job *job);
    void (*send_end)(struct lease_queue *lease, struct job *job); /* before its receipt */

    /* While it has jobs, and before it is given up as silent. Returns when it is next due. */
    int64_t (*poll)(struct lease_queue *lease, bool last_chance, int64_t now);

    /* Optional. */
    void (*opened)(struct lease_queue *lease);
    void (*closing)(struct lease_queue *lease);
    void (*destroy)(struct lease_queue *lease); /* all but the struct itself */
};

/* The first member of each link's struct. */
struct lease_queue {
    const struct lease_link *link;
    struct queue *queue;

    struct heap_node in_due;
    int64_t due_ns;
    int64_t heard_ns;
    bool silent;

    int64_t released_ns;       /* its last job, or when it opened */
    int64_t charged_until_ns;  /* what it has used would fill the time until then */
    int64_t reported_until_ns; /* and reaches to this */
    int64_t holding_since_ns;
    int64_t idle_ns; /* granted time, less use, that is not yet paid for */
};

void leases_init(struct daemon *daemon);

/* Gives the queue a zeroed struct of that size, which ends with it. NULL when out of memory. */
void *lease_queue_new(struct queue *queue, const struct lease_link *link, size_t size);
void lease_queue_free(struct lease_queue *lease);

void lease_poll_by(struct lease_queue *lease, int64_t due_ns);

/* What the runner says, any of which may be false. */
void lease_heard(struct lease_queue *lease, int64_t now);
int lease_release(struct lease_queue *lease, const Gpuarb__Job *terms, bool paced, struct job **job,
                  struct reason *why);
void lease_started(struct job *job, int64_t start_ns);
void lease_used(struct job *job, const struct usage *reported);
void lease_ended(struct job *job, enum outcome outcome, struct span reported);

/* For a runner that cannot read its grant: starts the job if that admits a lease so long. */
bool lease_try_to_start(struct job *job, int64_t unit_ns);

/* NULL unless the queue has such a job, not yet ended. */
struct job *lease_find(const struct lease_queue *lease, uint64_t number);

/* For the loop. */
void lease_act(struct job *job, enum action action);
bool leases_watch(struct daemon *daemon, int64_t now, int64_t *wake_ns); /* true if it acted */
