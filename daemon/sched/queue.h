/* A queue is a contract that the daemon has accepted, with statistics about its jobs. */
#pragma once

#include "core/histogram.h"
#include "daemon/connection/object.h"
#include "daemon/connection/terms.h"
#include "daemon/sched/runner.h"
#include "daemon/usage/meter.h"

struct queue {
    struct object object;
    struct device *device;
    struct runner *runner; /* NULL until the queue is admitted */
    struct arbiter_queue scheduled;
    struct list in_runner;
    struct tree_node in_order;
    bool closed;

    /* What the client asked for. */
    char name[NAME_MAX_BYTES + 1];
    char device_name[NAME_MAX_BYTES + 1];
    struct terms terms;
    struct adjustment *adjustment; /* of this queue alone, or NULL */
    struct tenant_run *class_run;  /* NULL unless the queue is admitted and has a class */

    bool launch_bound; /* the gate last reported that the program is limited by its launch rate */
    bool busy_polled;  /* the queue is open, and its contract has busy_poll */
    bool polled;       /* the queue is busy-polled, or is polled automatically for now */
    struct list in_auto_polled;
    int64_t auto_polled_until_ns;

    struct reason warning;
    bool blocking_logged;

    uint64_t pending;
    uint64_t memory_bytes;
    struct job_counts counts;
    struct usage_meter meter;
    struct histogram wait, gpu;
    struct recent_notes notes;
};

/*
 * A queue opens in three steps. queue_new() checks the contract, and allocates a zeroed struct of
 * that size whose first member is the queue. queue_admit() asks the arbiter, and attaches the queue
 * to its runner; if that fails, the caller unrefs the object. object_settle() answers the client.
 */
int queue_new(struct request *request, const Gpuarb__Contract *contract, size_t size,
              struct queue **created);
int queue_admit(struct queue *queue, struct runner *runner, struct reason *why);

int queue_find(struct request *request, uint64_t handle, struct queue **queue);

/* The queue with the lowest id above this id, or NULL. A walk by id survives queues that close. */
struct queue *queue_after(const struct daemon *daemon, uint64_t id);

/* Changes nothing if the new terms are refused. */
int queue_amend(struct queue *queue, const struct terms *terms, struct reason *why);

/* Turns overlap on while the queue is launch_bound and its terms allow that, and off afterwards. */
void queue_update_overlap(struct queue *queue);

/*
 * Returns the name of the queue with that id, or a placeholder if the client may not see the name.
 */
char *queue_name_for(const struct client *client, uint64_t id);

/* Call this when a hosted job of this priority is released. */
void polling_note_release(struct queue *queue, int32_t priority, int64_t now);

/* Ends automatic polling that has expired. Returns when to call again at the latest. */
int64_t polling_expire(struct daemon *daemon);

/* Storage for a Granted message and for the CU mask that it points to. */
struct granted_report {
    Gpuarb__Granted message;
    Gpuarb__CuMask mask;
    struct cu_set cus;
};

Gpuarb__Granted *queue_describe_granted(struct queue *queue, struct granted_report *report);
