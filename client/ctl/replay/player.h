/* The client that plays one queue of a trace, releasing each job at its time. */
#pragma once

#include "client/ctl/replay/run.h"
#include "client/ctl/replay/stand_ins.h"

struct player {
    const struct trace_queue *queue;
    const struct trace_job *jobs;
    struct queue_result *result;
    gpuarb_client *client;
    struct stand_ins stand_ins;

    int64_t start_ns;
    size_t released;
    struct map waiting; /* of struct job_result, by the library's job number */
    size_t max_waiting;
    int64_t full_until_ns; /* when it last had to wait for room */
};

/* Connects, opens the queue and prepares its jobs. Close the player whatever comes back. */
int player_open(struct player *player, const struct plan *plan, size_t queue,
                struct queue_result *result, const char *socket, struct reason *why);

/* Takes first-time costs out of the results, and brings the device's clocks up. */
int player_warm_up(struct player *player, struct reason *why);

/* Returns when every job has its result. */
int player_play(struct player *player, int64_t start_ns, struct reason *why);

void player_close(struct player *player);
