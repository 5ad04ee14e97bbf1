#include "client/ctl/metrics/families.h"

#include <string.h>

#include "base/clock.h"
#include "client/ctl/status.h"

/* The input from which a metric family makes its samples. */
struct scrape {
    struct exposition *out;
    const Gpuarb__Status *status;
    const struct gpu_processes *processes;

    /* The tenant or queue whose samples are being written. */
    struct labels labels;
    const Gpuarb__Totals *totals;
    const Gpuarb__TenantStatus *tenant;
    const Gpuarb__QueueStatus *queue;
};

struct metric_family {
    const char *name, *type, *help;
    void (*expose)(const struct scrape *scrape);
};

static const struct labels no_labels;

static void expose_gpu_time(const struct scrape *scrape)
{
    expose_seconds(scrape->out, "", scrape->labels, scrape->totals->used_ns);
}

static void expose_run_time(const struct scrape *scrape)
{
    expose_seconds(scrape->out, "", scrape->labels, scrape->totals->run_ns);
}

static void expose_jobs(const struct scrape *scrape)
{
    static const char *const outcomes[] = { "ok", "late", "skipped", "cancelled", "failed" };

    for (unsigned i = 0; i < ARRAY_SIZE(outcomes); i++)
        expose_count(scrape->out, "", labels_add(scrape->labels, "outcome", outcomes[i]),
                     totals_ended(scrape->totals, GPUARB__OUTCOME__OUTCOME_OK + i));
}

static void expose_misses(const struct scrape *scrape)
{
    expose_count(scrape->out, "", scrape->labels, totals_misses(scrape->totals));
}

/* counts has a bucket for each bound, and a last one for longer times. */
static void expose_histogram(const struct scrape *scrape, const int64_t *bounds_ns, size_t bounds,
                             const uint64_t *counts, size_t buckets, int64_t sum_ns)
{
    uint64_t count = 0;

    if (buckets != bounds + 1) /* the daemon is older than this histogram */
        return;
    for (size_t i = 0; i < buckets; i++) {
        count += counts[i];
        expose_count(scrape->out, "_bucket",
                     i < bounds ? labels_add_seconds(scrape->labels, "le", bounds_ns[i])
                                : labels_add(scrape->labels, "le", "+Inf"),
                     count);
    }
    expose_seconds(scrape->out, "_sum", scrape->labels, sum_ns);
    expose_count(scrape->out, "_count", scrape->labels, count);
}

static void expose_waits(const struct scrape *scrape)
{
    const Gpuarb__Totals *totals = scrape->totals;

    expose_histogram(scrape, scrape->status->wait_bounds_ns, scrape->status->n_wait_bounds_ns,
                     totals->waits, totals->n_waits, totals->wait_ns);
}

static void expose_latencies(const struct scrape *scrape)
{
    const Gpuarb__Totals *totals = scrape->totals;

    expose_histogram(scrape, scrape->status->latency_bounds_ns, scrape->status->n_latency_bounds_ns,
                     totals->latencies, totals->n_latencies,
                     time_after(totals->wait_ns, totals->run_ns));
}

/* The families that exist both for tenants and for queues. */
static const struct metric_family totals_families[] = {
    { "gpu_seconds_total", "counter", "Device time used.", expose_gpu_time },
    { "jobs_total", "counter", "Jobs that have ended.", expose_jobs },
    { "misses_total", "counter", "Jobs that ended late or were skipped.", expose_misses },
    { "wait_seconds", "histogram", "From a job's release to its start.", expose_waits },
    { "latency_seconds", "histogram", "From a job's release to its end.", expose_latencies },
    { "run_seconds_total", "counter", "From jobs' starts to their ends.", expose_run_time },
};

static void expose_tenant_memory(const struct scrape *scrape)
{
    expose_count(scrape->out, "", scrape->labels,
                 memory_of_tenant(scrape->tenant->name, scrape->totals->device, scrape->status,
                                  scrape->processes));
}

static void expose_pinned_memory(const struct scrape *scrape)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < scrape->status->n_workers; i++) {
        const Gpuarb__WorkerStatus *worker = scrape->status->workers[i];

        if (worker->device == scrape->totals->device &&
            strcmp(worker->tenant, scrape->tenant->name) == 0)
            bytes += worker->pinned_bytes;
    }
    expose_count(scrape->out, "", scrape->labels, bytes);
}

static const struct metric_family tenant_families[] = {
    { "memory_bytes", "gauge", "Device memory in its pools and in its clients' own contexts.",
      expose_tenant_memory },
    { "pinned_memory_bytes", "gauge", "Host memory in its buffers.", expose_pinned_memory },
};

