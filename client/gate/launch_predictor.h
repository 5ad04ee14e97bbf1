/*
 * Learns what a program's own thread does after each launch. A model repeats itself, so the launch
 * and the few before it say what comes next. It is pure, and forgets when two keys collide.
 */
#pragma once

#include "core/pacing/costs.h"

enum {
    LAUNCH_PREDICTIONS = 1 << 14,
};

struct launch_prediction {
    uint64_t key;

    /*
     * How much must still be in flight when this launch goes, for the device not to run dry while
     * the program prepares the ones after it. Most need none: a rival then waits for one launch.
     */
    int32_t lead_ns;

    unsigned resumes; /* above 0 if, having waited for this launch, it soon launches again */
};

/* Starts zeroed. */
struct launch_predictor {
    struct launch_prediction entries[LAUNCH_PREDICTIONS];
};

struct launch_prediction *launch_predictor_find(struct launch_predictor *predictor,
                                                struct work_key key);

/*
 * The launch took cost_ns on the device. The next was ready think_ns after it went, and wanted
 * next_lead_ns in flight.
 */
void launch_prediction_learn_lead(struct launch_prediction *prediction, int64_t cost_ns,
                                  int64_t think_ns, int64_t next_lead_ns, int64_t most_ns);

void launch_prediction_learn_resumption(struct launch_prediction *prediction, bool resumed);
