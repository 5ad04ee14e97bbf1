/*
 * Applies `set`, `pause` or `resume` to one queue, run or tenant, and records it in an adjustment.
 * A function that refuses has changed nothing.
 */
#pragma once

#include "daemon/sched/queue.h"

struct live_change {
    const struct client *client; /* whose permissions count */
    enum pause_order pause;      /* PAUSE_UNSET for `set` */
    struct contract contract;
    term_bits terms; /* those to take from the contract */
};

int change_read_amendment(struct live_change *change, const Gpuarb__Amendment *amendment,
                          struct reason *why);

/* Whether the change concerns terms that this queue has in common with its run. */
bool change_belongs_to_run(const struct live_change *change, const struct queue *queue);

int change_queue(const struct live_change *change, struct queue *queue, struct reason *why);

/* After change_run() has succeeded, call change_member() for each of the run's queues. */
int change_run(const struct live_change *change, struct tenant_run *run, struct reason *why);
int change_member(const struct live_change *change, struct queue *queue, struct reason *why);

/*
 * Applies what concerns the tenant as a whole, and removes that from the change. Returns 1 if there
 * was any such part, and 0 if not. The rest of the change is for each of its runs and queues.
 */
int change_tenant(struct live_change *change, const char *name, struct reason *why);
