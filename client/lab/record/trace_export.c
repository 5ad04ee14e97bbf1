#include "client/lab/record/trace_export.h"

#include <stdlib.h>

#include "base/hash.h"
#include "client/lab/record/declarations.h"
#include "client/lab/record/estimate.h"
#include "client/lab/record/job_cache.h"
#include "proto/contract_message.h"

/* A queue gives up its loop detector after this long without a job, if there are many others. */
#define INACTIVE_NS SEC
#define KERNEL_MAX_NS (300 * SEC) /* within the limit of the simulator and of a job's timeout */

enum {
    FEW_QUEUES = 256,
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
    declarations_free(exporter);
    free(exporter->cache);
    arena_free(&exporter->arena);
}

static int decode_note(struct trace_export *exporter, const ProtobufCBinaryData *data,
                       struct decoded_note *note, struct reason *why)
{
    const Gpuarb__Note *message = (const Gpuarb__Note *)wire_decode(
        &gpuarb__note__descriptor, &exporter->arena, data->data, data->len);
    int r;

    if (!message)
        return fail_malformed_recording(why);
    note->message = message;
    note->hash = hash_bytes(0, data->data, data->len);
    if (message->cus)
        return cu_set_from_words(&note->cus, message->cus->words, message->cus->n_words, why);
    r = message->queue ? declarations_find_or_add(exporter, message->queue, &note->queue, why) : 0;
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
        .after_count = job_cache_find_prerequisites(
            cache, queue->connection, note_at(exporter, row[COLUMN(AFTER)])->message, after),
        .leased = row[COLUMN(FLAGS)] & JOB_FLAG(LEASED),
        .receipt = receipt_of(exporter, row),
    };

    job.receipt.cus = cus < queue->device->cus ? granted : NULL;
    job.step_count =
        estimate_steps(&seen, job_cache_usual_ns(cache, kind), estimated, &job.receipt);
    for (size_t i = 0; i < job.step_count; i++)
        split_long_kernel(&estimated[i]);
    close_loop(exporter, queue, row[COLUMN(FLAGS)] & JOB_FLAG(CONTINUED), &job);
    trace_write_job(exporter->writer, &job);

    queue->closed_loop = queue->loop->closed;
    queue->last = (struct ending){ job.id, job.receipt.end_ns };
    loop_add_ending(queue->loop, queue->last);
    job_cache_add_id(cache, queue->connection, (uint64_t)row[COLUMN(NUMBER)], job.id);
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

        r = queue ? activate(exporter, queue, why) : fail_malformed_recording(why);
        if (r == 0)
            add_job(exporter, row);
    }
    return r;
}
