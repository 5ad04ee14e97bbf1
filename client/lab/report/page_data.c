/* Writes the page's JSON. Runs and queues are objects, and their jobs and blocks are columns. */
#include <stdlib.h>

#include "base/array.h"
#include "client/lab/report/column.h"
#include "client/lab/report/runs.h"

/*
 * Assigns a number, from 1, to each distinct pointer. A trace interns its strings and CU sets, so
 * equal values have equal pointers.
 */
struct intern_table {
    struct map numbers;
    const void **items;
    bool out_of_memory;
};

struct encoder {
    struct json_writer json;
    struct intern_table texts, cu_sets;
    const struct report_run *run; /* the run that is being written */
};

/* NULL has the number 0. */
static int64_t number_of(struct intern_table *table, const void *item)
{
    size_t count = table->numbers.count;
    uintptr_t number = item ? (uintptr_t)map_get(&table->numbers, (uintptr_t)item) : 0;
    struct reason unused;

    if (number || !item || table->out_of_memory)
        return (int64_t)number;
    table->out_of_memory = array_append((void *)&table->items, &count, (const void *)&item,
                                        sizeof(item), &unused) < 0 ||
                           /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
                           map_put(&table->numbers, (uintptr_t)item, (void *)count) < 0;
    return (int64_t)count;
}

static void intern_table_free(struct intern_table *table)
{
    map_clear(&table->numbers);
    free(table->items);
}

/*
 * Jobs. Times other than the release count from the release, because such times vary less and so
 * encode shorter. An unknown time is -1.
 */

enum job_column {
    JOB_RELEASE,
    JOB_DEADLINE,
    JOB_OUTCOME,
    JOB_START,
    JOB_END,
    JOB_HELD,
    JOB_HELD_BY,
    JOB_CUS,
    JOB_KERNELS_NS,
    JOB_TRANSFERS_NS,
    JOB_IDLE_NS,
    JOB_KERNELS,
    JOB_BYTES,
    JOB_KERNEL_NAME,
    JOB_OVER_BUDGET,
    JOB_COLUMNS,
};

static const char *const job_keys[JOB_COLUMNS] = {
    [JOB_RELEASE] = "release",
    [JOB_DEADLINE] = "deadline",
    [JOB_OUTCOME] = "outcome",
    [JOB_START] = "start",
    [JOB_END] = "end",
    [JOB_HELD] = "held",
    [JOB_HELD_BY] = "heldBy",
    [JOB_CUS] = "cus",
    [JOB_KERNELS_NS] = "inKernels",
    [JOB_TRANSFERS_NS] = "inTransfers",
    [JOB_IDLE_NS] = "idle",
    [JOB_KERNELS] = "kernels",
    [JOB_BYTES] = "bytes",
    [JOB_KERNEL_NAME] = "kernelName",
    [JOB_OVER_BUDGET] = "overBudget",
};

static int64_t since_release(const struct trace_job *job, int64_t ns)
{
    if (job->series->receipt.outcome == TRACE_NO_RECEIPT || ns == TRACE_UNKNOWN)
        return -1;
    return MAX(ns - job->release_ns, 0);
}

static int64_t count_kernels(const struct trace_series *series)
{
    int64_t count = 0;

    for (size_t i = 0; i < series->step_count; i++)
        if (series->steps[i].kind == TRACE_KERNEL)
            count += series->steps[i].count;
    return count;
}

static int64_t count_bytes(const struct trace_series *series)
{
    const double exact_max = 0x1p53;
    double bytes = 0;

    for (size_t i = 0; i < series->step_count; i++)
        if (series->steps[i].kind != TRACE_KERNEL)
            bytes += (double)series->steps[i].amount * series->steps[i].count;
    return (int64_t)MIN(bytes, exact_max);
}

