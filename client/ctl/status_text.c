#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"

static void add_count(struct table *table, uint64_t count)
{
    table_add(table, "%" PRIu64, count);
}

/* These two leave the cell empty for 0, which lets an optional column go. */
static void add_rare_count(struct table *table, uint64_t count)
{
    table_add(table, "%.0" PRIu64, count);
}

static void add_duration(struct table *table, int64_t ns)
{
    table_add(table, "%s", ns ? format_duration(ns).text : "");
}

static void add_bytes(struct table *table, uint64_t bytes)
{
    table_add(table, "%s", format_bytes(bytes).text);
}

static int print_devices(const Gpuarb__Status *status, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "DEVICE" },     { .heading = "NAME" },    { .heading = "BACKEND" },
        { .heading = "ARCH" },       { "CUS", .right = true }, { "GRANULE", .right = true },
        { "MEMORY", .right = true }, { .heading = "UUID" },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_devices; i++) {
        const Gpuarb__Device *device = status->devices[i];

        add_count(&table, device->index);
        table_add(&table, "%s", device->name);
        table_add(&table, "%s", device->backend);
        table_add(&table, "%s", device->architecture);
        add_count(&table, device->cus);
        add_rare_count(&table, device->cu_granule);
        add_bytes(&table, device->memory_bytes);
        table_add(&table, "%s", device->uuid);
    }
    return table_print(&table, out, why);
}

static int print_workers(const Gpuarb__Status *status, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "WORKER" },
        { .heading = "DEVICE" },
        { .heading = "TENANT" },
        { "PID", .right = true },
        { .heading = "STATE" },
        { "RESTARTS", .right = true },
        { "RESERVED", .right = true, .group = "MEMORY" },
        { "USED", .right = true, .group = "MEMORY" },
        { "PINNED", .right = true, .group = "MEMORY" },
        { "COMPUTE", .right = true, .group = "STREAMS" },
        { "TRANSFER", .right = true, .group = "STREAMS" },
        { "MOST", .right = true, .group = "STREAMS" },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_workers; i++) {
        const Gpuarb__WorkerStatus *worker = status->workers[i];

        add_count(&table, worker->id);
        add_count(&table, worker->device);
        table_add(&table, "%s%s", worker->tenant, worker->isolated ? " (isolated)" : "");
        add_rare_count(&table, worker->pid);
        table_add(&table, "%s", worker->state);
        add_count(&table, worker->restarts);
        add_bytes(&table, worker->reserved_bytes);
        add_bytes(&table, worker->used_bytes);
        add_bytes(&table, worker->pinned_bytes);
        add_count(&table, worker->compute_streams);
        add_count(&table, worker->transfer_streams);
        add_count(&table, worker->max_streams);
    }
    return table_print(&table, out, why);
}

static void add_cus(struct table *table, uint32_t count, const Gpuarb__CuMask *mask)
{
    struct cu_set set = status_cu_set(mask);
    char list[16];

    if (cu_set_count(&set))
        table_add(table, "%u (%s)", cu_set_count(&set), cu_set_format(&set, list, sizeof(list)));
    else if (count)
        add_count(table, count);
    else
        table_add(table, "all");
}

static void add_flags(struct table *table, const Gpuarb__Contract *asked)
{
    char flags[64];

    snprintf(flags, sizeof(flags), "%s%s%s%s%s", asked->exclusive ? ",exclusive" : "",
             asked->overlap ? ",overlap" : "", asked->on_late ? ",skip_late" : "",
             asked->out_of_order ? ",out_of_order" : "", asked->busy_poll ? ",busy_poll" : "");
    table_add(table, "%s", flags + strspn(flags, ","));
}

static int print_contracts(const Gpuarb__Status *status, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "QUEUE" },
        { "ID", .right = true },
        { .heading = "CLIENT" },
        { "PRIORITY", .right = true, .group = "ASKED" },
        { "DEADLINE", .right = true, .group = "ASKED" },
        { "PERIOD", .right = true, .optional = true, .group = "ASKED" },
        { "BUDGET", .right = true, .optional = true, .group = "ASKED" },
        { "WEIGHT", .right = true, .optional = true, .group = "ASKED" },
        { "CAP", .right = true, .optional = true, .group = "ASKED" },
        { "CUS", .group = "ASKED" },
        { "FLAGS", .optional = true, .group = "ASKED" },
        { "WORKER", .group = "GRANTED" },
        { "LEVEL", .right = true, .group = "GRANTED" },
        { "CUS", .group = "GRANTED" },
        { "TIMEOUT", .right = true, .group = "GRANTED" },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];

        table_add(&table, "%s", queue->asked->name);
        add_count(&table, queue->granted->queue);
        table_add(&table, "%s[%u]", queue->client, queue->pid);
        table_add(&table, "%d", queue->asked->priority);
        add_duration(&table, queue->asked->deadline_ns);
        add_duration(&table, queue->asked->period_ns);
        add_duration(&table, queue->asked->budget_ns);
        add_rare_count(&table, queue->asked->weight);
        table_add(&table, "%.0u%s", queue->asked->cap, queue->asked->cap ? "%" : "");
        add_cus(&table, queue->asked->cus, queue->asked->cu_mask);
        add_flags(&table, queue->asked);
        add_count(&table, queue->worker);
        if (queue->stream_priority >= 0)
            table_add(&table, "%d", queue->stream_priority);
        else
            table_add(&table, "none");
        add_cus(&table, 0, queue->granted->cu_mask);
        add_duration(&table, queue->granted->timeout_ns);
    }
    return table_print(&table, out, why);
}

