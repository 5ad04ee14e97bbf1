/*
 * Two arbiters with ideal runners, on a virtual clock that counts microseconds. What the arbiters
 * do is written down, a line for each instant:
 *
 *     "100: hold epoch, go frame\n"
 *
 * A granted job advances when it is first in its queue, or the queue is out of order. A held job
 * drains at once, and none reports any use. A recalled job is given up at once, unless it is to be
 * skipped and has started. An overdue one fails.
 */
#pragma once

#include "core/arbiter/arbiter.h"

#define TIMELINE_ORIGIN_NS SEC /* instant 0; the monotonic clock never reads 0 */

enum {
    CU_COUNT = 8,
    TIMELINE_CONTEXTS = 4,
    USUAL_WORK = 100,
    PREREQUISITES_MAX = 2,
};

struct job_terms {
    struct arbiter_queue *queue;
    int64_t takes;    /* 0: USUAL_WORK */
    int32_t priority; /* 0: its queue's */
    int64_t deadline; /* an instant; 0: none */
    const char *cus;  /* NULL: all */
    struct arbiter_job *after[PREREQUISITES_MAX];
};

/* Starts afresh at instant 0. */
#define begin(...) timeline_begin((struct arbiter_settings){ .cus = { CU_COUNT, 1 }, __VA_ARGS__ })
#define add_queue(...) add_queue_on(0, __VA_ARGS__)
#define add_queue_on(device, ...) timeline_queue(device, 0, 0, (struct contract){ __VA_ARGS__ })
#define add_queue_in(context, ...) timeline_queue(0, 0, context, (struct contract){ __VA_ARGS__ })
#define add_queue_of(tenant, ...)                                                                  \
    timeline_queue(0, tenant, tenant, (struct contract){ __VA_ARGS__ })
#define submit(name, ...) timeline_submit(name, (struct job_terms){ .queue = __VA_ARGS__ })

void timeline_begin(struct arbiter_settings settings);
struct arbiter_queue *timeline_queue(size_t device, size_t tenant, size_t context,
                                     struct contract contract);
struct arbiter_job *timeline_submit(const char *name, struct job_terms terms);

void run_until(int64_t instant);

/* Its runner goes away: the queue is suspended, started jobs fail, and the rest are taken back. */
void lose_runner(struct arbiter_queue *queue);

/* Runs until nothing more happens, and compares all that happened since begin(). */
#define expect_timeline(expected) assert_string_equal(timeline_finish(), expected)
const char *timeline_finish(void);
