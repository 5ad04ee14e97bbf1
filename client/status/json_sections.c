/* The JSON of runs, gated memory, classes and a pending restart. */
#include "client/status/json.h"
#include "core/contract_json.h"
#include "proto/contract_message.h"

static void put_run(struct json_writer *json, const Gpuarb__RunStatus *run)
{
    const struct contract contract = contract_from_message(run->contract);

    json_begin_object(json, NULL);
    json_put_count(json, "id", run->id);
    json_put_string(json, "name", run->contract->name);
    json_put_string(json, "tenant", run->tenant);
    json_put_bool(json, "paused", run->paused);
    json_put_count(json, "queues", run->queues);
    json_put_integer(json, "used_ns", status_run_used_ns(run));
    json_begin_object(json, "asked");
    for_each_term (term)
        term_put_json(term, &contract, json);
    json_end_object(json);
    json_end_object(json);
}

void status_put_runs(struct json_writer *json, Gpuarb__RunStatus *const *runs, size_t count)
{
    json_begin_array(json, "runs");
    for (size_t i = 0; i < count; i++)
        put_run(json, runs[i]);
    json_end_array(json);
}

void status_put_memory(struct json_writer *json, const Gpuarb__Status *status)
{
    json_begin_array(json, "gated_memory");
    for (size_t i = 0; i < status->n_gated_memory; i++) {
        const Gpuarb__GatedMemory *memory = status->gated_memory[i];

        json_begin_object(json, NULL);
        json_put_string(json, "name", memory->name);
        json_put_string(json, "tenant", memory->tenant);
        json_put_optional(json, "run", memory->run, (int64_t)memory->run);
        json_put_optional(json, "pid", memory->pid, memory->pid);
        json_put_count(json, "device", memory->device);
        json_put_count(json, "used_bytes", memory->used_bytes);
        json_put_count(json, "swapped_bytes", memory->swapped_bytes);
        json_put_optional(json, "limit_bytes", status_has_limit(memory),
                          (int64_t)memory->limit_bytes);
        json_put_optional(json, "left_bytes", status_has_limit(memory),
                          (int64_t)memory->left_bytes);
        json_put_bool(json, "swappable", memory->swappable);
        json_put_count(json, "host_bytes", memory->host_bytes);
        json_put_string(json, "unmovable", *memory->unmovable ? memory->unmovable : NULL);
        json_put_string(json, "waits_for", *memory->waits_for ? memory->waits_for : NULL);
        json_end_object(json);
    }
    json_end_array(json);
}

void status_put_classes(struct json_writer *json, const Gpuarb__Status *status)
{
    json_begin_array(json, "classes");
    for (size_t i = 0; i < status->n_classes; i++) {
        const Gpuarb__ClassStatus *entry = status->classes[i];
        const struct contract contract = contract_from_message(entry->contract);

        json_begin_object(json, NULL);
        json_put_string(json, "name", entry->contract->name);
        json_put_optional(json, "slots", entry->slots, entry->slots);
        json_put_string(json, "socket_folder", *entry->socket_folder ? entry->socket_folder : NULL);
        json_begin_object(json, "terms");
        for_each_term (term)
            term_put_json(term, &contract, json);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

void status_put_restart(struct json_writer *json, const Gpuarb__PendingRestart *restart)
{
    if (!restart) {
        json_put_null(json, "restart");
        return;
    }
    json_begin_object(json, "restart");
    json_put_integer(json, "waited_ns", restart->waited_ns);
    json_put_optional(json, "left_ns", restart->left_ns >= 0, restart->left_ns);
    json_put_count(json, "clients", restart->clients);
    json_begin_array(json, "delayed_by");
    for (size_t i = 0; i < restart->n_delays; i++) {
        const Gpuarb__RestartDelay *delay = restart->delays[i];

        json_begin_object(json, NULL);
        json_put_string(json, "client", delay->client);
        json_put_count(json, "pid", delay->pid);
        json_put_string(json, "tenant", delay->tenant);
        json_put_count(json, "jobs", delay->jobs);
        json_put_count(json, "buffers", delay->buffers);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}
