#include "daemon/admin/status.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/namespace.h"
#include "daemon/admin/restart.h"
#include "daemon/admin/status_memory.h"
#include "daemon/connection/class_sockets.h"
#include "daemon/hosted/resource.h"
#include "daemon/hosted/worker.h"
#include "daemon/sched/queue.h"
#include "daemon/state/shares.h"

/* An array of pointers, as protobuf-c wants, each to its own block of that size in the arena. */
static void *new_messages(struct daemon *daemon, size_t count, size_t size)
{
    void **pointers = arena_alloc(&daemon->arena, (count + 1) * (sizeof(*pointers) + size));

    for (size_t i = 0; pointers && i < count; i++)
        pointers[i] = (char *)(pointers + count) + i * size;
    return (void *)pointers;
}

static void describe_device(struct device *device, Gpuarb__Device *out)
{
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
    out->runtime = device->info.runtime;
    out->cannot_host = device->info.cannot_host.text;
    out->no_preemption = (char *)device_explain_no_preemption(device);
}

Gpuarb__Device **status_describe_devices(struct daemon *daemon, size_t *count)
{
    Gpuarb__Device **devices = new_messages(daemon, daemon->device_count, sizeof(**devices));

    *count = daemon->device_count;
    for (size_t i = 0; devices && i < *count; i++)
        describe_device(&daemon->devices[i], devices[i]);
    return devices;
}

