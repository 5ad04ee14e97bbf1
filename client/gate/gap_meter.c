#include "client/gate/gap_meter.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"

#define LONGEST_INTERVAL_NS MSEC

/*
 * A sample takes a driver call, which holds locks that the launching thread needs. The distance
 * between samples varies around these means, so that they cannot fall in step with a loop.
 */
#define SAMPLE_EVERY_NS (2 * MSEC)
#define UNCONTESTED_SAMPLE_EVERY_NS (32 * MSEC)

enum {
    SHARE_BITS = 16,
    SAMPLES_AVERAGED = 32,
};

static bool is_estimated(const struct gap_meter *meter, int64_t now)
{
    return meter->launched_ns && now - meter->launched_ns < LONGEST_INTERVAL_NS;
}

/* The initial share counts as a sample, so a few idle samples do not make the work free. */
static void learn(struct gap_meter *meter)
{
    int64_t share = (int64_t)(meter->sample == GAP_SAMPLE_IDLE) << SHARE_BITS;
    bool is_settled = !meter->contested && meter->samples == SAMPLES_AVERAGED - 1;
    uint64_t mean_ns = is_settled ? UNCONTESTED_SAMPLE_EVERY_NS : SAMPLE_EVERY_NS;

    meter->samples = MIN(meter->samples + 1, SAMPLES_AVERAGED - 1);
    meter->idle_share += (share - meter->idle_share) / (meter->samples + 1);
    meter->until_sample_ns = (int64_t)(hash_mix(0, (uint64_t)meter->launched_ns) % (2 * mean_ns));
}

int64_t gap_meter_note_launch(struct gap_meter *meter, int64_t cost_ns, int64_t seen_idle_ns,
                              int64_t now)
{
    int64_t idle_ns = seen_idle_ns;

    if (is_estimated(meter, now)) {
        int64_t interval_ns = MAX(now - meter->launched_ns, 0);

        meter->until_sample_ns -= interval_ns;
        if (meter->sample)
            learn(meter);
        idle_ns =
            CLAMP(interval_ns - meter->cost_ns, 0, interval_ns * meter->idle_share >> SHARE_BITS);
    }
    meter->sample = GAP_SAMPLE_NONE;
    meter->launched_ns = now;
    meter->cost_ns = cost_ns;
    return idle_ns;
}

void gap_meter_note_wait(struct gap_meter *meter)
{
    meter->launched_ns = 0;
}

int64_t gap_meter_next_sample(const struct gap_meter *meter)
{
    return meter->launched_ns && !meter->sample ? meter->launched_ns + meter->until_sample_ns
                                                : NEVER;
}

bool gap_meter_wants_sample(const struct gap_meter *meter, int64_t now)
{
    return is_estimated(meter, now) && now >= gap_meter_next_sample(meter);
}

void gap_meter_note_sample(struct gap_meter *meter, bool idle, bool contested)
{
    meter->contested = contested;
    meter->sample = idle ? GAP_SAMPLE_IDLE : GAP_SAMPLE_BUSY;
}
