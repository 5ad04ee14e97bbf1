/*
 * Divides the time that a job lost among the queues that had the device meanwhile, by the rules in
 * docs/reference/report.md. The page needs the answer only for the job that its reader points at,
 * so page/blame.js applies the same rules there, and the page need not carry every job's answer.
 */
#pragma once

#include "client/lab/report/runs.h"

struct delay {
    const char *queue; /* its name, which is the job's own queue for the jobs ahead of it there */
    int64_t ns;
};

struct blame {
    const struct report_run *run;
    struct queue_use *uses; /* by queue */
    struct lifetime *lifetimes;
    size_t lifetime_count;
    struct delay *delays; /* from the last blame_job(), longest first */
};

/* Call blame_free() even if this fails. */
int blame_init(struct blame *blame, const struct report_run *run, struct reason *why);
void blame_free(struct blame *blame);

/* Fills in blame->delays, and returns their number. */
size_t blame_job(struct blame *blame, const struct trace_job *job);
