/* Scripts depend on these keys: add new ones, and never rename or drop one. */
#include "client/status/json.h"
#include "core/contract_json.h"
#include "core/priority.h"
#include "proto/contract_message.h"

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static void put_device(struct json_writer *json, const Gpuarb__Device *device)
{
    json_begin_object(json, NULL);
    json_put_count(json, "index", device->index);
    json_put_string(json, "uuid", device->uuid);
    json_put_string(json, "name", device->name);
    json_put_string(json, "backend", device->backend);
    json_put_string(json, "architecture", device->architecture);
    json_put_count(json, "cus", device->cus);
    json_put_count(json, "cu_granule", device->cu_granule);
    json_put_count(json, "priority_levels", device->priority_levels);
    json_put_count(json, "memory_bytes", device->memory_bytes);
    json_put_string(json, "runtime", unless_empty(device->runtime));
    json_put_string(json, "cannot_host", unless_empty(device->cannot_host));
    json_put_string(json, "no_preemption", unless_empty(device->no_preemption));
    json_end_object(json);
}

static void put_worker(struct json_writer *json, const Gpuarb__WorkerStatus *worker)
{
    json_begin_object(json, NULL);
    json_put_count(json, "id", worker->id);
    json_put_count(json, "device", worker->device);
    json_put_string(json, "tenant", worker->tenant);
    json_put_bool(json, "isolated", worker->isolated);
    json_put_string(json, "context", unless_empty(worker->context));
    json_put_string(json, "state", worker->state);
    json_put_optional(json, "pid", worker->pid, worker->pid);
    json_put_count(json, "restarts", worker->restarts);
    json_put_count(json, "reserved_bytes", worker->reserved_bytes);
    json_put_count(json, "used_bytes", worker->used_bytes);
    json_put_count(json, "release_threshold_bytes", worker->release_threshold_bytes);
    json_put_count(json, "pinned_bytes", worker->pinned_bytes);
    json_put_count(json, "compute_streams", worker->compute_streams);
    json_put_count(json, "transfer_streams", worker->transfer_streams);
    json_put_count(json, "max_streams", worker->max_streams);
    json_put_count(json, "launches", worker->launches);
    json_put_count(json, "graph_launches", worker->graph_launches);
    json_end_object(json);
}

/* Status gives the number of CUs even if the queue has a mask instead of a count. */
static struct contract with_cus_counted(struct contract contract)
{
    contract.has_mask = cu_set_count(&contract.mask) > 0;
    if (!contract.cu_count)
        contract.cu_count = cu_set_count(&contract.mask);
    return contract;
}

static void put_asked(struct json_writer *json, const Gpuarb__Contract *asked)
{
    const struct contract contract = with_cus_counted(contract_from_message(asked));

    json_begin_object(json, "asked");
    json_put_string(json, "device", unless_empty(asked->device));
    for_each_term (term)
        term_put_json(term, &contract, json);
    json_end_object(json);
}

static void put_granted(struct json_writer *json, const Gpuarb__QueueStatus *queue)
{
    const struct contract granted =
        with_cus_counted((struct contract){ .mask = status_cu_set(queue->granted->cu_mask) });

    json_begin_object(json, "granted");
    json_put_count(json, "device", queue->granted->device);
    json_put_optional(json, "worker", queue->worker, (int64_t)queue->worker);
    json_put_optional(json, "stream_priority", queue->stream_priority >= 0, queue->stream_priority);
    term_put_json(&contract_terms[TERM_CUS], &granted, json);
    term_put_json(&contract_terms[TERM_CU_MASK], &granted, json);
    json_put_integer(json, "timeout_ns", queue->granted->timeout_ns);
    json_put_string(json, "warning", unless_empty(queue->granted->warning));
    json_end_object(json);
}

static void put_quantiles(struct json_writer *json, const char *key, const Gpuarb__Quantiles *times)
{
    json_begin_object(json, key);
    json_put_optional(json, "p50_ns", times, times ? times->p50_ns : 0);
    json_put_optional(json, "p99_ns", times, times ? times->p99_ns : 0);
    json_put_optional(json, "max_ns", times, times ? times->max_ns : 0);
    json_end_object(json);
}

