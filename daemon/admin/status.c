#include "daemon/admin/status.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/namespace.h"
#include "daemon/hosted/worker.h"
#include "daemon/state/device.h"

static void *new_pointers(struct daemon *daemon, size_t count)
{
    return arena_alloc(&daemon->arena, (count + 1) * sizeof(void *));
}

static Gpuarb__Device *describe_device(struct daemon *daemon, struct device *device)
{
    Gpuarb__Device *out = arena_alloc(&daemon->arena, sizeof(*out));

    if (!out)
        return NULL;
    gpuarb__device__init(out);
    out->index = device->index;
    out->uuid = device->info.uuid;
    out->name = device->info.name;
    out->backend = (char *)device->backend;
    out->architecture = device->info.architecture;
    out->cus = device->info.cus.count;
    out->cu_granule = device->info.cus.granule;
    out->priority_levels = device->info.priority_levels;
    out->memory_bytes = device->info.memory_bytes;
    out->no_preemption = (char *)device_explain_no_preemption(device);
    return out;
}

Gpuarb__Device **status_describe_devices(struct daemon *daemon, size_t *count)
{
    Gpuarb__Device **devices = new_pointers(daemon, daemon->device_count);

    *count = daemon->device_count;
    for (size_t i = 0; devices && i < *count; i++) {
        devices[i] = describe_device(daemon, &daemon->devices[i]);
        if (!devices[i])
            return NULL;
    }
    return devices;
}

static Gpuarb__WorkerStatus *describe_worker(struct worker *worker)
{
    static char *const states[] = {
        [WORKER_DOWN] = "down",   [WORKER_OPENING] = "starting", [WORKER_RESTORING] = "starting",
        [WORKER_READY] = "ready", [WORKER_ENDING] = "down",
    };
    Gpuarb__WorkerStatus *out = arena_alloc(&worker->daemon->arena, sizeof(*out));
    const struct worker_process *process = worker->process;

    if (!out)
        return NULL;
    gpuarb__worker_status__init(out);
    out->id = worker->id;
    out->device = worker->runner.device->index;
    out->tenant = worker->runner.tenant->name;
    out->isolated = worker->owner != NULL;
    out->state = states[worker->state];
    out->restarts = (uint32_t)worker->generation;
    out->reserved_bytes = worker->pool.reserved;
    out->used_bytes = worker->pool.used;
    out->release_threshold_bytes = (uint64_t)worker->daemon->config->release_threshold;
    out->pinned_bytes = worker->pinned_bytes;
    out->max_streams = worker_max_streams(worker);
    if (process) {
        out->pid = (uint32_t)process->handle.pid;
        out->compute_streams = process->counters.compute_streams;
        out->transfer_streams = process->counters.transfer_streams;
        out->launches = process->counters.launches;
        out->graph_launches = process->counters.graph_launches;
    }
    return out;
}

static Gpuarb__Quantiles *describe_quantiles(const struct histogram *histogram,
                                             Gpuarb__Quantiles *out)
{
    gpuarb__quantiles__init(out);
    out->p50_ns = histogram_percentile(histogram, 50);
    out->p99_ns = histogram_percentile(histogram, 99);
    out->max_ns = histogram->max;
    return out;
}

static Gpuarb__Totals *describe_totals(struct job_counts *counts, size_t device, int64_t used_ns,
                                       Gpuarb__Totals *out)
{
    gpuarb__totals__init(out);
    out->device = (uint32_t)device;
    out->ended = counts->ended;
    out->n_ended = ARRAY_SIZE(counts->ended);
    out->used_ns = used_ns;
    out->wait_ns = counts->wait_ns;
    out->run_ns = counts->run_ns;
    out->waits = counts->waits;
    out->n_waits = ARRAY_SIZE(counts->waits);
    return out;
}

