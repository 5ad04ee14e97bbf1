/* The client that plays one queue of a trace, or several, releasing each job at its time. */
#pragma once

#include "client/lab/replay/live_run.h"
#include "client/lab/replay/synthetic_jobs.h"

struct played_queue {
    size_t queue;
    struct synthetic_jobs synthetic;
    size_t waiting;
    int64_t full_until_ns; /* when it last had to wait for room */
};

struct replayer {
    const struct replay_plan *plan;
    struct run *run;
    const struct calibrations *calibrations;
    gpuarb_client *client;
    gpuarb_queue warm_up_queue; /* which keeps those jobs out of a real one's figures in status */
    struct played_queue *queues;
    size_t queue_count;
    size_t current_queue; /* the one to blame for a failure */

    int64_t start_ns;
    struct map waiting; /* of struct job_result, by the library's job number */
};

/* Close the player whatever comes back. */
int replayer_connect(struct replayer *replayer, const struct live_run *live, bool isolated,
                     struct reason *why);
void replayer_close(struct replayer *replayer);

/* On the device of its first queue. It is the slow part of opening one, and needs no turn. */
int replayer_start_worker(struct replayer *replayer, size_t queue, struct reason *why);

/* In the order of the trace. */
int replayer_open_queue(struct replayer *replayer, size_t queue, struct reason *why);
int replayer_prepare(struct replayer *replayer, struct reason *why);

/* Takes first-time costs out of the results, and brings the device's clocks up. */
int replayer_warm_up(struct replayer *replayer, struct reason *why);

/* Returns when every job has its result. */
int replayer_play(struct replayer *replayer, int64_t start_ns, struct reason *why);
