/* Learns how long work takes on the device, in a table of fixed size that forgets the unused. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    COST_SETS = 4096,
    COST_WAYS = 4,
    COST_HISTORY = 4,
    UNMEASURED = 0,
};

/* Hashes of what the time depends on. */
struct work_key {
    uint64_t shape;  /* the kernel, its dimensions and its CUs */
    uint64_t detail; /* its arguments, which often make no difference */
};

struct cost_entry {
    uint64_t key;
    uint64_t used;
    uint64_t launches;
    uint64_t samples;
    int64_t history_ns[COST_HISTORY];
};

/* Starts zeroed. */
struct costs {
    uint64_t uses;
    struct cost_entry entries[COST_SETS][COST_WAYS];
};

/* New arguments get an estimate only once several others have taken about the same time. */
int64_t costs_estimate(struct costs *costs, struct work_key key);

/* Counts a launch. True if it should be timed, which is not free: the first few, then a trickle. */
bool costs_wants_sample(struct costs *costs, struct work_key key);

void costs_learn(struct costs *costs, struct work_key key, int64_t duration_ns);
