#include "client/lab/scenario/tracer.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Per queue, rounded up to a whole iteration; this keeps a report small. */
    BLOCKS_MAX = 100000,
    BLOCKS_AT_ONCE = 1000,
};

int tracer_open(struct tracer *tracer, const struct run_context *context, const char *path,
                struct reason *why)
{
    const struct gpuarb_device *device = &context->device;
    const struct trace_header header = { context->config->name, context->policy,
                                         .origin = "scenario" };
    int r = trace_writer_open(&tracer->writer, path, &header, why);

    if (r < 0)
        return r;
    tracer->context = context;
    trace_write_device(&tracer->writer,
                       &(struct trace_device){ (uint32_t)context->config->device, device->cus,
                                               device->name, device->uuid, device->backend });
    return trace_writer_flush(&tracer->writer, why);
}

void tracer_declare(struct tracer *tracer, const struct scenario_entry *entry, int pid,
                    struct traced_queue *traced)
{
    struct trace_queue queue = {
        .contract = {
            .priority = (int32_t)entry->priority,
            .deadline_ns = entry->deadline_ns,
            .period_ns = entry->period_ns,
            .has_mask = entry->confined && entry->work.workload,
            .mask = entry->cus,
        },
        .client = "scenario",
        .pid = (uint32_t)pid,
    };

    memcpy(queue.name, entry->name, sizeof(queue.name));
    if (tracer->context->config->device)
        snprintf(queue.device, sizeof(queue.device), "%jd",
                 (intmax_t)tracer->context->config->device);
    traced->queue = trace_write_queue(&tracer->writer, &queue);
}

static int64_t length_of(struct span span)
{
    return MAX(span.end_ns - span.start_ns, 1);
}

/*
 * Sets the step's time to the time during which at least one block was running. One pass is enough,
 * because blocks start roughly in order.
 */
static void measure_blocks(struct trace_step *step, const struct block_stamp *stamps, size_t count)
{
    uint64_t busy = 0, total = 0, frontier = 0;

    for (size_t i = 0; i < count; i++) {
        total += stamps[i].end_ns - stamps[i].start_ns;
        frontier = MAX(frontier, stamps[i].start_ns);
        busy += MAX(stamps[i].end_ns, frontier) - frontier;
        frontier = MAX(frontier, stamps[i].end_ns);
    }
    step->amount = MAX((int64_t)busy, 1);
    step->block_ns = (int64_t)(total / count);
    step->sliceable = true;
}

static struct trace_step make_step(const struct step_record *record,
                                   const struct block_stamp *stamps)
{
    struct trace_step step = { .kind = record->kind, .amount = record->bytes };

    if (record->kind != TRACE_KERNEL) {
        step.took_ns = record->alone ? length_of(record->job) : 0;
        return step;
    }
    step.name = record->title;
    step.amount = length_of(record->job);
    if (record->stamp_count)
        measure_blocks(&step, stamps, record->stamp_count);
    return step;
}

static void make_steps(const struct tracer *tracer, const struct scenario_entry *entry,
                       const struct iteration *iteration, struct trace_step *steps,
                       struct trace_series *job)
{
    const struct block_stamp *stamps = iteration->stamps;

    for (size_t i = 0; i < job->step_count; stamps += iteration->steps[i++].stamp_count) {
        const struct step_record *record = &iteration->steps[i];

        steps[i] = make_step(record, stamps);
        steps[i].gap_ns = i ? MAX(record->job.start_ns - record[-1].job.end_ns, 0) : 0;
        job->receipt.transfers_ns += steps[i].took_ns;
        if (record->kind != TRACE_KERNEL)
            continue;
        job->receipt.kernels_ns += steps[i].amount;
        /* A trace gives the time that the kernel would take on all the CUs. */
        steps[i].amount = MAX(
            mul_div(steps[i].amount, cu_set_count(&entry->cus), tracer->context->device.cus), 1);
    }
}

static void write_blocks(struct tracer *tracer, const struct trace_series *job,
                         const struct step_record *step, const struct block_stamp *stamps)
{
    struct trace_block blocks[BLOCKS_AT_ONCE];
    struct trace_launch launch = { job->queue, job->id, step->title, (uint32_t)step->threads,
                                   .blocks = blocks };

    for (size_t i = 0; i < step->stamp_count; i++) {
        blocks[launch.block_count++] =
            (struct trace_block){ (int64_t)stamps[i].start_ns, (int64_t)stamps[i].end_ns,
                                  (uint32_t)stamps[i].cu };
        if (launch.block_count == BLOCKS_AT_ONCE || i + 1 == step->stamp_count) {
            trace_write_blocks(&tracer->writer, &launch);
            launch.block_count = 0;
        }
    }
}

static int write_hosted(struct tracer *tracer, const struct scenario_entry *entry,
                        const struct iteration *iteration, struct traced_queue *traced,
                        struct trace_series job, struct reason *why)
{
    const struct block_stamp *stamps = iteration->stamps;
    struct trace_step *steps;

    job.step_count = MIN(iteration->record.step_count, STEPS_MAX);
    job.steps = steps = calloc(job.step_count, sizeof(*steps));
    if (!steps)
        return fail_no_memory(why);
    make_steps(tracer, entry, iteration, steps, &job);
    trace_write_job(&tracer->writer, &job);
    free(steps);

    if (traced->blocks >= BLOCKS_MAX) {
        traced->blocks_left_out += iteration->record.stamp_count;
        return 0;
    }
    traced->blocks += iteration->record.stamp_count;
    for (size_t i = 0; i < iteration->record.step_count;
         stamps += iteration->steps[i++].stamp_count)
        write_blocks(tracer, &job, &iteration->steps[i], stamps);
    return 0;
}

/*
 * Writes a leased iteration as a single kernel without blocks, because a plugin does not report
 * which CUs its blocks ran on.
 */
static void write_leased(struct tracer *tracer, const struct iteration_record *record,
                         struct trace_series job)
{
    job.leased = true;
    job.receipt.cus = NULL;
    job.steps = &(struct trace_step){ TRACE_KERNEL, .amount = length_of(record->on_device) };
    job.step_count = 1;
    trace_write_job(&tracer->writer, &job);
}

int tracer_add(struct tracer *tracer, const struct scenario_entry *entry,
               const struct iteration *iteration, struct traced_queue *traced, struct reason *why)
{
    const struct iteration_record *record = &iteration->record;
    int64_t origin_ns = tracer->context->origin_ns;
    struct trace_series job = {
        .queue = traced->queue,
        .id = ++tracer->last_job,
        .release_ns = record->release_ns - origin_ns,
        .closed_loop = !entry->period_ns && traced->last_end_ns,
        .think_ns = MAX(record->release_ns - traced->last_end_ns, 0),
        .receipt = {
            .outcome = iteration_is_late(record) ? TRACE_LATE : TRACE_OK,
            .grant_ns = record->grant_ns - origin_ns,
            .start_ns = record->on_device.start_ns - origin_ns,
            .end_ns = record->on_device.end_ns - origin_ns,
            .held_ns = record->held_ns,
            .held_by = record->held_by,
            .cus = entry->confined ? &entry->cus : NULL,
        },
    };
    int r = 0;

    if (!record->on_device.end_ns) /* the iteration ran no job */
        return 0;
    traced->last_end_ns = record->on_device.end_ns;
    if (entry->work.workload)
        r = write_hosted(tracer, entry, iteration, traced, job, why);
    else
        write_leased(tracer, record, job);
    return r < 0 ? r : trace_writer_flush(&tracer->writer, why);
}