static void expose_queue_info(const struct scrape *scrape)
{
    struct labels labels = labels_add(scrape->labels, "runner", status_runner(scrape->queue));

    labels = labels_add(labels, "client", scrape->queue->client);
    expose_count(scrape->out, "", labels_add_number(labels, "pid", scrape->queue->pid), 1);
}

static void expose_queue_memory(const struct scrape *scrape)
{
    uint64_t bytes = memory_of_queue(scrape->queue, scrape->processes);

    if (bytes != MEMORY_UNKNOWN)
        expose_count(scrape->out, "", scrape->labels, bytes);
}

static void expose_pending(const struct scrape *scrape)
{
    expose_count(scrape->out, "", scrape->labels, scrape->queue->pending);
}

static void expose_held(const struct scrape *scrape)
{
    expose_seconds(scrape->out, "", scrape->labels, scrape->queue->held_ns);
}

static void expose_overruns(const struct scrape *scrape)
{
    expose_count(scrape->out, "", scrape->labels, scrape->queue->overruns);
}

static void expose_launches(const struct scrape *scrape)
{
    const Gpuarb__GateStatus *gate = scrape->queue->gate;

    for (size_t i = 0; gate && i < gate->n_launches; i++)
        expose_count(scrape->out, "", labels_add(scrape->labels, "kind", gate->launches[i]->name),
                     gate->launches[i]->count);
}

/*
 * Exposes only the sum. The client chooses the names of the calls, and a repeated name would make
 * Prometheus reject the whole scrape.
 */
static void expose_unpaced(const struct scrape *scrape)
{
    if (scrape->queue->gate)
        expose_count(scrape->out, "", scrape->labels, status_unpaced(scrape->queue->gate));
}

static const struct metric_family queue_families[] = {
    { "info", "gauge", "The queue's client and runner.", expose_queue_info },
    { "memory_bytes", "gauge", "Device memory in its buffers, or else in its whole process.",
      expose_queue_memory },
    { "pending_jobs", "gauge", "Jobs that are waiting or running.", expose_pending },
    { "held_seconds_total", "counter", "Time in which other queues held it back.", expose_held },
    { "overruns_total", "counter", "Periods in which its budget ran out.", expose_overruns },
    { "launches_total", "counter", "Launches that the gate has seen.", expose_launches },
    { "unpaced_calls_total", "counter", "Calls that the gate could not pace.", expose_unpaced },
};

static struct labels labels_of_tenant(const Gpuarb__TenantStatus *tenant)
{
    struct labels labels = labels_add(no_labels, "tenant", tenant->name);

    if (*tenant->pod)
        return labels_add(labels_add(labels, "namespace", tenant->pod_namespace), "pod",
                          tenant->pod);
    if (*tenant->slurm_job)
        return labels_add_number(labels_add(labels, "slurm_job", tenant->slurm_job), "slurm_uid",
                                 tenant->slurm_uid);
    return labels;
}

static struct labels labels_of_tenant_named(const Gpuarb__Status *status, const char *name)
{
    for (size_t i = 0; i < status->n_tenants; i++)
        if (strcmp(status->tenants[i]->name, name) == 0)
            return labels_of_tenant(status->tenants[i]);
    return labels_add(no_labels, "tenant", name);
}

static void expose_tenants(struct scrape scrape, const struct metric_family *family)
{
    expose_family(scrape.out, "tenant", family->name, family->type, family->help);
    for (size_t i = 0; i < scrape.status->n_tenants; i++) {
        scrape.tenant = scrape.status->tenants[i];
        for (size_t d = 0; d < scrape.tenant->n_totals; d++) {
            scrape.totals = scrape.tenant->totals[d];
            scrape.labels = labels_of_tenant(scrape.tenant);
            scrape.labels = labels_add_number(scrape.labels, "device", scrape.totals->device);
            family->expose(&scrape);
        }
    }
}

/* The id label separates queues of the same name, so a reopened queue starts a new series. */
static void expose_queues(struct scrape scrape, const struct metric_family *family)
{
    expose_family(scrape.out, "queue", family->name, family->type, family->help);
    for (size_t i = 0; i < scrape.status->n_queues; i++) {
        scrape.queue = scrape.status->queues[i];
        scrape.totals = scrape.queue->totals;
        scrape.labels = labels_of_tenant_named(scrape.status, scrape.queue->tenant);
        scrape.labels = labels_add_number(scrape.labels, "device", scrape.queue->granted->device);
        scrape.labels = labels_add(scrape.labels, "queue", scrape.queue->asked->name);
        scrape.labels = labels_add_number(scrape.labels, "id", scrape.queue->granted->queue);
        if (*scrape.queue->class_name)
            scrape.labels = labels_add(scrape.labels, "class", scrape.queue->class_name);
        family->expose(&scrape);
    }
}

