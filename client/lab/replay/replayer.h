/*
 * A replayer is a client process that plays one or more queues of a trace against a daemon. It
 * submits each job at its release time and records the receipts.
 */
#pragma once

#include "client/lab/playback/claims.h"
#include "client/lab/replay/live_groups.h"
#include "client/lab/replay/live_run.h"
#include "client/lab/replay/synthetic_jobs.h"

struct played_queue {
    const struct replayer *replayer;
    struct claimant claimant;
    size_t queue;
    struct synthetic_jobs synthetic;
    size_t waiting;
    int64_t full_until_ns; /* when the queue last dropped below its limit of unfinished jobs */
};

struct replayer {
    const struct replay_plan *plan;
    struct run *run;
    const struct calibrations *calibrations;
    const struct live_groups *groups;
    const char *socket;
    gpuarb_client *client;
    /* Keeps the warm-up kernels out of the real queues' statistics. */
    gpuarb_queue warm_up_queue;
    struct played_queue *queues;
    size_t queue_count;
    size_t current_queue; /* the queue to name if a call fails */

    int64_t start_ns;
    struct map waiting; /* maps the library's job number to a struct job_result */
};

/* Call replayer_close() even if this fails. */
int replayer_connect(struct replayer *replayer, const struct live_run *live, bool isolated,
                     struct reason *why);
void replayer_close(struct replayer *replayer);

/*
 * Makes the daemon start the worker on the queue's device. This is the slow part of opening a
 * queue, and replayers can do it in parallel because it does not affect admission.
 */
int replayer_start_worker(struct replayer *replayer, size_t queue, struct reason *why);

/* Queues must be opened in the order of the trace. */
int replayer_open_queue(struct replayer *replayer, size_t queue, struct reason *why);
int replayer_prepare(struct replayer *replayer, struct reason *why);

/*
 * Runs the jobs once in advance, to keep first-use costs out of the results and to raise the
 * device's clocks.
 */
int replayer_warm_up(struct replayer *replayer, struct reason *why);

/* Returns when every job has its result. start_ns is the instant of the trace's time 0. */
int replayer_play(struct replayer *replayer, int64_t start_ns, struct reason *why);
