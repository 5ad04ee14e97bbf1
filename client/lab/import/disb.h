/* Workloads of DISB, the DNN inference serving benchmark: tasks, and when their requests arrive. */
#pragma once

#include "client/lab/import/conversion.h"

enum load {
    LOAD_PERIODIC,
    LOAD_POISSON,
    LOAD_CONTINUOUS,
    LOAD_TRACE,
    LOAD_DEPENDENT,
};

struct disb_task {
    char id[256], model[NAME_MAX_BYTES + 1];
    enum load load;
    int64_t microhertz;
    bool staggered; /* the task starts after the earlier tasks of the same frequency */
    int64_t *arrivals_ns;
    size_t arrival_count;
    uint16_t needs[AFTER_MAX]; /* the indices of the tasks that this task depends on */
    size_t need_count;
    /* Whether another task depends on this one. */
    bool needed;

    /* The state of writing the task's jobs. */
    struct trace_step step;
    size_t queue;
    bool written;
    int64_t first_id, job_count;
};

struct disb {
    struct conversion *conversion;
    struct disb_task *tasks;
    size_t task_count;
    int64_t end_ns;
    int64_t last_id;
};

/* Reads the array "tasks" into a zeroed struct disb. Call disb_free() even after a failure. */
int disb_read_tasks(struct disb *disb, struct conversion *conversion, struct text_span tasks,
                    struct reason *why);
void disb_free(struct disb *disb);

/* Writes the workload's jobs. seconds is the text of the workload's "time". */
int disb_write(struct disb *disb, const char *seconds, struct reason *why);
