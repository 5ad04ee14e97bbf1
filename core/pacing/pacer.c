#include "core/pacing/pacer.h"

#include "base/hash.h"
#include "base/util.h"

/*
 * A sleep can overshoot, so the runner polls without sleeping from this long before a launch's
 * expected end until this long after.
 */
#define POLL_WINDOW_NS (150 * USEC)
#define LONGEST_SLEEP_NS (1 * MSEC)

/*
 * A gap is the time before a rival's next periodic release. A gap counts as just opened for
 * GAP_OPENING_NS. An unmeasured launch is taken to need UNMEASURED_GUESS_NS of the gap.
 */
#define GAP_OPENING_NS (500 * USEC)
#define UNMEASURED_GUESS_NS MSEC

/*
 * Each slice of a kernel wastes some microseconds of the device at both ends, so a slice may be
 * this long even if the allowance is shorter.
 */
#define CONTESTED_SLICE_NS (80 * USEC)

/* How much work a gated program may queue towards a release that has been announced. */
#define RUN_AHEAD_MAX_NS (10 * MSEC)

enum {
    UNCONTESTED_PIECES = 16,
    SLICE_WAVES_MAX = 1 << 20,
    UNMEASURED_IN_FLIGHT_MAX = 16
};

static int64_t first_ends(const struct pacer *pacer)
{
    return pacer->first_began_ns + pacer->cost_ns[pacer->first];
}

/*
 * The estimated time until the stream drains. A launch that has overrun its estimate is taken to
 * need as long again as it has overrun.
 */
static int64_t backlog(const struct pacer *pacer, int64_t now)
{
    int64_t left = first_ends(pacer) - now;

    if (pacer->count == 0)
        return 0;
    return pacer->total_ns - pacer->cost_ns[pacer->first] + (left < 0 ? -left : left);
}

/*
 * A launch should end before a rival's next periodic release. A launch that is too long for any gap
 * starts just as a gap opens, which delays the rival least.
 */
static bool fits_before_release(const struct pacer *pacer, const struct gap *gap, int64_t cost_ns,
                                int64_t now)
{
    if (cost_ns == UNMEASURED)
        cost_ns = UNMEASURED_GUESS_NS;
    if (now + backlog(pacer, now) + cost_ns <= gap->ends_ns)
        return true;
    return pacer->count == 0 && cost_ns + GAP_OPENING_NS > gap->longest_ns &&
           now - gap->opened_ns <= MIN(GAP_OPENING_NS, (gap->ends_ns - gap->opened_ns) / 4);
}

bool pacer_admits(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                  bool new_job, int64_t now)
{
    if (!grant->go || pacer->count == PACER_DEPTH ||
        !fits_before_release(pacer, &grant->gap, cost_ns, now))
        return false;
    if (pacer->count == 0 || grant->allowance_ns == NEVER)
        return true;

    /*
     * Under a contested grant, unmeasured work goes alone. Otherwise unmeasured work only keeps
     * later jobs off the stream, so that those jobs can still be cancelled.
     */
    if (grant->contested && (pacer->unmeasured || cost_ns == UNMEASURED))
        return false;
    if (pacer->unmeasured >= (new_job ? 1 : UNMEASURED_IN_FLIGHT_MAX))
        return false;

    /* Launches that are shorter than the lead keep the device busy only if several are queued. */
    if (grant->outranked_in_worker && cost_ns > SHORT_LEAD_NS &&
        backlog(pacer, now) > SHORT_LEAD_NS)
        return false;
    if (backlog(pacer, now) + cost_ns <= grant->allowance_ns)
        return true;
    return pacer->count == 1 && backlog(pacer, now) <= LAUNCH_LEAD_NS;
}

bool pacer_gate_paces(const struct grant *grant)
{
    return (grant->contested && grant->allowance_ns != NEVER) || grant->budget_ns != NEVER ||
           grant->gap.ends_ns != NEVER;
}

int64_t pacer_gate_allowance(const struct grant *grant, int64_t least_ns, int64_t now)
{
    int64_t ahead_ns = grant->allowance_ns;

    /* The last quarter of the time before a release is a margin for errors in the estimates. */
    if (grant->gap.ends_ns != NEVER)
        ahead_ns = MIN((grant->gap.ends_ns - now) / 4 * 3,
                       grant->rivals_periodic ? RUN_AHEAD_MAX_NS : ahead_ns);
    return MAX(MAX(least_ns, ahead_ns), MIN(grant->allowance_ns, TIGHT_ALLOWANCE_NS));
}

