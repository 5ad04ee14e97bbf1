/* Any trace that the reader accepts must expand into jobs, and survive being written and reread. */
#include "client/lab/trace/writer.h"
#include "tests/fuzz/fuzz.h"

enum {
    LISTED_JOBS_MAX = 10000,
};

static int read_bytes(struct trace *trace, const void *data, size_t size, struct reason *why)
{
    FILE *file = fmemopen((void *)data, size, "r");
    int r;

    require(file, "out of memory");
    r = trace_read(trace, file, "input", why);
    fclose(file);
    return r;
}

static void write_trace(const struct trace *trace, FILE *out)
{
    struct trace_writer writer;
    struct reason why;

    trace_writer_start(&writer, out, &(struct trace_header){ .origin = "replay" });
    for (size_t i = 0; i < trace->device_count; i++)
        trace_write_device(&writer, &trace->devices[i]);
    for (size_t i = 0; i < trace->tenant_count; i++)
        trace_write_tenant(&writer, &trace->tenants[i]);
    for (size_t i = 0; i < trace->queue_count; i++)
        trace_write_queue(&writer, &trace->queues[i]);
    for (size_t i = 0; i < trace->series_count; i++)
        trace_write_job(&writer, &trace->series[i]);
    for (size_t i = 0; i < trace->launch_count; i++)
        trace_write_blocks(&writer, &trace->launches[i]);
    require(trace_writer_close(&writer, &why) == 0, "%s", why.text);
}

static void check_round_trip(const struct trace *trace)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    struct trace again;
    struct reason why;

    require(out, "out of memory");
    write_trace(trace, out);
    fclose(out);
    require(read_bytes(&again, text, size, &why) == 0, "%s, in:\n%s", why.text, text);
    require(again.job_count == trace->job_count, "jobs were lost in:\n%s", text);
    trace_free(&again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reason why = { "" };
    struct trace trace;

    if (!accepted(read_bytes(&trace, data, size, &why), &why))
        return 0;
    if (trace.job_count <= LISTED_JOBS_MAX)
        free((void *)trace_list_jobs(&trace));
    check_round_trip(&trace);
    trace_free(&trace);
    return 0;
}
