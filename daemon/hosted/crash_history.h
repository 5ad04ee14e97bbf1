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
struct crash_history {
    struct crash_record {
        uint64_t program;
        unsigned crashes;
        int64_t crashed_ns;
    } records[64];
};

/*
 * Call before the lost worker's jobs fail. Adds who was running to its fate, and counts a strike
 * against them if a job can have been the cause.
 */
void crash_history_add(struct worker *worker, bool job_may_be_cause, struct reason *exit_reason);

bool crash_history_must_isolate(const struct client *client);

/* Whether the client may still send jobs to that worker. */
int crash_history_check(const struct client *client, const struct worker *worker,
                        struct reason *why);