bool pacer_admits_unstoppable(const struct grant *grant, int64_t cost_ns, int64_t now)
{
    static const struct pacer idle;

    return pacer_admits(&idle, grant, cost_ns, true, now);
}

int64_t pacer_unstoppable_cost(int64_t cost_ns, int64_t took_ns)
{
    return MAX(MAX(took_ns, 1), cost_ns - (cost_ns - took_ns) / 4);
}

bool pacer_overspends(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                      struct usage *usage, int64_t now)
{
    int64_t wanted_ns = MAX(backlog(pacer, now) + cost_ns, 1);

    if (usage->used_ns + wanted_ns <= grant->budget_ns)
        return false;
    usage->wanted_ns = wanted_ns;
    return true;
}

int64_t pacer_piece_bytes(const struct grant *grant, int64_t contested_bytes)
{
    if (grant->allowance_ns == NEVER)
        return INT64_MAX;
    return grant->contested ? contested_bytes : UNCONTESTED_PIECES * contested_bytes;
}

struct work_key pacer_slice_key(struct work_key whole, uint64_t blocks)
{
    return (struct work_key){ hash_mix(whole.shape, blocks), whole.detail };
}

/*
 * Doubles the slice while the doubled slice is known to fit, or twice the current cost would fit.
 */
uint64_t pacer_slice_waves(struct costs *costs, struct work_key whole, uint64_t wave_blocks,
                           const struct grant *grant)
{
    int64_t target = MAX(grant->allowance_ns, CONTESTED_SLICE_NS);
    int64_t cost = costs_estimate(costs, pacer_slice_key(whole, wave_blocks));
    uint64_t waves = 1;

    while (cost != UNMEASURED && waves < SLICE_WAVES_MAX) {
        int64_t doubled = costs_estimate(costs, pacer_slice_key(whole, 2 * waves * wave_blocks));

        if ((doubled == UNMEASURED ? 2 * cost : MIN(doubled, 2 * cost)) > target)
            break;
        waves *= 2;
        cost = doubled;
    }
    return waves;
}

bool pacer_admits_whole(const struct grant *grant, int64_t cost_ns)
{
    return grant->allowance_ns == NEVER ||
           (cost_ns != UNMEASURED && cost_ns <= grant->allowance_ns);
}

void pacer_launched(struct pacer *pacer, int64_t cost_ns, int64_t now)
{
    if (pacer->count == 0)
        pacer->first_began_ns = pacer->first_running_ns = pacer->metered_ns = now;
    pacer->cost_ns[(pacer->first + pacer->count++) % PACER_DEPTH] = cost_ns;
    pacer->total_ns += cost_ns;
    pacer->unmeasured += cost_ns == UNMEASURED;
}

void pacer_extend(struct pacer *pacer, int64_t cost_ns)
{
    pacer->cost_ns[(pacer->first + pacer->count - 1) % PACER_DEPTH] += cost_ns;
    pacer->total_ns += cost_ns;
}

void pacer_still_running(struct pacer *pacer, int64_t now)
{
    pacer->first_running_ns = now;
}

void pacer_finished(struct pacer *pacer, int64_t now)
{
    int64_t cost_ns = pacer->cost_ns[pacer->first];

    /* The launch ended between the last two polls, and the next launch began at that instant. */
    pacer->first_began_ns = CLAMP(first_ends(pacer), pacer->first_running_ns, now);
    pacer->first = (pacer->first + 1) % PACER_DEPTH;
    pacer->count--;
    pacer->total_ns -= cost_ns;
    pacer->unmeasured -= cost_ns == UNMEASURED;
}

void pacer_meter(struct pacer *pacer, struct usage *usage, bool finished, int64_t now)
{
    now = MAX(now, pacer->metered_ns);
    if (usage->used_ns == 0)
        usage->began_ns = pacer->metered_ns;
    usage->until_ns = now;
    usage->used_ns += now - pacer->metered_ns;
    pacer->metered_ns = now;
    if (finished)
        usage->longest_ns = MAX(usage->longest_ns, pacer->cost_ns[pacer->first]);
}

int64_t pacer_next_poll(const struct pacer *pacer, int64_t now)
{
    int64_t left, sleep_ns;

    if (pacer->count == 0)
        return NEVER;

    /*
     * The estimate may be wrong, so each sleep is a small part of the time that the launch has run.
     */
    left = first_ends(pacer) - now;
    sleep_ns = CLAMP((now - pacer->first_began_ns) / 8, POLL_WINDOW_NS / 3, LONGEST_SLEEP_NS);
    if (left < -POLL_WINDOW_NS)
        return now + sleep_ns;
    return now + CLAMP(left - POLL_WINDOW_NS, 0, sleep_ns);
}
