/* Answers Status requests. A client that is not an administrator sees only its own tenant. */
#pragma once

#include "daemon/sched/queue.h"

/* Storage for a QueueStatus and the messages that it points to. */
struct queue_report {
    Gpuarb__QueueStatus status;
    Gpuarb__Contract asked;
    Gpuarb__CuMask asked_mask;
    struct granted_report granted;
    Gpuarb__Quantiles wait, gpu;
    Gpuarb__Totals totals;
};

Gpuarb__QueueStatus *status_describe_queue(struct queue *queue, struct queue_report *report);

/* Storage for a RunStatus and the messages that it points to. */
struct run_report {
    Gpuarb__RunStatus status;
    Gpuarb__Contract contract;
    Gpuarb__CuMask mask;
};

/* The list of times is in the request's arena, and is left empty when that is out of memory. */
Gpuarb__RunStatus *status_describe_run(struct tenant_run *run, struct run_report *report);

request_handler status_handle_request;

/* Allocates the messages in the request's arena. Returns NULL when out of memory. */
Gpuarb__Device **status_describe_devices(struct daemon *daemon, size_t *count);
