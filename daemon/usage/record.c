#include "daemon/usage/record.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/text.h"

/* Names have no tabs, so a line that was cut short cannot end like this. */
#define LINE_END ".\n"
#define LINE_FORMAT                                                                                \
    "%" PRId64 "\t%" PRId64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64       \
    "\t%s\t%s\t%s\t" LINE_END

size_t usage_record_print(const struct usage_record *record, FILE *out)
{
    const struct usage_amounts *amounts = &record->amounts;
    char line[256 + 3 * NAME_MAX_BYTES];
    int size = snprintf(line, sizeof(line), LINE_FORMAT, record->start_ms, record->end_ms,
                        record->device, amounts->gpu_ns, amounts->memory_kib_seconds, amounts->jobs,
                        amounts->misses, record->tenant, record->class_name, record->queue);

    if (out)
        fputs(line, out);
    return (size_t)size;
}

static bool take_number(char **rest, uint64_t *number)
{
    char *at = *rest;

    for (*number = 0; char_is_digit(*at); at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *at - '0', number))
            return false;
    if (at == *rest || *at != '\t')
        return false;
    *rest = at + 1;
    return true;
}

static bool take_name(char **rest, const char **name)
{
    *name = strsep(rest, "\t");
    return *rest && *rest - *name <= NAME_MAX_BYTES + 1;
}

bool usage_record_parse(struct usage_record *record, char *line)
{
    struct usage_amounts *amounts = &record->amounts;
    uint64_t start, end;

    if (!take_number(&line, &start) || !take_number(&line, &end) || start >= end || end > INT64_MAX)
        return false;
    record->start_ms = (int64_t)start;
    record->end_ms = (int64_t)end;
    return take_number(&line, &record->device) && take_number(&line, &amounts->gpu_ns) &&
           take_number(&line, &amounts->memory_kib_seconds) && take_number(&line, &amounts->jobs) &&
           take_number(&line, &amounts->misses) && take_name(&line, &record->tenant) &&
           take_name(&line, &record->class_name) && take_name(&line, &record->queue) &&
           strcmp(line, LINE_END) == 0;
}

static uint64_t accrued_by(const struct usage_record *record, uint64_t amount, int64_t ms)
{
    return (uint64_t)(__extension__(unsigned __int128) amount * (uint64_t)(ms - record->start_ms) /
                      (uint64_t)(record->end_ms - record->start_ms));
}

/* Rounding is the same on both sides of a boundary, so adjacent periods add up to the whole. */
void usage_record_clip(struct usage_record *record, int64_t since_ms, int64_t until_ms)
{
    struct usage_amounts *amounts = &record->amounts;
    uint64_t *const all[] = { &amounts->gpu_ns, &amounts->memory_kib_seconds, &amounts->jobs,
                              &amounts->misses };

    if (since_ms <= record->start_ms && until_ms >= record->end_ms)
        return;
    since_ms = CLAMP(since_ms, record->start_ms, record->end_ms);
    until_ms = CLAMP(until_ms, since_ms, record->end_ms);
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        *all[i] = accrued_by(record, *all[i], until_ms) - accrued_by(record, *all[i], since_ms);
}

/* Tables */

void usage_table_init(struct usage_table *table)
{
    *table = (struct usage_table){ 0 };
    list_init(&table->entries);
}

void usage_table_clear(struct usage_table *table)
{
    list_for_each_safe (entry, &table->entries, struct usage_entry, in_table)
        free(entry);
    map_clear(&table->by_hash);
    usage_table_init(table);
}

/* Finds the entry, or else sets *hash to a free key. A collision takes the next key. */
static struct usage_entry *find(const struct usage_table *table, int64_t period,
                                const struct usage_record *record, uint64_t *hash)
{
    const char *const names[] = { record->tenant, record->class_name, record->queue };
    struct usage_entry *entry;

    *hash = hash_mix(hash_mix((uintptr_t)table, (uint64_t)period), record->device);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        *hash = hash_bytes(*hash, names[i], strlen(names[i]) + 1);
    for (; (entry = map_get(&table->by_hash, *hash)); ++*hash)
        if (entry->period == period && entry->record.device == record->device &&
            strcmp(entry->record.queue, record->queue) == 0 &&
            strcmp(entry->record.tenant, record->tenant) == 0 &&
            strcmp(entry->record.class_name, record->class_name) == 0)
            break;
    return entry;
}

static const char *append_name(char **end, const char *name)
{
    const char *copy = *end;

    *end = stpcpy(*end, name) + 1;
    return copy;
}

static int insert(struct usage_table *table, uint64_t hash, int64_t period,
                  const struct usage_record *record)
{
    struct usage_entry *entry = malloc(sizeof(*entry) + strlen(record->tenant) +
                                       strlen(record->class_name) + strlen(record->queue) + 3);
    char *end;

    if (!entry || map_put(&table->by_hash, hash, entry) < 0) {
        free(entry);
        return -ENOMEM;
    }
    end = entry->names;
    entry->period = period;
    entry->record = *record;
    entry->record.tenant = append_name(&end, record->tenant);
    entry->record.class_name = append_name(&end, record->class_name);
    entry->record.queue = append_name(&end, record->queue);
    list_append(&table->entries, &entry->in_table);
    return 0;
}

static void add_saturating(uint64_t *sum, uint64_t amount)
{
    *sum += MIN(amount, UINT64_MAX - *sum);
}

int usage_table_add(struct usage_table *table, int64_t period, const struct usage_record *record)
{
    uint64_t hash;
    struct usage_entry *entry = find(table, period, record, &hash);
    struct usage_record *sum;

    if (!entry)
        return insert(table, hash, period, record);
    sum = &entry->record;
    sum->start_ms = MIN(sum->start_ms, record->start_ms);
    sum->end_ms = MAX(sum->end_ms, record->end_ms);
    add_saturating(&sum->amounts.gpu_ns, record->amounts.gpu_ns);
    add_saturating(&sum->amounts.memory_kib_seconds, record->amounts.memory_kib_seconds);
    add_saturating(&sum->amounts.jobs, record->amounts.jobs);
    add_saturating(&sum->amounts.misses, record->amounts.misses);
    return 0;
}

int usage_table_add_within(struct usage_table *table, size_t most, int64_t period,
                           const struct usage_record *record)
{
    struct usage_record kept = *record;
    uint64_t hash;

    if (table->by_hash.count >= most && !find(table, period, record, &hash))
        kept.queue = OTHER_QUEUES;
    return usage_table_add(table, period, &kept);
}
