#include "daemon/usage/compaction.h"

#include <stdlib.h>

#include "base/hash.h"

#define HOUR_MS INT64_C(3600000)
#define DAY_MS (24 * HOUR_MS)

/* The times are ages. Each level is tried only if the one before leaves too much. */
static const struct detail_level {
    int64_t exact_ms, hourly_ms; /* older records are merged by the hour, and then by the day */
    size_t queues;               /* how many names a tenant keeps in each hour or day */
    int64_t kept_ms;
} levels[] = {
    { HOUR_MS, 35 * DAY_MS, SIZE_MAX, INT64_MAX },
    { 0, 8 * DAY_MS, SIZE_MAX, INT64_MAX },
    { 0, 8 * DAY_MS, 256, 400 * DAY_MS },
    { 0, DAY_MS, 64, 400 * DAY_MS },
    { 0, DAY_MS, 8, 400 * DAY_MS },
};

/* Returns the start of the record's period. A record is never merged into a shorter period. */
static int64_t period_of(const struct usage_record *record, const struct detail_level *level,
                         int64_t now_ms)
{
    int64_t age = MAX(now_ms - record->end_ms, 0);

    if (age >= level->hourly_ms)
        return record->start_ms - record->start_ms % DAY_MS;
    if (age >= level->exact_ms)
        return record->start_ms - record->start_ms % HOUR_MS;
    return record->start_ms;
}

void compaction_begin(struct compaction *compaction, int64_t now_ms)
{
    usage_table_init(&compaction->table);
    compaction->now_ms = now_ms;
}

int compaction_add(void *compaction, const struct usage_record *record)
{
    struct compaction *self = compaction;

    return usage_table_add(&self->table, period_of(record, &levels[0], self->now_ms), record);
}

/* Orders by period, then by tenant, and then from the largest use to the smallest. */
static int compare_entries(const void *first, const void *second)
{
    const struct usage_entry *a = *(struct usage_entry *const *)first;
    const struct usage_entry *b = *(struct usage_entry *const *)second;
    int order = COMPARE(a->period, b->period);

    if (!order)
        order = strcmp(a->record.tenant, b->record.tenant);
    return order ? order : COMPARE(b->record.amounts.gpu_ns, a->record.amounts.gpu_ns);
}

/* Empties the table into a sorted array that ends with NULL. The caller frees it and its entries.
 */
static struct usage_entry **take_sorted(struct usage_table *table)
{
    struct usage_entry **sorted =
        (struct usage_entry **)calloc(table->by_hash.count + 1, sizeof(struct usage_entry *));
    size_t count = 0;

    if (!sorted)
        return NULL;
    list_for_each (entry, &table->entries, struct usage_entry, in_table)
        sorted[count++] = entry;
    qsort((void *)sorted, count, sizeof(struct usage_entry *), compare_entries);
    list_init(&table->entries);
    usage_table_clear(table);
    return sorted;
}

/* Merges the table again, and leaves it in the order of time. */
static int merge(struct compaction *compaction, const struct detail_level *level, size_t queues)
{
    struct usage_entry **sorted = take_sorted(&compaction->table);
    size_t rank = 0;
    int r = 0;

    if (!sorted)
        return -ENOMEM;
    for (size_t i = 0; r == 0 && sorted[i]; i++) {
        struct usage_record record = sorted[i]->record;
        bool follows = i > 0 && sorted[i - 1]->period == sorted[i]->period &&
                       strcmp(sorted[i - 1]->record.tenant, record.tenant) == 0;

        rank = follows ? rank + 1 : 0;
        if (rank >= queues)
            record.queue = OTHER_QUEUES;
        if (compaction->now_ms - record.end_ms <= level->kept_ms)
            r = usage_table_add(&compaction->table, period_of(&record, level, compaction->now_ms),
                                &record);
    }
    for (size_t i = 0; sorted[i]; i++)
        free(sorted[i]);
    free((void *)sorted);
    return r;
}

static size_t size_of(const struct usage_table *table)
{
    size_t size = 0;

    list_for_each (entry, &table->entries, struct usage_entry, in_table)
        size += usage_record_print(&entry->record, NULL);
    return size;
}

int compaction_fit(struct compaction *compaction, size_t bytes)
{
    size_t size = size_of(&compaction->table);

    for (size_t i = 1; i < ARRAY_SIZE(levels) && size > bytes; i++) {
        /* Queues can be ranked only once they have been added up for the level's periods. */
        if (merge(compaction, &levels[i], SIZE_MAX) < 0)
            return -ENOMEM;
        size = size_of(&compaction->table);
        if (size > bytes && merge(compaction, &levels[i], levels[i].queues) < 0)
            return -ENOMEM;
        size = size_of(&compaction->table);
    }
    list_for_each_safe (oldest, &compaction->table.entries, struct usage_entry, in_table) {
        if (size <= bytes)
            break;
        size -= usage_record_print(&oldest->record, NULL);
        list_remove(&oldest->in_table);
        free(oldest);
    }
    return 0;
}
