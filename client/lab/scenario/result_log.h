/*
 * One instance's log, in the framework's format. In a regular file it is valid JSON after every
 * iteration, each of which overwrites a provisional ending.
 */
#pragma once

#include <sys/stat.h>

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"

struct result_log {
    const struct run_context *context;
    const struct scenario_entry *entry;
    int fd;
    struct stat file;
    bool created;
    off_t settled; /* the bytes before the ending; 0 until the header is written */
    uint64_t misses;
};

/* Makes the folders above a path. Whatever goes wrong shows when the file is opened. */
void result_log_make_folders(const char *path);

/* Leaves an earlier log in the file as it is, until the header is written. */
int result_log_open(struct result_log *log, const struct run_context *context,
                    const struct scenario_entry *entry, struct reason *why);

int result_log_begin(struct result_log *log, const struct plugin_identity *identity,
                     struct reason *why);
int result_log_add(struct result_log *log, const struct iteration *iteration, struct reason *why);

/* error may be NULL. */
int result_log_end(struct result_log *log, const char *error, struct reason *why);

/* A file that was made for it and never written is removed. */
void result_log_close(struct result_log *log);
