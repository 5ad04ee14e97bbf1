/*
 * Learns how long work takes on the device. The table has a fixed size and is set-associative; a
 * new entry replaces the least recently used entry of its set.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    COST_SETS = 4096,
    COST_WAYS = 4,
    COST_HISTORY = 4,
    UNMEASURED = 0,
};

/* Identifies a launch by hashes of everything that its duration depends on. */
struct work_key {
    uint64_t shape;  /* the kernel, its dimensions and its CUs */
    uint64_t detail; /* the kernel's arguments, which often make no difference */
};

struct cost_entry {
    uint64_t key;
    uint64_t used;
    uint64_t launches;
    uint64_t samples;
    int64_t history_ns[COST_HISTORY];
};

/* A table starts zeroed. */
struct costs {
    uint64_t uses;
    struct cost_entry entries[COST_SETS][COST_WAYS];
};

/*
 * Returns UNMEASURED if the cost is unknown. A launch with new arguments gets an estimate only once
 * launches of the same shape with several other arguments have taken about the same time.
 */
int64_t costs_estimate(struct costs *costs, struct work_key key);

/*
 * Counts a launch, and returns true if the launch should be timed. Timing costs device time, so
 * only the first few launches of a key are timed, and then an occasional launch.
 */
bool costs_wants_sample(struct costs *costs, struct work_key key);

void costs_learn(struct costs *costs, struct work_key key, int64_t duration_ns);
