/* The client that plays one queue of a trace, or several, releasing each job at its time. */
#pragma once

#include "client/lab/replay/live_run.h"
#include "client/lab/replay/synthetic_jobs.h"

struct role {
    size_t queue;
    struct stand_ins stand_ins;
    size_t waiting;
    int64_t full_until_ns; /* when it last had to wait for room */
};

struct player {
    const struct replay_plan *plan;
    struct run *run;
    const struct calibrations *calibrations;
    gpuarb_client *client;
    gpuarb_queue warm_up_queue; /* which keeps those jobs out of a real one's figures in status */
    struct role *roles;
    size_t role_count;
    size_t queue_in_hand; /* the one to blame for a failure */

    int64_t start_ns;
    struct map waiting; /* of struct job_result, by the library's job number */
};

/* Close the player whatever comes back. */
int player_connect(struct player *player, const struct live_run *live, bool isolated,
                   struct reason *why);
void player_close(struct player *player);

/* On the device of its first queue. It is the slow part of opening one, and needs no turn. */
int player_start_worker(struct player *player, size_t queue, struct reason *why);

/* In the order of the trace. */
int player_open_queue(struct player *player, size_t queue, struct reason *why);
int player_prepare(struct player *player, struct reason *why);

/* Takes first-time costs out of the results, and brings the device's clocks up. */
int player_warm_up(struct player *player, struct reason *why);

/* Returns when every job has its result. */
int player_play(struct player *player, int64_t start_ns, struct reason *why);