static void describe_worker(struct worker *worker, Gpuarb__WorkerStatus *out)
{
    static char *const states[] = {
        [WORKER_DOWN] = "down",   [WORKER_OPENING] = "starting", [WORKER_RESTORING] = "starting",
        [WORKER_READY] = "ready", [WORKER_ENDING] = "down",
    };
    const struct worker_process *process = worker->process;

    gpuarb__worker_status__init(out);
    out->id = worker->id;
    out->device = worker->runner.device->index;
    out->tenant = worker->runner.tenant->name;
    out->isolated = worker->key.scope == CONTEXT_OF_CONNECTION;
    out->context = worker->key.name;
    out->state = states[worker->state];
    out->restarts = (uint32_t)worker->generation;
    out->reserved_bytes = worker->pool.reserved;
    out->used_bytes = worker->pool.used;
    out->release_threshold_bytes = (uint64_t)worker->daemon->config->release_threshold;
    out->pinned_bytes = worker->pinned_bytes;
    out->max_streams = worker->max_streams;
    if (process) {
        out->pid = (uint32_t)process->child.pid;
        out->compute_streams = process->counters.compute_streams;
        out->transfer_streams = process->counters.transfer_streams;
        out->launches = process->counters.launches;
        out->graph_launches = process->counters.graph_launches;
    }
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
    out->latencies = counts->latencies;
    out->n_latencies = ARRAY_SIZE(counts->latencies);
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
    out->run = client->run ? client->run->number : 0;
    out->class_name = client->class_name;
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

Gpuarb__RunStatus *status_describe_run(struct tenant_run *run, struct run_report *report)
{
    struct daemon *daemon = run->daemon;
    Gpuarb__RunStatus *out = &report->status;

    gpuarb__run_status__init(out);
    out->id = run->number;
    out->tenant = run->tenant->name;
    out->contract = run_describe_contract(run, &report->contract, &report->mask);
    out->paused = run_is_paused(run) || tenant_is_paused(daemon, run->tenant->name);
    out->queues = run->open_queues;
    out->used_ns = arena_alloc(&daemon->arena, daemon->device_count * sizeof(*out->used_ns));
    out->n_used_ns = out->used_ns ? daemon->device_count : 0;
    for (size_t i = 0; i < out->n_used_ns; i++)
        out->used_ns[i] = run->on_device[i] ? run->on_device[i]->used_ns : 0;
    return out;
}

static void add_classes(struct long_reply *reply)
{
    const struct daemon *daemon = reply->client->daemon;
    const struct classes *classes = &daemon->config->rules.classes;

    for (size_t i = 0; i < classes->count; i++) {
        Gpuarb__ClassStatus out = GPUARB__CLASS_STATUS__INIT, *described = &out;
        Gpuarb__Contract contract = GPUARB__CONTRACT__INIT;
        Gpuarb__Status part = GPUARB__STATUS__INIT;
        Gpuarb__CuMask mask;

        contract_to_message(&classes->list[i].contract, &contract, &mask);
        contract.name = classes->list[i].name;
        out.contract = &contract;
        out.slots = (uint32_t)classes->list[i].slots;
        out.socket_folder = (char *)class_socket_folder(daemon, contract.name);
        part.classes = &described;
        part.n_classes = 1;
        long_reply_add(reply, &part.base);
    }
}

static void add_runs(struct long_reply *reply)
{
    list_for_each (run, &reply->client->daemon->runs, struct tenant_run, in_daemon) {
        Gpuarb__Status part = GPUARB__STATUS__INIT;
        Gpuarb__RunStatus *described;
        struct run_report report;

        if (!run_has_begun(run) || !client_oversees(reply->client, run->tenant))
            continue;
        described = status_describe_run(run, &report);
        part.runs = &described;
        part.n_runs = 1;
        long_reply_add(reply, &part.base);
    }
}

static bool describe_allowance(struct tenant *tenant, Gpuarb__TenantStatus *out)
{
    out->quotas = new_messages(tenant->daemon, QUOTA_COUNT, sizeof(**out->quotas));
    out->n_quotas = QUOTA_COUNT;
    for (size_t i = 0; out->quotas && i < QUOTA_COUNT; i++) {
        gpuarb__quota__init(out->quotas[i]);
        out->quotas[i]->name = (char *)quota_names[i];
        out->quotas[i]->used = quota_used(tenant, i);
        out->quotas[i]->limit = quota_limit(tenant, i);
    }
    out->weight = tenant->on_device[0].weight;
    out->cap = tenant->on_device[0].cap;
    out->min = tenant->on_device[0].min;
    out->has_own_priorities = tenant->rule->has_own_priorities;
    out->user = shares_user_of(tenant);
    return out->quotas;
}

static bool describe_tenant(struct daemon *daemon, struct tenant_stats *stats,
                            Gpuarb__TenantStatus *out)
{
    gpuarb__tenant_status__init(out);
    out->name = stats->name;
    if (stats->workload.engine == ENGINE_SLURM) {
        out->slurm_job = stats->workload.id;
        out->slurm_uid = stats->workload.job.uid;
    }
    out->uid = stats->uid;
    if (stats->has_uid)
        out->owner_case = GPUARB__TENANT_STATUS__OWNER_UID;
    out->pod_namespace = stats->pod.in_namespace;
    out->pod = stats->pod.name;
    out->paused = tenant_is_paused(daemon, stats->name);
    out->totals = new_messages(daemon, daemon->device_count, sizeof(**out->totals));
    out->n_totals = daemon->device_count;
    for (size_t i = 0; out->totals && i < out->n_totals; i++)
        describe_totals(&stats->on_device[i].counts, i, tenant_stats_used_ns(stats, i),
                        out->totals[i]);
    return out->totals && (!stats->tenant || describe_allowance(stats->tenant, out));
}

/* A worker has no tenant in its key if a rule shares it between tenants. */
static bool may_see_worker(const struct client *client, const struct worker *worker)
{
    if (client_oversees(client, worker->runner.tenant))
        return true;
    if (worker->key.tenant)
        return false;
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner)
        if (queue->object.client->tenant == client->tenant)
            return true;
    return false;
}

/* Each tenant sees a shared worker under its own name, and with only its own memory. */
static void describe_worker_for(const struct client *client, struct worker *worker,
                                Gpuarb__WorkerStatus *out)
{
    describe_worker(worker, out);
    if (client->administers || worker->key.tenant)
        return;
    out->tenant = client->tenant->name;
    out->reserved_bytes = out->used_bytes = out->pinned_bytes = 0;
    list_for_each (resource, &worker->resources, struct resource, in_worker) {
        if (resource->tenant != client->tenant || resource->dropped)
            continue;
        if (resource->kind == RESOURCE_HOST)
            out->pinned_bytes += resource->bytes;
        if (resource->kind == RESOURCE_SLAB) {
            out->reserved_bytes += resource->slab.bytes;
            out->used_bytes += resource->slab.used;
        }
    }
}

static bool add_unusable_gpus(Gpuarb__Status *status, struct daemon *daemon)
{
    status->unusable_gpus =
        new_messages(daemon, daemon->unusable_count, sizeof(**status->unusable_gpus));
    status->n_unusable_gpus = daemon->unusable_count;
    for (size_t i = 0; status->unusable_gpus && i < daemon->unusable_count; i++) {
        struct unusable_gpu *gpu = &daemon->unusable_gpus[i];
        Gpuarb__UnusableGpu *out = status->unusable_gpus[i];

        gpuarb__unusable_gpu__init(out);
        out->backend = (char *)gpu->backend;
        out->name = gpu->name;
        out->cause = gpu->cause.text;
    }
    return status->unusable_gpus;
}

