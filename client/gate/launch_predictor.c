#include "client/gate/launch_predictor.h"

#include "base/hash.h"
#include "base/util.h"

struct habit *habit_of(struct habits *habits, struct work_key key)
{
    uint64_t exact = hash_mix(key.shape, key.detail);
    struct habit *habit = &habits->entries[exact % HABIT_COUNT];

    if (habit->key != exact)
        *habit = (struct habit){ .key = exact };
    return habit;
}

/* Too little idles the device at every step, so it rises faster than it falls. */
void habit_learn_lead(struct habit *habit, int64_t cost_ns, int64_t think_ns, int64_t next_lead_ns,
                      int64_t most_ns)
{
    int64_t error = CLAMP(think_ns + next_lead_ns - cost_ns, 0, most_ns) - habit->lead_ns;

    habit->lead_ns += (int32_t)(error > 0 ? error / 2 : error / 8);
}

/* One stop changes nothing: a reply's last token looks just like the next reply's first. */
void habit_learn_resumption(struct habit *habit, bool resumed)
{
    if (resumed)
        habit->resumes = 2;
    else if (habit->resumes)
        habit->resumes--;
}
