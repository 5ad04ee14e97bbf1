#include "core/pacing/costs.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"

#define NOISE_NS (5 * USEC)

enum {
    FIRST_SAMPLES = 3,
    SAMPLE_EVERY = 64,
};

static uint64_t exact_key(struct work_key key)
{
    return hash_mix(hash_mix(key.shape, 1), key.detail);
}

static struct cost_entry *find(struct costs *costs, uint64_t key)
{
    struct cost_entry *set = costs->entries[key % COST_SETS];

    for (int way = 0; way < COST_WAYS; way++) {
        if (set[way].key == key && set[way].samples) {
            set[way].used = ++costs->uses;
            return &set[way];
        }
    }
    return NULL;
}

static void record(struct costs *costs, uint64_t key, int64_t duration_ns)
{
    struct cost_entry *set = costs->entries[key % COST_SETS], *entry = find(costs, key);

    if (!entry) {
        entry = &set[0];
        for (int way = 1; way < COST_WAYS; way++)
            if (set[way].used < entry->used)
                entry = &set[way];
        *entry = (struct cost_entry){ .key = key, .used = ++costs->uses };
    }
    entry->history_ns[entry->samples++ % COST_HISTORY] = duration_ns;
}

struct cost_range {
    int64_t least, most;
};

static struct cost_range range_of_latest(const struct cost_entry *entry, uint64_t count)
{
    struct cost_range found = { .least = NEVER };

    for (uint64_t age = 1; age <= MIN(count, entry->samples); age++) {
        int64_t sample = entry->history_ns[(entry->samples - age) % COST_HISTORY];

        found.least = MIN(found.least, sample);
        found.most = MAX(found.most, sample);
    }
    return found;
}

int64_t costs_estimate(struct costs *costs, struct work_key key)
{
    const struct cost_entry *entry = find(costs, exact_key(key));
    struct cost_range others;

    /*
     * A rival's work can lengthen a sample but never shorten it, so the estimate is the smaller of
     * the last two samples.
     */
    if (entry)
        return range_of_latest(entry, 2).least;

    entry = find(costs, key.shape);
    if (!entry || entry->samples < FIRST_SAMPLES)
        return UNMEASURED;
    others = range_of_latest(entry, COST_HISTORY);
    return others.most <= 2 * others.least + NOISE_NS ? others.most : UNMEASURED;
}

bool costs_wants_sample(struct costs *costs, struct work_key key)
{
    struct cost_entry *entry = find(costs, exact_key(key));

    return !entry || ++entry->launches < FIRST_SAMPLES || entry->launches % SAMPLE_EVERY == 0;
}

void costs_learn(struct costs *costs, struct work_key key, int64_t duration_ns)
{
    duration_ns = MAX(duration_ns, 1);
    if (!find(costs, exact_key(key)))
        record(costs, key.shape, duration_ns);
    record(costs, exact_key(key), duration_ns);
}
