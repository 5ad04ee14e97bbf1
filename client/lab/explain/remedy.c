#include "client/lab/explain/remedy.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "client/lab/playback/quantiles.h"
#include "client/lab/simulator/machine.h"
#include "core/priority.h"

#define set_options(change, ...) snprintf((change)->options, sizeof((change)->options), __VA_ARGS__)

/* The time that a budget needs beyond the job's own, for launches and a context switch. */
#define BUDGET_SLACK_NS (200 * USEC)

/* A queue counts as periodic if four in five gaps between releases are within 10% of the median. */
int remedy_find_period(const struct experiment *experiment, int64_t *period_ns, struct reason *why)
{
    int64_t *gaps = calloc((size_t)(experiment->end - experiment->first), sizeof(*gaps));
    int64_t median_ns, sum_ns = 0, regular = 0;
    const struct past_job *last = NULL;
    size_t count = 0;

    if (!gaps)
        return fail_no_memory(why);
    for (const struct past_job *job = experiment->first; job < experiment->end; job++) {
        if (job->series->queue != experiment->queue)
            continue;
        if (last)
            gaps[count++] = job->release_ns - last->release_ns;
        last = job;
    }
    sort_times(gaps, count);
    median_ns = gaps[count / 2];
    for (size_t i = 0; i < count; i++) {
        if (llabs(gaps[i] - median_ns) <= median_ns / 10) {
            sum_ns += gaps[i];
            regular++;
        }
    }
    *period_ns = regular >= 4 && 5 * regular >= 4 * (int64_t)count ? sum_ns / regular : 0;
    free(gaps);
    return 0;
}

/* Rounds *ns to a value that people would type, such as "33.3ms", and returns that text. */
static struct quantity_text round_for_typing(int64_t *ns)
{
    struct quantity_text typed = format_duration(*ns);
    char *blank = strchr(typed.text, ' ');
    struct reason unused;

    memmove(blank, blank + 1, strlen(blank));
    parse_duration(typed.text, ns, &unused);
    return typed;
}

static const struct trace *trace_of(const struct evidence *evidence)
{
    return evidence->experiment->history->trace;
}

/* Returns the job's longest wait behind another queue, or NULL. */
static const struct wait *rival_of(const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->breakdown->wait_count; i++)
        if (evidence->breakdown->waits[i].name)
            return &evidence->breakdown->waits[i];
    return NULL;
}

static bool has_priorities(const struct variant *variant)
{
    return policy_find(variant->policy) == &policy_arbiter;
}

bool remedy_arbitrate(const struct evidence *evidence, struct variant *variant,
                      struct change *change)
{
    (void)evidence;
    if (has_priorities(variant))
        return false;
    reason_set(&change->what,
               "Set \"policy\": \"arbiter\" in gpuarbd's configuration. Under %s, priorities and "
               "reservations are not enforced.",
               variant->policy);
    change->setting = "policy";
    variant->policy = "arbiter";
    return true;
}

/* Under a cap that binds both queues, a higher priority would only take the other's part of it. */
static bool is_worth_outranking(const struct wait *wait, const struct wait *cap)
{
    return wait->cause == CAUSE_QUEUE && !(wait->shares_cap && cap && cap->ns > wait->ns / 10);
}

bool remedy_outrank(const struct evidence *evidence, struct variant *variant, struct change *change)
{
    const struct breakdown *breakdown = evidence->breakdown;
    const struct wait *cap = breakdown_find(breakdown, CAUSE_CAP);
    int64_t own = past_job_priority(trace_of(evidence), evidence->job), highest = own - 1;
    const char *rival = NULL;

    for (const struct wait *wait = breakdown->waits;
         wait < breakdown->waits + breakdown->wait_count; wait++) {
        int64_t priority = wait->queue == NO_QUEUE ? own : wait->priority;

        if (is_worth_outranking(wait, cap) && priority > highest) {
            highest = priority;
            rival = wait->name;
        }
    }
    if (!rival || highest == PRIORITY_MAX || variant->raised || !has_priorities(variant))
        return false;
    variant->contract.priority = (int32_t)MIN(highest + 10, PRIORITY_MAX);
    variant->raised = true;
    change->setting = "priority";
    set_options(change, "--priority %d", variant->contract.priority);
    reason_set(&change->what, "It then outranks %s.", rival);
    return true;
}

