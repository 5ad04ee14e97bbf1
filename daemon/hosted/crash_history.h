/*
 * Remembers which client programs had jobs running when a worker died. A client that keeps crashing
 * a shared worker has its jobs refused, and gets a worker of its own when it connects again. A
 * program is identified by its tenant and its name, so restarting it does not clear its record.
 */
#pragma once

#include "daemon/hosted/worker.h"

/* This struct starts zeroed. */
struct crash_history {
    struct crash_record {
        uint64_t program;
        unsigned crashes;
        int64_t crashed_ns;
    } records[64];
};

/*
 * Call this before failing the dead worker's jobs. It appends the clients that were running to
 * exit_reason, and counts a crash against them if a job may have been the cause.
 */
void crash_history_add(struct worker *worker, bool job_may_be_cause, struct reason *exit_reason);

bool crash_history_must_isolate(const struct client *client);

/* Refuses jobs for a shared worker from a client that has crashed such workers too often. */
int crash_history_check(const struct client *client, const struct worker *worker,
                        struct reason *why);
