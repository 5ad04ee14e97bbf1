/* A job in the runner's hands, launched piece by piece as its grant and the pacer allow. */
#pragma once

#include "daemon/worker/loaded_program.h"
#include "daemon/worker/stream_pool.h"

/* Work that must run in order: an in-order queue's jobs, or one job of an out-of-order queue. */
struct strand {
    uint64_t id;
    struct list tasks;
    struct lane *lane; /* all that it has in flight is on this one */
    unsigned in_flight;
};

struct task {
    uint64_t id;
    struct run_command run;
    struct loaded_program *loaded;
    struct strand *strand;
    struct list in_strand;
    struct list in_granted;
    unsigned cu_count;

    size_t next_step;
    uint64_t next_offset; /* bytes of a copy or a fill, or blocks of a sliced launch */
    unsigned in_flight;
    bool started;
    struct span span;
    int64_t step_start_ns;
    struct usage usage;   /* not yet reported */
    bool owes_drain;      /* it was told to hold, and must say when it has */
    bool awaits_grant;    /* its budget stopped it */
    unsigned preemptions; /* holds that may have stopped its launches in mid-kernel */

    enum outcome stopped; /* why no more of it is launched */
    int error;
    struct reason why;

    size_t patch_bytes;
    char patch_data[];
};

struct launcher {
    struct lanes lanes;
    struct costs costs;
    uint64_t pass; /* over the granted tasks, best first */
};

/* Launches its next piece if it may. True if it launched, or stopped. */
bool task_advance(struct task *task, struct launcher *launcher);
void task_landed(struct launcher *launcher, const struct flight *flight, struct span span);

/* Tells the daemon of its usage, if that is due. */
void task_report(struct task *task);
void task_stop(struct task *task, enum outcome outcome);

/* For judging whom a stall would hurt. A reservation is above all. */
static inline int32_t task_priority(const struct task *task)
{
    return task->run.grant.budget_ns == NEVER ? task->run.grant.rank.priority : INT32_MAX;
}

static inline bool task_has_more(const struct task *task)
{
    return !task->stopped && task->next_step < task->loaded->step_count;
}
