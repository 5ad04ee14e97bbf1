/*
 * Writes one instance's log, in the HIP Plugin Framework's format. A log in a regular file is valid
 * JSON after every iteration: each iteration overwrites a provisional ending and adds a new one.
 */
#pragma once

#include <sys/types.h>

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"

struct result_log {
    const struct run_context *context;
    const struct scenario_entry *entry;
    int fd;
    bool created;
    bool is_stream; /* the log cannot be rewritten; see base/output_file.h */
    off_t settled;  /* the bytes before the ending; 0 until the header is written */
    uint64_t misses;
};

/* Creates the folders above a path. Errors are ignored, because opening the file reports them. */
void result_log_make_folders(const char *path);

/* Opens the file without truncating it, so an old log survives until the header is written. */
int result_log_open(struct result_log *log, const struct run_context *context,
                    const struct scenario_entry *entry, struct reason *why);

int result_log_begin(struct result_log *log, const struct plugin_identity *identity,
                     struct reason *why);
int result_log_add(struct result_log *log, const struct iteration *iteration, struct reason *why);

/* Writes the final ending. `error` is NULL if the run succeeded. */
int result_log_end(struct result_log *log, const char *error, struct reason *why);

/* Removes the file if result_log_open() created it and nothing was written. */
void result_log_close(struct result_log *log);
