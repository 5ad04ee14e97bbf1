/*
 * Writes a report in the Trace Event format that Perfetto opens. Each run appears as a process, and
 * so does each device that has blocks. Each queue or CU is a track. Slices on one thread must not
 * overlap, so a track takes as many threads, called rows here, as it has overlapping slices.
 */
#include <inttypes.h>

#include "base/json_writer.h"
#include "client/lab/report/runs.h"

enum {
    ROWS_MAX = 1024,
};

struct events {
    struct json_writer json;
    unsigned process, threads; /* the current process ID, and the last ID given out */
};

struct perfetto_track {
    char name[NAME_MAX_BYTES + 16];
    size_t row_count;
    struct perfetto_row {
        unsigned thread;
        int64_t end_ns;
    } rows[ROWS_MAX];
};

/* The format counts in microseconds. Three decimals keep every nanosecond. */
static void put_time(struct events *events, const char *key, int64_t ns)
{
    json_put_decimal(&events->json, key, ns, 3);
}

static void begin_event(struct events *events, const char *phase, unsigned thread, const char *name)
{
    json_break_line(&events->json);
    json_begin_object(&events->json, NULL);
    json_put_string(&events->json, "ph", phase);
    json_put_integer(&events->json, "pid", events->process);
    json_put_integer(&events->json, "tid", thread);
    json_put_string(&events->json, "name", name);
}

/* Closes the event's "args" object, and then the event. */
static void end_event(struct events *events)
{
    json_end_object(&events->json);
    json_end_object(&events->json);
}

static void put_name(struct events *events, const char *of, unsigned thread, const char *name)
{
    begin_event(events, "M", thread, of);
    json_begin_object(&events->json, "args");
    json_put_string(&events->json, "name", name);
    end_event(events);
}

/* Processes and threads share one series of numbers, as on Linux. */
static void begin_process(struct events *events, const char *name)
{
    events->process = ++events->threads;
    put_name(events, "process_name", events->process, name);
}

static struct perfetto_row *add_row(struct events *events, struct perfetto_track *track)
{
    struct perfetto_row *row = &track->rows[track->row_count++];

    *row = (struct perfetto_row){ .thread = ++events->threads };
    put_name(events, "thread_name", row->thread, track->name);
    return row;
}

/* Returns a row that is free at start_ns, or the row that is free soonest if the track is full. */
static struct perfetto_row *find_row(struct events *events, struct perfetto_track *track,
                                     int64_t start_ns)
{
    struct perfetto_row *soonest = track->rows;

    for (struct perfetto_row *row = track->rows; row < track->rows + track->row_count; row++) {
        if (row->end_ns <= start_ns)
            return row;
        if (row->end_ns < soonest->end_ns)
            soonest = row;
    }
    return track->row_count < ROWS_MAX ? add_row(events, track) : soonest;
}

/* Trims the slice to start after the row's previous slice. The caller adds "args" and ends it. */
static void begin_slice(struct events *events, struct perfetto_row *row, const char *name,
                        int64_t start_ns, int64_t end_ns)
{
    start_ns = MAX(start_ns, row->end_ns);
    row->end_ns = MAX(start_ns, end_ns);
    begin_event(events, "X", row->thread, name);
    put_time(events, "ts", start_ns);
    put_time(events, "dur", row->end_ns - start_ns);
}

/* Jobs. */

struct queue_tracks {
    const char *name;
    struct perfetto_track running, waiting;
};

static void put_job_arguments(struct events *events, const struct trace_job *job, size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    const struct trace_step *kernel = report_longest_kernel(job->series);
    struct json_writer *json = &events->json;
    char list[4 * CU_MAX];

    json_begin_object(json, "args");
    json_put_integer(json, "job", (int64_t)number);
    json_put_string(json, "outcome", trace_outcome_names[receipt->outcome - TRACE_OK]);
    json_put_integer(json, "release_ns", job->release_ns);
    json_put_integer(json, "latency_ns", receipt->end_ns - job->release_ns);
    if (job->deadline_ns)
        json_put_integer(json, "deadline_ns", job->deadline_ns);
    if (receipt->held_by) {
        json_put_integer(json, "held_ns", receipt->held_ns);
        json_put_string(json, "held_by", receipt->held_by);
    }
    if (receipt->cus)
        json_put_string(json, "cus", cu_set_format(receipt->cus, list, sizeof(list)));
    if (kernel && kernel->name)
        json_put_string(json, "longest_kernel", kernel->name);
    end_event(events);
}

static void end_with_job(struct events *events, size_t number)
{
    json_begin_object(&events->json, "args");
    json_put_integer(&events->json, "job", (int64_t)number);
    end_event(events);
}

