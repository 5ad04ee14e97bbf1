#include "client/lab/trace/trace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

const char *const trace_outcome_names[] = { "ok", "late", "skipped", "cancelled", "failed", NULL };
const char *const trace_step_keys[] = {
    "kernel_ns", "upload_bytes", "download_bytes", "copy_bytes", "fill_bytes", NULL,
};

struct kept {
    size_t size;
    int64_t data[];
};

const void *trace_keep(struct trace *trace, const void *data, size_t size)
{
    uint64_t key = hash_bytes(size, data, size);
    struct kept *kept;

    for (; (kept = map_get(&trace->kept, key)); key++)
        if (kept->size == size && memcmp(kept->data, data, size) == 0)
            return kept->data;
    kept = malloc(sizeof(*kept) + size);
    if (!kept || map_put(&trace->kept, key, kept) < 0) {
        free(kept);
        return NULL;
    }
    kept->size = size;
    return memcpy(kept->data, data, size);
}

/*
 * The arrays move as they grow, so the maps hold positions in them, counted from 1, not pointers.
 */
static int put_position(struct map *map, uint64_t key, size_t position)
{
    return map_put(map, key, (void *)position); /* NOLINT(performance-no-int-to-ptr) */
}

static size_t get_position(const struct map *map, uint64_t key)
{
    return (size_t)map_get(map, key);
}

static const char *queue_name(const struct trace *trace, size_t index)
{
    return trace->queues[index].name;
}

static const char *tenant_name(const struct trace *trace, size_t index)
{
    return trace->tenants[index].name;
}

/* Returns the map key that the name has, or would get. Hash collisions take the next free key. */
static uint64_t key_of(const struct trace *trace, const struct map *map,
                       const char *(*name_at)(const struct trace *, size_t), const char *name)
{
    uint64_t key = hash_bytes(0, name, strlen(name));
    size_t position;

    while ((position = get_position(map, key)) && strcmp(name_at(trace, position - 1), name) != 0)
        key++;
    return key;
}

static uint64_t queue_key(const struct trace *trace, const char *name)
{
    return key_of(trace, &trace->queues_by_name, queue_name, name);
}

static uint64_t tenant_key(const struct trace *trace, const char *name)
{
    return key_of(trace, &trace->tenants_by_name, tenant_name, name);
}

struct trace_queue *trace_find_queue(const struct trace *trace, const char *name)
{
    size_t position = get_position(&trace->queues_by_name, queue_key(trace, name));

    return position ? &trace->queues[position - 1] : NULL;
}

static const char *with_suffix(char *name, size_t stem, unsigned suffix)
{
    snprintf(name + stem, NAME_MAX_BYTES + 1 - stem, "#%u", suffix);
    return name;
}

/* Thousands of clients may have one name, so this finds the end of their suffixes by bisection. */
void trace_make_name_unique(char name[NAME_MAX_BYTES + 1], name_test *is_taken, const void *names)
{
    unsigned taken = 1, unused = 2;
    size_t stem;

    if (!name[0])
        snprintf(name, NAME_MAX_BYTES + 1, "queue");
    stem = text_length_within(text_make_plain(name), TRACE_STEM_MAX);
    if (!is_taken(names, name))
        return;
    for (; is_taken(names, with_suffix(name, stem, unused)); unused = 2 * unused + 1)
        taken = unused;
    while (taken + 1 < unused) {
        unsigned middle = taken + (unused - taken) / 2;

        *(is_taken(names, with_suffix(name, stem, middle)) ? &taken : &unused) = middle;
    }
    with_suffix(name, stem, unused);
}

const struct trace_series *trace_find_series(const struct trace *trace, int64_t id)
{
    size_t position = get_position(&trace->series_by_id, (uint64_t)id);

    return position ? &trace->series[position - 1] : NULL;
}

size_t trace_find_tenant(const struct trace *trace, const char *name)
{
    return get_position(&trace->tenants_by_name, tenant_key(trace, name));
}

const struct trace_device *trace_device_of(const struct trace *trace, size_t queue)
{
    const char *wanted = trace->queues[queue].device;
    char *end;
    unsigned long index = strtoul(wanted, &end, 10);

    for (size_t i = 0; i < trace->device_count; i++) {
        const struct trace_device *device = &trace->devices[i];

        if (*end ? device->uuid && strcmp(device->uuid, wanted) == 0 : device->index == index)
            return device;
    }
    return NULL;
}

int trace_add_device(struct trace *trace, const struct trace_device *device, struct reason *why)
{
    for (size_t i = 0; i < trace->device_count; i++)
        if (trace->devices[i].index == device->index)
            return fail(why, -EEXIST, "there is already a device %u", device->index);
    return array_append((void *)&trace->devices, &trace->device_count, device, sizeof(*device),
                        why);
}

int trace_add_tenant(struct trace *trace, const struct trace_tenant *tenant, struct reason *why)
{
    uint64_t key = tenant_key(trace, tenant->name);
    int r;

    if (get_position(&trace->tenants_by_name, key))
        return fail(why, -EEXIST, "there is already a tenant \"%s\"", tenant->name);
    r = array_append((void *)&trace->tenants, &trace->tenant_count, tenant, sizeof(*tenant), why);
    if (r == 0 && put_position(&trace->tenants_by_name, key, trace->tenant_count) < 0)
        return fail_no_memory(why);
    return r;
}