static int64_t job_value(struct encoder *encoder, const struct trace_job *job,
                         enum job_column column)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    const struct trace_step *kernel;

    switch (column) {
    case JOB_RELEASE:
        return job->release_ns;
    case JOB_DEADLINE:
        return job->deadline_ns ? job->deadline_ns - job->release_ns : -1;
    case JOB_OUTCOME:
        return receipt->outcome;
    case JOB_START:
        return since_release(job, receipt->start_ns);
    case JOB_END:
        return since_release(job, receipt->end_ns);
    case JOB_HELD:
        return receipt->held_ns;
    case JOB_HELD_BY:
        return number_of(&encoder->texts, receipt->held_by);
    case JOB_CUS:
        return number_of(&encoder->cu_sets, receipt->cus);
    case JOB_KERNELS_NS:
        return own_time_of(&encoder->run->trace, job->series).kernels_ns;
    case JOB_TRANSFERS_NS:
        return own_time_of(&encoder->run->trace, job->series).transfers_ns;
    case JOB_IDLE_NS:
        return own_time_of(&encoder->run->trace, job->series).idle_ns;
    case JOB_KERNELS:
        return count_kernels(job->series);
    case JOB_OVER_BUDGET:
        return report_is_over_budget(encoder->run, job);
    case JOB_BYTES:
        return count_bytes(job->series);
    default:
        kernel = report_longest_kernel(job->series);
        return number_of(&encoder->texts, kernel ? kernel->name : NULL);
    }
}

static void put_jobs(struct encoder *encoder, const struct trace_job *jobs, uint64_t count)
{
    json_put_count(&encoder->json, "count", count);
    json_begin_object(&encoder->json, "columns");
    for (enum job_column column = 0; column < JOB_COLUMNS; column++) {
        struct column_writer writer = column_begin(&encoder->json, job_keys[column]);

        for (size_t i = 0; i < count; i++)
            column_add(&writer, job_value(encoder, &jobs[i], column));
        column_end(&writer);
    }
    json_end_object(&encoder->json);
}

/* Blocks. */

enum block_column {
    BLOCK_QUEUE,
    BLOCK_CU,
    BLOCK_START,
    BLOCK_LENGTH,
    BLOCK_THREADS,
    BLOCK_KERNEL_NAME,
    BLOCK_COLUMNS,
};

static const char *const block_keys[BLOCK_COLUMNS] = {
    [BLOCK_QUEUE] = "queue",   [BLOCK_CU] = "cu",           [BLOCK_START] = "start",
    [BLOCK_LENGTH] = "length", [BLOCK_THREADS] = "threads", [BLOCK_KERNEL_NAME] = "kernelName",
};

static int64_t block_value(struct encoder *encoder, const struct placed_block *placed,
                           enum block_column column)
{
    switch (column) {
    case BLOCK_QUEUE:
        return (int64_t)placed->launch->queue;
    case BLOCK_CU:
        return placed->block->cu;
    case BLOCK_START:
        return placed->block->start_ns;
    case BLOCK_LENGTH:
        return placed->block->end_ns - placed->block->start_ns;
    case BLOCK_THREADS:
        return placed->launch->threads;
    default:
        return number_of(&encoder->texts, placed->launch->kernel);
    }
}

static void put_blocks(struct encoder *encoder, const struct report_run *run)
{
    json_begin_object(&encoder->json, "blocks");
    json_put_count(&encoder->json, "count", run->block_count);
    json_begin_object(&encoder->json, "columns");
    for (enum block_column column = 0; column < BLOCK_COLUMNS; column++) {
        struct column_writer writer = column_begin(&encoder->json, block_keys[column]);

        for (size_t i = 0; i < run->block_count; i++)
            column_add(&writer, block_value(encoder, &run->blocks[i], column));
        column_end(&writer);
    }
    json_end_object(&encoder->json);
    json_end_object(&encoder->json);
}

/* Gaps. A gap's start counts from its job's release. */

enum gap_column {
    GAP_QUEUE,
    GAP_JOB,
    GAP_START,
    GAP_LENGTH,
    GAP_COLUMNS,
};

static void put_gaps(struct json_writer *json, const struct report_run *run)
{
    static const char *const keys[GAP_COLUMNS] = { "queue", "job", "start", "length" };

    json_begin_object(json, "gaps");
    json_put_count(json, "count", run->gap_count);
    json_begin_object(json, "columns");
    for (enum gap_column column = 0; column < GAP_COLUMNS; column++) {
        struct column_writer writer = column_begin(json, keys[column]);

        for (size_t i = 0; i < run->gap_count; i++) {
            const struct job_gap *gap = &run->gaps[i];
            const int64_t values[GAP_COLUMNS] = {
                (int64_t)gap->queue,
                (int64_t)gap->job,
                gap->start_ns - run->jobs[gap->queue][gap->job].release_ns,
                gap->end_ns - gap->start_ns,
            };

            column_add(&writer, values[column]);
        }
        column_end(&writer);
    }
    json_end_object(json);
    json_end_object(json);
}