static void add_quantiles(struct table *table, const Gpuarb__Quantiles *quantiles)
{
    table_add(table, "%s", quantiles ? format_duration(quantiles->p50_ns).text : "");
    table_add(table, "%s", quantiles ? format_duration(quantiles->p99_ns).text : "");
}

static int print_activity(const Gpuarb__Status *status, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "QUEUE" },
        { "STOPPED", .optional = true },
        { "PENDING", .right = true },
        { "JOBS", .right = true },
        { "MISSES", .right = true },
        { "SKIPPED", .right = true, .optional = true },
        { "CANCELLED", .right = true, .optional = true },
        { "FAILED", .right = true, .optional = true },
        { "OVERRUNS", .right = true, .optional = true },
        { "p50", .right = true, .group = "WAIT" },
        { "p99", .right = true, .group = "WAIT" },
        { "p50", .right = true, .group = "GPU TIME" },
        { "p99", .right = true, .group = "GPU TIME" },
        { "USED", .right = true, .group = "GPU TIME" },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];

        table_add(&table, "%s", queue->asked->name);
        table_add(&table, "%s", queue->stopped);
        add_count(&table, queue->pending);
        add_count(&table, status_jobs(queue));
        add_count(&table, status_misses(queue));
        add_rare_count(&table, queue->skipped);
        add_rare_count(&table, queue->cancelled);
        add_rare_count(&table, queue->failed);
        add_rare_count(&table, queue->overruns);
        add_quantiles(&table, status_has_times(queue) ? queue->wait : NULL);
        add_quantiles(&table, status_has_times(queue) ? queue->gpu : NULL);
        add_duration(&table, queue->used_ns);
    }
    return table_print(&table, out, why);
}

static void add_warning(struct table *table, const Gpuarb__QueueStatus *queue, const char *text)
{
    table_add(table, "%s", queue->asked->name);
    table_add(table, "%s", text);
}

static int print_warnings(const Gpuarb__Status *status, FILE *out, struct reason *why)
{
    static const struct column columns[] = { { .heading = "QUEUE" }, { .heading = "WARNING" } };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];
        struct reason note;

        if (*queue->granted->warning)
            add_warning(&table, queue, queue->granted->warning);
        if (status_blocking_note(status, queue, &note))
            add_warning(&table, queue, note.text);
    }
    return table_print(&table, out, why);
}

static bool has_warnings(const Gpuarb__Status *status)
{
    struct reason note;

    for (size_t i = 0; i < status->n_queues; i++)
        if (*status->queues[i]->granted->warning ||
            status_blocking_note(status, status->queues[i], &note))
            return true;
    return false;
}

int status_print_contract(Gpuarb__QueueStatus *queue, FILE *out, struct reason *why)
{
    const Gpuarb__Status alone = { .n_queues = 1, .queues = &queue };
    int r = print_contracts(&alone, out, why);

    if (r < 0 || !has_warnings(&alone))
        return r;
    fputc('\n', out);
    return print_warnings(&alone, out, why);
}

int status_print_text(const Gpuarb__Status *status, FILE *out, struct reason *why)
{
    const struct {
        bool shown;
        int (*print)(const Gpuarb__Status *status, FILE *out, struct reason *why);
    } sections[] = {
        { true, print_devices },
        { status->n_workers > 0, print_workers },
        { status->n_queues > 0, print_contracts },
        { status->n_queues > 0, print_activity },
        { has_warnings(status), print_warnings },
    };
    char title[160];
    int r = 0;

    snprintf(title, sizeof(title), "gpuarbd %s, pid %u, policy %s, up %s", status->daemon_version,
             status->pid, status->policy, format_duration(status->uptime_ns).text);
    fprintf(out, "%s\n", text_make_plain(title));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sections); i++) {
        if (sections[i].shown) {
            fputc('\n', out);
            r = sections[i].print(status, out, why);
        }
    }
    if (status->n_queues == 0)
        fputs("\nNo queues are open.\n", out);
    return r;
}