static bool preempt(const struct evidence *evidence, struct variant *variant, struct change *change)
{
    if (variant->preemption ||
        !may_have_time_slices(trace_device_of(trace_of(evidence), change->queue)))
        return false;
    change->setting = "preemption";
    reason_set(&change->what, "Turn preemption on, so that the GPU stops lower kernels at once. It "
                              "seems to have been off, and `gpuarbctl status` says why.");
    variant->preemption = true;
    return true;
}

/*
 * Whether the GPU can preempt the rival, in which case the length of the rival's launches does not
 * matter.
 */
static bool is_preemptible(const struct evidence *evidence, const struct variant *variant,
                           const struct wait *rival)
{
    const struct experiment *experiment = evidence->experiment;

    if (!has_priorities(variant))
        return rival->cause == CAUSE_PREEMPTION;
    return variant->preemption && rival->queue != NO_QUEUE &&
           rival->priority < MAX(variant->contract.priority,
                                 past_job_priority(trace_of(evidence), evidence->job)) &&
           !history_share_context(experiment->history, experiment->queue, rival->queue);
}

static bool uncap(const struct evidence *evidence, struct variant *variant, struct change *change)
{
    (void)evidence;
    if (!variant->contract.cap)
        return false;
    change->setting = "cap";
    set_options(change, "--cap none");
    reason_set(&change->what, "Its cap of %u%% delays it even on an idle device.",
               variant->contract.cap);
    variant->contract.cap = 0;
    return true;
}

/* A queue that stands for its run shows the run's cap as its own, and uncap() lifts that. */
static bool uncap_run(const struct evidence *evidence, struct variant *variant,
                      struct change *change)
{
    const struct trace_queue *queue = &trace_of(evidence)->queues[change->queue];

    if (!queue->run || queue->stands_for_run || !queue->run->contract.cap || variant->run_uncapped)
        return false;
    change->setting = "run_cap";
    reason_set(&change->what, "Remove the cap of %u%% on run %s.", queue->run->contract.cap,
               queue->run->name);
    variant->run_uncapped = true;
    return true;
}

static bool uncap_class(const struct evidence *evidence, struct variant *variant,
                        struct change *change)
{
    const struct trace_run *class_run = trace_of(evidence)->queues[change->queue].class_run;

    if (!class_run || !class_run->contract.cap || variant->class_uncapped)
        return false;
    change->setting = "class_cap";
    reason_set(&change->what, "Remove the cap of %u%% on class %s in the configuration.",
               class_run->contract.cap, class_run->name);
    variant->class_uncapped = true;
    return true;
}

static bool uncap_tenant(const struct evidence *evidence, struct variant *variant,
                         struct change *change)
{
    const struct trace *trace = trace_of(evidence);
    size_t index = trace->queues[change->queue].tenant;

    if (!index || !trace->tenants[index - 1].cap || variant->tenant_uncapped)
        return false;
    change->setting = "tenant_cap";
    reason_set(&change->what, "Remove the cap of %u%% in the rule for tenant %s.",
               trace->tenants[index - 1].cap, trace->tenants[index - 1].name);
    variant->tenant_uncapped = true;
    return true;
}

static bool stop_overlap(const struct evidence *evidence, struct variant *variant,
                         struct change *change)
{
    (void)evidence;
    if (!variant->contract.overlap)
        return false;
    change->setting = "overlap";
    set_options(change, "--no-overlap");
    reason_set(&change->what, "Lower work is then held while it runs.");
    variant->contract.overlap = false;
    return true;
}

static bool widen(const struct evidence *evidence, struct variant *variant, struct change *change)
{
    struct contract *contract = &variant->contract;

    (void)evidence;
    if (!contract->cu_count && !contract->has_mask)
        return false;
    change->setting = "cus";
    set_options(change, "--cus all%s", contract->exclusive ? " --no-exclusive" : "");
    reason_set(&change->what, "Its kernels then have the whole device.");
    contract->cu_count = 0;
    contract->mask = (struct cu_set){ 0 };
    contract->has_mask = contract->exclusive = false;
    return true;
}

static bool announce(const struct evidence *evidence, struct variant *variant,
                     struct change *change)
{
    int64_t period_ns = evidence->period_ns;

