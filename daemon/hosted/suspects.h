/*
 * Programs whose jobs were running when a worker was lost. One that keeps costing a shared worker
 * gets no more of it, and a worker of its own when it connects again. A program is its tenant and
 * its name, so that a restart does not clear it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/reason.h"

struct client;
struct worker;

/* Starts zeroed. The stalest entry gives way. */
struct suspects {
    struct suspect {
        uint64_t program;
        unsigned strikes;
        int64_t struck_ns;
    } known[64];
};

/*
 * Call before the lost worker's jobs fail. Adds who was running to its fate, and counts a strike
 * against them if a job can have been the cause.
 */
void suspects_name(struct worker *worker, bool job_may_be_cause, struct reason *fate);

bool suspects_must_isolate(const struct client *client);

/* Whether the client may still send jobs to that worker. */
int suspects_check(const struct client *client, const struct worker *worker, struct reason *why);
