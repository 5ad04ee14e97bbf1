/* All that is kept of a run: its logs, its trace, its summary, and why it failed. */
#pragma once

#include "client/lab/scenario/blocks.h"
#include "client/lab/scenario/result_log.h"
#include "client/lab/scenario/tracer.h"
#include "core/histogram.h"

/* One entry's part. */
struct entry_result {
    struct result_log log;
    struct traced_queue traced;
    struct histogram response; /* from each iteration's release to its end */
    bool ended;                /* it has said how */
    bool complete;             /* it reached its limit */
};

/* Starts zeroed. */
struct scenario_results {
    const struct run_context *context;
    const char *trace_path; /* or NULL */
    struct entry_result *entries;
    size_t entry_count;
    struct block_converter converter;
    struct tracer tracer;

    int error; /* the first */
    struct reason why;
};

/* No output may be the config, or another output. Free the ledger either way. */
int scenario_results_open_logs(struct scenario_results *results, const struct run_context *context,
                               const char *config_path, struct reason *why);
int scenario_results_open_trace(struct scenario_results *results, const char *path,
                                const char *config_path, struct reason *why);
void scenario_results_free(struct scenario_results *results);

/* The path of the first log that is a regular file, and no link such as /dev/stdout; or NULL. */
const char *scenario_results_first_file(const struct scenario_results *results);

/* Any failure stops the run. */
void scenario_results_take(struct scenario_results *results, size_t entry,
                           struct instance_message *message);
PRINTF_LIKE(3, 4)
void scenario_results_fail(struct scenario_results *results, int error, const char *format, ...);

/* Ends the logs and the trace. Returns the first failure. */
int scenario_results_end(struct scenario_results *results, struct reason *why);

int scenario_results_print_text(const struct scenario_results *results, FILE *out,
                                struct reason *why);
void scenario_results_print_json(const struct scenario_results *results, FILE *out);