static void expose_daemon(struct exposition *out, const Gpuarb__Status *status)
{
    struct labels labels = labels_add(no_labels, "version", status->daemon_version);

    expose_family(out, "daemon", "info", "gauge", "The daemon's version and policy.");
    expose_count(out, "", labels_add(labels, "policy", status->policy), 1);
    expose_family(out, "daemon", "uptime_seconds", "gauge", "Time since the daemon started.");
    expose_seconds(out, "", no_labels, status->uptime_ns);
    expose_family(out, "daemon", "restart_wait_seconds", "gauge",
                  "How long a pending restart has waited, or 0.");
    expose_seconds(out, "", no_labels, status->restart ? status->restart->waited_ns : 0);
}

static void expose_devices(struct exposition *out, const Gpuarb__Status *status)
{
    expose_family(out, "device", "memory_bytes", "gauge", "The device's total memory.");
    for (size_t i = 0; i < status->n_devices; i++) {
        const Gpuarb__Device *device = status->devices[i];
        struct labels labels = labels_add_number(no_labels, "device", device->index);

        labels = labels_add(labels, "uuid", device->uuid);
        expose_count(out, "", labels_add(labels, "name", device->name), device->memory_bytes);
    }
}

static void expose_workers(struct exposition *out, const Gpuarb__Status *status)
{
    expose_family(out, "worker", "restarts_total", "counter",
                  "Times that the worker has died and been restarted.");
    for (size_t i = 0; i < status->n_workers; i++) {
        const Gpuarb__WorkerStatus *worker = status->workers[i];
        struct labels labels = labels_of_tenant_named(status, worker->tenant);

        labels = labels_add_number(labels, "device", worker->device);
        expose_count(out, "", labels_add_number(labels, "id", worker->id), worker->restarts);
    }
}

static void expose_gated_memory(struct exposition *out, const Gpuarb__Status *status)
{
    static const char *const families[][2] = {
        { "memory_used_bytes", "A gated process's device memory, including what is swapped out." },
        { "memory_swapped_bytes", "The part of that memory which is swapped out." },
        { "memory_limit_bytes",
          "The smallest limit that applies to the process, if there is one." },
    };

    for (size_t family = 0; family < ARRAY_SIZE(families); family++) {
        expose_family(out, "gate", families[family][0], "gauge", families[family][1]);
        for (size_t i = 0; i < status->n_gated_memory; i++) {
            const Gpuarb__GatedMemory *memory = status->gated_memory[i];
            const uint64_t values[] = { memory->used_bytes, memory->swapped_bytes,
                                        memory->limit_bytes };
            struct labels labels = labels_of_tenant_named(status, memory->tenant);

            labels = labels_add_number(labels, "device", memory->device);
            labels = labels_add(labels, "name", memory->name);
            labels = labels_add_number(labels, "run", memory->run);
            labels = labels_add_number(labels, "pid", memory->pid);
            if (values[family] < INT64_MAX)
                expose_count(out, "", labels_add_number(labels, "id", memory->id), values[family]);
        }
    }
}

static void expose_processes(struct exposition *out, const struct gpu_processes *processes)
{
    expose_family(out, "process", "memory_bytes", "gauge", "Device memory, by the driver's count.");
    for (size_t i = 0; i < processes->count; i++) {
        const struct gpu_process *process = &processes->list[i];
        struct labels labels = labels_add_number(no_labels, "device", process->device);

        labels = labels_add_number(labels, "pid", process->pid);
        labels = labels_add(labels, "name", process->name);
        labels = labels_add(labels, "role", process_role_names[process->role]);
        if (process->memory_bytes != MEMORY_UNKNOWN)
            expose_count(out, "", labels, process->memory_bytes);
    }
}

void metrics_print(const struct snapshot *snapshot, FILE *stream, bool as_json)
{
    struct exposition out;
    const struct scrape scrape = { &out, snapshot->status, .processes = &snapshot->processes };

    exposition_begin(&out, stream, as_json);
    expose_daemon(&out, snapshot->status);
    expose_devices(&out, snapshot->status);
    for (size_t i = 0; i < ARRAY_SIZE(totals_families); i++)
        expose_tenants(scrape, &totals_families[i]);
    for (size_t i = 0; i < ARRAY_SIZE(tenant_families); i++)
        expose_tenants(scrape, &tenant_families[i]);
    for (size_t i = 0; i < ARRAY_SIZE(totals_families); i++)
        expose_queues(scrape, &totals_families[i]);
    for (size_t i = 0; i < ARRAY_SIZE(queue_families); i++)
        expose_queues(scrape, &queue_families[i]);
    expose_workers(&out, snapshot->status);
    expose_gated_memory(&out, snapshot->status);
    expose_processes(&out, &snapshot->processes);
    exposition_end(&out);
}
