#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"
#include "client/ctl/tenant_names.h"
#include "core/policy/policy.h"
#include "proto/contract_message.h"

static void add_count(struct table *table, uint64_t count)
{
    table_add(table, "%" PRIu64, count);
}

/*
 * This function and the next leave the cell empty for 0, so that an optional column can be hidden.
 */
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
    table_add(table, "%s", bytes == MEMORY_UNKNOWN ? "" : format_bytes(bytes).text);
}

static int print_devices(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "DEVICE" },     { .heading = "NAME" },    { .heading = "BACKEND" },
        { .heading = "ARCH" },       { "CUS", .right = true }, { "GRANULE", .right = true },
        { "MEMORY", .right = true }, { .heading = "UUID" },
    };
    const Gpuarb__Status *status = snapshot->status;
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
    return table_print_section(&table, out, why);
}

static int print_unusable_gpus(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "UNUSABLE" },
        { .heading = "BACKEND" },
        { .heading = "CAUSE" },
    };
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_unusable_gpus; i++) {
        table_add(&table, "%s", status->unusable_gpus[i]->name);
        table_add(&table, "%s", status->unusable_gpus[i]->backend);
        table_add(&table, "%s", status->unusable_gpus[i]->cause);
    }
    return table_print_section(&table, out, why);
}

static int print_workers(const struct snapshot *snapshot, FILE *out, struct reason *why)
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
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_workers; i++) {
        const Gpuarb__WorkerStatus *worker = status->workers[i];

        add_count(&table, worker->id);
        add_count(&table, worker->device);
        if (*worker->context)
            table_add(&table, "%s (context %s)", tenant_label(worker->tenant).text,
                      worker->context);
        else
            table_add(&table, "%s%s", tenant_label(worker->tenant).text,
                      worker->isolated ? " (isolated)" : "");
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
    return table_print_section(&table, out, why);
}

void status_add_term(struct table *table, const struct contract_term *term, int64_t value)
{
    if (term->kind == TERM_DURATION)
        add_duration(table, value);
    else if (value && term->kind == TERM_BYTES)
        add_bytes(table, (uint64_t)value);
    else if (value || term->kind == TERM_INTEGER)
        table_add(table, "%" PRId64 "%s", value, term->percent ? "%" : "");
    else
        table_add(table, "%s", "");
}

static bool has_run_anything(const Gpuarb__Totals *totals)
{
    return totals->used_ns || totals_jobs(totals);
}

static int print_tenants(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "TENANT" },
        { "POD", .optional = true },
        { "DEVICE", .right = true },
        { "WEIGHT", .right = true },
        { "CAP", .right = true, .optional = true },
        { "MIN", .right = true, .optional = true },
        { "USER", .optional = true },
        { "JOBS", .right = true },
        { "MISSES", .right = true },
        { "GPU TIME", .right = true },
        { "MEMORY", .right = true },
    };
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_tenants; i++) {
        const Gpuarb__TenantStatus *tenant = status->tenants[i];
        bool is_connected = tenant->weight;

        for (size_t d = 0; is_connected && d < tenant->n_totals; d++) {
            const Gpuarb__Totals *totals = tenant->totals[d];

            if (!has_run_anything(totals))
                continue;
            table_add(&table, "%s", tenant_label(tenant->name).text);
            table_add(&table, "%s%s%s", tenant->pod_namespace, *tenant->pod ? "/" : "",
                      tenant->pod);
            add_count(&table, totals->device);
            add_count(&table, tenant->weight);
            status_add_term(&table, &contract_terms[TERM_CAP], tenant->cap);
            status_add_term(&table, &contract_terms[TERM_MIN], tenant->min);
            table_add(&table, "%s", tenant_label(tenant->user).text);
            add_count(&table, totals_jobs(totals));
            add_count(&table, totals_misses(totals));
            add_duration(&table, totals->used_ns);
            add_bytes(&table,
                      memory_of_tenant(tenant->name, totals->device, status, &snapshot->processes));
        }
    }
    return table_print_section(&table, out, why);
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

static void add_asked(struct table *table, const Gpuarb__QueueStatus *queue)
{
    const struct contract asked = contract_from_message(queue->asked);
    struct reason flags = { "" };

    for_each_term (term) {
        if (term->column)
            status_add_term(table, term, term_get(term, &asked));
        if ((term->kind == TERM_FLAG || term->kind == TERM_CHOICE) && term_get(term, &asked))
            reason_set(&flags, "%s,%s", flags.text, term->member);
    }
    if (queue->polled && !asked.busy_poll)
        reason_set(&flags, "%s,auto_poll", flags.text);
    add_cus(table, asked.cu_count, queue->asked->cu_mask);
    table_add(table, "%s", flags.text + strspn(flags.text, ","));
}

