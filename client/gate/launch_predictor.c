#include "client/gate/launch_predictor.h"

#include "base/hash.h"
#include "base/util.h"

struct launch_prediction *launch_predictor_find(struct launch_predictor *predictor,
                                                struct work_key key)
{
    uint64_t exact = hash_mix(key.shape, key.detail);
    struct launch_prediction *prediction = &predictor->entries[exact % LAUNCH_PREDICTIONS];

    if (prediction->key != exact)
        *prediction = (struct launch_prediction){ .key = exact };
    return prediction;
}

/* Too small a lead idles the device at every step, so the lead rises faster than it falls. */
void launch_prediction_learn_lead(struct launch_prediction *prediction, int64_t cost_ns,
                                  int64_t think_ns, int64_t next_lead_ns, int64_t most_ns)
{
    int64_t error = CLAMP(think_ns + next_lead_ns - cost_ns, 0, most_ns) - prediction->lead_ns;

    prediction->lead_ns += (int32_t)(error > 0 ? error / 2 : error / 8);
}

/*
 * It takes two stops in a row to clear the prediction, because the last token of a language model's
 * reply looks just like all the others.
 */
void launch_prediction_learn_resumption(struct launch_prediction *prediction, bool resumed)
{
    if (resumed)
        prediction->resumes = 2;
    else if (prediction->resumes)
        prediction->resumes--;
}
