/*
 * Sorts any number of records in bounded memory. What does not fit goes, in sorted runs, to a
 * nameless file in $TMPDIR, and the runs are merged as they are read.
 */
#pragma once

#include <stdio.h>

#include "base/heap.h"
#include "base/reason.h"

enum {
    SORTER_RUN_BYTES = 32 << 20,
};

/* Set the first three, and leave the rest zero. */
struct sorter {
    size_t record_size;
    size_t run_records;
    int (*compare)(const void *a, const void *b);

    char *records;
    size_t count, capacity;
    size_t taken;
    bool reading;

    FILE *spill;
    size_t spilled; /* records */
    struct sorted_run *runs;
    struct heap heap;
};

#define SORTER_OF(type, comparison)                                                                \
    { sizeof(type), SORTER_RUN_BYTES / sizeof(type), .compare = (comparison) }

int sorter_add(struct sorter *sorter, const void *record, struct reason *why);

/* Copies out the least record left and returns 1, or 0 if there is none. It ends the adding. */
int sorter_take(struct sorter *sorter, void *record, struct reason *why);

void sorter_free(struct sorter *sorter);
