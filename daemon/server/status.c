#include "daemon/server/status.h"

#include <unistd.h>

#include "daemon/server/device.h"
#include "daemon/server/worker.h"

static void *new_pointers(struct server *server, size_t count)
{
    return arena_alloc(&server->arena, (count + 1) * sizeof(void *));
}

static Gpuarb__Device *describe_device(struct server *server, struct device *device)
{
    Gpuarb__Device *out = arena_alloc(&server->arena, sizeof(*out));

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
    return out;
}

Gpuarb__Device **describe_devices(struct server *server, size_t *count)
{
    Gpuarb__Device **devices = new_pointers(server, server->device_count);

    *count = server->device_count;
    for (size_t i = 0; devices && i < *count; i++) {
        devices[i] = describe_device(server, &server->devices[i]);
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
    Gpuarb__WorkerStatus *out = arena_alloc(&worker->server->arena, sizeof(*out));
    const struct worker_process *process = worker->process;

    if (!out)
        return NULL;
    gpuarb__worker_status__init(out);
    out->id = worker->id;
    out->device = worker->device->index;
    out->tenant = worker->tenant->name;
    out->isolated = worker->owner != NULL;
    out->state = states[worker->state];
    out->restarts = (uint32_t)worker->generation;
    out->reserved_bytes = worker->pool.reserved;
    out->used_bytes = worker->pool.used;
    out->release_threshold_bytes = (uint64_t)worker->server->config->release_threshold;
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

static int32_t stream_priority_of(const struct queue *queue, const struct cu_set *cus)
{
    const struct device_info *info = &queue->object.worker->device->info;
    bool masked = cu_set_count(cus) < info->cus.count;

    if (info->priority_levels < 2 || (masked && !info->masks_keep_priority))
        return -1;
    return (int32_t)arbiter_level(&queue->scheduled);
}

/* The wait for a worker shows in the worker's state instead. */
static char *stop_of(const struct queue *queue)
{
    if (queue->scheduled.paused)
        return "paused";
    return arbiter_stop(&queue->scheduled, clock_now()) == STOP_CAPPED ? "capped" : "";
}

Gpuarb__QueueStatus *describe_queue(struct queue *queue, struct queue_report *report)
{
    struct client *client = queue->object.client;
    Gpuarb__QueueStatus *out = &report->status;

    gpuarb__queue_status__init(out);
    terms_describe(&queue->terms, &report->asked, &report->asked_mask);
    report->asked.name = queue->name;
    report->asked.device = queue->device_name;
    out->asked = &report->asked;
    out->granted = describe_granted(queue, &report->granted);
    out->tenant = client->tenant->name;
    out->client = client->name;
    out->pid = (uint32_t)client->pid;
    out->worker = queue->object.worker->id;
    out->stream_priority = stream_priority_of(queue, &report->granted.cus);
    out->pending = queue->pending;
    out->ok = queue->ended[OUTCOME_OK];
    out->late = queue->ended[OUTCOME_LATE];
    out->skipped = queue->ended[OUTCOME_SKIPPED];
    out->cancelled = queue->ended[OUTCOME_CANCELLED];
    out->failed = queue->ended[OUTCOME_FAILED];
    out->wait = describe_quantiles(&queue->wait, &report->wait);
    out->gpu = describe_quantiles(&queue->gpu, &report->gpu);
    out->used_ns = queue->scheduled.used_ns;
    out->longest_launch_ns = queue->scheduled.longest_launch_ns;
    out->overruns = queue->scheduled.overruns;
    out->stopped = stop_of(queue);
    return out;
}

static bool add_worker(Gpuarb__Status *status, struct worker *worker)
{
    Gpuarb__WorkerStatus *described = describe_worker(worker);

    if (!described)
        return false;
    status->workers[status->n_workers++] = described;
    list_for_each (queue, &worker->queues, struct queue, in_worker) {
        struct queue_report *report;

        if (queue->closed && !queue->pending) /* only a prepared job keeps it */
            continue;
        report = arena_alloc(&worker->server->arena, sizeof(*report));
        if (!report)
            return false;
        status->queues[status->n_queues++] = describe_queue(queue, report);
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

int handle_status(struct request *request)
{
    struct client *client = request->client;
    struct server *server = client->server;
    Gpuarb__Status status = GPUARB__STATUS__INIT;
    size_t worker_count = 0;

    list_for_each (worker, &server->workers, struct worker, in_server)
        worker_count++;
    status.devices = describe_devices(server, &status.n_devices);
    status.workers = new_pointers(server, worker_count);
    status.queues = new_pointers(server, server->queues.count);
    if (!status.devices || !status.workers || !status.queues)
        return fail_no_memory(&request->why);
    list_for_each (worker, &server->workers, struct worker, in_server)
        if (client_oversees(client, worker->tenant) && !worker->retiring &&
            !add_worker(&status, worker))
            return fail_no_memory(&request->why);

    status.daemon_version = GPUARB_VERSION;
    status.policy = (char *)policy_names[server->config->policy];
    status.max_blocking_ns = server->config->max_blocking_ns;
    status.pid = (uint32_t)getpid();
    status.uptime_ns = clock_now() - server->started_ns;
    return send_status(request, &status);
}
