#include "client/lab/simulator/runs.h"

#include <stdlib.h>

#include "base/hash.h"

struct simulated_run {
    struct arbiter_group group;
    unsigned budget_claims; /* the queues that stand for the run and now claim its budget or min */
};

static struct simulated_run *run_of(const struct simulated_queue *queue,
                                    const struct trace_run *traced)
{
    struct map *runs = &queue->simulation->runs;
    uint64_t key = hash_mix((uintptr_t)traced, queue->traced->tenant) | 1;
    struct simulated_run *run = map_get(runs, key);

    if (run)
        return run;
    run = calloc(1, sizeof(*run));
    if (!run || map_put(runs, key, run) < 0) {
        free(run);
        return NULL;
    }
    run->group.name = traced->name;
    return run;
}

static int set_terms(struct simulated_run *run, const struct simulated_queue *queue,
                     const struct contract *terms, struct reason *why)
{
    if (run->group.arbiter)
        return arbiter_amend_group(&run->group, terms, why);
    return arbiter_open_group(&queue->simulation->arbiter, &run->group, queue->scheduled.tenant,
                              terms, why);
}

/* The run keeps its budget for as long as any queue claims it; see playback/claims.h. */
static int stand_for(struct simulated_run *run, struct simulated_queue *queue,
                     struct contract *contract, struct reason *why)
{
    const struct contract terms = trace_run_terms(contract);
    bool claims = terms.budget_ns || terms.min;
    unsigned others = run->budget_claims - queue->claims_run_budget;
    int r = others ? 0 : set_terms(run, queue, &terms, why);

    if (r < 0)
        return r;
    run->budget_claims = others + claims;
    queue->claims_run_budget = claims;
    *contract = arbiter_terms_in_group(contract);
    return 0;
}

int sim_apply_run_terms(struct simulated_queue *queue, struct contract *contract,
                        struct reason *why)
{
    struct simulated_run *run;

    if (!queue->traced->run)
        return 0;
    run = run_of(queue, queue->traced->run);
    if (!run)
        return fail_no_memory(why);
    queue->scheduled.group = &run->group;
    if (queue->traced->stands_for_run)
        return stand_for(run, queue, contract, why);
    return run->group.arbiter ? 0 : set_terms(run, queue, &queue->traced->run->contract, why);
}

/* As in the daemon, a recorded class goes without a budget that does not fit. */
int sim_join_class_run(struct simulated_queue *queue, struct reason *why)
{
    const struct trace_run *traced = queue->traced->class_run;
    struct simulated_run *run = traced ? run_of(queue, traced) : NULL;
    struct reason refusal;
    int r;

    if (!run)
        return traced ? fail_no_memory(why) : 0;
    r = run->group.arbiter ? 0 : set_terms(run, queue, &traced->contract, &refusal);
    if (r < 0 && queue->simulation->trace->header.origin)
        r = set_terms(run, queue, &(struct contract){ .cap = traced->contract.cap }, &refusal);
    if (r < 0)
        return fail(why, r, "%s", refusal.text);
    arbiter_set_class_group(&queue->scheduled, &run->group);
    return 0;
}

void sim_free_runs(struct simulation *sim)
{
    struct simulated_run *run;

    for (size_t cursor = 0; (run = map_next(&sim->runs, &cursor));)
        free(run);
    map_clear(&sim->runs);
}
