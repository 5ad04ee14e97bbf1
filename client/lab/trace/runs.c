/* The runs of a trace. */
#include <string.h>

#include "base/hash.h"
#include "client/lab/trace/trace.h"

/* Returns the key that holds this name, or else the first free key after its hash. */
static uint64_t run_key(const struct trace *trace, const char *name)
{
    uint64_t key = hash_bytes(0, name, strlen(name)) | 1;
    const struct trace_run *run;

    while ((run = map_get(&trace->runs_by_name, key)) && strcmp(run->name, name) != 0)
        key += 2;
    return key;
}

struct trace_run *trace_find_run(const struct trace *trace, const char *name)
{
    return map_get(&trace->runs_by_name, run_key(trace, name));
}

struct contract trace_run_terms(const struct contract *contract)
{
    struct contract terms = { 0 };

    contract_copy_shared(&terms, contract);
    if (terms.budget_ns) {
        terms.period_ns = contract->period_ns;
        terms.deadline_ns = contract->deadline_ns;
    }
    return terms;
}

int trace_add_run(struct trace *trace, const char *name, const struct contract *contract,
                  struct trace_run **run, struct reason *why)
{
    struct trace_run added;

    if (trace_find_run(trace, name))
        return fail(why, -EEXIST, "there is already a run \"%s\"", name);
    memset(&added, 0, sizeof(added));
    snprintf(added.name, sizeof(added.name), "%s", name);
    added.contract = trace_run_terms(contract);
    *run = (struct trace_run *)trace_keep(trace, &added, sizeof(added)); /* no other has the name */
    if (!*run || map_put(&trace->runs_by_name, run_key(trace, name), *run) < 0)
        return fail_no_memory(why);
    return 0;
}

void trace_join_run(struct trace_queue *queue, struct trace_run *run)
{
    struct contract *own = &queue->contract;

    queue->run = run;
    queue->stands_for_run = !run->contract.budget_ns ||
                            (own->period_ns == run->contract.period_ns &&
                             own->deadline_ns == run->contract.deadline_ns && !own->overlap);
    for_each_term (term)
        queue->stands_for_run &= !term->shared || !term_get(term, own);
    if (queue->stands_for_run)
        contract_copy_shared(own, &run->contract);
}

void trace_spread_run_terms(struct trace *trace, size_t queue)
{
    const struct trace_queue *changed = &trace->queues[queue];

    for (size_t i = 0; changed->stands_for_run && i < trace->queue_count; i++) {
        struct trace_queue *other = &trace->queues[i];

        if (other->run != changed->run || !other->stands_for_run)
            continue;
        contract_copy_shared(&other->contract, &changed->contract);
        if (changed->contract.budget_ns) {
            other->contract.period_ns = changed->contract.period_ns;
            other->contract.deadline_ns = changed->contract.deadline_ns;
        }
    }
}
