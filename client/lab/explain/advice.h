/* The few changes that help a job's queue most, each tried in the simulator on top of the last. */
#pragma once

#include "client/lab/explain/remedy.h"

enum {
    STEPS_OF_ADVICE = 3,
};

struct advice_step {
    struct change change;
    const char *untried; /* why it has no figures; NULL if it was simulated */
    struct figures before, after;

    size_t payer; /* the queue that loses most by it, or NO_QUEUE */
    struct figures payer_before, payer_after;
};

struct advice {
    struct advice_step steps[STEPS_OF_ADVICE];
    size_t step_count;
    struct reason remark; /* what no setting would change; or empty */
};

int advice_find(struct advice *advice, const struct experiment *experiment,
                const struct past_job *job, const struct breakdown *breakdown, struct reason *why);
