#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"
#include "client/ctl/tenant_names.h"
#include "client/ctl/top/frame.h"

enum {
    BAR_WIDTH = 25,
    NAME_WIDTH = 27, /* keeps the WAIT columns within 80 characters */
};

static double share(const struct frame *frame, int64_t ns)
{
    return (double)ns / (double)frame->span_ns;
}

static double per_second(const struct frame *frame, uint64_t count)
{
    return (double)count * SEC / (double)frame->span_ns;
}

struct frame_use {
    int64_t used_ns;
    uint64_t memory_bytes;
};

/*
 * Adds up the tenants' use of a device. For memory, the driver's count is preferred if it is
 * larger, because it includes contexts and unmanaged processes.
 */
static struct frame_use use_of_device(const struct frame *frame, uint32_t device)
{
    const struct gpu_processes *processes = &frame->snapshot->processes;
    uint64_t by_driver = 0, by_daemon = 0;
    int64_t used_ns = 0;

    for (size_t i = 0; i < processes->count; i++)
        if (processes->list[i].device == device &&
            processes->list[i].memory_bytes != MEMORY_UNKNOWN)
            by_driver += processes->list[i].memory_bytes;
    for (size_t i = 0; i < frame->tenant_count; i++) {
        if (frame->tenants[i].device == device) {
            by_daemon += frame->tenants[i].memory_bytes;
            used_ns += frame->tenants[i].activity.used_ns;
        }
    }
    return (struct frame_use){ used_ns, MAX(by_driver, by_daemon) };
}

static void print_device(const struct frame *frame, const Gpuarb__Device *device, FILE *out)
{
    const struct frame_use use = use_of_device(frame, device->index);
    /* Queues that run side by side are each charged in full, so their sum can exceed 1. */
    double busy = MIN(share(frame, use.used_ns), 1);
    int64_t filled = (int64_t)(busy * BAR_WIDTH + 0.5);
    char name[64];

    fprintf(out, "device %u [", device->index);
    for (int i = 0; i < BAR_WIDTH; i++)
        fputc(i < filled ? '|' : ' ', out);
    snprintf(name, sizeof(name), "%s", device->name);
    fprintf(out, "] %3.0f%%  %s of %s  %s\n", 100 * busy, format_bytes(use.memory_bytes).text,
            format_bytes(device->memory_bytes).text, text_make_plain(name));
}

/* Adds the cells GPU, JOBS/S, MISSES, WAIT and WAIT P99. */
static void add_activity(struct table *table, const struct frame *frame,
                         const struct frame_activity *activity)
{
    double rate = per_second(frame, activity->jobs);
    bool bounded = activity->timed && activity->wait_p99_ns != NEVER;

    table_add(table, "%.1f%%", 100 * share(frame, activity->used_ns));
    table_add(table, "%.*f", rate > 0 && rate < 100, rate);
    table_add(table, "%" PRIu64, activity->misses);
    table_add(table, "%s", activity->timed ? format_duration(activity->wait_mean_ns).text : "");
    if (bounded)
        table_add(table, "<%s", format_duration(activity->wait_p99_ns).text);
    else
        table_add(table, "%s", activity->timed ? "longer" : "");
}

static void add_device(struct table *table, const struct frame *frame, uint32_t device)
{
    if (frame->snapshot->status->n_devices > 1)
        table_add(table, "%u", device);
    else
        table_add(table, "%s", "");
}

static int print_tenants(const struct frame *frame, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { "TENANT", .max_width = NAME_WIDTH },
        { "DEV", .right = true, .optional = true },
        { "GPU", .right = true },
        { "JOBS/S", .right = true },
        { "MISSES", .right = true },
        { "WAIT", .right = true },
        { "WAIT P99", .right = true },
        { "MEMORY", .right = true },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; frame->tenant_count > 1 && i < frame->tenant_count; i++) {
        const struct tenant_row *row = &frame->tenants[i];

        table_add(&table, "%s", tenant_label(row->name).text);
        add_device(&table, frame, row->device);
        add_activity(&table, frame, &row->activity);
        table_add(&table, "%s", format_bytes(row->memory_bytes).text);
    }
    return table_print_section(&table, out, why);
}

static int print_runs(const struct frame *frame, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { "RUN", .max_width = NAME_WIDTH },
        { "ID", .right = true },
        { "DEV", .right = true, .optional = true },
        { "GPU", .right = true },
        { "CAP", .right = true, .optional = true },
        { "QUEUES", .right = true },
        { "STOPPED", .optional = true },
        { .heading = "TENANT" },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < frame->run_count; i++) {
        const struct run_row *row = &frame->runs[i];

        table_add(&table, "%s", row->run->contract->name);
        table_add(&table, "%" PRIu64, row->run->id);
        add_device(&table, frame, row->device);
        table_add(&table, "%.1f%%", 100 * share(frame, row->used_ns));
        status_add_term(&table, &contract_terms[TERM_CAP], row->run->contract->cap);
        table_add(&table, "%u", row->run->queues);
        table_add(&table, "%s", row->run->paused ? "paused" : "");
        table_add(&table, "%s", tenant_label(row->run->tenant).text);
    }
    return table_print_section(&table, out, why);
}

static void add_held(struct table *table, const struct frame *frame, const struct queue_row *row)
{
    double percent = 100 * share(frame, row->held_ns);

    if (*row->queue->stopped)
        table_add(table, "%s", row->queue->stopped);
    else if (percent >= 0.5)
        table_add(table, "%.0f%% %s", percent, row->queue->held_by);
    else
        table_add(table, "%s", "");
}

