/*
 * Lets the queues of a trace's run share that run's terms in a live replay. The processes that play
 * them join one run in the daemon, as the processes under `gpuarbctl run` do. The run gets its
 * terms only after the warm-up, which a cap would slow down.
 */
#pragma once

#include <sys/types.h>

#include "client/lab/playback/run.h"

#define NO_GROUP SIZE_MAX

struct live_groups {
    const struct replay_plan *plan;
    size_t *group_of; /* by queue: the first queue of its group, or NO_GROUP */
    uint64_t nonce;   /* makes the ids and the names of the daemon's runs unique */
};

/* Warns about the runs that the processes cannot join. Free group_of even if this fails. */
int live_groups_form(struct live_groups *groups, const struct replay_plan *plan,
                     const size_t *process_of, struct reason *why);

/* The process that plays this queue calls this before it connects. */
int live_groups_enter(const struct live_groups *groups, size_t queue, struct reason *why);

/* One process calls this once all queues are open. */
int live_groups_apply_terms(const struct live_groups *groups, const char *socket,
                            struct reason *why);
