#include "client/lab/explain/history.h"

#include <stdlib.h>
#include <string.h>

#include "client/lab/playback/quantiles.h"
#include "client/lab/simulator/recorded_waits.h"
#include "client/lab/simulator/simulate.h"
#include "client/lab/trace/budget.h"

static int make_room(struct history *history, const struct replay_plan *plan, uint64_t count,
                     struct reason *why)
{
    *history =
        (struct history){ plan, &plan->trace, .jobs = calloc(count + 1, sizeof(*history->jobs)) };
    return history->jobs ? 0 : fail_no_memory(why);
}

/* A trace file may hold inconsistent times, so this enforces release <= start <= end. */
static void add_job(struct history *history, struct past_job job)
{
    job.deadline_ns = trace_deadline(history->trace, job.series, job.release_ns);
    if (job.outcome == TRACE_SKIPPED)
        job.start_ns = job.end_ns = job.deadline_ns;
    else if (job.outcome != TRACE_OK && job.outcome != TRACE_LATE)
        return;
    if (job.start_ns == TRACE_UNKNOWN || job.end_ns == TRACE_UNKNOWN)
        return;
    job.start_ns = MAX(job.start_ns, job.release_ns);
    job.end_ns = MAX(job.end_ns, job.start_ns);
    history->jobs[history->count++] = job;
}

