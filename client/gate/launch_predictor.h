/*
 * Predicts what a program does after each launch. A neural network repeats itself, so a launch and
 * the few before it show what comes next. The table is direct-mapped: when two keys collide, the
 * older prediction is forgotten.
 */
#pragma once

#include "core/pacing/costs.h"

enum {
    LAUNCH_PREDICTIONS = 1 << 14,
};

struct launch_prediction {
    uint64_t key;

    /*
     * The lead: how much work must still be in flight when this launch goes, so that the device
     * stays busy while the program prepares its next launches. Most launches need no lead, and a
     * rival then waits for only one launch.
     */
    int32_t lead_ns;

    unsigned resumes; /* above 0 if the program soon launches again after waiting for this launch */
};

/* Starts zeroed. */
struct launch_predictor {
    struct launch_prediction entries[LAUNCH_PREDICTIONS];
};

struct launch_prediction *launch_predictor_find(struct launch_predictor *predictor,
                                                struct work_key key);

/*
 * The launch took cost_ns on the device. The next launch was ready think_ns after this one went,
 * and needed a lead of next_lead_ns. The lead never exceeds most_ns.
 */
void launch_prediction_learn_lead(struct launch_prediction *prediction, int64_t cost_ns,
                                  int64_t think_ns, int64_t next_lead_ns, int64_t most_ns);

void launch_prediction_learn_resumption(struct launch_prediction *prediction, bool resumed);
