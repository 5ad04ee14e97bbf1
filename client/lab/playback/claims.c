#include "client/lab/playback/claims.h"

static const struct contract *contract_of(const struct claimant *claimant)
{
    return &claimant->plan->trace.queues[claimant->queue].contract;
}

static bool can_defer(const struct claimant *claimant)
{
    const struct contract *contract = contract_of(claimant);

    return (contract->budget_ns || contract->min || contract->cu_count || contract->has_mask) &&
           plan_is_recorded(claimant->plan, claimant->queue);
}

static int apply_without_claims(const struct claimant *claimant, struct reason *why)
{
    struct contract contract = *contract_of(claimant);

    contract.budget_ns = 0;
    contract.min = contract.cu_count = 0;
    contract.mask = (struct cu_set){ 0 };
    contract.has_mask = contract.exclusive = false;
    claimant->run->queues[claimant->queue].lacks_claims = true;
    return claimant->apply(claimant->context, &contract, why);
}

int claims_open(const struct claimant *claimant, struct reason *why)
{
    if (!can_defer(claimant))
        return claimant->apply(claimant->context, contract_of(claimant), why);
    if (claimant->plan->trace.queues[claimant->queue].job_count == 0)
        return apply_without_claims(claimant, why);
    if (!*claimant->run->claims_conflict &&
        claimant->apply(claimant->context, contract_of(claimant), why) == 0)
        return 0;
    *claimant->run->claims_conflict = true;
    return apply_without_claims(claimant, why);
}

int claims_take(const struct claimant *claimant, struct reason *why)
{
    struct queue_result *own = &claimant->run->queues[claimant->queue];
    uint64_t in_lap = own->next % plan_jobs_per_lap(claimant->plan, claimant->queue);
    int r;

    /* A live replay waits for the daemon's answer, so it asks again at doubling intervals. */
    if (!own->lacks_claims || (in_lap & (in_lap - 1)))
        return 0;
    r = claimant->apply(claimant->context, contract_of(claimant), why);
    own->lacks_claims = r < 0;
    if (r == 0 || claimant->plan->claims_must_fit)
        return r;
    snprintf(own->granted.warning, sizeof(own->granted.warning),
             "some jobs ran without its budget, minimum or CUs: %.190s", why->text);
    return 0;
}

void claims_give_back(const struct claimant *claimant)
{
    struct queue_result *own = &claimant->run->queues[claimant->queue];
    struct reason unused;

    /* Admission never refuses less, and the next job reports a daemon that has gone. */
    if (*claimant->run->claims_conflict && !own->lacks_claims && own->ended == own->released &&
        own->next && own->next % plan_jobs_per_lap(claimant->plan, claimant->queue) == 0 &&
        can_defer(claimant))
        apply_without_claims(claimant, &unused);
}
