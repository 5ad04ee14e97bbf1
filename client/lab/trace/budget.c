#include "client/lab/trace/budget.h"

/* The daemon also charges a job for submitting its work and for noticing its end. */
#define OVERHEAD_NS (20 * USEC)

const struct contract *budget_terms_of(const struct trace_queue *queue)
{
    if (queue->contract.budget_ns)
        return &queue->contract;
    if (queue->run && queue->run->contract.budget_ns)
        return &queue->run->contract;
    if (queue->class_run && queue->class_run->contract.budget_ns)
        return &queue->class_run->contract;
    return NULL;
}

/* A period starts at a release, once the last period's use has been paid for at the budget's rate.
 */
static bool starts_period(const struct budget_meter *meter, const struct contract *terms,
                          int64_t release_ns)
{
    return release_ns - meter->period_start_ns >=
           mul_div(meter->used_ns, terms->period_ns, terms->budget_ns);
}

int64_t budget_charge(struct budget_meter *meter, const struct contract *terms, int64_t release_ns,
                      int64_t end_ns, int64_t work_ns)
{
    int64_t wanted_ns;

    if (starts_period(meter, terms, release_ns)) {
        meter->period_start_ns = release_ns;
        /* If the previous job is still running, its excess gets the new budget first. */
        meter->used_ns = meter->last_end_ns > release_ns ? meter->last_excess_ns : 0;
    }
    wanted_ns = meter->used_ns + work_ns + OVERHEAD_NS;
    meter->used_ns = MIN(wanted_ns, terms->budget_ns);
    meter->last_end_ns = end_ns;
    meter->last_excess_ns = MIN(wanted_ns - meter->used_ns, work_ns);
    return meter->last_excess_ns;
}
