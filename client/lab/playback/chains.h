/*
 * End-to-end latencies of chains. A chain is a path of `after` links that visits each queue once,
 * such as camera, detector, planner. A link back to a queue on the path is not part of the chain,
 * because a pipeline uses such links to keep its first stage from overwriting a buffer too early.
 */
#pragma once

#include "client/lab/playback/run.h"

enum {
    CHAIN_QUEUES_MAX = 32,
};

/* A pass is one trip through a chain. It has the outcome of its last job. */
struct chain {
    size_t queues[CHAIN_QUEUES_MAX], queue_count;
    uint64_t passes;
    uint64_t misses; /* late or skipped */
    uint64_t broken; /* cancelled or failed */
    struct quantiles
        latency; /* from the earliest release to the end, of the passes that finished */
};

struct chains {
    struct chain *list;
    size_t count;
};

/* These measure a run of a plan, or the receipts in a trace. Free the result even after an error.
 */
int chains_of_run(struct chains *chains, const struct replay_plan *plan, const struct run *run,
                  struct reason *why);
int chains_of_trace(struct chains *chains, const struct trace *trace, struct reason *why);
void chains_free(struct chains *chains);

/* Adds the array "chains" to the open JSON object, unless there is no chain. */
void chains_put_json(struct json_writer *json, const struct chains *chains,
                     const struct trace *trace);

/* One run's chains, for chains_print(). */
struct labelled_chains {
    const char *label;
    const struct trace *trace;
    const struct chains *chains;
};

/* Prints an empty line and a table, unless there is no chain. heading is that of the labels. */
int chains_print(const struct labelled_chains *runs, size_t count, const char *heading, FILE *out,
                 struct reason *why);