/* Returns an empty table, with a column for each term that names one. */
static struct table contract_table(void)
{
    static const struct column before[] = {
        { .heading = "QUEUE" },
        { "ID", .right = true },
        { "RUN", .right = true, .optional = true },
        { "CLASS", .optional = true },
        { .heading = "CLIENT" },
        { .heading = "RUNNER" },
    };
    static const struct column after[] = {
        { "CUS", .group = "ASKED" },
        { "FLAGS", .optional = true, .group = "ASKED" },
        { "DEVICE", .right = true, .optional = true, .group = "GRANTED" },
        { "LEVEL", .right = true, .group = "GRANTED" },
        { "CUS", .group = "GRANTED" },
        { "TIMEOUT", .right = true, .group = "GRANTED" },
    };
    static struct column columns[ARRAY_SIZE(before) + TERMS_TOTAL + ARRAY_SIZE(after)];
    struct column *end = mempcpy(columns, before, sizeof(before));

    for_each_term (term)
        if (term->column)
            *end++ = (struct column){ term->column, .right = true, .optional = !term->always_shown,
                                      .group = "ASKED" };
    end = mempcpy(end, after, sizeof(after));
    return (struct table){ columns, .column_count = (size_t)(end - columns) };
}

static struct table list_contracts(const Gpuarb__Status *status)
{
    struct table table = contract_table();

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];

        table_add(&table, "%s", queue->asked->name);
        add_count(&table, queue->granted->queue);
        add_rare_count(&table, queue->run);
        table_add(&table, "%s", queue->class_name);
        table_add(&table, "%s[%u]", queue->client, queue->pid);
        table_add(&table, "%s%s%.0" PRIu64, status_runner(queue), queue->worker ? " " : "",
                  queue->worker);
        add_asked(&table, queue);
        if (status->n_devices == 1)
            table_add(&table, "%s", "");
        else
            add_count(&table, queue->granted->device);
        if (queue->stream_priority >= 0)
            table_add(&table, "%d", queue->stream_priority);
        else
            table_add(&table, "none");
        add_cus(&table, 0, queue->granted->cu_mask);
        add_duration(&table, queue->granted->timeout_ns);
    }
    return table;
}

static int print_contracts(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    struct table table = list_contracts(snapshot->status);

    return table_print_section(&table, out, why);
}

static bool device_has_no_preemption(const Gpuarb__Status *status, uint32_t index)
{
    for (size_t i = 0; i < status->n_devices; i++)
        if (status->devices[i]->index == index)
            return *status->devices[i]->no_preemption;
    return false;
}

/* The CPU back end never has time slices, so a line about it would tell the reader nothing. */
static void print_what_devices_lack(const Gpuarb__Status *status, FILE *out)
{
    const struct policy *policy = policy_find(status->policy);
    bool paces = policy && policy_enforces_ranks(policy);
    const char *gap = "\n";

    for (size_t i = 0; i < status->n_devices; i++) {
        const Gpuarb__Device *device = status->devices[i];
        struct reason cause;

        if (*device->cannot_host) {
            reason_set(&cause, "%s", device->cannot_host);
            fprintf(out, "%sDevice %u serves only leases and the gate: %s.\n", gap, device->index,
                    text_make_plain(cause.text));
            gap = "";
        }
        if (!*device->no_preemption || strcmp(device->backend, "cpu") == 0)
            continue;
        reason_set(&cause, "%s", device->no_preemption);
        fprintf(out, "%sOn device %u, launches are %s preempted: %s.\n", gap, device->index,
                paces ? "paced instead of" : "not", text_make_plain(cause.text));
        gap = "";
    }
}

static int print_time_slices(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "QUEUE" },
        { "TIME SLICE", .right = true },
        { .heading = "YIELDS BY" },
        { .heading = "REASON" },
    };
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    print_what_devices_lack(status, out);
    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];

        if (!status_knows_slice(queue) || device_has_no_preemption(status, queue->granted->device))
            continue;
        table_add(&table, "%s", queue->asked->name);
        table_add(&table, "%s",
                  queue->time_slice_ns ? format_duration(queue->time_slice_ns).text : "default");
        table_add(&table, "%s", queue->preemptible ? "preemption" : "pacing");
        table_add(&table, "%s", queue->time_slice_reason);
    }
    return table_print_section(&table, out, why);
}

static void add_quantiles(struct table *table, const Gpuarb__Quantiles *quantiles)
{
    table_add(table, "%s", quantiles ? format_duration(quantiles->p50_ns).text : "");
    table_add(table, "%s", quantiles ? format_duration(quantiles->p99_ns).text : "");
}

static int print_activity(const struct snapshot *snapshot, FILE *out, struct reason *why)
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
        { "MEMORY", .right = true },
    };
    const Gpuarb__Status *status = snapshot->status;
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
        add_bytes(&table, memory_of_queue(queue, &snapshot->processes));
    }
    return table_print_section(&table, out, why);
}

static uint64_t count_named(const Gpuarb__GateStatus *gate, const char *kind)
{
    for (size_t i = 0; i < gate->n_launches; i++)
        if (strcmp(gate->launches[i]->name, kind) == 0)
            return gate->launches[i]->count;
    return 0;
}