int trace_add_queue(struct trace *trace, const struct trace_queue *queue, struct reason *why)
{
    uint64_t key = queue_key(trace, queue->name);
    int r;

    if (get_position(&trace->queues_by_name, key))
        return fail(why, -EEXIST, "there is already a queue \"%s\"", queue->name);
    r = array_append((void *)&trace->queues, &trace->queue_count, queue, sizeof(*queue), why);
    if (r < 0)
        return r;
    trace->queues[trace->queue_count - 1].job_count = 0;
    return put_position(&trace->queues_by_name, key, trace->queue_count) < 0 ? fail_no_memory(why)
                                                                             : 0;
}

int trace_add_series(struct trace *trace, const struct trace_series *series, struct reason *why)
{
    int r;

    if (series->every_ns &&
        series->count - 1 > (JSON_INTEGER_MAX - series->release_ns) / series->every_ns)
        return fail(why, -ERANGE, "the last job's release is more than 104 days from the start");
    if (series->count > JSON_INTEGER_MAX - (int64_t)trace->job_count)
        return fail(why, -ERANGE, "the trace has too many jobs to count");
    if (series->id && trace_find_series(trace, series->id))
        return fail(why, -EEXIST, "there is already a job with the id %" PRId64, series->id);
    r = array_append((void *)&trace->series, &trace->series_count, series, sizeof(*series), why);
    if (r < 0)
        return r;
    trace->queues[series->queue].job_count += (uint64_t)series->count;
    trace->job_count += (uint64_t)series->count;
    if (series->id &&
        put_position(&trace->series_by_id, (uint64_t)series->id, trace->series_count) < 0)
        return fail_no_memory(why);
    return 0;
}

void trace_free(struct trace *trace)
{
    size_t cursor = 0;

    for (struct kept *kept; (kept = map_next(&trace->kept, &cursor));)
        free(kept);
    map_clear(&trace->kept);
    map_clear(&trace->tenants_by_name);
    map_clear(&trace->queues_by_name);
    map_clear(&trace->series_by_id);
    free(trace->launches);
    free(trace->series);
    free(trace->queues);
    free(trace->tenants);
    map_clear(&trace->runs_by_name);
    free(trace->devices);
    *trace = (struct trace){ 0 };
}

static void warn(FILE *out, struct reason *what)
{
    fprintf(out, "warning: %s\n", text_make_plain(what->text));
}

void trace_warn(const struct trace *trace, const char *name, FILE *out)
{
    struct reason what = trace->cut;

    if (what.text[0])
        warn(out, &what);
    reason_set(&what, "%s (%zu ignored)", trace->first_unknown_record.text, trace->unknown_records);
    if (trace->unknown_records)
        warn(out, &what);
    reason_set(&what, "%.160s: the recorder dropped %" PRIu64 " jobs", name, trace->dropped);
    if (trace->dropped)
        warn(out, &what);
}

int64_t trace_deadline(const struct trace *trace, const struct trace_series *series,
                       int64_t release_ns)
{
    int64_t own = series->terms.deadline_ns;
    int64_t within = own ? own : trace->queues[series->queue].contract.deadline_ns;

    return within ? release_ns + within : 0;
}

double trace_kernel_time(const struct trace_series *series)
{
    double ns = 0;

    for (size_t i = 0; i < series->step_count; i++)
        if (series->steps[i].kind == TRACE_KERNEL)
            ns += (double)series->steps[i].amount * series->steps[i].count;
    return ns;
}

static int by_release(const void *left, const void *right)
{
    const struct trace_job *a = left, *b = right;

    if (a->release_ns != b->release_ns)
        return a->release_ns < b->release_ns ? -1 : 1;
    if (a->series != b->series)
        return a->series < b->series ? -1 : 1;
    return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

struct trace_job **trace_list_jobs(const struct trace *trace)
{
    size_t head = (trace->queue_count + 1) * sizeof(struct trace_job *);
    struct trace_job **lists = NULL;

    if (trace->job_count <= (SIZE_MAX - head) / sizeof(struct trace_job))
        lists = malloc(head + trace->job_count * sizeof(struct trace_job));
    if (!lists)
        return NULL;

    /* The lists are filled backwards, so each pointer moves from its list's end to its start. */
    struct trace_job *end = (struct trace_job *)(lists + trace->queue_count + 1);
    for (size_t i = 0; i < trace->queue_count; i++)
        lists[i] = end += trace->queues[i].job_count;
    for (size_t i = trace->series_count; i-- > 0;) {
        const struct trace_series *series = &trace->series[i];

        for (int64_t n = series->count; n-- > 0;) {
            int64_t release = series->release_ns + n * series->every_ns;

            *--lists[series->queue] =
                (struct trace_job){ series, release, trace_deadline(trace, series, release),
                                    (uint64_t)n };
        }
    }
    for (size_t i = 0; i < trace->queue_count; i++)
        qsort(lists[i], trace->queues[i].job_count, sizeof(struct trace_job), by_release);
    return lists;
}
