/* Prints the results of one or more runs of a plan as a table, JSON, CSV or a trace. */
#pragma once

#include "client/lab/playback/chains.h"

enum {
    RUNS_MAX = 8,
};

struct results {
    const struct replay_plan *plan;
    struct run runs[RUNS_MAX];
    struct chains chains[RUNS_MAX]; /* by run */
    size_t run_count;
    bool simulated;
};

int results_print_text(const struct results *results, FILE *out, struct reason *why);
void results_print_json(const struct results *results, FILE *out);
void results_print_csv(const struct results *results, FILE *out);
int results_print_trace(const struct results *results, size_t which, FILE *out, struct reason *why);