/* The least important columns come last, because a narrow terminal cuts them off. */
static int print_queues(const struct frame *frame, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { "QUEUE", .max_width = NAME_WIDTH },
        { "DEV", .right = true, .optional = true },
        { "CLASS", .optional = true, .max_width = NAME_WIDTH },
        { "PRI", .right = true },
        { "GPU", .right = true },
        { "JOBS/S", .right = true },
        { "MISSES", .right = true },
        { "WAIT", .right = true },
        { "WAIT P99", .right = true },
        { "RUNNING", .right = true },
        { .heading = "HELD BY" },
        { "PENDING", .right = true },
        { "MEMORY", .right = true },
        { .heading = "RUNNER" },
        { .heading = "TENANT" },
        { .heading = "CLIENT" },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < frame->queue_count; i++) {
        const struct queue_row *row = &frame->queues[i];
        const Gpuarb__QueueStatus *queue = row->queue;

        table_add(&table, "%s", queue->asked->name);
        add_device(&table, frame, queue->granted->device);
        table_add(&table, "%s", queue->class_name);
        table_add(&table, "%d", queue->asked->priority);
        add_activity(&table, frame, &row->activity);
        table_add(&table, "%s",
                  row->activity.timed ? format_duration(row->activity.run_mean_ns).text : "");
        add_held(&table, frame, row);
        table_add(&table, "%" PRIu64, queue->pending);
        table_add(&table, "%s",
                  row->memory_bytes == MEMORY_UNKNOWN ? "" : format_bytes(row->memory_bytes).text);
        table_add(&table, "%s", status_runner(queue));
        table_add(&table, "%s", tenant_label(queue->tenant).text);
        table_add(&table, "%s[%u]", queue->client, queue->pid);
    }
    if (frame->queue_count == 0)
        fputs("\nNo queues are open.\n", out);
    return table_print_section(&table, out, why);
}

int frame_print_text(const struct frame *frame, FILE *out, struct reason *why)
{
    const Gpuarb__Status *status = frame->snapshot->status;
    int r;

    tenant_labels_learn(status);
    status_print_title(status, out);
    for (size_t i = 0; i < status->n_devices; i++)
        print_device(frame, status->devices[i], out);
    r = print_tenants(frame, out, why);
    if (r == 0)
        r = print_runs(frame, out, why);
    if (r == 0)
        r = print_queues(frame, out, why);
    if (r == 0)
        r = status_print_memory(frame->snapshot, out, why);
    return r < 0 ? r : status_print_processes(frame->snapshot, out, why);
}

static void put_activity(struct json_writer *json, const struct frame *frame,
                         const struct frame_activity *activity, uint64_t memory_bytes)
{
    json_put_real(json, "gpu_share", share(frame, activity->used_ns));
    json_put_count(json, "jobs", activity->jobs);
    json_put_count(json, "misses", activity->misses);
    json_put_optional(json, "wait_mean_ns", activity->timed, activity->wait_mean_ns);
    json_put_optional(json, "wait_p99_bound_ns", activity->wait_p99_ns != NEVER,
                      activity->wait_p99_ns);
    json_put_optional(json, "run_mean_ns", activity->timed, activity->run_mean_ns);
    json_put_optional(json, "memory_bytes", memory_bytes != MEMORY_UNKNOWN, (int64_t)memory_bytes);
}

static void put_queue(struct json_writer *json, const struct frame *frame,
                      const struct queue_row *row)
{
    const Gpuarb__QueueStatus *queue = row->queue;

    json_begin_object(json, NULL);
    json_put_count(json, "id", queue->granted->queue);
    json_put_string(json, "name", queue->asked->name);
    json_put_string(json, "tenant", queue->tenant);
    json_put_optional(json, "run", queue->run, (int64_t)queue->run);
    json_put_string(json, "class", *queue->class_name ? queue->class_name : NULL);
    json_put_count(json, "device", queue->granted->device);
    json_put_string(json, "runner", status_runner(queue));
    json_put_integer(json, "priority", queue->asked->priority);
    put_activity(json, frame, &row->activity, row->memory_bytes);
    json_put_count(json, "pending", queue->pending);
    json_put_real(json, "held_share", share(frame, row->held_ns));
    json_put_string(json, "held_by", row->held_ns && *queue->held_by ? queue->held_by : NULL);
    json_put_string(json, "stopped", *queue->stopped ? queue->stopped : NULL);
    json_end_object(json);
}

static void put_run(struct json_writer *json, const struct frame *frame, const struct run_row *row)
{
    json_begin_object(json, NULL);
    json_put_count(json, "id", row->run->id);
    json_put_string(json, "name", row->run->contract->name);
    json_put_string(json, "tenant", row->run->tenant);
    json_put_count(json, "device", row->device);
    json_put_real(json, "gpu_share", share(frame, row->used_ns));
    json_end_object(json);
}

void frame_print_json(const struct frame *frame, FILE *out)
{
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_put_integer(&json, "uptime_ns", frame->snapshot->status->uptime_ns);
    json_put_integer(&json, "span_ns", frame->span_ns);
    json_begin_array(&json, "tenants");
    for (size_t i = 0; i < frame->tenant_count; i++) {
        const struct tenant_row *row = &frame->tenants[i];

        json_begin_object(&json, NULL);
        json_put_string(&json, "name", row->name);
        json_put_count(&json, "device", row->device);
        put_activity(&json, frame, &row->activity, row->memory_bytes);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "runs");
    for (size_t i = 0; i < frame->run_count; i++)
        put_run(&json, frame, &frame->runs[i]);
    json_end_array(&json);
    json_begin_array(&json, "queues");
    for (size_t i = 0; i < frame->queue_count; i++)
        put_queue(&json, frame, &frame->queues[i]);
    json_end_array(&json);
    status_put_memory(&json, frame->snapshot->status);
    status_put_processes(&json, &frame->snapshot->processes);
    json_end_object(&json);
}
