#include "client/lab/record/loops.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"

/* The longest that a client usually needs to react to a job's end. */
#define PROMPT_NS (200 * USEC)

enum {
    EVIDENCE_NEEDED = 8,
};

static const struct ending *ending_before(const struct loop *loop, int64_t instant)
{
    for (uint64_t back = 1; back <= MIN(loop->count, LOOP_HISTORY); back++) {
        const struct ending *ending = &loop->recent[(loop->count - back) % LOOP_HISTORY];

        if (ending->end_ns >= 0 && ending->end_ns <= instant)
            return ending;
    }
    return NULL;
}

static int weigh(const struct loop *loop, int64_t interval_ns, int64_t think_ns)
{
    int64_t interval_change = llabs(interval_ns - loop->interval_ns);
    int64_t think_change = llabs(think_ns - loop->think_ns);

    if (think_change > 2 * interval_change)
        return -1;
    if (interval_change > 2 * think_change || think_ns < PROMPT_NS)
        return 1;
    /* Decay, so that chance evidence cannot accumulate. */
    return loop->evidence > 0 && loop->count % 4 == 0 ? -1 : 0;
}

const struct ending *loop_observe(struct loop *loop, int64_t release_ns)
{
    const struct ending *ending = ending_before(loop, release_ns);
    int64_t interval_ns = release_ns - loop->release_ns;
    int64_t think_ns = ending ? release_ns - ending->end_ns : 0;

    if (ending && !loop->closed) {
        loop->evidence = MAX(loop->evidence + weigh(loop, interval_ns, think_ns), -EVIDENCE_NEEDED);
        loop->closed = loop->evidence >= EVIDENCE_NEEDED;
    }
    loop->release_ns = release_ns;
    loop->interval_ns = interval_ns;
    loop->think_ns = think_ns;
    return ending;
}

void loop_add_ending(struct loop *loop, struct ending ending)
{
    loop->recent[loop->count++ % LOOP_HISTORY] = ending;
}
