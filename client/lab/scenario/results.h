/* The outputs of a scenario's run: its logs, its trace, its summary and its first error. */
#pragma once

#include "client/lab/scenario/result_log.h"
#include "client/lab/scenario/tracer.h"
#include "core/histogram.h"

enum {
    HARDWARE_IDS = 1 << 12, /* the number of values that gpuarb_cu() can return on AMD */
};

/* The results of one entry. */
struct entry_result {
    struct result_log log;
    struct traced_queue traced;
    struct histogram response; /* from each iteration's release to its end */
    bool ended;                /* the instance has sent MESSAGE_ENDED */
    bool complete;             /* the instance reached its limit of iterations or time */
};

/* Zero-initialise this struct. */
struct scenario_results {
    const struct run_context *context;
    const char *trace_path; /* or NULL */
    struct entry_result *entries;
    size_t entry_count;

    /* All the instances share these, so that their blocks line up. */
    struct gpu_clock clock;
    struct cu_set numbered;
    uint16_t number_of[HARDWARE_IDS]; /* CU number plus 1; 0: not seen yet */

    struct tracer tracer;

    int error; /* the first error of the run, or 0 */
    struct reason why;
};

/*
 * Both functions refuse a path that is the config or another output. Free the results even after a
 * failure.
 */
int scenario_results_open_logs(struct scenario_results *results, const struct run_context *context,
                               const char *config_path, struct reason *why);
int scenario_results_open_trace(struct scenario_results *results, const char *path,
                                const char *config_path, struct reason *why);
void scenario_results_free(struct scenario_results *results);

/*
 * Returns the path of the first log that is a regular file, or NULL. A link such as /dev/stdout
 * does not count.
 */
const char *scenario_results_first_file(const struct scenario_results *results);

/* These record a message from an instance, or an error. Any error stops the run. */
void scenario_results_take(struct scenario_results *results, size_t entry,
                           struct instance_message *message);
PRINTF_LIKE(3, 4)
void scenario_results_fail(struct scenario_results *results, int error, const char *format, ...);

/* Finishes the logs and the trace. Returns the run's first error. */
int scenario_results_end(struct scenario_results *results, struct reason *why);

int scenario_results_print_text(const struct scenario_results *results, FILE *out,
                                struct reason *why);
void scenario_results_print_json(const struct scenario_results *results, FILE *out);