Gpuarb__QueueStatus *status_describe_queue(struct queue *queue, struct queue_report *report)
{
    struct client *client = queue->object.client;
    Gpuarb__QueueStatus *out = &report->status;

    gpuarb__queue_status__init(out);
    terms_describe(&queue->terms, &report->asked, &report->asked_mask);
    report->asked.name = queue->name;
    report->asked.device = queue->device_name;
    out->asked = &report->asked;
    out->granted = queue_describe_granted(queue, &report->granted);
    out->tenant = client->tenant->name;
    out->client = client->name;
    out->pid = (uint32_t)client->pid;
    out->stream_priority = -1;
    out->pending = queue->pending;
    out->ok = queue->counts.ended[OUTCOME_OK];
    out->late = queue->counts.ended[OUTCOME_LATE];
    out->skipped = queue->counts.ended[OUTCOME_SKIPPED];
    out->cancelled = queue->counts.ended[OUTCOME_CANCELLED];
    out->failed = queue->counts.ended[OUTCOME_FAILED];
    out->wait = describe_quantiles(&queue->wait, &report->wait);
    out->gpu = describe_quantiles(&queue->gpu, &report->gpu);
    out->used_ns = queue->scheduled.used_ns;
    out->longest_launch_ns = queue->scheduled.longest_launch_ns;
    out->polled = queue->polled;
    out->time_slice_ns = queue->runner->scheduled.applied_slice_ns;
    out->time_slice_settable = queue->runner->scheduled.settable;
    out->preemptible = context_is_preemptible(&queue->runner->scheduled);
    out->time_slice_reason = (char *)runner_explain_slice(queue->runner);
    out->overruns = queue->scheduled.overruns;
    out->stopped = arbiter_stop(&queue->scheduled, clock_now()) == STOP_CAPPED ? "capped" : "";
    out->totals =
        describe_totals(&queue->counts, queue->device->index, out->used_ns, &report->totals);
    out->memory_bytes = queue->memory_bytes;
    out->held_ns = arbiter_held_ns(&queue->scheduled, clock_now());
    queue->runner->ops->describe_queue(queue, out);
    if (queue->scheduled.paused)
        out->stopped = "paused";
    return out;
}

static bool add_workers(Gpuarb__Status *status, const struct client *asker)
{
    struct daemon *daemon = asker->daemon;
    size_t count = 0;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        count++;
    status->workers = new_pointers(daemon, count);
    if (!status->workers)
        return false;
    list_for_each (worker, &daemon->workers, struct worker, in_daemon) {
        if (!client_oversees(asker, worker->runner.tenant) || worker->retiring)
            continue;
        status->workers[status->n_workers] = describe_worker(worker);
        if (!status->workers[status->n_workers++])
            return false;
    }
    return true;
}

static int by_id(const void *a, const void *b)
{
    uint64_t first = (*(Gpuarb__QueueStatus *const *)a)->granted->queue;
    uint64_t second = (*(Gpuarb__QueueStatus *const *)b)->granted->queue;

    return (first > second) - (first < second);
}

static bool add_queues(Gpuarb__Status *status, const struct client *asker)
{
    struct daemon *daemon = asker->daemon;
    struct queue *queue;

    status->queues = new_pointers(daemon, daemon->queues.count);
    if (!status->queues)
        return false;
    for (size_t cursor = 0; (queue = map_next(&daemon->queues, &cursor));) {
        bool spent = queue->closed && !queue->pending; /* only a prepared job keeps it */
        struct queue_report *report;

        if (spent || !client_oversees(asker, queue->object.client->tenant))
            continue;
        report = arena_alloc(&daemon->arena, sizeof(*report));
        if (!report)
            return false;
        status->queues[status->n_queues++] = status_describe_queue(queue, report);
        if (report->status.held_ns && queue->scheduled.held_by)
            report->status.held_by = queue_name_for(asker, queue->scheduled.held_by);
    }
    qsort(status->queues, status->n_queues, sizeof(void *), by_id);
    return true;
}