static void put_gate(struct json_writer *json, const Gpuarb__GateStatus *gate)
{
    if (!gate) {
        json_put_null(json, "gate");
        return;
    }
    json_begin_object(json, "gate");
    json_begin_object(json, "launches");
    for (size_t i = 0; i < gate->n_launches; i++)
        json_put_count(json, gate->launches[i]->name, gate->launches[i]->count);
    json_end_object(json);
    json_begin_array(json, "unpaced");
    for (size_t i = 0; i < gate->n_unpaced; i++) {
        json_begin_object(json, NULL);
        json_put_string(json, "entry_point", gate->unpaced[i]->name);
        json_put_count(json, "calls", gate->unpaced[i]->count);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_string(json, "warning", unless_empty(gate->warning));
    json_end_object(json);
}

static void put_time_slice(struct json_writer *json, const Gpuarb__QueueStatus *queue)
{
    json_put_optional(json, "time_slice_ns", queue->time_slice_ns, queue->time_slice_ns);
    if (status_knows_slice(queue))
        json_put_bool(json, "preemptible", queue->preemptible);
    else
        json_put_null(json, "preemptible");
    json_put_string(json, "time_slice_reason", unless_empty(queue->time_slice_reason));
}

static void put_memory(struct json_writer *json, uint64_t bytes)
{
    json_put_optional(json, "memory_bytes", bytes != MEMORY_UNKNOWN, (int64_t)bytes);
}

static void put_queue_members(struct json_writer *json, const Gpuarb__QueueStatus *queue)
{
    json_put_count(json, "id", queue->granted->queue);
    json_put_string(json, "name", queue->asked->name);
    json_put_string(json, "tenant", queue->tenant);
    json_put_optional(json, "run", queue->run, (int64_t)queue->run);
    json_put_string(json, "class", unless_empty(queue->class_name));
    json_put_string(json, "client", queue->client);
    json_put_count(json, "pid", queue->pid);
    json_put_string(json, "runner", status_runner(queue));
    put_asked(json, queue->asked);
    put_granted(json, queue);
    json_put_count(json, "pending", queue->pending);
    json_put_count(json, "jobs", status_jobs(queue));
    json_put_count(json, "misses", status_misses(queue));
    json_put_count(json, "ok", queue->ok);
    json_put_count(json, "late", queue->late);
    json_put_count(json, "skipped", queue->skipped);
    json_put_count(json, "cancelled", queue->cancelled);
    json_put_count(json, "failed", queue->failed);
    put_quantiles(json, "wait", status_has_times(queue) ? queue->wait : NULL);
    put_quantiles(json, "gpu", status_has_times(queue) ? queue->gpu : NULL);
    json_put_string(json, "stopped", unless_empty(queue->stopped));
    json_put_integer(json, "used_ns", queue->used_ns);
    json_put_optional(json, "longest_launch_ns", queue->longest_launch_ns,
                      queue->longest_launch_ns);
    json_put_bool(json, "polled", queue->polled);
    json_put_count(json, "overruns", queue->overruns);
    json_put_integer(json, "held_ns", queue->held_ns);
    put_time_slice(json, queue);
    put_gate(json, queue->gate);
}

static void put_queue(struct json_writer *json, const struct snapshot *snapshot,
                      const Gpuarb__QueueStatus *queue)
{
    struct reason note, warnings[QUEUE_WARNINGS_MAX];
    size_t warning_count = status_warnings(snapshot->status, queue, warnings);

    json_begin_object(json, NULL);
    put_queue_members(json, queue);
    json_put_string(json, "held_by", unless_empty(queue->held_by));
    put_memory(json, memory_of_queue(queue, &snapshot->processes));
    json_put_string(json, "note",
                    status_blocking_note(snapshot->status, queue, &note) ? note.text : NULL);
    json_begin_array(json, "warnings");
    for (size_t i = 0; i < warning_count; i++)
        json_put_string(json, NULL, warnings[i].text);
    json_end_array(json);
    json_end_object(json);
}

static void put_totals(struct json_writer *json, const struct snapshot *snapshot,
                       const char *tenant, const Gpuarb__Totals *totals)
{
    json_begin_object(json, NULL);
    json_put_count(json, "device", totals->device);
    json_put_count(json, "jobs", totals_jobs(totals));
    json_put_count(json, "misses", totals_misses(totals));
    json_put_integer(json, "used_ns", totals->used_ns);
    put_memory(json,
               memory_of_tenant(tenant, totals->device, snapshot->status, &snapshot->processes));
    json_end_object(json);
}

static void put_tenant(struct json_writer *json, const struct snapshot *snapshot,
                       const Gpuarb__TenantStatus *tenant)
{
    json_begin_object(json, NULL);
    json_put_string(json, "name", tenant->name);
    json_put_string(json, "slurm_job", unless_empty(tenant->slurm_job));
    json_put_optional(json, "slurm_uid", *tenant->slurm_job, tenant->slurm_uid);
    json_put_string(json, "namespace", unless_empty(tenant->pod_namespace));
    json_put_string(json, "pod", unless_empty(tenant->pod));
    json_put_optional(json, "weight", tenant->weight, tenant->weight);
    json_put_optional(json, "cap", tenant->cap, tenant->cap);
    json_put_optional(json, "min", tenant->min, tenant->min);
    json_put_string(json, "priority_scope", PRIORITY_SCOPES[tenant->has_own_priorities]);
    json_put_string(json, "user", *tenant->user ? tenant->user : NULL);
    json_put_bool(json, "paused", tenant->paused);
    json_begin_array(json, "devices");
    for (size_t i = 0; i < tenant->n_totals; i++)
        put_totals(json, snapshot, tenant->name, tenant->totals[i]);
    json_end_array(json);
    json_begin_object(json, "quotas");
    for (size_t i = 0; i < tenant->n_quotas; i++) {
        const Gpuarb__Quota *quota = tenant->quotas[i];

        json_begin_object(json, quota->name);
        json_put_count(json, "used", quota->used);
        json_put_optional(json, "limit", quota->limit < INT64_MAX, (int64_t)quota->limit);
        json_end_object(json);
    }
    json_end_object(json);
    json_end_object(json);
}

void status_put_processes(struct json_writer *json, const struct gpu_processes *processes)
{
    json_begin_array(json, "processes");
    for (size_t i = 0; i < processes->count; i++) {
        const struct gpu_process *process = &processes->list[i];

        json_begin_object(json, NULL);
        json_put_count(json, "device", process->device);
        json_put_optional(json, "pid", process->pid, process->pid);
        json_put_string(json, "name", unless_empty(process->name));
        json_put_string(json, "role", process_role_names[process->role]);
        json_put_string(json, "tenant", process->tenant);
        put_memory(json, process->memory_bytes);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_string(json, "processes_note", unless_empty(processes->error.text));
}

static void put_adjusted_queue(struct json_writer *json, const char *key,
                               const Gpuarb__QueueStatus *queue)
{
    json_begin_object(json, key);
    put_queue_members(json, queue);
    json_end_object(json);
}

void status_print_adjusted_json(const Gpuarb__Adjusted *adjusted, FILE *out)
{
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    if (adjusted->queue)
        put_adjusted_queue(&json, "queue", adjusted->queue);
    else
        json_put_null(&json, "queue");
    json_begin_array(&json, "queues");
    for (size_t i = 0; i < adjusted->n_queues; i++)
        put_adjusted_queue(&json, NULL, adjusted->queues[i]);
    json_end_array(&json);
    status_put_runs(&json, adjusted->runs, adjusted->n_runs);
    json_put_count(&json, "cancelled", adjusted->cancelled);
    json_end_object(&json);
}

void status_print_json(const struct snapshot *snapshot, FILE *out)
{
    const Gpuarb__Status *status = snapshot->status;
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_put_string(&json, "version", status->daemon_version);
    json_put_string(&json, "policy", status->policy);
    json_put_count(&json, "pid", status->pid);
    json_put_integer(&json, "uptime_ns", status->uptime_ns);
    json_put_integer(&json, "max_blocking_ns", status->max_blocking_ns);

    json_begin_array(&json, "devices");
    for (size_t i = 0; i < status->n_devices; i++)
        put_device(&json, status->devices[i]);
    json_end_array(&json);

    json_begin_array(&json, "unusable_gpus");
    for (size_t i = 0; i < status->n_unusable_gpus; i++) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", status->unusable_gpus[i]->name);
        json_put_string(&json, "backend", status->unusable_gpus[i]->backend);
        json_put_string(&json, "cause", status->unusable_gpus[i]->cause);
        json_end_object(&json);
    }
    json_end_array(&json);

    json_begin_array(&json, "workers");
    for (size_t i = 0; i < status->n_workers; i++)
        put_worker(&json, status->workers[i]);
    json_end_array(&json);

    json_begin_array(&json, "queues");
    for (size_t i = 0; i < status->n_queues; i++)
        put_queue(&json, snapshot, status->queues[i]);
    json_end_array(&json);

    status_put_classes(&json, status);
    status_put_runs(&json, status->runs, status->n_runs);

    json_begin_array(&json, "tenants");
    for (size_t i = 0; i < status->n_tenants; i++)
        put_tenant(&json, snapshot, status->tenants[i]);
    json_end_array(&json);

    status_put_restart(&json, status->restart);
    status_put_memory(&json, status);
    status_put_processes(&json, &snapshot->processes);
    json_end_object(&json);
}