static int by_release(const void *left, const void *right)
{
    const struct past_job *a = left, *b = right;

    if (a->release_ns != b->release_ns)
        return a->release_ns < b->release_ns ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static double cu_share_of(const struct trace *trace, const struct trace_series *series)
{
    const struct trace_device *device = trace_device_of(trace, series->queue);
    const struct contract *contract = &trace->queues[series->queue].contract;
    double all = device && device->cus ? device->cus : hopper_machine.cus.count;
    double own = series->terms.cus ? (double)series->terms.cus : contract->cu_count;

    if (series->terms.cu_mask)
        own = cu_set_count(series->terms.cu_mask);
    else if (own == 0)
        own = cu_set_count(&contract->mask);
    return own > 0 ? MIN(own / all, 1) : 1;
}

struct past_work past_job_work(const struct history *history, const struct past_job *job)
{
    const struct trace_series *series = job->series;
    double share = cu_share_of(history->trace, series), kernels = 0, transfers = 0, gaps = 0, fit;
    int64_t span_ns = job->end_ns - job->start_ns;
    struct past_work work;

    for (size_t i = 0; i < series->step_count; i++) {
        const struct trace_step *step = &series->steps[i];

        *(step->kind == TRACE_KERNEL ? &kernels : &transfers) +=
            step->count * usual_step_ns(step, share);
        gaps += history->simulated && !series->leased ? 0 : step->count * (double)step->gap_ns;
    }
    if (series->receipt.kernels_ns || series->receipt.transfers_ns) {
        kernels = (double)series->receipt.kernels_ns;
        transfers = (double)series->receipt.transfers_ns;
    }
    fit = MIN((double)span_ns / MAX(kernels + transfers, 1), 1);
    work.running_ns = (int64_t)(kernels * fit);
    work.transfers_ns = (int64_t)(transfers * fit);
    work.idle_ns = (int64_t)MIN(gaps, (double)(span_ns - work.running_ns - work.transfers_ns));
    return work;
}

static int charge_budgets(struct history *history, struct reason *why)
{
    const struct trace *trace = history->trace;
    struct budget_meter *meters = calloc(trace->queue_count + 1, sizeof(*meters));

    if (!meters)
        return fail_no_memory(why);
    for (struct past_job *job = history->jobs; job < history->jobs + history->count; job++) {
        const struct contract *terms = budget_terms_of(&trace->queues[job->series->queue]);
        struct past_work work;
        int64_t work_ns, excess_ns;

        if (!terms || !history_policy(history)->reserves_time)
            continue;
        work = past_job_work(history, job);
        work_ns = work.running_ns + work.transfers_ns;
        excess_ns = budget_charge(&meters[job->series->queue], terms, job->release_ns, job->end_ns,
                                  work_ns);
        job->over_budget = excess_ns > 0;
        job->reserved_ns = work_ns - excess_ns;
    }
    free(meters);
    return 0;
}

int history_from_receipts(struct history *history, struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    int r = make_room(history, plan, trace->series_count, why);

    if (r == 0)
        r = plan_assign_contexts(plan, why);
    if (r == 0)
        r = discount_recorded_waits(&plan->trace, why);
    if (r < 0)
        return r;
    history->preemption = trace->header.preemption;
    for (size_t i = 0; i < trace->series_count; i++) {
        const struct trace_series *series = &trace->series[i];

        add_job(history,
                (struct past_job){ series, series->release_ns, series->receipt.start_ns,
                                   series->receipt.end_ns, .outcome = series->receipt.outcome });
    }
    qsort(history->jobs, history->count, sizeof(*history->jobs), by_release);
    return charge_budgets(history, why);
}

static void add_results(struct history *history, const struct replay_plan *plan,
                        const struct run *run)
{
    for (size_t queue = 0; queue < plan->trace.queue_count; queue++) {
        for (uint64_t i = 0; i < run->queues[queue].released; i++) {
            const struct job_result *result = &run->queues[queue].jobs[i];

            add_job(history, (struct past_job){ result->series, result->release_ns,
                                                result->start_ns, result->end_ns,
                                                .outcome = (enum trace_outcome)result->outcome });
        }
    }
    qsort(history->jobs, history->count, sizeof(*history->jobs), by_release);
}

int history_from_simulation(struct history *history, struct replay_plan *plan, const char *policy,
                            bool preemption, struct reason *why)
{
    const struct machine machine = machine_for(&hopper_machine, &plan->trace);
    struct sim_config config = sim_config_default(&machine);
    struct run run = { 0 };
    int r = make_room(history, plan, plan->trace.job_count, why);

    config.preemption = preemption;
    history->preemption = preemption;
    history->simulated = true;
    if (r == 0)
        r = simulate_trace(&config, policy, plan, &run, why);
    if (r == 0)
        add_results(history, plan, &run);
    run_destroy(&run);
    return r < 0 ? r : charge_budgets(history, why);
}

static bool is_worse(const struct past_job *job, const struct past_job *than)
{
    if (past_job_missed(job) != past_job_missed(than))
        return past_job_missed(job);
    return past_job_latency(job) > past_job_latency(than);
}

int history_stats(const struct history *history, bool settled, struct queue_stats *stats,
                  struct reason *why)
{
    const struct trace *trace = history->trace;
    const struct past_job *end = history->jobs + history->count;
    int64_t *latencies = calloc(history->count + 1, sizeof(*latencies));
    struct {
        size_t first, count;
        bool skip;
    } *parts = calloc(trace->queue_count + 1, sizeof(*parts));

    if (!latencies || !parts) {
        free(latencies);
        free(parts);
        return fail_no_memory(why);
    }
    for (const struct past_job *job = history->jobs; job < end; job++)
        parts[job->series->queue].count++;
    for (size_t i = 0; i < trace->queue_count; i++) {
        stats[i] = (struct queue_stats){ 0 };
        parts[i].skip =
            settled && trace->queues[i].contract.period_ns && trace->queues[i].job_count > 1;
        parts[i + 1].first = parts[i].first + parts[i].count;
    }
    for (const struct past_job *job = history->jobs; job < end; job++) {
        size_t queue = job->series->queue;
        struct queue_stats *own = &stats[queue];

        if (parts[queue].skip) {
            parts[queue].skip = false;
            continue;
        }
        latencies[parts[queue].first + own->jobs++] = past_job_latency(job);
        own->misses += past_job_missed(job);
        if (!own->worst || is_worse(job, own->worst))
            own->worst = job;
        own->worst_ns = past_job_latency(own->worst);
    }
    for (size_t i = 0; i < trace->queue_count; i++)
        stats[i].median_ns = quantiles_of_times(latencies + parts[i].first, stats[i].jobs).p50_ns;
    free(latencies);
    free(parts);
    return 0;
}

const struct policy *history_policy(const struct history *history)
{
    const char *name = history->trace->header.policy;
    const struct policy *policy = name ? policy_find(name) : NULL;

    return policy ? policy : policy_table[0];
}

struct rank past_job_rank(const struct history *history, const struct past_job *job)
{
    const struct policy *policy = history_policy(history);
    const struct trace_queue *queue = &history->trace->queues[job->series->queue];
    struct rank rank = policy->rank(
        &(struct policy_job){ &queue->contract, (int32_t)past_job_priority(history->trace, job),
                              job->deadline_ns ? job->deadline_ns : NEVER });

    if (policy->reserves_time && budget_terms_of(queue) && !job->over_budget)
        rank.priority = RESERVED_PRIORITY;
    if (!policy->orders_across_tenants)
        rank.deadline_ns = NEVER;
    return rank;
}

bool history_share_device(const struct trace *trace, size_t queue, size_t other)
{
    const char *a = trace->queues[queue].device, *b = trace->queues[other].device;

    return strcmp(*a ? a : "0", *b ? b : "0") == 0;
}

bool history_share_context(const struct history *history, size_t queue, size_t other)
{
    return history->plan->contexts[queue] == history->plan->contexts[other];
}

int64_t past_job_priority(const struct trace *trace, const struct past_job *job)
{
    const struct trace_series *series = job->series;

    return series->terms.has_priority ? series->terms.priority
                                      : trace->queues[series->queue].contract.priority;
}
