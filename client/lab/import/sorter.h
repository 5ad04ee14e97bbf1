/*
 * An external merge sort. Records that do not fit in memory go, in sorted runs, to an unlinked file
 * in $TMPDIR, and the runs are merged as they are read.
 */
#pragma once

#include <stdio.h>

#include "base/heap.h"
#include "base/reason.h"

enum {
    SORTER_RUN_BYTES = 32 << 20,
};

/* Set the first three members, as SORTER_OF() does, and leave the rest zero. */
struct sorter {
    size_t record_size;
    size_t run_records;
    int (*compare)(const void *a, const void *b);

    char *records;
    size_t count, capacity;
    size_t taken;
    bool reading;

    FILE *spill;
    size_t spilled; /* the number of records in the spill file */
    struct sorted_run *runs;
    struct heap heap;
};

#define SORTER_OF(type, comparison)                                                                \
    { sizeof(type), SORTER_RUN_BYTES / sizeof(type), .compare = (comparison) }

int sorter_add(struct sorter *sorter, const void *record, struct reason *why);

/*
 * Removes the smallest record, copies it out and returns 1. Returns 0 if no record is left. No
 * record may be added after the first call.
 */
int sorter_take(struct sorter *sorter, void *record, struct reason *why);

void sorter_free(struct sorter *sorter);
