/* Writes a run as a trace, in which each job that was played has a receipt. */
#include "client/lab/playback/results.h"
#include "client/lab/trace/writer.h"

static bool is_first_on_its_device(const struct run *run, size_t queue)
{
    for (size_t i = 0; i < queue; i++)
        if (run->queues[i].granted.device == run->queues[queue].granted.device)
            return false;
    return true;
}

static void write_declarations(struct trace_writer *writer, const struct trace *trace,
                               const struct run *run)
{
    for (size_t i = 0; i < trace->queue_count; i++) {
        const struct gpuarb_device *device = &run->queues[i].device;

        if (is_first_on_its_device(run, i))
            trace_write_device(writer, &(struct trace_device){ run->queues[i].granted.device,
                                                               device->cus, device->name,
                                                               device->uuid, device->backend });
    }
    for (size_t i = 0; i < trace->tenant_count; i++)
        trace_write_tenant(writer, &trace->tenants[i]);
    for (size_t i = 0; i < trace->queue_count; i++) {
        struct trace_queue queue = trace->queues[i];

        /* A precision of 0 prints device 0 as an empty string, which means the default. */
        snprintf(queue.device, sizeof(queue.device), "%.0u", run->queues[i].granted.device);
        trace_write_queue(writer, &queue);
    }
}

static struct trace_receipt receipt_of(const struct trace *trace, const struct queue_result *queue,
                                       const struct job_result *result)
{
    struct trace_receipt receipt = {
        .outcome = (enum trace_outcome)result->outcome,
        .grant_ns = result->grant_ns,
        .start_ns = result->started ? result->start_ns : TRACE_UNKNOWN,
        .end_ns = result->started ? result->end_ns : TRACE_UNKNOWN,
        .held_ns = result->held_ns,
        .cus = result->cus ? &queue->cu_sets[result->cus - 1] : NULL,
    };

    if (result->held_by == HELD_BY_OUTSIDER)
        receipt.held_by = "(outside the replay)";
    else if (result->held_by)
        receipt.held_by = trace->queues[result->held_by - 1].name;
    return receipt;
}

static void write_job(struct trace_writer *writer, const struct replay_plan *plan,
                      const struct queue_result *queue, struct planned_job job,
                      const struct job_result *result)
{
    struct trace_series one = *job.series;
    int64_t after[AFTER_MAX];

    for (size_t i = 0; i < one.after_count; i++)
        after[i] = 1 + (int64_t)plan_job_index(plan, plan_prerequisite(plan, job, i));
    one.id = 1 + (int64_t)plan_job_index(plan, job);
    one.after = after;
    one.release_ns = result->release_ns;
    one.count = 1;
    one.every_ns = one.until_ns = 0;
    one.receipt = receipt_of(&plan->trace, queue, result);
    trace_write_job(writer, &one);
}

/* Writes the jobs of one series in one lap, from the given job to the first that was omitted. */
static void write_lap(struct trace_writer *writer, const struct replay_plan *plan,
                      const struct run *run, struct planned_job job)
{
    const struct queue_result *queue = &run->queues[job.series->queue];
    const uint32_t *number = &run->numbers[plan_job_index(plan, job)];

    for (; job.ordinal < job.series->count && *number != JOB_OMITTED; job.ordinal++)
        write_job(writer, plan, queue, job, &queue->jobs[*number++ - 1]);
}

int results_print_trace(const struct results *results, size_t which, FILE *out, struct reason *why)
{
    const struct replay_plan *plan = results->plan;
    const struct trace *trace = &plan->trace;
    const struct run *run = &results->runs[which];
    const struct trace_header header = { trace->header.title, run->policy,
                                         results->simulated ? "simulation" : "replay",
                                         run->preemption };
    struct trace_writer writer;

    trace_writer_start(&writer, out, &header);
    write_declarations(&writer, trace, run);
    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++)
        for (int64_t lap = 0; lap < plan_laps(plan, series->queue).count; lap++)
            write_lap(&writer, plan, run, (struct planned_job){ series, .lap = lap });
    return trace_writer_close(&writer, why);
}
