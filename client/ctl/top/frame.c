#include "client/ctl/top/frame.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

const char *const sort_key_names[SORT_KEYS] = {
    "gpu", "wait", "misses", "memory", "priority", "name",
};

static const Gpuarb__Status no_status = GPUARB__STATUS__INIT;
static const Gpuarb__Totals no_totals = GPUARB__TOTALS__INIT;

static struct frame_activity activity_between(const Gpuarb__Totals *before,
                                              const Gpuarb__Totals *after,
                                              const Gpuarb__Status *status)
{
    struct frame_activity activity = {
        .used_ns = after->used_ns - before->used_ns,
        .jobs = totals_jobs(after) - totals_jobs(before),
        .misses = totals_misses(after) - totals_misses(before),
        .wait_p99_ns = NEVER,
    };
    uint64_t within = 0;

    for (size_t i = 0; i < after->n_waits; i++)
        activity.timed += totals_waits(after, i) - totals_waits(before, i);
    if (activity.timed == 0)
        return activity;
    activity.wait_mean_ns = (after->wait_ns - before->wait_ns) / (int64_t)activity.timed;
    activity.run_mean_ns = (after->run_ns - before->run_ns) / (int64_t)activity.timed;
    for (size_t i = 0; i < status->n_wait_bounds_ns && activity.wait_p99_ns == NEVER; i++) {
        within += totals_waits(after, i) - totals_waits(before, i);
        if (within * 100 >= activity.timed * 99)
            activity.wait_p99_ns = status->wait_bounds_ns[i];
    }
    return activity;
}

/* Adds a row for each queue. Both statuses list their queues in order of id. */
static void add_queues(struct frame *frame, const Gpuarb__Status *earlier)
{
    const Gpuarb__Status *status = frame->snapshot->status;
    size_t at = 0;

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i], *before = NULL;
        const uint64_t id = queue->granted->queue;

        for (; at < earlier->n_queues && earlier->queues[at]->granted->queue <= id; at++)
            if (earlier->queues[at]->granted->queue == id)
                before = earlier->queues[at];
        frame->queues[frame->queue_count++] = (struct queue_row){
            .queue = queue,
            .activity =
                activity_between(before ? before->totals : &no_totals, queue->totals, status),
            .held_ns = queue->held_ns - (before ? before->held_ns : 0),
            .memory_bytes = memory_of_queue(queue, &frame->snapshot->processes),
        };
    }
}

static const Gpuarb__Totals *totals_of(const Gpuarb__Status *status, const char *tenant,
                                       size_t device)
{
    for (size_t i = 0; i < status->n_tenants; i++)
        if (strcmp(status->tenants[i]->name, tenant) == 0 && device < status->tenants[i]->n_totals)
            return status->tenants[i]->totals[device];
    return &no_totals;
}

static void add_tenant(struct frame *frame, const Gpuarb__TenantStatus *tenant,
                       const Gpuarb__Status *earlier)
{
    const Gpuarb__Status *status = frame->snapshot->status;

    for (uint32_t d = 0; d < MIN(tenant->n_totals, status->n_devices); d++) {
        struct tenant_row row = {
            .name = tenant->name,
            .device = d,
            .activity =
                activity_between(totals_of(earlier, tenant->name, d), tenant->totals[d], status),
            .memory_bytes = memory_of_tenant(tenant->name, d, status, &frame->snapshot->processes),
        };

        if (row.activity.used_ns || row.activity.jobs || row.memory_bytes)
            frame->tenants[frame->tenant_count++] = row;
    }
}

static int64_t used_by_run(const Gpuarb__Status *status, uint64_t id, size_t device)
{
    for (size_t i = 0; i < status->n_runs; i++)
        if (status->runs[i]->id == id && device < status->runs[i]->n_used_ns)
            return status->runs[i]->used_ns[device];
    return 0;
}

static void add_run(struct frame *frame, const Gpuarb__RunStatus *run,
                    const Gpuarb__Status *earlier)
{
    for (uint32_t d = 0; d < MIN(run->n_used_ns, frame->snapshot->status->n_devices); d++)
        if (run->used_ns[d])
            frame->runs[frame->run_count++] =
                (struct run_row){ run, d, run->used_ns[d] - used_by_run(earlier, run->id, d) };
}

int frame_make(struct frame *frame, const Gpuarb__Status *earlier, const struct snapshot *later,
               struct reason *why)
{
    const Gpuarb__Status *status = later->status;

    if (!earlier || earlier->pid != status->pid || earlier->uptime_ns > status->uptime_ns)
        earlier = &no_status;
    *frame = (struct frame){
        .snapshot = later,
        .span_ns = MAX(status->uptime_ns - earlier->uptime_ns, 1),
        .queues = calloc(status->n_queues + 1, sizeof(*frame->queues)),
        .tenants = calloc(status->n_tenants * status->n_devices + 1, sizeof(*frame->tenants)),
        .runs = calloc(status->n_runs * status->n_devices + 1, sizeof(*frame->runs)),
    };
    if (!frame->queues || !frame->tenants || !frame->runs)
        return fail_no_memory(why);
    add_queues(frame, earlier);
    for (size_t i = 0; i < status->n_tenants; i++)
        add_tenant(frame, status->tenants[i], earlier);
    for (size_t i = 0; i < status->n_runs; i++)
        add_run(frame, status->runs[i], earlier);
    return 0;
}

void frame_free(struct frame *frame)
{
    free(frame->queues);
    free(frame->tenants);
    free(frame->runs);
    *frame = (struct frame){ 0 };
}

static int64_t sort_value(const struct queue_row *row, enum sort_key key)
{
    const int64_t values[SORT_KEYS] = {
        [SORT_GPU] = row->activity.used_ns,
        [SORT_WAIT] = row->activity.wait_mean_ns,
        [SORT_MISSES] = (int64_t)row->activity.misses,
        [SORT_MEMORY] = (int64_t)row->memory_bytes, /* MEMORY_UNKNOWN becomes -1 */
        [SORT_PRIORITY] = row->queue->asked->priority,
    };

    return values[key];
}

/* Sorts by the key's value, largest first, then by name, and then by id. */
static int by_key(const void *a, const void *b, void *context)
{
    const struct queue_row *first = a, *second = b;
    const enum sort_key *key = context;
    int order = COMPARE(sort_value(second, *key), sort_value(first, *key));

    if (order == 0)
        order = strcmp(first->queue->asked->name, second->queue->asked->name);
    return order ? order : COMPARE(first->queue->granted->queue, second->queue->granted->queue);
}

static int by_use(const void *a, const void *b)
{
    const struct tenant_row *first = a, *second = b;
    int order = COMPARE(second->activity.used_ns, first->activity.used_ns);

    return order ? order : strcmp(first->name, second->name);
}

void frame_sort(struct frame *frame, enum sort_key key)
{
    qsort_r(frame->queues, frame->queue_count, sizeof(*frame->queues), by_key, &key);
    qsort(frame->tenants, frame->tenant_count, sizeof(*frame->tenants), by_use);
}
