/*
 * How a context compares with all the other contexts that have queues. A census sums those contexts
 * up by precedence, so that timeslices.c need not look at every pair of them.
 */
#pragma once

#include "core/arbiter/internal.h"

enum {
    /*
     * If a job waits for the GPU this often, lower contexts are paced tightly so that they drain.
     */
    MANY_WAITS = 4,
};

struct neighbours {
    bool any_lower;

    /* Another context has a queue above this context's lowest, or ties with its highest. */
    bool any_level;

    /*
     * Another context is below the top as well, or has a queue that is no higher than this context.
     */
    bool any_handover;
    bool any_waiting_often; /* a higher context waits for the GPU many times in a job */
    bool any_unsettable;    /* a context that is not higher is busy and not settable */
    bool any_undrained;
    int64_t slice_ns;       /* the shortest slice that a higher context asks for, or NEVER */
    int64_t lower_drain_ns; /* the longest drain among the lower contexts */
};

/* The contexts whose highest precedence is at least some precedence. */
struct upper_contexts {
    unsigned count;
    bool any_waiting_often;

    /* The contexts that ask for the shortest slices, among those with and without overlap. */
    const struct arbiter_context *overlapping, *exclusive;
};

/* The contexts whose lowest precedence is at most some precedence. */
struct lower_contexts {
    unsigned count, busy;
    const struct arbiter_context *longest_drains[2]; /* among the settable contexts */
};

enum {
    CENSUS_LEVELS = RESERVED_PRECEDENCE - NO_PRECEDENCE + 2, /* with a spare level at each end */
};

struct census {
    int32_t top, bottom; /* the greatest and the least of the contexts' highest precedences */
    unsigned below_top, settable_below_top, undrained_below_top;
    struct upper_contexts upper[CENSUS_LEVELS];
    struct lower_contexts lower[CENSUS_LEVELS];
};

/* Also brings each context's summary of its queues up to date. */
void census_take(struct census *census, const struct arbiter *arbiter);

/* The context must be settable, and have queues. */
struct neighbours neighbours_of(const struct census *census, const struct arbiter_context *context);
