/*
 * Finds the few changes of settings that would help a job's queue most. Each change is simulated on
 * top of the changes before it.
 */
#pragma once

#include "client/lab/explain/remedy.h"

enum {
    STEPS_OF_ADVICE = 3,
};

struct advice_step {
    struct change change;
    const char *untried; /* why the step was not simulated; NULL if it was */
    struct queue_stats before, after;

    size_t payer; /* the queue that the change hurts most, or NO_QUEUE */
    struct queue_stats payer_before, payer_after;
};

struct advice {
    struct advice_step steps[STEPS_OF_ADVICE];
    size_t step_count;
    struct reason remark; /* a closing note, such as why no setting helps; may be empty */
};

int advice_find(struct advice *advice, const struct experiment *experiment,
                const struct past_job *job, const struct breakdown *breakdown, struct reason *why);
