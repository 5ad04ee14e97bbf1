#include "daemon/worker/quiesce.h"

#include "base/spin.h"
#include "daemon/worker/mailbox.h"

enum quiesce_phase {
    PHASE_NONE,
    PHASE_REQUESTED,
    PHASE_HOLDING,
};

enum {
    PHASES = 4, /* a power of two, so that the count may wrap */
};

/*
 * This counter is PHASES times the number of earlier requests, plus the phase. The count stops the
 * runner from agreeing to a request on the terms of an earlier request that timed out meanwhile.
 * The service thread writes the terms before it increments the counter.
 */
static atomic_uint step;
static _Atomic(enum quiesce_kind) requested_kind;
static _Atomic(int32_t) requested_priority;

static bool grant(unsigned asked)
{
    return atomic_compare_exchange_strong(&step, &asked, asked + 1);
}

bool quiesce_begin(enum quiesce_kind kind, int32_t priority, int64_t give_up)
{
    unsigned asked;

    requested_kind = kind;
    requested_priority = priority;
    asked = ++step;
    mailbox_wake();
    while (step == asked && clock_now() < give_up)
        futex_wait(&step, asked, give_up);
    return !grant(asked); /* grant() succeeds only if the runner has not granted */
}

void quiesce_end(void)
{
    step += PHASES - PHASE_HOLDING;
    mailbox_wake();
}

/* A stale answer lasts for one pass only, because mailbox_wake() follows each change. */
bool quiesce_is_requested(void)
{
    return atomic_load_explicit(&step, memory_order_acquire) % PHASES != PHASE_NONE;
}

int32_t quiesce_consider(int32_t top_priority, bool in_flight)
{
    unsigned seen = step;
    bool drains = requested_kind == QUIESCE_DRAIN;
    int32_t priority = requested_priority;

    if (seen % PHASES == PHASE_NONE)
        return INT32_MIN;
    if (seen % PHASES == PHASE_HOLDING)
        return priority;
    /*
     * Lower work drains even while higher work runs. If the request then times out, the call stalls
     * the higher work for less time.
     */
    if (top_priority > priority || (drains && in_flight))
        return drains ? priority : INT32_MIN;
    if (grant(seen))
        futex_wake(&step);
    return priority;
}
