#include "client/lab/record/trace_export.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "client/lab/record/estimate.h"
#include "proto/contract_message.h"

/* A queue gives up its loop detector after this long without a job, if there are many others. */
#define INACTIVE_NS SEC
#define KERNEL_MAX_NS (300 * SEC) /* within the limit of the simulator and of a job's timeout */

enum {
    FEW_QUEUES = 256,
};

/*
 * Two direct-mapped caches about earlier jobs: the trace id of each job number, and the usual time
 * of each kind of job. Their size is fixed, so a new key can evict an old key.
 */
struct job_cache {
    struct cache_slot {
        uint64_t key;
        int64_t value;
    } ids[1 << 18], usual_ns[1 << 12];
};

/* What is kept of a queue's declaration in the trace. Its jobs are compared with these terms. */
struct declaration {
    uint64_t daemon_id;
    int64_t deadline_ns;
    int32_t priority;
    bool periodic, out_of_order;
};

struct known_queue {
    size_t index;    /* of its latest declaration in the trace */
    uint64_t limits; /* the hash_limits() of that declaration */
    uint64_t connection;
    const Gpuarb__Device *device;
    struct ending last; /* its id is 0 before the first job */
    bool closed_loop;
    struct loop *loop; /* NULL while the queue is inactive */
    struct list in_active;
};

struct decoded_note {
    const Gpuarb__Note *message;
    uint64_t hash;
    struct known_queue *queue;
    size_t declaration; /* the index of the queue in the trace, when it had this note */
    struct cu_set cus;
};

void trace_export_start(struct trace_export *exporter, struct trace_writer *writer,
                        const Gpuarb__Status *status, enum loops loops)
{
    *exporter = (struct trace_export){ .writer = writer, .status = status, .loops = loops };
    list_init(&exporter->active);
    for (size_t i = 0; i < status->n_devices; i++) {
        const Gpuarb__Device *device = status->devices[i];

        trace_write_device(writer, &(struct trace_device){ device->index, device->cus, device->name,
                                                           device->uuid, device->backend });
    }
}

void trace_export_free(struct trace_export *exporter)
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
    free(exporter->cache);
    arena_free(&exporter->arena);
}

void trace_export_identify(const struct trace_export *exporter, struct trace *trace)
{
    for (size_t i = 0; i < exporter->declaration_count; i++)
        trace->queues[i].daemon_id = exporter->declarations[i].daemon_id;
}

static int malformed(struct reason *why)
{
    return fail(why, -EPROTO, "gpuarbd's recording is malformed");
}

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
        return malformed(why);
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