static void put_mark(struct events *events, const struct perfetto_row *row, const char *name,
                     int64_t ns, size_t number)
{
    begin_event(events, "i", row->thread, name);
    put_time(events, "ts", ns);
    json_put_string(&events->json, "s", "t"); /* the mark belongs to the thread */
    end_with_job(events, number);
}

static void put_job(struct events *events, struct queue_tracks *tracks, const struct trace_job *job,
                    size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    struct perfetto_row *marks = tracks->running.rows, *waiting = tracks->waiting.rows;
    int64_t waited_until_ns =
        receipt->start_ns == TRACE_UNKNOWN ? receipt->end_ns : receipt->start_ns;

    if (receipt->outcome == TRACE_NO_RECEIPT) {
        put_mark(events, waiting, "released", job->release_ns, number);
        return;
    }
    /* When several jobs wait at once, only the oldest is shown as waiting. */
    if (waited_until_ns > MAX(job->release_ns, waiting->end_ns)) {
        begin_slice(events, waiting, "waiting", job->release_ns, waited_until_ns);
        end_with_job(events, number);
    }
    if (receipt->start_ns != TRACE_UNKNOWN && receipt->end_ns != TRACE_UNKNOWN) {
        begin_slice(events, find_row(events, &tracks->running, receipt->start_ns), tracks->name,
                    receipt->start_ns, receipt->end_ns);
        put_job_arguments(events, job, number);
    }
    if (receipt->outcome == TRACE_LATE || receipt->outcome == TRACE_SKIPPED)
        put_mark(events, marks, "missed", MAX(job->deadline_ns, job->release_ns), number);
    else if (receipt->outcome != TRACE_OK)
        put_mark(events, marks, trace_outcome_names[receipt->outcome - TRACE_OK],
                 MAX(receipt->end_ns, job->release_ns), number);
}

static void put_queue(struct events *events, const struct trace_queue *queue,
                      const struct trace_job *jobs)
{
    struct queue_tracks tracks = { .name = queue->name };

    snprintf(tracks.running.name, sizeof(tracks.running.name), "%s", queue->name);
    snprintf(tracks.waiting.name, sizeof(tracks.waiting.name), "%s, waiting", queue->name);
    add_row(events, &tracks.running);
    add_row(events, &tracks.waiting);
    for (size_t i = 0; i < queue->job_count; i++)
        put_job(events, &tracks, &jobs[i], i);
}

/* Blocks. */

static void put_block(struct events *events, struct perfetto_track *cu, const struct trace *trace,
                      const struct placed_block *placed)
{
    const struct trace_block *block = placed->block;

    begin_slice(events, find_row(events, cu, block->start_ns),
                trace->queues[placed->launch->queue].name, block->start_ns, block->end_ns);
    json_begin_object(&events->json, "args");
    json_put_integer(&events->json, "threads", placed->launch->threads);
    json_put_string(&events->json, "kernel", placed->launch->kernel ? placed->launch->kernel : "");
    end_event(events);
}

static void put_blocks(struct events *events, const struct report_run *run)
{
    struct perfetto_track cu = { 0 };
    char name[sizeof(run->name) + 32];

    for (size_t i = 0; i < run->block_count; i++) {
        const struct placed_block *placed = &run->blocks[i];
        bool new_device = i == 0 || placed->device != placed[-1].device;

        if (new_device) {
            snprintf(name, sizeof(name), "%s, device %" PRIu32, run->name, placed->device);
            begin_process(events, name);
        }
        if (new_device || placed->block->cu != placed[-1].block->cu) {
            snprintf(cu.name, sizeof(cu.name), "CU %" PRIu32, placed->block->cu);
            cu.row_count = 0;
        }
        put_block(events, &cu, &run->trace, placed);
    }
}

int report_write_perfetto(const struct trace_report *report, FILE *out, struct reason *why)
{
    struct events events = { .json = { .out = out, .layout = JSON_COMPACT } };

    (void)why;
    json_begin_object(&events.json, NULL);
    json_put_string(&events.json, "displayTimeUnit", "ns");
    json_begin_array(&events.json, "traceEvents");
    for (const struct report_run *run = report->runs; run < report->runs + report->run_count;
         run++) {
        begin_process(&events, run->name);
        for (size_t i = 0; i < run->trace.queue_count; i++)
            put_queue(&events, &run->trace.queues[i], run->jobs[i]);
        put_blocks(&events, run);
    }
    json_break_line(&events.json);
    json_end_array(&events.json);
    json_end_object(&events.json);
    return 0;
}
