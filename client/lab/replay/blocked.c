#include "client/lab/replay/blocked.h"

#include <inttypes.h>

#include "base/units.h"
#include "client/ctl/command.h"
#include "client/lab/simulator/machine.h"
#include "core/policy/policy.h"

static int64_t longest_launch_in(const struct queue_result *queue)
{
    int64_t longest_ns = 0;

    for (const struct series_cursor *each = queue->last_series; each; each = each->earlier)
        longest_ns = MAX(longest_ns, longest_launch(each->series));
    return longest_ns;
}

/* Counts only kernels, at their time on all CUs, so the job needs at least this much. */
static int64_t longest_job_in(const struct queue_result *queue)
{
    double longest_ns = 0;

    for (const struct series_cursor *each = queue->last_series; each; each = each->earlier) {
        const struct trace_step *steps = each->series->steps;
        double job_ns = 0;

        for (size_t i = 0; i < each->series->step_count; i++)
            if (steps[i].kind == TRACE_KERNEL)
                job_ns += steps[i].count * usual_step_ns(&steps[i], 1);
        longest_ns = MAX(longest_ns, job_ns);
    }
    return (int64_t)MIN(longest_ns, (double)(INT64_MAX / 2));
}

void blocked_explain(const struct replay_plan *plan, const struct run *run, size_t queue,
                     const char *subject)
{
    const struct summary *summary = &run->queues[queue].summary;
    const struct policy *policy = policy_find(run->policy);
    int64_t budget_ns = plan->trace.queues[queue].contract.budget_ns, job_ns;

    if (!budget_ns || !summary->misses || !policy || !policy->reserves_time)
        return;
    job_ns = longest_job_in(&run->queues[queue]);
    if (job_ns > budget_ns)
        notice("%s: its longest job has %s of kernels, but its budget is %s; work beyond the "
               "budget is not reserved, so raise the budget",
               subject, format_duration(job_ns).text, format_duration(budget_ns).text);
    for (const struct miss_tally *tally = summary->missed_behind;
         tally < summary->missed_behind + HOLDERS_KEPT && tally->misses; tally++) {
        size_t holder = tally->held_by - 1;
        int64_t launch_ns = longest_launch_in(&run->queues[holder]);
        bool preempted = run->preemption && plan->contexts[holder] != plan->contexts[queue];
        /* Beyond its budget, the queue waits for such a holder however short the launches are. */
        bool outranked = job_ns > budget_ns && plan->trace.queues[holder].contract.priority >=
                                                   plan->trace.queues[queue].contract.priority;

        if (!preempted && !outranked &&
            MIN(launch_ns, tally->longest_held_ns) > run->max_blocking_ns)
            notice("%s: %" PRIu32 " of its %" PRIu64 " misses waited behind queue \"%s\", whose "
                   "launches take up to %s; a reservation allows for %s (max_blocking), so shorten "
                   "those launches or make them sliceable",
                   subject, tally->misses, summary->misses, plan->trace.queues[holder].name,
                   format_duration(launch_ns).text, format_duration(run->max_blocking_ns).text);
    }
}
