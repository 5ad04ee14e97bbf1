/*
 * Tells a client that waits for its results from one that keeps to a clock. The first holds its
 * think time steady while the time between its releases varies; the second does the opposite.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum loops {
    LOOPS_AUTO,
    LOOPS_OPEN,
    LOOPS_CLOSED,
};

enum {
    LOOP_HISTORY = 256, /* the deepest pipeline that is recognised */
};

struct ending {
    int64_t id;
    int64_t end_ns; /* negative if it never ran */
};

/* For one queue. Starts zeroed. */
struct loop {
    struct ending recent[LOOP_HISTORY];
    uint64_t count;
    int64_t release_ns, interval_ns, think_ns; /* of the last job */
    int evidence;
    bool closed; /* which it then stays */
};

/* Weighs the queue's next job. Returns the last to have ended before its release, or NULL. */
const struct ending *loop_observe(struct loop *loop, int64_t release_ns);

void loop_add_ending(struct loop *loop, struct ending ending);

static inline const struct ending *loop_last_ending(const struct loop *loop)
{
    return &loop->recent[(loop->count - 1) % LOOP_HISTORY];
}
