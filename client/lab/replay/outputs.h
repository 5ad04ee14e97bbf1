/*
 * The output files of a replay. They are opened before the first run, so that a bad path fails
 * early, and they appear under their names only when they are complete.
 */
#pragma once

#include <limits.h>

#include "base/output_file.h"
#include "client/lab/playback/results.h"

/* Zero-initialise this struct. */
struct outputs {
    const char *csv_path;
    char trace_paths[RUNS_MAX][PATH_MAX];
    size_t trace_count;
    struct output_file csv, traces[RUNS_MAX];
};

/* Each run gets its own file: "run.jsonl" becomes "run.off.jsonl" and "run.arbiter.jsonl". */
int outputs_name_traces(struct outputs *outputs, const char *path, const char *const *policies,
                        size_t count, struct reason *why);

/* Fails if an output would overwrite an input or another output. inputs ends with NULL. */
int outputs_check(const struct outputs *outputs, char *const *inputs, bool json,
                  struct reason *why);
bool outputs_take_stdout(const struct outputs *outputs);

int outputs_open(struct outputs *outputs, struct reason *why);
int outputs_write(struct outputs *outputs, const struct results *results, struct reason *why);
void outputs_discard(struct outputs *outputs);