static int print_launches(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const char *const kinds[] = { "plain", "extended", "cooperative", "graph", "copy" };
    static const char seen[] = "LAUNCHES SEEN BY THE GATE";
    static const struct column columns[] = {
        { .heading = "QUEUE" },
        { "PLAIN", .right = true, .group = seen },
        { "EXTENDED", .right = true, .group = seen },
        { "COOPERATIVE", .right = true, .group = seen },
        { "GRAPH", .right = true, .group = seen },
        { "COPY", .right = true, .group = seen },
        { "UNPACED", .right = true, .optional = true, .group = seen },
    };
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__GateStatus *gate = status->queues[i]->gate;

        if (!gate)
            continue;
        table_add(&table, "%s", status->queues[i]->asked->name);
        for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
            add_count(&table, count_named(gate, kinds[kind]));
        add_rare_count(&table, status_unpaced(gate));
    }
    return table_print_section(&table, out, why);
}

int status_print_processes(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "PROCESS" },    { "PID", .right = true }, { "DEVICE", .right = true },
        { "MEMORY", .right = true }, { .heading = "ROLE" },    { "TENANT", .optional = true },
    };
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < snapshot->processes.count; i++) {
        const struct gpu_process *process = &snapshot->processes.list[i];

        table_add(&table, "%s", process->name);
        add_rare_count(&table, process->pid);
        add_count(&table, process->device);
        add_bytes(&table, process->memory_bytes);
        table_add(&table, "%s", process_role_names[process->role]);
        table_add(&table, "%s", process->tenant ? tenant_label(process->tenant).text : "");
    }
    return table_print_section(&table, out, why);
}

static int print_warnings(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static const struct column columns[] = { { .heading = "QUEUE" }, { .heading = "WARNING" } };
    const Gpuarb__Status *status = snapshot->status;
    struct table table = TABLE_OF(columns);

    for (size_t i = 0; i < status->n_queues; i++) {
        struct reason warnings[QUEUE_WARNINGS_MAX];
        size_t count = status_warnings(status, status->queues[i], warnings);

        for (size_t w = 0; w < count; w++) {
            table_add(&table, "%s", status->queues[i]->asked->name);
            table_add(&table, "%s", warnings[w].text);
        }
    }
    return table_print_section(&table, out, why);
}

int status_print_contracts(const Gpuarb__Adjusted *adjusted, FILE *out, struct reason *why)
{
    const Gpuarb__Status status = { .n_queues = adjusted->n_queues, .queues = adjusted->queues };
    const struct snapshot alone = { .status = &status };
    struct table table = list_contracts(&status);
    int r = table_print(&table, out, why);

    return r < 0 ? r : print_warnings(&alone, out, why);
}

void status_print_title(const Gpuarb__Status *status, FILE *out)
{
    char title[160];

    snprintf(title, sizeof(title), "gpuarbd %s, pid %u, policy %s, up %s", status->daemon_version,
             status->pid, status->policy, format_duration(status->uptime_ns).text);
    fprintf(out, "%s\n", text_make_plain(title));
}

static void print_footnotes(const struct snapshot *snapshot, FILE *out)
{
    struct reason trouble = snapshot->processes.error;
    size_t unmanaged = 0;

    for (size_t i = 0; i < snapshot->processes.count; i++)
        unmanaged += snapshot->processes.list[i].role == ROLE_UNMANAGED;
    if (snapshot->status->n_queues == 0)
        fputs("\nNo queues are open.\n", out);
    for (size_t i = 0; i < snapshot->status->n_tenants; i++) {
        struct reason name;

        reason_set(&name, "%s", tenant_label(snapshot->status->tenants[i]->name).text);
        if (snapshot->status->tenants[i]->paused)
            fprintf(out, "\nTenant %s is paused.\n", text_make_plain(name.text));
    }
    if (unmanaged)
        fputs("\nUnmanaged processes can delay any queue. Start them with `gpuarbctl run`.\n", out);
    if (trouble.text[0])
        fprintf(out, "\nGPU processes could not be listed: %s\n", text_make_plain(trouble.text));
}

int status_print_text(const struct snapshot *snapshot, FILE *out, struct reason *why)
{
    static int (*const sections[])(const struct snapshot *, FILE *, struct reason *) = {
        print_devices,        print_unusable_gpus, print_workers,       print_tenants,
        status_print_classes, status_print_runs,   print_contracts,     print_time_slices,
        print_activity,       print_launches,      status_print_memory, status_print_processes,
        print_warnings,
    };
    int r = 0;

    tenant_labels_learn(snapshot->status);
    status_print_title(snapshot->status, out);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sections); i++)
        r = sections[i](snapshot, out, why);
    if (r == 0)
        print_footnotes(snapshot, out);
    if (r == 0 && snapshot->status->restart) {
        fputc('\n', out);
        r = status_print_restart(snapshot->status->restart, out, why);
    }
    return r;
}
