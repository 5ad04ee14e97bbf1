#include "client/lab/record/declarations.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "proto/contract_message.h"

/* Hashes the terms that a run has. A job's record cannot carry these, unlike a priority. */
static uint64_t hash_shared_terms(uint64_t hash, const Gpuarb__Contract *message)
{
    const struct contract contract =
        message ? contract_from_message(message) : (struct contract){ 0 };
    const struct contract shared = trace_run_terms(&contract);

    for_each_term (term)
        hash = hash_mix(hash, (uint64_t)term_get(term, &shared));
    return hash;
}

/* A queue is declared again whenever this hash changes, as after `gpuarbctl set` or a reload. */
static uint64_t hash_limits(const Gpuarb__RecordedQueue *recorded)
{
    uint64_t hash = hash_mix(0, recorded->tenant_cap);

    hash = hash_mix(hash_mix(hash, recorded->tenant_min), recorded->tenant_weight);
    hash = hash_shared_terms(hash, recorded->contract);
    hash = hash_shared_terms(hash, recorded->run_contract);
    return hash_shared_terms(hash, recorded->class_contract);
}

/* A run whose terms have changed counts as another run. The id 0 gives NULL. */
static int find_run(struct trace_export *exporter, uint64_t id, const Gpuarb__Contract *terms,
                    struct trace_run **run, struct reason *why)
{
    uint64_t key = hash_shared_terms(id, terms) | 1;
    struct contract contract;

    *run = id ? map_get(&exporter->runs, key) : NULL;
    if (*run || !id)
        return 0;
    if (!terms)
        return fail_malformed_recording(why);
    *run = calloc(1, sizeof(**run));
    if (!*run || map_put(&exporter->runs, key, *run) < 0) {
        free(*run);
        return fail_no_memory(why);
    }
    contract = contract_from_message(terms);
    (*run)->contract = trace_run_terms(&contract);
    snprintf((*run)->name, sizeof((*run)->name), "%s", terms->name);
    return 0;
}

static bool have_same_share(const struct trace_tenant *a, const struct trace_tenant *b)
{
    return a->weight == b->weight && a->cap == b->cap && a->min == b->min;
}

/* A tenant whose share has changed counts as another tenant, and gets a suffix such as "#2". */
static size_t declare_tenant(struct trace_writer *writer, struct trace_tenant tenant)
{
    const struct trace_tenant given = tenant;

    for (unsigned n = 2;; n++) {
        size_t value = trace_write_tenant(writer, &tenant);

        if (writer->error || have_same_share(&writer->declared.tenants[value - 1], &tenant))
            return value;
        snprintf(tenant.name, sizeof(tenant.name), "%.*s#%u",
                 (int)text_length_within(given.name, TRACE_STEM_MAX), given.name, n);
    }
}

static struct declaration declare_queue(struct trace_writer *writer,
                                        const Gpuarb__RecordedQueue *recorded,
                                        struct trace_run *run, struct trace_run *class_run)
{
    struct trace_tenant tenant = {
        .cap = recorded->tenant_cap,
        .min = recorded->tenant_min,
        .has_own_priorities = recorded->tenant_has_own_priorities,
        .priority = recorded->tenant_priority,
        .user_weight = recorded->user_weight,
    };
    struct trace_queue queue = { .client = recorded->client,
                                 .pid = recorded->pid,
                                 .class_run = class_run };

    snprintf(tenant.name, sizeof(tenant.name), "%s", recorded->tenant);
    snprintf(tenant.user, sizeof(tenant.user), "%s", recorded->user);
    if (recorded->tenant_weight != DEFAULT_WEIGHT)
        tenant.weight = recorded->tenant_weight;
    snprintf(queue.name, sizeof(queue.name), "%s", recorded->contract->name);
    if (recorded->device)
        snprintf(queue.device, sizeof(queue.device), "%u", recorded->device);
    snprintf(queue.class_name, sizeof(queue.class_name), "%s", recorded->class_name);
    queue.class_min = *queue.class_name ? recorded->class_min : 0;
    queue.tenant = declare_tenant(writer, tenant);
    queue.contract = contract_from_message(recorded->contract);
    if (run && recorded->contract->runner == GPUARB__RUNNER__RUNNER_GATE)
        contract_copy_shared(&queue.contract, &(const struct contract){ 0 });
    if (run)
        trace_join_run(&queue, run);
    trace_write_queue(writer, &queue);
    return (struct declaration){ recorded->id, queue.contract.deadline_ns, queue.contract.priority,
                                 queue.contract.period_ns, queue.contract.out_of_order };
}

/* Returns NULL when out of memory. */
static struct known_queue *add_queue(struct trace_export *exporter,
                                     const Gpuarb__RecordedQueue *recorded)
{
    struct known_queue *queue = calloc(1, sizeof(*queue));

    if (!queue || map_put(&exporter->queues, recorded->id, queue) < 0) {
        free(queue);
        return NULL;
    }
    list_init(&queue->in_active);
    queue->connection = recorded->connection;
    queue->device = exporter->status->devices[recorded->device];
    return queue;
}

int declarations_find_or_add(struct trace_export *exporter, const Gpuarb__RecordedQueue *recorded,
                             struct known_queue **queue, struct reason *why)
{
    uint64_t limits = hash_limits(recorded);
    struct trace_run *run, *class_run;
    struct declaration declaration;
    int r;

    *queue = map_get(&exporter->queues, recorded->id);
    if (*queue && (*queue)->limits == limits)
        return 0;
    if (!recorded->contract || recorded->device >= exporter->status->n_devices)
        return fail_malformed_recording(why);
    r = find_run(exporter, recorded->run, recorded->run_contract, &run, why);
    if (r == 0)
        r = find_run(exporter, recorded->class_run, recorded->class_contract, &class_run, why);
    if (r != 0)
        return r;
    *queue = *queue ? *queue : add_queue(exporter, recorded);
    if (!*queue)
        return fail_no_memory(why);
    declaration = declare_queue(exporter->writer, recorded, run, class_run);
    if (exporter->writer->error)
        return trace_writer_flush(exporter->writer, why);
    (*queue)->index = exporter->declaration_count;
    (*queue)->limits = limits;
    return array_append((void *)&exporter->declarations, &exporter->declaration_count, &declaration,
                        sizeof(declaration), why);
}

void trace_export_identify(const struct trace_export *exporter, struct trace *trace)
{
    for (size_t i = 0; i < exporter->declaration_count; i++)
        trace->queues[i].daemon_id = exporter->declarations[i].daemon_id;
}

void declarations_free(struct trace_export *exporter)
{
    struct known_queue *queue;
    struct trace_run *run;

    for (size_t cursor = 0; (run = map_next(&exporter->runs, &cursor));)
        free(run);
    map_clear(&exporter->runs);
    for (size_t cursor = 0; (queue = map_next(&exporter->queues, &cursor));) {
        free(queue->loop);
        free(queue);
    }
    map_clear(&exporter->queues);
    free(exporter->declarations);
}
