#include "client/gate/launch_bound.h"

#include "core/arbiter/context.h"

/* A longer gap between launches is CPU work, or a wait that the gate does not see. */
#define LONGEST_GAP_NS (200 * USEC)

/* The most credit that one run of launches earns, so that a slow start-up decides nothing. */
#define LONGEST_RUN_NS (20 * MSEC)

/* Each wait costs this much credit: overlap pays only after about two time slices of launching. */
#define WAIT_COST_NS (4 * MSEC)

/* The cost of a wait when the neighbours' time slices are kept to a tenth of a request. */
#define PREEMPTING_WAIT_COST_NS MSEC

/* A program that goes so long without waiting may have any amount of work queued. */
#define TIMEOUT_NS (250 * MSEC)

#define CREDIT_NEEDED_NS (100 * MSEC)
#define CREDIT_SLACK_NS (12 * MSEC)

enum {
    /* Work that is still running when the launches end costs this many times its length. */
    BACKLOG_WEIGHT = 8,
    REVOCATIONS_MAX = 10,
};

/* Each revocation doubles the credit needed, so a borderline program ends up without overlap. */
static void revoke_verdict(struct launch_bound *detector)
{
    detector->revocations = MIN(detector->revocations + detector->is_bound, REVOCATIONS_MAX);
    detector->is_bound = false;
    detector->credit_ns = 0;
}

void launch_bound_note_launch(struct launch_bound *detector, bool throttled, int64_t now)
{
    if (detector->launched_ns)
        detector->launching_ns += MIN(now - detector->launched_ns, LONGEST_GAP_NS);
    else
        detector->began_ns = now;
    detector->launched_ns = now;
    detector->throttled |= throttled;
    if (now - detector->began_ns > TIMEOUT_NS)
        revoke_verdict(detector);
}

static void judge(struct launch_bound *detector, int64_t earned_ns)
{
    int64_t needed_ns = CREDIT_NEEDED_NS << detector->revocations;

    detector->credit_ns = CLAMP(detector->credit_ns + earned_ns, 0, needed_ns);
    if (detector->credit_ns == needed_ns)
        detector->is_bound = true;
    else if (detector->is_bound && detector->credit_ns <= needed_ns - CREDIT_SLACK_NS)
        revoke_verdict(detector);
    detector->launched_ns = detector->launching_ns = 0;
    detector->throttled = false;
}

/*
 * Once lower work overlaps the program, every wait is long. A wait then no longer shows a backlog,
 * and is judged by the time that it costs the program.
 */
void launch_bound_note_wait(struct launch_bound *detector, bool preempts, int64_t now)
{
    int64_t wait_ns = now - detector->launched_ns;
    int64_t backlog_ns = MAX(wait_ns - (preempts ? PREEMPTION_NS : 0), 0);
    int64_t cost_ns = preempts ? PREEMPTING_WAIT_COST_NS : WAIT_COST_NS;
    int64_t run_ns = detector->throttled ? 0 : MIN(detector->launching_ns, LONGEST_RUN_NS);

    if (!detector->launched_ns)
        return;
    if (detector->is_bound)
        judge(detector, run_ns - MAX(cost_ns, 2 * wait_ns));
    else
        judge(detector, run_ns - cost_ns - BACKLOG_WEIGHT * backlog_ns);
}

void launch_bound_note_idle(struct launch_bound *detector)
{
    if (detector->launched_ns)
        judge(detector, -WAIT_COST_NS);
}