/* A tenant's message, and those that it points to. */
struct tenant_report {
    Gpuarb__TenantStatus status;
    Gpuarb__Quota quotas[QUOTA_COUNT], *quota_list[QUOTA_COUNT];
    Gpuarb__Totals totals[];
};

static void describe_allowance(const struct tenant *tenant, struct tenant_report *report)
{
    for (size_t i = 0; i < QUOTA_COUNT; i++) {
        Gpuarb__Quota *quota = report->quota_list[i] = &report->quotas[i];

        gpuarb__quota__init(quota);
        quota->name = (char *)quota_names[i];
        quota->used = tenant->used[i];
        quota->limit = (uint64_t)tenant->rule->limits[i];
    }
    report->status.quotas = report->quota_list;
    report->status.n_quotas = QUOTA_COUNT;
    report->status.weight = tenant->on_device[0].weight;
    report->status.cap = tenant->on_device[0].cap;
}

static Gpuarb__TenantStatus *describe_tenant(struct daemon *daemon, struct tenant_stats *stats)
{
    size_t count = daemon->device_count;
    struct tenant_report *report =
        arena_alloc(&daemon->arena, sizeof(*report) + count * sizeof(*report->totals));
    Gpuarb__Totals **totals = new_pointers(daemon, count);

    if (!report || !totals)
        return NULL;
    for (size_t i = 0; i < count; i++)
        totals[i] = describe_totals(&stats->on_device[i].counts, i, tenant_stats_used_ns(stats, i),
                                    &report->totals[i]);
    gpuarb__tenant_status__init(&report->status);
    report->status.name = stats->name;
    report->status.totals = totals;
    report->status.n_totals = count;
    if (stats->tenant)
        describe_allowance(stats->tenant, report);
    return &report->status;
}

static bool add_tenants(Gpuarb__Status *status, const struct client *asker)
{
    struct daemon *daemon = asker->daemon;
    size_t count = 0;

    list_for_each (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        count++;
    status->tenants = new_pointers(daemon, count);
    if (!status->tenants)
        return false;
    list_for_each (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon) {
        if (!client_oversees(asker, stats->tenant))
            continue;
        status->tenants[status->n_tenants] = describe_tenant(daemon, stats);
        if (!status->tenants[status->n_tenants++])
            return false;
    }
    return true;
}

/* A small one always goes, since it shows who has used up the quota. */
static int send_status(struct request *request, Gpuarb__Status *status)
{
    Gpuarb__Reply reply = GPUARB__REPLY__INIT;
    size_t size = gpuarb__status__get_packed_size(status);
    int r = quota_check(request->client->tenant, QUOTA_JOB_MEMORY, size, &request->why);

    if (r < 0 && size > PACKET_MAX)
        return r;
    reply.tag = request->tag;
    reply.body_case = GPUARB__REPLY__BODY_STATUS;
    reply.status = status;
    client_send(request->client, &reply);
    return 0;
}

int status_handle_request(struct request *request)
{
    struct client *client = request->client;
    struct daemon *daemon = client->daemon;
    Gpuarb__Status status = GPUARB__STATUS__INIT;

    status.devices = status_describe_devices(daemon, &status.n_devices);
    if (!status.devices || !add_workers(&status, client) || !add_queues(&status, client) ||
        !add_tenants(&status, client))
        return fail_no_memory(&request->why);

    status.daemon_version = GPUARB_VERSION;
    status.policy = (char *)daemon->config->policy->name;
    status.max_blocking_ns = daemon->config->max_blocking_ns;
    status.pid = (uint32_t)getpid();
    status.uptime_ns = clock_now() - daemon->started_ns;
    status.wait_bounds_ns = (int64_t *)wait_bounds_ns;
    status.n_wait_bounds_ns = WAIT_BOUNDS;
    status.sees_all = client->administers;
    status.pid_namespace = pid_namespace("/proc");
    return send_status(request, &status);
}
