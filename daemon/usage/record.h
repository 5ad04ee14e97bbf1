/* A record of usage, its line in the usage file, and a table in which records add up. */
#pragma once

#include <stdio.h>

#include "base/list.h"
#include "base/map.h"
#include "daemon/config/rule.h"

/* Stands for the names of queues that there was no room to keep. */
#define OTHER_QUEUES "(other)"

struct usage_amounts {
    uint64_t gpu_ns, memory_kib_seconds, jobs, misses;
};

/* docs/reference/monitoring.md describes the fields. */
struct usage_record {
    int64_t start_ms, end_ms;
    uint64_t device;
    struct usage_amounts amounts;
    const char *tenant, *class_name, *queue;
};

/* Returns the number of bytes in the line. If out is NULL, nothing is written. */
size_t usage_record_print(const struct usage_record *record, FILE *out);

/* The record's names point into the line, which is changed. Returns false for a damaged line. */
bool usage_record_parse(struct usage_record *record, char *line);

/* Keeps the part of the amounts that falls between these times, as if they had accrued evenly. */
void usage_record_clip(struct usage_record *record, int64_t since_ms, int64_t until_ms);

struct usage_entry {
    struct list in_table;
    int64_t period;
    struct usage_record record;
    char names[];
};

struct usage_table {
    struct list entries; /* in the order in which they were first added */
    struct map by_hash;
};

void usage_table_init(struct usage_table *table);
void usage_table_clear(struct usage_table *table);

/*
 * Adds the record to the entry that has the same period, device and names, and widens that entry's
 * times. Returns 0 or -ENOMEM.
 */
int usage_table_add(struct usage_table *table, int64_t period, const struct usage_record *record);

/* As usage_table_add(), but a table of `most` entries takes new queues' names as OTHER_QUEUES. */
int usage_table_add_within(struct usage_table *table, size_t most, int64_t period,
                           const struct usage_record *record);
