/* The importer's output must be a valid trace that agrees with the importer's summary. */
#include "client/lab/import/conversion.h"
#include "tests/fuzz/fuzz.h"

static void check_trace(const struct conversion *conversion, char *text, size_t size)
{
    FILE *file = fmemopen(text, size, "r");
    uint64_t kernel_ns = 0;
    struct trace trace;
    struct reason why;

    require(file, "out of memory");
    require(trace_read(&trace, file, "output", &why) == 0, "%s, in:\n%s", why.text, text);
    fclose(file);
    for (const struct trace_series *job = trace.series; job < trace.series + trace.series_count;
         job++)
        for (size_t i = 0; i < job->step_count; i++)
            if (job->steps[i].kind == TRACE_KERNEL)
                kernel_ns += (uint64_t)job->count * (uint64_t)job->steps[i].amount;
    require(trace.job_count == conversion->totals.jobs && kernel_ns == conversion->totals.kernel_ns,
            "the summary does not describe:\n%s", text);
    trace_free(&trace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct conversion conversion;
    struct reason why = { "" };
    char *text = NULL;
    size_t text_size = 0;
    FILE *out = open_memstream(&text, &text_size);
    int r;

    require(out, "out of memory");
    conversion = (struct conversion){
        .settings = { { { .ns = 10 * MSEC } }, 1, IMPORT_GAP_NS, .max_jobs = 500 },
    };
    r = import_convert(&conversion, input_file(data, size).fd, "input", out, &why);
    fclose(out);
    if (accepted(r, &why))
        check_trace(&conversion, text, text_size);
    free(text);
    return 0;
}