/* A tenant whose cap has changed counts as another tenant, and gets a suffix such as "#2". */
static size_t declare_tenant(struct trace_writer *writer, struct trace_tenant tenant)
{
    const struct trace_tenant given = tenant;

    for (unsigned n = 2;; n++) {
        size_t value = trace_write_tenant(writer, &tenant);

        if (writer->error || writer->declared.tenants[value - 1].cap == tenant.cap)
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

static int find_or_declare_queue(struct trace_export *exporter,
                                 const Gpuarb__RecordedQueue *recorded, struct known_queue **queue,
                                 struct reason *why)
{
    uint64_t limits = hash_limits(recorded);
    struct trace_run *run, *class_run;
    struct declaration declaration;
    int r;

    *queue = map_get(&exporter->queues, recorded->id);
    if (*queue && (*queue)->limits == limits)
        return 0;
    if (!recorded->contract || recorded->device >= exporter->status->n_devices)
        return malformed(why);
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

static int decode_note(struct trace_export *exporter, const ProtobufCBinaryData *data,
                       struct decoded_note *note, struct reason *why)
{
    const Gpuarb__Note *message = (const Gpuarb__Note *)wire_decode(
        &gpuarb__note__descriptor, &exporter->arena, data->data, data->len);
    int r;

    if (!message)
        return malformed(why);
    note->message = message;
    note->hash = hash_bytes(0, data->data, data->len);
    if (message->cus)
        return cu_set_from_words(&note->cus, message->cus->words, message->cus->n_words, why);
    r = message->queue ? find_or_declare_queue(exporter, message->queue, &note->queue, why) : 0;
    if (r == 0 && message->queue)
        note->declaration = note->queue->index;
    return r;
}

static const struct decoded_note *note_at(const struct trace_export *exporter, int64_t place)
{
    static const struct decoded_note none;

    return place > 0 && (uint64_t)place <= exporter->note_count ? &exporter->notes[place - 1]
                                                                : &none;
}

static int64_t since_origin(const struct trace_export *exporter, int64_t instant)
{
    return instant ? MAX(instant - exporter->origin_ns, 0) : TRACE_UNKNOWN;
}

static const char *name_holder(const struct trace_export *exporter, const int64_t *row)
{
    const struct decoded_note *note = note_at(exporter, row[COLUMN(HELD_BY)]);
    const struct known_queue *holder = note->queue;
    uint64_t closed = (uint64_t)row[COLUMN(HOLDER_ID)];

    if (closed)
        holder = map_get(&exporter->queues, closed);
    if (holder)
        return trace_writer_queue_name(exporter->writer,
                                       closed ? holder->index : note->declaration);
    if (row[COLUMN(HELD_BY)] == NOTE_WITHHELD)
        return "(another tenant)";
    return closed ? "(a closed queue)" : NULL;
}

static struct trace_receipt receipt_of(const struct trace_export *exporter, const int64_t *row)
{
    return (struct trace_receipt){
        .outcome = (enum trace_outcome)CLAMP(row[COLUMN(OUTCOME)], TRACE_OK, TRACE_FAILED),
        .grant_ns = since_origin(exporter, row[COLUMN(GRANT_NS)]),
        .start_ns = since_origin(exporter, row[COLUMN(START_NS)]),
        .end_ns = since_origin(exporter, row[COLUMN(END_NS)]),
        .held_ns = row[COLUMN(HELD_NS)],
        .held_by = name_holder(exporter, row),
    };
}

/*
 * Returns the terms in which the job differs from its queue's declaration. The job may have asked
 * for them, or the queue's contract may have been changed since.
 */
static struct trace_terms terms_of(const int64_t *row, const struct declaration *declared,
                                   unsigned cus)
{
    int64_t deadline_ns = row[COLUMN(DEADLINE_NS)];
    int64_t within_ns = deadline_ns ? MAX(deadline_ns - row[COLUMN(RELEASE_NS)], 1) : 0;

    return (struct trace_terms){
        .has_priority = row[COLUMN(PRIORITY)] != declared->priority,
        .priority = row[COLUMN(PRIORITY)],
        .deadline_ns = within_ns == declared->deadline_ns ? 0 : within_ns,
        .cus = row[COLUMN(FLAGS)] & JOB_FLAG(OWN_CUS) ? cus : 0,
    };
}

/* Returns the key's value, after evicting any other key from its slot. A new value is 0. */
static int64_t *cache_value(struct cache_slot *slots, size_t count, uint64_t key)
{
    struct cache_slot *slot = &slots[key % count];

    if (slot->key != key)
        *slot = (struct cache_slot){ .key = key };
    return &slot->value;
}

/* Consecutive job numbers get consecutive slots, so a connection never evicts its recent jobs. */
static uint64_t job_key(uint64_t connection, uint64_t number)
{
    return hash_mix(0, connection) + number;
}

/* Leaves out prerequisites that ended before the recording began, or that were dropped. */
static size_t find_prerequisites(const struct job_cache *cache, const struct known_queue *queue,
                                 const Gpuarb__Note *note, int64_t ids[AFTER_MAX])
{
    size_t count = 0;

    for (size_t i = 0; note && i < MIN(note->n_after, AFTER_MAX); i++) {
        bool named = i < note->n_after_connections;
        uint64_t key =
            job_key(named ? note->after_connections[i] : queue->connection, note->after[i]);
        const struct cache_slot *slot = &cache->ids[key % ARRAY_SIZE(cache->ids)];

        if (slot->key == key)
            ids[count++] = slot->value;
    }
    return count;
}

/*
 * Gives the queue a loop detector. The recorder does not say when a queue closes, so the detectors,
 * which are large, are taken from the queues that have been inactive the longest.
 */
static int activate(struct trace_export *exporter, struct known_queue *queue, struct reason *why)
{
    while (exporter->active_count > FEW_QUEUES) {
        struct known_queue *oldest =
            container_of(exporter->active.next, struct known_queue, in_active);

        if (exporter->length_ns - oldest->last.end_ns < INACTIVE_NS)
            break;
        free(oldest->loop);
        oldest->loop = NULL;
        list_remove(&oldest->in_active);
        exporter->active_count--;
    }
    if (!queue->loop) {
        queue->loop = calloc(1, sizeof(*queue->loop));
        if (!queue->loop)
            return fail_no_memory(why);
        queue->loop->closed = queue->closed_loop;
        if (queue->last.id)
            loop_add_ending(queue->loop, queue->last);
        exporter->active_count++;
    }
    list_remove(&queue->in_active);
    list_append(&exporter->active, &queue->in_active);
    return 0;
}

/* A lease of many minutes is estimated as one kernel, which no replay could play. */
static void split_long_kernel(struct trace_step *step)
{
    uint64_t parts = divide_up((uint64_t)step->amount, KERNEL_MAX_NS);

    if (step->kind != TRACE_KERNEL || parts < 2 ||
        parts * step->count > STEPS_MAX / ESTIMATED_STEPS_MAX)
        return;
    step->count = (uint16_t)(step->count * parts);
    step->amount /= (int64_t)parts;
    step->block_ns = MIN(step->block_ns, step->amount);
}

static void close_loop(const struct trace_export *exporter, struct known_queue *queue,
                       bool continued, struct trace_series *job)
{
    const struct declaration *declared = &exporter->declarations[job->queue];
    const struct ending *awaited = loop_observe(queue->loop, job->release_ns);
    bool closed = exporter->loops == LOOPS_AUTO ? queue->loop->closed && !declared->periodic
                                                : exporter->loops == LOOPS_CLOSED;

    if (!(closed || continued) || !awaited || job->after_count)
        return;
    job->closed_loop = true;
    job->think_ns = job->release_ns - awaited->end_ns;
    if (awaited != loop_last_ending(queue->loop) || declared->out_of_order) {
        job->after = &awaited->id;
        job->after_count = 1;
    }
}

static void add_job(struct trace_export *exporter, const int64_t *row)
{
    struct job_cache *cache = exporter->cache;
    struct known_queue *queue = note_at(exporter, row[COLUMN(QUEUE)])->queue;
    size_t index = note_at(exporter, row[COLUMN(QUEUE)])->declaration;
    const struct decoded_note *steps = note_at(exporter, row[COLUMN(STEPS)]);
    const struct cu_set *granted = &note_at(exporter, row[COLUMN(CUS)])->cus;
    unsigned cus = cu_set_count(granted);
    const struct observation seen = { row, steps->message, queue->device,
                                      MAX(cus ? cus : queue->device->cus, 1) };
    const Gpuarb__Note *label = note_at(exporter, row[COLUMN(LABEL)])->message;
    uint64_t kind = hash_mix(hash_mix(steps->hash, index), cus);
    struct trace_step estimated[ESTIMATED_STEPS_MAX];
    int64_t after[AFTER_MAX];
    struct trace_series job = {
        .queue = index,
        .release_ns = since_origin(exporter, row[COLUMN(RELEASE_NS)]),
        .terms = terms_of(row, &exporter->declarations[index], cus),
        .steps = estimated,
        .id = row[COLUMN(ID)],
        .label = label && *label->label ? label->label : NULL,
        .after = after,
        .after_count =
            find_prerequisites(cache, queue, note_at(exporter, row[COLUMN(AFTER)])->message, after),
        .leased = row[COLUMN(FLAGS)] & JOB_FLAG(LEASED),
        .receipt = receipt_of(exporter, row),
    };

    job.receipt.cus = cus < queue->device->cus ? granted : NULL;
    job.step_count =
        estimate_steps(&seen, cache_value(cache->usual_ns, ARRAY_SIZE(cache->usual_ns), kind),
                       estimated, &job.receipt);
    for (size_t i = 0; i < job.step_count; i++)
        split_long_kernel(&estimated[i]);
    close_loop(exporter, queue, row[COLUMN(FLAGS)] & JOB_FLAG(CONTINUED), &job);
    trace_write_job(exporter->writer, &job);

    queue->closed_loop = queue->loop->closed;
    queue->last = (struct ending){ job.id, job.receipt.end_ns };
    loop_add_ending(queue->loop, queue->last);
    *cache_value(cache->ids, ARRAY_SIZE(cache->ids),
                 job_key(queue->connection, (uint64_t)row[COLUMN(NUMBER)])) = job.id;
    exporter->length_ns = MAX(exporter->length_ns, MAX(job.release_ns, job.receipt.end_ns));
    exporter->jobs++;
}

int trace_export_add(struct trace_export *exporter, const Gpuarb__Recording *recording,
                     struct reason *why)
{
    int r = 0;

    arena_reset(&exporter->arena);
    exporter->note_count = recording->n_notes;
    exporter->notes =
        arena_alloc(&exporter->arena, (recording->n_notes + 1) * sizeof(*exporter->notes));
    if (!exporter->cache)
        exporter->cache = calloc(1, sizeof(*exporter->cache));
    if (!exporter->notes || !exporter->cache)
        return fail_no_memory(why);
    if (recording->dropped)
        trace_write_dropped(exporter->writer, recording->dropped);
    exporter->dropped += recording->dropped;
    for (size_t i = 0; r == 0 && i < exporter->note_count; i++)
        r = decode_note(exporter, &recording->notes[i], &exporter->notes[i], why);
    for (size_t i = 0; r == 0 && i < recording->n_jobs / recording->columns; i++) {
        const int64_t *row = recording->jobs + i * recording->columns;
        struct known_queue *queue = note_at(exporter, row[COLUMN(QUEUE)])->queue;

        r = queue ? activate(exporter, queue, why) : malformed(why);
        if (r == 0)
            add_job(exporter, row);
    }
    return r;
}
