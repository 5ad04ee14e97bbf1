/*
 * A simulated job, and how it is cut into launches. It follows daemon/worker/task.c or, for a gated
 * program, client/gate/throttle.c.
 */
#pragma once

#include "client/lab/playback/run.h"
#include "client/lab/simulator/gpu.h"
#include "core/arbiter/arbiter.h"

enum lane_use {
    LANE_COMPUTE,
    LANE_UPLOAD,
    LANE_DOWNLOAD,
    LANE_USES,
};

struct flight {
    struct task *task;
    struct work_key key;
    bool sampled;
    unsigned preemptions; /* the task's, when it was launched */
};

struct lane {
    struct sim_stream stream;
    struct pacer pacer;
    struct flight flights[PACER_DEPTH]; /* in step with the stream's launches */
    struct list in_busy;
    uint64_t pass; /* the last of the runner's passes in which a task had its turn here */
};

/* A worker, or a program under the gate. */
struct sim_context {
    uint64_t id;
    struct arbiter_context scheduled;
    int64_t busy_until_ns; /* with its last launch */
    struct list in_preloading;
    struct gpu_context on_gpu;
};

/* What the runner keeps for a queue. */
struct track {
    struct sim_context *context;
    struct list tasks; /* in order */
    struct lane lanes[LANE_USES];
};

struct task {
    struct arbiter_job job;
    const struct trace_series *series;
    struct job_result *result;
    struct track *track;
    struct list in_track, in_granted;

    struct grant grant;
    unsigned cu_count;
    int64_t heard_ns; /* when its grant reaches the runner */
    struct usage usage;
    bool owes_drained;
    unsigned preemptions; /* holds that may have stopped its launches in mid-kernel */

    size_t next_step;
    unsigned repeats;    /* of that step, already launched */
    int64_t next_offset; /* within it */
    struct lane *lane;   /* all that it has in flight is on this one */
    unsigned in_flight;
    bool started;
    int64_t start_ns, end_ns;
    enum outcome stopped; /* why no more of it is launched */
    struct arbiter_edge edges[];
};

/* What goes to the device next: a step, part of one, or all of them. */
struct piece {
    struct sim_launch launch;
    struct work_key key;
    int64_t cost_ns;
    bool ends_step;
};

enum lane_use task_lane_use(const struct task *task);
struct piece task_next_piece(const struct task *task, const struct machine *machine,
                             struct costs *costs, int64_t now);
void task_move_past(struct task *task, const struct piece *piece);

static inline bool task_has_more(const struct task *task)
{
    return !task->stopped && task->next_step < task->series->step_count;
}

static inline bool task_is_gated(const struct task *task)
{
    return task->job.queue->own_context;
}

/* A worker measures and paces every launch. The gate does so only under some grants. */
static inline bool task_is_paced(const struct task *task)
{
    return !task_is_gated(task) || pacer_gate_paces(&task->grant);
}

static inline const struct contract *task_contract(const struct task *task)
{
    return &task->job.queue->contract;
}
