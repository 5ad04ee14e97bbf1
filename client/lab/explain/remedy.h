/* A remedy proposes one change of settings, when the breakdown suggests that it could help. */
#pragma once

#include "client/lab/explain/breakdown.h"
#include "client/lab/explain/experiment.h"

struct evidence {
    const struct experiment *experiment;
    const struct past_job *job;
    const struct breakdown *breakdown;
    int64_t period_ns; /* the interval between the queue's releases; 0 if they were irregular */
};

struct change {
    const char *setting;
    size_t queue;
    char options[96];   /* for `gpuarbctl set`; empty where that cannot make the change */
    struct reason what; /* why the change helps, and how to make it if `options` is empty */
};

/*
 * If the remedy applies, it alters the variant, describes the change and returns true. On entry,
 * change->queue is the job's queue.
 */
typedef bool remedy(const struct evidence *evidence, struct variant *variant,
                    struct change *change);

/* All the remedies, from the mildest to the most drastic. Ends with NULL. */
extern remedy *const remedies[];
remedy remedy_arbitrate, remedy_outrank;

int remedy_find_period(const struct experiment *experiment, int64_t *period_ns, struct reason *why);
