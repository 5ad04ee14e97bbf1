/*
 * Detects whether a queue is a closed loop (the client waits for each result) or an open loop (the
 * client follows a clock). In a closed loop, the think time from an end to the next release is
 * steady and the interval between releases varies. In an open loop, the opposite holds.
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
    int64_t end_ns; /* negative if the job never ran */
};

/* The detector's state for one queue. Zero-initialise it. */
struct loop {
    struct ending recent[LOOP_HISTORY];
    uint64_t count;
    int64_t release_ns, interval_ns, think_ns; /* of the latest job */
    int evidence;
    bool closed; /* never reverts to false */
};

/*
 * Updates the detector with the release of the queue's next job. Returns the latest job that ended
 * before that release, or NULL.
 */
const struct ending *loop_observe(struct loop *loop, int64_t release_ns);

void loop_add_ending(struct loop *loop, struct ending ending);

static inline const struct ending *loop_last_ending(const struct loop *loop)
{
    return &loop->recent[(loop->count - 1) % LOOP_HISTORY];
}
