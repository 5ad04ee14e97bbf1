/*
 * A trace does not say when a reservation's budget ran out, so this file estimates that from the
 * jobs' releases and work. Work beyond the budget runs at its queue's ordinary priority.
 */
#pragma once

#include "client/lab/trace/trace.h"

/* Follows one queue, and starts zeroed. Queues that share a budget each count as having it all. */
struct budget_meter {
    int64_t period_start_ns, used_ns;
    int64_t last_end_ns, last_excess_ns; /* of the previous job */
};

/* Returns the terms whose budget serves the queue: its own, its run's or its class's; or NULL. */
const struct contract *budget_terms_of(const struct trace_queue *queue);

/*
 * Charges a job to the budget, and returns how much of its work was beyond the budget. Jobs must
 * come in order of release.
 */
int64_t budget_charge(struct budget_meter *meter, const struct contract *terms, int64_t release_ns,
                      int64_t end_ns, int64_t work_ns);
