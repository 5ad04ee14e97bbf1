/* What all the runs of a trace share. */
#pragma once

#include "proto/trace.h"

struct plan {
    struct trace trace;
    struct trace_job **jobs; /* for each queue */
    uint64_t max_waiting;    /* of all queues together */
};

/* Once the trace is read. Free the plan whatever comes back. */
int plan_list_jobs(struct plan *plan, struct reason *why);
void plan_free(struct plan *plan);

/* How many of its jobs each queue may have waiting. */
size_t plan_max_waiting(const struct plan *plan);
