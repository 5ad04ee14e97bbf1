/* One live replay of a trace, from a client process for each queue. */
#pragma once

#include "client/ctl/replay/calibration.h"
#include "client/ctl/replay/plan.h"

/* Times count from the trace's start. */
struct job_result {
    int64_t submit_ns;
    int64_t start_ns;
    int64_t end_ns;
    enum gpuarb_outcome outcome;
    bool started;   /* start_ns and end_ns are known */
    bool held_back; /* submitted late, to stay within max_waiting */
};

/* In memory that the queue's process shares with its parent. */
struct queue_result {
    struct job_result *jobs;
    struct calibration calibration;
    struct gpuarb_granted granted;
    struct reason first_failure; /* of a job */
    struct reason why;           /* the process gave up */
};

struct run {
    char policy[16];
    struct queue_result *queues;
    struct stage *stage;
    size_t shared_bytes;
};

int run_create(struct run *run, const struct plan *plan, struct reason *why);
void run_destroy(struct run *run);

/* Each queue's calibration must be set. The calling process must have a single thread. */
int run_play(struct run *run, const struct plan *plan, const char *socket, struct reason *why);
