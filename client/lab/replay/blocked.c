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

void blocked_explain(const struct replay_plan *plan, const struct run *run, size_t queue,
                     const char *subject)
{
    const struct summary *summary = &run->queues[queue].summary;
    const struct policy *policy = policy_find(run->policy);

    if (!plan->trace.queues[queue].contract.budget_ns || !policy || !policy->reserves_time)
        return;
    for (const struct miss_tally *tally = summary->missed_behind;
         tally < summary->missed_behind + HOLDERS_KEPT && tally->misses; tally++) {
        size_t holder = tally->held_by - 1;
        int64_t launch_ns = longest_launch_in(&run->queues[holder]);
        bool preempted = run->preemption && plan->contexts[holder] != plan->contexts[queue];

        if (!preempted && MIN(launch_ns, tally->longest_held_ns) > run->max_blocking_ns)
            notice("%s: %" PRIu32 " of its %" PRIu64 " misses waited behind queue \"%s\", whose "
                   "launches take up to %s; a reservation allows for %s (max_blocking), so shorten "
                   "those launches or make them sliceable",
                   subject, tally->misses, summary->misses, plan->trace.queues[holder].name,
                   format_duration(launch_ns).text, format_duration(run->max_blocking_ns).text);
    }
}
