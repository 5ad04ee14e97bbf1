/* The changes that might help a job, and when each is worth trying. */
#pragma once

#include "client/lab/explain/breakdown.h"
#include "client/lab/explain/experiment.h"

struct evidence {
    const struct experiment *experiment;
    const struct past_job *job;
    const struct breakdown *breakdown;
    int64_t period_ns; /* at which its queue's jobs came; 0 if they were irregular */
};

struct change {
    const char *setting;
    size_t queue;
    char options[96];   /* for `gpuarbctl set`; empty where that cannot make the change */
    struct reason what; /* what to do in that case, and in any case why */
};

/* If it applies, alters the variant and describes the change. change->queue starts as the job's. */
typedef bool remedy(const struct evidence *evidence, struct variant *variant,
                    struct change *change);

/* The mildest first. Ends with NULL. */
extern remedy *const remedies[];
remedy remedy_arbitrate, remedy_outrank;

int remedy_find_period(const struct experiment *experiment, int64_t *period_ns, struct reason *why);