/* Runs. */

static void put_queue(struct encoder *encoder, const struct report_run *run, size_t index)
{
    const struct trace_queue *queue = &run->trace.queues[index];
    const struct contract *contract = &queue->contract;
    struct json_writer *json = &encoder->json;

    json_begin_object(json, NULL);
    json_put_string(json, "name", queue->name);
    json_put_string(json, "tenant",
                    queue->tenant ? run->trace.tenants[queue->tenant - 1].name : NULL);
    json_put_string(json, "client", queue->client);
    json_put_count(json, "deviceIndex", report_device_index(&run->trace, index));
    json_put_integer(json, "priority", contract->priority);
    json_put_integer(json, "deadline", contract->deadline_ns);
    json_put_integer(json, "period", contract->period_ns);
    json_put_integer(json, "budget", contract->budget_ns);
    json_put_count(json, "weight", contract->weight == DEFAULT_WEIGHT ? 0 : contract->weight);
    json_put_count(json, "cap", contract->cap);
    json_put_bool(json, "outOfOrder", contract->out_of_order);
    json_put_bool(json, "overlap", contract->overlap);
    put_jobs(encoder, run->jobs[index], queue->job_count);
    json_end_object(json);
}

static void put_devices(struct json_writer *json, const struct trace *trace)
{
    json_begin_array(json, "devices");
    for (size_t i = 0; i < trace->device_count; i++) {
        json_begin_object(json, NULL);
        json_put_count(json, "index", trace->devices[i].index);
        json_put_string(json, "name", trace->devices[i].name);
        json_put_count(json, "cus", trace->devices[i].cus);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_run(struct encoder *encoder, const struct report_run *run)
{
    const struct trace *trace = &run->trace;
    struct json_writer *json = &encoder->json;

    encoder->run = run;
    json_begin_object(json, NULL);
    json_put_string(json, "name", run->name);
    json_put_string(json, "file", run->file);
    json_put_string(json, "origin", trace->header.origin);
    json_put_string(json, "policy", trace->header.policy);
    json_put_count(json, "dropped", trace->dropped);
    json_put_bool(json, "forecast", run->forecast);
    json_put_bool(json, "played", trace_was_played(trace));
    json_put_bool(json, "ranked", run->ranked);
    json_put_bool(json, "cut", trace->cut.text[0]);
    put_devices(json, trace);
    json_begin_array(json, "queues");
    for (size_t i = 0; i < trace->queue_count; i++)
        put_queue(encoder, run, i);
    json_end_array(json);
    put_blocks(encoder, run);
    put_gaps(json, run);
    chains_put_json(json, &run->chains, trace);
    json_end_object(json);
}

static void put_intern_tables(struct encoder *encoder)
{
    struct json_writer *json = &encoder->json;
    char list[4 * CU_MAX];

    json_begin_array(json, "texts");
    json_put_null(json, NULL);
    for (size_t i = 0; i < encoder->texts.numbers.count; i++)
        json_put_string(json, NULL, encoder->texts.items[i]);
    json_end_array(json);

    json_begin_array(json, "cuSets");
    json_put_null(json, NULL);
    for (size_t i = 0; i < encoder->cu_sets.numbers.count; i++)
        json_put_string(json, NULL, cu_set_format(encoder->cu_sets.items[i], list, sizeof(list)));
    json_end_array(json);
}

int report_write_page_data(const struct trace_report *report, FILE *out, struct reason *why)
{
    struct encoder encoder = { .json = { .out = out, .in_html = true } };
    bool out_of_memory;

    json_begin_object(&encoder.json, NULL);
    json_begin_array(&encoder.json, "runs");
    for (size_t i = 0; i < report->run_count; i++)
        put_run(&encoder, &report->runs[i]);
    json_end_array(&encoder.json);
    put_intern_tables(&encoder);
    json_end_object(&encoder.json);

    out_of_memory = encoder.texts.out_of_memory || encoder.cu_sets.out_of_memory;
    intern_table_free(&encoder.texts);
    intern_table_free(&encoder.cu_sets);
    return out_of_memory ? fail_no_memory(why) : 0;
}
