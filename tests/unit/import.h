/* Imports text, and reads the result back as a replay would. */
#pragma once

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lab/import/conversion.h"
#include "tests/test.h"

static struct import_settings settings;
static struct conversion conversion;
static struct trace trace;
static struct reason why;
static char *written;

/* Imports the bytes with `settings`, and then resets the settings. */
static inline int import_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC), r;
    size_t written_size;
    FILE *file;

    trace_free(&trace);
    free(written);
    file = open_memstream(&written, &written_size);
    assert_int_equal(pwrite(fd, bytes, size, 0), size);
    conversion = (struct conversion){ .settings = settings };
    conversion.settings.gap_ns = settings.gap_ns ? settings.gap_ns : IMPORT_GAP_NS;
    conversion.settings.max_jobs = REPLAY_JOBS_MAX;
    settings = (struct import_settings){ 0 };
    r = import_convert(&conversion, fd, "in", file, &why);
    fclose(file);
    if (r < 0)
        return r;
    file = fmemopen(written, written_size, "r");
    if (trace_read(&trace, file, "out", &why) < 0)
        fail_msg("%s", why.text);
    fclose(file);
    assert_string_equal(trace.cut.text, "");
    assert_int_equal(trace.job_count, conversion.totals.jobs);
    return 0;
}

static inline void import(const char *text)
{
    if (import_bytes(text, strlen(text)) < 0)
        fail_msg("%s, for:\n%.2000s", why.text, text);
}

static inline void refuse(const char *text, const char *message)
{
    if (import_bytes(text, strlen(text)) == 0)
        fail_msg("accepted:\n%.2000s", text);
    assert_contains(why.text, message);
}

static inline void set_cost(const char *name, int64_t ns)
{
    struct cost *cost = &settings.costs[settings.cost_count++];

    snprintf(cost->name, sizeof(cost->name), "%s", name);
    cost->ns = ns;
}

static inline uint64_t left_out(const char *what)
{
    for (size_t i = 0; i < conversion.omission_count; i++)
        if (strstr(conversion.omissions[i].what, what))
            return conversion.omissions[i].count;
    return 0;
}

/* Returns a line such as "queue@release k5000 u64" per job, with each step's initial and amount. */
static inline const char *jobs(void)
{
    static char text[4096];
    FILE *out = fmemopen(text, sizeof(text), "w");

    for (const struct trace_series *job = trace.series; job < trace.series + trace.series_count;
         job++) {
        fprintf(out, "%s@%lld", trace.queues[job->queue].name, (long long)job->release_ns);
        for (size_t i = 0; i < job->step_count; i++)
            fprintf(out, " %c%lld", "kudcf"[job->steps[i].kind], (long long)job -> steps[i].amount);
        fputc('\n', out);
    }
    fclose(out);
    return text;
}

/* Text that a test prints piece by piece, and then imports. */
struct draft {
    FILE *out;
    char *text;
    size_t size;
};

static inline FILE *draft_begin(struct draft *draft)
{
    return draft->out = open_memstream(&draft->text, &draft->size);
}

static inline int draft_import(struct draft *draft)
{
    int r;

    fclose(draft->out);
    r = import_bytes(draft->text, draft->size);
    free(draft->text);
    return r;
}