    if (!period_ns || !rival_of(evidence) ||
        llabs(variant->contract.period_ns - period_ns) <= period_ns / 50)
        return false;
    change->setting = "period";
    set_options(change, "--period %s", round_for_typing(&period_ns).text);
    reason_set(&change->what, "Its jobs come regularly, so %s.",
               !has_priorities(variant) ? "it can go before the queues with longer periods or none"
               : is_preemptible(evidence, variant, rival_of(evidence))
                   ? "the GPU can switch to its context before each one arrives"
                   : "gpuarb can keep the GPU free for each one");
    variant->contract.period_ns = period_ns;
    return true;
}

static bool reserve(const struct evidence *evidence, struct variant *variant, struct change *change)
{
    int64_t own_ns = evidence->breakdown->running_ns + evidence->breakdown->transfers_ns;
    int64_t budget_ns = own_ns + own_ns / 4 + BUDGET_SLACK_NS, period_ns = evidence->period_ns;

    if (!period_ns || !has_priorities(variant) || !rival_of(evidence) ||
        variant->contract.budget_ns >= own_ns + own_ns / 8)
        return false;
    change->setting = "budget";
    set_options(change, "--period %s --budget %s", round_for_typing(&period_ns).text,
                round_for_typing(&budget_ns).text);
    reason_set(&change->what, "%s",
               variant->contract.budget_ns ? "Its job needs more than its budget."
                                           : "A reservation goes before every priority.");
    variant->contract.period_ns = period_ns;
    variant->contract.budget_ns = budget_ns;
    return true;
}

/* A queue that already has a reservation should mend that before it asks for a priority. */
static bool raise_budget(const struct evidence *evidence, struct variant *variant,
                         struct change *change)
{
    return variant->contract.budget_ns && reserve(evidence, variant, change);
}

static bool poll_busily(const struct evidence *evidence, struct variant *variant,
                        struct change *change)
{
    const struct wait *wait = breakdown_find(evidence->breakdown, CAUSE_DISPATCH);

    if (variant->contract.busy_poll || !wait || wait->ns < past_job_latency(evidence->job) / 5)
        return false;
    change->setting = "busy_poll";
    set_options(change, "--busy-poll");
    reason_set(&change->what, "Threads then spin instead of sleeping, which costs CPU time.");
    variant->contract.busy_poll = true;
    return true;
}

static bool slice_rival(const struct evidence *evidence, struct variant *variant,
                        struct change *change)
{
    const struct wait *wait = rival_of(evidence);

    if (!wait || wait->queue == NO_QUEUE || variant->sliced != NO_QUEUE ||
        is_preemptible(evidence, variant, wait))
        return false;
    change->setting = "sliceable";
    change->queue = variant->sliced = wait->queue;
    reason_set(&change->what,
               "Shorten the launches of %s, or make them sliceable. They take up to %s, and "
               "cannot be stopped.",
               wait->name, format_duration(wait->longest_launch_ns).text);
    return true;
}

static bool partition(const struct evidence *evidence, struct variant *variant,
                      struct change *change)
{
    const struct trace_device *device = trace_device_of(trace_of(evidence), change->queue);
    struct contract *contract = &variant->contract;
    uint32_t cus = (device && device->cus ? device->cus : hopper_machine.cus.count) / 8 * 2;

    if (!cus || !rival_of(evidence) || evidence->job->series->leased || contract->cu_count ||
        contract->has_mask)
        return false;
    change->setting = "exclusive";
    set_options(change, "--cus %u --exclusive", cus);
    reason_set(&change->what, "Other queues then cannot use its compute units.");
    contract->cu_count = cus;
    contract->exclusive = true;
    return true;
}

static bool pipeline(const struct evidence *evidence, struct variant *variant,
                     struct change *change)
{
    if (variant->contract.out_of_order || evidence->job->series->leased ||
        !evidence->breakdown->transfers_ns || !breakdown_find(evidence->breakdown, CAUSE_BACKLOG))
        return false;
    change->setting = "out_of_order";
    reason_set(&change->what, "Open the queue with out_of_order, if its jobs are independent. One "
                              "job's transfers then overlap another's kernels.");
    variant->contract.out_of_order = true;
    return true;
}

remedy *const remedies[] = {
    remedy_arbitrate, raise_budget, remedy_outrank, preempt,   uncap,    uncap_run,
    uncap_class,      uncap_tenant, stop_overlap,   widen,     announce, reserve,
    poll_busily,      slice_rival,  pipeline,       partition, NULL,
};
