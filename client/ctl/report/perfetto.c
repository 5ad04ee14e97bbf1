/*
 * A run is a process, and so is each of its devices that has blocks. A queue or a CU is a track:
 * one thread, or several where its slices overlap, which those of a thread must not.
 */
#include <inttypes.h>

#include "client/ctl/json_writer.h"
#include "client/ctl/report/formats.h"

enum {
    ROWS_MAX = 1024,
};

struct events {
    FILE *out;
    bool any;
    unsigned process, threads; /* the latest of each */
};

struct track {
    char name[NAME_MAX_BYTES + 16];
    size_t row_count;
    struct row {
        unsigned thread;
        int64_t end_ns;
    } rows[ROWS_MAX];
};

static void put_text(struct events *events, const char *key, const char *text)
{
    json_put_string(&(struct json_writer){ .out = events->out }, key, text);
}

/* In microseconds, with nothing rounded. */
static void put_time(struct events *events, const char *key, int64_t ns)
{
    fprintf(events->out, ",\"%s\":%" PRId64 ".%03d", key, ns / USEC, (int)(ns % USEC));
}

static void begin_event(struct events *events, char phase, unsigned thread, const char *name)
{
    fprintf(events->out, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,", events->any ? "," : "", phase,
            events->process, thread);
    put_text(events, "name", name);
    events->any = true;
}

static void put_name(struct events *events, const char *of, unsigned thread, const char *name)
{
    begin_event(events, 'M', thread, of);
    fputs(",\"args\":{", events->out);
    put_text(events, "name", name);
    fputs("}}", events->out);
}

/* Processes and threads share one series of numbers, as on Linux. */
static void begin_process(struct events *events, const char *name)
{
    events->process = ++events->threads;
    put_name(events, "process_name", events->process, name);
}

static struct row *add_row(struct events *events, struct track *track)
{
    struct row *row = &track->rows[track->row_count++];

    *row = (struct row){ .thread = ++events->threads };
    put_name(events, "thread_name", row->thread, track->name);
    return row;
}

/* The first that is free by then. With none to spare, the one that is free soonest. */
static struct row *find_row(struct events *events, struct track *track, int64_t start_ns)
{
    struct row *soonest = track->rows;

    for (struct row *row = track->rows; row < track->rows + track->row_count; row++) {
        if (row->end_ns <= start_ns)
            return row;
        if (row->end_ns < soonest->end_ns)
            soonest = row;
    }
    return track->row_count < ROWS_MAX ? add_row(events, track) : soonest;
}

/* Whatever the row's last slice covers is cut off. The caller adds the arguments and closes it. */
static void begin_slice(struct events *events, struct row *row, const char *name, int64_t start_ns,
                        int64_t end_ns)
{
    start_ns = MAX(start_ns, row->end_ns);
    row->end_ns = MAX(start_ns, end_ns);
    begin_event(events, 'X', row->thread, name);
    put_time(events, "ts", start_ns);
    put_time(events, "dur", row->end_ns - start_ns);
}

/* Jobs. */

struct queue_tracks {
    const char *name;
    struct track running, waiting;
};

static void put_job_arguments(struct events *events, const struct trace_job *job, size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    const struct trace_step *kernel = longest_kernel(job->series);
    char list[4 * CU_MAX];

    fprintf(events->out,
            ",\"args\":{\"job\":%zu,\"outcome\":\"%s\",\"release_ns\":%" PRId64
            ",\"latency_ns\":%" PRId64,
            number, trace_outcome_names[receipt->outcome - TRACE_OK], job->release_ns,
            receipt->end_ns - job->release_ns);
    if (job->deadline_ns)
        fprintf(events->out, ",\"deadline_ns\":%" PRId64, job->deadline_ns);
    if (receipt->held_by) {
        fprintf(events->out, ",\"held_ns\":%" PRId64 ",", receipt->held_ns);
        put_text(events, "held_by", receipt->held_by);
    }
    if (receipt->cus)
        fprintf(events->out, ",\"cus\":\"%s\"", cu_set_format(receipt->cus, list, sizeof(list)));
    if (kernel && kernel->name) {
        fputc(',', events->out);
        put_text(events, "longest_kernel", kernel->name);
    }
    fputs("}}", events->out);
}

static void end_with_job(struct events *events, size_t number)
{
    fprintf(events->out, ",\"args\":{\"job\":%zu}}", number);
}

static void put_mark(struct events *events, const struct row *row, const char *name, int64_t ns,
                     size_t number)
{
    begin_event(events, 'i', row->thread, name);
    put_time(events, "ts", ns);
    fputs(",\"s\":\"t\"", events->out);
    end_with_job(events, number);
}

static void put_job(struct events *events, struct queue_tracks *tracks, const struct trace_job *job,
                    size_t number)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    struct row *marks = tracks->running.rows, *waiting = tracks->waiting.rows;
    int64_t waited_until_ns =
        receipt->start_ns == TRACE_UNKNOWN ? receipt->end_ns : receipt->start_ns;

    if (receipt->outcome == TRACE_NO_RECEIPT) {
        put_mark(events, waiting, "released", job->release_ns, number);
        return;
    }
    /* Of a backlog, only the job at its head shows. */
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

static void put_block(struct events *events, struct track *cu, const struct trace *trace,
                      const struct placed_block *placed)
{
    const struct trace_block *block = placed->block;

    begin_slice(events, find_row(events, cu, block->start_ns),
                trace->queues[placed->launch->queue].name, block->start_ns, block->end_ns);
    fprintf(events->out, ",\"args\":{\"threads\":%" PRIu32 ",", placed->launch->threads);
    put_text(events, "kernel", placed->launch->kernel ? placed->launch->kernel : "");
    fputs("}}", events->out);
}

static void put_blocks(struct events *events, const struct report_run *run)
{
    struct track cu = { 0 };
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

int write_perfetto(const struct report *report, FILE *out, struct reason *why)
{
    struct events events = { .out = out };

    (void)why;
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (const struct report_run *run = report->runs; run < report->runs + report->run_count;
         run++) {
        begin_process(&events, run->name);
        for (size_t i = 0; i < run->trace.queue_count; i++)
            put_queue(&events, &run->trace.queues[i], run->jobs[i]);
        put_blocks(&events, run);
    }
    fputs("\n]}\n", out);
    return 0;
}
