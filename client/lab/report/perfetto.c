/*
 * Writes a report in the Trace Event format that Perfetto opens. Each run appears as a process, and
 * so does each device that has blocks. Each queue or CU is a track. Slices on one thread must not
 * overlap, so a track takes as many threads, called rows here, as it has overlapping slices.
 */
#include <inttypes.h>

#include "base/json_writer.h"
#include "client/lab/report/blame.h"

enum {
    ROWS_MAX = 1024,
    DELAYS_MAX = 8, /* queues named for one job */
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
    struct blame *blame;
    const struct job_gap *gaps, *gaps_end; /* those of this queue that are still to be written */
};

/* The receipt's own held_by is only the last of the queues that held the job. */
static void put_delays(struct json_writer *json, const struct queue_tracks *tracks,
                       const struct trace_job *job)
{
    const struct delay *delays = tracks->blame->delays;
    size_t count = blame_job(tracks->blame, job);
    size_t first_other = count && delays->queue == tracks->name;

    json_put_integer(json, "held_ns", job->series->receipt.held_ns);
    if (first_other < count)
        json_put_string(json, "held_by", delays[first_other].queue);
    json_begin_array(json, "delayed_by");
    for (size_t i = 0; i < MIN(count, DELAYS_MAX); i++) {
        json_begin_object(json, NULL);
        json_put_string(json, "queue", delays[i].queue);
        json_put_integer(json, "ns", delays[i].ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static bool is_miss(enum trace_outcome outcome)
{
    return outcome == TRACE_LATE || outcome == TRACE_SKIPPED;
}

static void put_job_arguments(struct events *events, const struct queue_tracks *tracks,
                              const struct trace_job *job, size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    const struct trace_step *kernel = report_longest_kernel(job->series);
    struct json_writer *json = &events->json;
    bool completed = receipt->outcome == TRACE_OK || receipt->outcome == TRACE_LATE;
    char list[4 * CU_MAX];

    json_begin_object(json, "args");
    json_put_integer(json, "job", (int64_t)number);
    json_put_string(json, "outcome", trace_outcome_names[receipt->outcome - TRACE_OK]);
    json_put_integer(json, "release_ns", job->release_ns);
    if (completed && receipt->end_ns != TRACE_UNKNOWN)
        json_put_integer(json, "latency_ns", receipt->end_ns - job->release_ns);
    if (job->deadline_ns)
        json_put_integer(json, "deadline_ns", job->deadline_ns);
    if (receipt->held_ns || is_miss(receipt->outcome))
        put_delays(json, tracks, job);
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

/* The caller adds "args" and ends the mark. */
static void begin_mark(struct events *events, const struct perfetto_row *row, const char *name,
                       int64_t ns)
{
    begin_event(events, "i", row->thread, name);
    put_time(events, "ts", ns);
    json_put_string(&events->json, "s", "t"); /* the mark belongs to the thread */
}

/* The job's gaps are slices within its own slice. */
static void put_run_of_job(struct events *events, struct queue_tracks *tracks,
                           const struct trace_job *job, size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    struct perfetto_row *row = find_row(events, &tracks->running, receipt->start_ns);
    struct perfetto_row within = *row;

    begin_slice(events, row, tracks->name, receipt->start_ns, receipt->end_ns);
    put_job_arguments(events, tracks, job, number);
    for (; tracks->gaps < tracks->gaps_end && tracks->gaps->job == number; tracks->gaps++) {
        begin_slice(events, &within, "gap", tracks->gaps->start_ns, tracks->gaps->end_ns);
        end_with_job(events, number);
    }
}

static void put_job(struct events *events, struct queue_tracks *tracks, const struct trace_job *job,
                    size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    struct perfetto_row *marks = tracks->running.rows, *waiting = tracks->waiting.rows;
    int64_t end_ns = report_job_end(job);
    int64_t waited_until_ns = receipt->start_ns == TRACE_UNKNOWN ? end_ns : receipt->start_ns;

    if (receipt->outcome == TRACE_NO_RECEIPT) {
        begin_mark(events, waiting, "released", job->release_ns);
        end_with_job(events, number);
        return;
    }
    /* When several jobs wait at once, only the oldest is shown as waiting. */
    if (waited_until_ns > MAX(job->release_ns, waiting->end_ns)) {
        begin_slice(events, waiting, "waiting", job->release_ns, waited_until_ns);
        end_with_job(events, number);
    }
    if (receipt->start_ns != TRACE_UNKNOWN && receipt->end_ns != TRACE_UNKNOWN)
        put_run_of_job(events, tracks, job, number);
    if (receipt->outcome == TRACE_OK)
        return;
    if (is_miss(receipt->outcome))
        begin_mark(events, marks, "missed", MAX(job->deadline_ns, job->release_ns));
    else
        begin_mark(events, marks, trace_outcome_names[receipt->outcome - TRACE_OK], end_ns);
    put_job_arguments(events, tracks, job, number);
}

static void put_queues(struct events *events, const struct report_run *run, struct blame *blame)
{
    size_t gap_count = 0;

    for (size_t queue = 0; queue < run->trace.queue_count; queue++) {
        const char *name = run->trace.queues[queue].name;
        struct queue_tracks tracks = { .name = name, .blame = blame };

        for (; gap_count < run->gap_count && run->gaps[gap_count].queue == queue; gap_count++) {
            tracks.gaps = tracks.gaps ? tracks.gaps : &run->gaps[gap_count];
            tracks.gaps_end = &run->gaps[gap_count + 1];
        }
        snprintf(tracks.running.name, sizeof(tracks.running.name), "%s", name);
        snprintf(tracks.waiting.name, sizeof(tracks.waiting.name), "%s, waiting", name);
        add_row(events, &tracks.running);
        add_row(events, &tracks.waiting);
        for (size_t i = 0; i < run->trace.queues[queue].job_count; i++)
            put_job(events, &tracks, &run->jobs[queue][i], i);
    }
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

static int put_run(struct events *events, const struct report_run *run, struct reason *why)
{
    struct blame blame;
    int r = blame_init(&blame, run, why);

    if (r == 0) {
        begin_process(events, run->name);
        put_queues(events, run, &blame);
        put_blocks(events, run);
    }
    blame_free(&blame);
    return r;
}

int report_write_perfetto(const struct trace_report *report, FILE *out, struct reason *why)
{
    struct events events = { .json = { .out = out, .layout = JSON_COMPACT } };
    int r = 0;

    json_begin_object(&events.json, NULL);
    json_put_string(&events.json, "displayTimeUnit", "ns");
    json_begin_array(&events.json, "traceEvents");
    for (size_t i = 0; r == 0 && i < report->run_count; i++)
        r = put_run(&events, &report->runs[i], why);
    json_break_line(&events.json);
    json_end_array(&events.json);
    json_end_object(&events.json);
    return r;
}
