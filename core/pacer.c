#include "core/pacer.h"

#include "base/util.h"

/* Polling starts this long before an expected end, for a sleep may overshoot, and lasts as long. */
#define WATCH_NS (150 * USEC)
#define LONGEST_SLEEP_NS (1 * MSEC)

enum {
    UNMEASURED_IN_FLIGHT_MAX = 16
};

static int64_t first_ends(const struct pacer *pacer)
{
    return pacer->first_began_ns + pacer->cost_ns[pacer->first];
}

/* A launch that has overrun its estimate is taken to need as long again as it has overrun. */
static int64_t backlog(const struct pacer *pacer, int64_t now)
{
    int64_t left = first_ends(pacer) - now;

    return pacer->total_ns - pacer->cost_ns[pacer->first] + (left < 0 ? -left : left);
}

bool pacer_admits(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                  bool new_job, int64_t now)
{
    if (!grant->go || pacer->count == PACER_DEPTH)
        return false;
    if (pacer->count == 0 || grant->allowance_ns == NEVER)
        return true;

    /* Unmeasured work goes alone. With no rival it only keeps later jobs back, cancellable. */
    if (grant->contested && (pacer->unmeasured || cost_ns == UNMEASURED))
        return false;
    if (pacer->unmeasured >= (new_job ? 1 : UNMEASURED_IN_FLIGHT_MAX))
        return false;

    if (backlog(pacer, now) + cost_ns <= grant->allowance_ns)
        return true;
    return pacer->count == 1 && backlog(pacer, now) <= LAUNCH_LEAD_NS;
}

bool pacer_admits_whole(const struct grant *grant, int64_t cost_ns)
{
    return grant->allowance_ns == NEVER ||
           (cost_ns != UNMEASURED && cost_ns <= grant->allowance_ns);
}

void pacer_launched(struct pacer *pacer, int64_t cost_ns, int64_t now)
{
    if (pacer->count == 0)
        pacer->first_began_ns = pacer->first_running_ns = now;
    pacer->cost_ns[(pacer->first + pacer->count++) % PACER_DEPTH] = cost_ns;
    pacer->total_ns += cost_ns;
    pacer->unmeasured += cost_ns == UNMEASURED;
}

void pacer_still_running(struct pacer *pacer, int64_t now)
{
    pacer->first_running_ns = now;
}

void pacer_finished(struct pacer *pacer, int64_t now)
{
    int64_t cost_ns = pacer->cost_ns[pacer->first];

    /* It ended between the last two looks, and there the next one began. */
    pacer->first_began_ns = CLAMP(first_ends(pacer), pacer->first_running_ns, now);
    pacer->first = (pacer->first + 1) % PACER_DEPTH;
    pacer->count--;
    pacer->total_ns -= cost_ns;
    pacer->unmeasured -= cost_ns == UNMEASURED;
}

int64_t pacer_next_look(const struct pacer *pacer, int64_t now)
{
    int64_t left, nap;

    if (pacer->count == 0)
        return NEVER;

    /* The estimate may be wrong: naps stay a small part of the time that the launch has taken. */
    left = first_ends(pacer) - now;
    nap = CLAMP((now - pacer->first_began_ns) / 8, WATCH_NS / 3, LONGEST_SLEEP_NS);
    if (left < -WATCH_NS)
        return now + nap;
    return now + CLAMP(left - WATCH_NS, 0, nap);
}
