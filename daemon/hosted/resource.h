/*
 * A resource is what a worker's process must attach: a slab of device memory, a host buffer or a
 * module. The daemon keeps each resource's descriptor, so a restarted worker can attach it again.
 */
#pragma once

#include "daemon/hosted/kernel_table.h"
#include "daemon/hosted/worker.h"
#include "proto/packet.h"

struct resource {
    struct worker *worker;
    struct list in_worker, in_resource_ops;
    uint64_t id;
    enum resource_kind kind;
    int fd;
    uint64_t bytes;
    uint64_t address;
    struct tenant *tenant; /* is charged for the resource; NULL for the built-in kernels */
    int32_t priority;      /* of the queue that asked for the resource */

    bool ever_attached; /* by any of the worker's processes */
    bool attached;      /* by the current process */
    bool lost;          /* the resource will never be attached again */
    bool dropped;
    unsigned crashes;    /* consecutive deaths of processes that were attaching the resource */
    struct list waiters; /* objects that wait for the first attach */

    struct slab slab;
    struct usage_meter meter; /* of a slab */
    struct kernel_table kernels;
};

/* Settles the object once the worker has attached the resource, or has failed to. */
void resource_await(struct resource *resource, struct object *object);

/*
 * Charges the tenant, and has the worker attach the new resource. On success the resource owns fd,
 * which is -1 for a slab.
 */
int resource_new(const struct queue *asker, enum resource_kind kind, int fd, uint64_t bytes,
                 struct resource **resource, struct reason *why);
void resource_drop(struct resource *resource);

/* Drops idle slabs until the pool reserves at most keep_bytes, or has no idle slab left. */
void resources_shed_slabs(struct worker *worker, uint64_t keep_bytes);

/* Drops the slabs of a process that has left a shared context, each as soon as it is idle. */
void resources_abandon_slabs(struct worker *worker, uint64_t process_id);

/* worker.c and worker_link.c call these. */
int resources_init(struct worker *worker);
void resources_destroy(struct worker *worker);
void resources_send_op(struct worker *worker);
int resources_take_kernel(struct worker *worker, const struct report *report, size_t size);
int resources_take_answer(struct worker *worker, const struct report *report,
                          struct packet_fds *fds);
bool resources_restoring(struct worker *worker);
void resources_lose_process(struct worker *worker, const struct reason *exit_reason);
void resources_fail_waiters(struct worker *worker, int error, const struct reason *why);
