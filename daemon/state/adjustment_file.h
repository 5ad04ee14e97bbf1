/*
 * Keeps the adjustments in a file, so that the next daemon finds them. A thread does the writing,
 * because a file system can block. The file exists only while there is something to keep.
 */
#pragma once

#include <limits.h>

#include "base/json_writer.h"
#include "daemon/state/adjustment.h"

struct save_waiter {
    struct list in_file;
    void (*saved)(struct save_waiter *waiter,
                  const char *failure); /* failure is empty on success */
};

struct adjustment_file {
    struct daemon *daemon;
    char path[PATH_MAX + 32];
    char boot_id[40]; /* runs and processes do not outlive a boot, but tenants do */
    bool changed;     /* since the last write began */
    struct list waiters;

    /* The write that is in progress. The loop copies a batch, and the thread then writes it. */
    bool writing;
    uint64_t writes;
    uv_work_t work;
    struct list served;
    struct adjustment cursor; /* an empty adjustment that marks the place in one of the lists */
    struct adjustment *batch;
    size_t count;
    bool ends; /* this batch is the last */
    char draft_path[PATH_MAX + 40];
    struct json_writer draft; /* its `out` is NULL until there is something to keep */
    struct reason failure;
};

/* Loads what an earlier daemon saved. A file that cannot be used is ignored, with a warning. */
void adjustment_file_open(struct adjustment_file *file, struct daemon *daemon);

/* Saves the adjustments, and then calls the waiter, which may be NULL. */
void adjustments_save(struct daemon *daemon, struct save_waiter *waiter);
