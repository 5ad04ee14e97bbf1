#include "client/gate/launch_bound.h"

#include "core/arbiter/context.h"

/* A longer gap is other work, or a wait that the gate does not see. */
#define LONGEST_GAP_NS (200 * USEC)

/* One run of launches earns no more, so that a slow start-up decides nothing. */
#define LONGEST_RUN_NS (20 * MSEC)

/* A wait must follow about two time slices of launching to be worth one. */
#define WAIT_COST_NS (4 * MSEC)

/* The same where the neighbour's slice is a tenth of the request. */
#define PREEMPTING_WAIT_COST_NS MSEC

/* A program that goes so long without waiting may have any amount of work queued. */
#define TIMEOUT_NS (250 * MSEC)

#define CREDIT_NEEDED_NS (100 * MSEC)
#define CREDIT_SLACK_NS (12 * MSEC)

enum {
    /* Work that is left when the launches end counts so many times against them. */
    BACKLOG_WEIGHT = 8,
    SETBACKS_MAX = 10,
};

/* Each setback doubles the evidence needed, so a program near the line ends up protected. */
static void set_back(struct tempo *tempo)
{
    tempo->setbacks = MIN(tempo->setbacks + tempo->launch_bound, SETBACKS_MAX);
    tempo->launch_bound = false;
    tempo->credit_ns = 0;
}

void tempo_launched(struct tempo *tempo, bool hindered, int64_t now)
{
    if (tempo->launched_ns)
        tempo->launching_ns += MIN(now - tempo->launched_ns, LONGEST_GAP_NS);
    else
        tempo->began_ns = now;
    tempo->launched_ns = now;
    tempo->hindered |= hindered;
    if (now - tempo->began_ns > TIMEOUT_NS)
        set_back(tempo);
}

static void judge(struct tempo *tempo, int64_t earned_ns)
{
    int64_t needed_ns = CREDIT_NEEDED_NS << tempo->setbacks;

    tempo->credit_ns = CLAMP(tempo->credit_ns + earned_ns, 0, needed_ns);
    if (tempo->credit_ns == needed_ns)
        tempo->launch_bound = true;
    else if (tempo->launch_bound && tempo->credit_ns <= needed_ns - CREDIT_SLACK_NS)
        set_back(tempo);
    tempo->launched_ns = tempo->launching_ns = 0;
    tempo->hindered = false;
}

/* Beside lower work every wait is long, and is judged by what it costs. */
void tempo_waited(struct tempo *tempo, bool preempts, int64_t now)
{
    int64_t wait_ns = now - tempo->launched_ns;
    int64_t backlog_ns = MAX(wait_ns - (preempts ? PREEMPTION_NS : 0), 0);
    int64_t cost_ns = preempts ? PREEMPTING_WAIT_COST_NS : WAIT_COST_NS;
    int64_t run_ns = tempo->hindered ? 0 : MIN(tempo->launching_ns, LONGEST_RUN_NS);

    if (!tempo->launched_ns)
        return;
    if (tempo->launch_bound)
        judge(tempo, run_ns - MAX(cost_ns, 2 * wait_ns));
    else
        judge(tempo, run_ns - cost_ns - BACKLOG_WEIGHT * backlog_ns);
}

void tempo_lapsed(struct tempo *tempo)
{
    if (tempo->launched_ns)
        judge(tempo, -WAIT_COST_NS);
}
