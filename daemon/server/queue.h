/* A queue: a contract that the daemon has accepted, and what has come of its jobs. */
#pragma once

#include "core/histogram.h"
#include "daemon/server/object.h"

struct queue {
    struct object object;
    struct arbiter_queue scheduled;
    struct list in_worker;
    bool closed;

    /* As it was asked for. */
    char name[NAME_MAX_BYTES + 1];
    char device_name[NAME_MAX_BYTES + 1];
    int64_t deadline_ns;
    int64_t timeout_ns;
    uint32_t cu_count;
    bool has_mask;
    bool busy_poll;

    struct cu_set cus;
    struct reason warning;

    uint64_t pending;
    uint64_t ended[OUTCOME_COUNT];
    struct histogram wait, gpu;
};

request_handler handle_open_queue;

int queue_find(struct request *request, uint64_t handle, struct queue **queue);

/* Both messages point into the queue and the mask, which the caller supplies. */
void describe_contract(struct queue *queue, Gpuarb__Contract *asked, Gpuarb__CuMask *mask);
void describe_granted(struct queue *queue, Gpuarb__Granted *granted, Gpuarb__CuMask *mask);
Gpuarb__CuMask *describe_cus(struct cu_set *cus, Gpuarb__CuMask *mask);