/* Adds everything but the queues. Returns false when out of memory. */
static bool add_overview(struct long_reply *reply)
{
    struct client *client = reply->client;
    struct daemon *daemon = client->daemon;
    Gpuarb__Status status = GPUARB__STATUS__INIT;

    status.devices = status_describe_devices(daemon, &status.n_devices);
    for (size_t i = 0; status.devices && i < status.n_devices; i++)
        status.devices[i]->uuid = (char *)device_info_name(&daemon->devices[i].info);
    status.workers = new_messages(daemon, list_length(&daemon->workers), sizeof(**status.workers));
    status.tenants =
        new_messages(daemon, list_length(&daemon->tenant_stats), sizeof(**status.tenants));
    if (!status.devices || !status.workers || !status.tenants ||
        !add_unusable_gpus(&status, daemon))
        return false;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (!worker->retiring && may_see_worker(client, worker))
            describe_worker_for(client, worker, status.workers[status.n_workers++]);
    list_for_each (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        if (client_oversees(client, stats->tenant) &&
            !describe_tenant(daemon, stats, status.tenants[status.n_tenants++]))
            return false;

    status.daemon_version = GPUARB_VERSION;
    status.policy = (char *)daemon->config->policy->name;
    status.max_blocking_ns = daemon->config->max_blocking_ns;
    status.pid = (uint32_t)getpid();
    status.uptime_ns = clock_now() - daemon->started_ns;
    status.wait_bounds_ns = (int64_t *)wait_bounds_ns;
    status.n_wait_bounds_ns = WAIT_BOUNDS;
    status.latency_bounds_ns = (int64_t *)latency_bounds_ns;
    status.n_latency_bounds_ns = LATENCY_BOUNDS;
    status.restart = restart_describe(client);
    status.sees_all = client->administers;
    status.pid_namespace = pid_namespace("/proc");
    long_reply_add(reply, &status.base);
    add_classes(reply);
    add_runs(reply);
    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        if (client_oversees(client, tenant))
            status_add_gated_memory(reply, tenant);
    return true;
}

static void add_queue(struct long_reply *reply, struct queue *queue)
{
    Gpuarb__Status part = GPUARB__STATUS__INIT;
    struct queue_report report;
    Gpuarb__QueueStatus *described = status_describe_queue(queue, &report);

    if (described->held_ns && queue->scheduled.held_by)
        described->held_by = queue_name_for(reply->client, queue->scheduled.held_by);
    part.queues = &described;
    part.n_queues = 1;
    long_reply_add(reply, &part.base);
}

/* The queues are added in the order of their ids, one in each step of a chore. */
struct pending_status {
    struct chore chore;
    uint64_t tag;
    uint64_t passed_id, last_id; /* a queue that opens after the request is left out */
    struct long_reply reply;
};

static bool add_next_queue(struct chore *chore)
{
    struct pending_status *pending = container_of(chore, struct pending_status, chore);
    struct client *client = pending->reply.client;
    struct queue *queue = queue_after(client->daemon, pending->passed_id);

    if (queue && queue->object.id <= pending->last_id && !client->dropped &&
        !pending->reply.error) {
        bool spent = queue->closed && !queue->pending; /* only a plan still holds the queue */

        if (!spent && client_oversees(client, queue->object.client->tenant))
            add_queue(&pending->reply, queue);
        pending->passed_id = queue->object.id;
        return true;
    }
    client_pause(client, false);
    long_reply_end(&pending->reply, pending->tag, GPUARB__REPLY__BODY_STATUS);
    free(pending);
    return false;
}

int status_handle_request(struct request *request)
{
    struct client *client = request->client;
    struct pending_status *pending = malloc(sizeof(*pending));

    if (!pending)
        return fail_no_memory(&request->why);
    pending->tag = request->tag;
    pending->passed_id = 0;
    pending->last_id = client->daemon->last_id;
    long_reply_begin(&pending->reply, client);
    if (!add_overview(&pending->reply))
        pending->reply.error = fail_no_memory(&pending->reply.why);
    client_pause(client, true);
    chore_start(&pending->chore, client->tenant, add_next_queue);
    return 0;
}
