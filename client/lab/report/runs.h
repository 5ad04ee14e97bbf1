/* A report: its traces, with their jobs and blocks sorted for drawing, and its output formats. */
#pragma once

#include "client/lab/playback/chains.h"
#include "client/lab/report/own_time.h"

struct placed_block {
    const struct trace_block *block;
    const struct trace_launch *launch;
    uint32_t device;
};

struct report_run {
    const char *file; /* without its folder */
    char name[128];   /* distinguishes this run from the others */
    struct trace trace;
    bool forecast;               /* the file had no results, and the trace is its simulation */
    bool ranked;                 /* its policy made lower queues give way */
    struct trace_job **jobs;     /* by queue, then by number */
    bool *over_budget;           /* by series: the job needed more than was left of its budget */
    struct placed_block *blocks; /* by device, CU and start */
    size_t block_count;
    struct job_gap *gaps;
    size_t gap_count;
    struct chains chains;
};

struct trace_report {
    struct report_run *runs;
    size_t run_count;
    uint64_t job_count, block_count;
};

/* The path "-" means standard input. Call report_free() even if this fails. */
int report_load(struct trace_report *report, char *const *paths, size_t count, struct reason *why);
void report_free(struct trace_report *report);

/* Returns the series' longest kernel (the first, in a tie), or NULL if it has no kernel. */
const struct trace_step *report_longest_kernel(const struct trace_series *series);

/* Returns the job's end. If its receipt has none, that is a skipped job's deadline, or its start.
 */
int64_t report_job_end(const struct trace_job *job);

static inline bool report_is_over_budget(const struct report_run *run, const struct trace_job *job)
{
    return run->over_budget[job->series - run->trace.series];
}

uint32_t report_device_index(const struct trace *trace, size_t queue);

/* The output formats. The caller checks the stream for write errors. */

/* Writes a self-contained HTML page. */
int report_write_page(const struct trace_report *report, FILE *out, struct reason *why);

/* Writes the JSON that the page embeds and page/load.js reads. */
int report_write_page_data(const struct trace_report *report, FILE *out, struct reason *why);

/* Writes Chrome's Trace Event format, which Perfetto opens. */
int report_write_perfetto(const struct trace_report *report, FILE *out, struct reason *why);
