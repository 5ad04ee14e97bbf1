#include "client/ctl/replay/plan.h"

#include <stdlib.h>

int plan_list_jobs(struct plan *plan, struct reason *why)
{
    plan->jobs = calloc(plan->trace.queue_count, sizeof(struct trace_job *));
    for (size_t i = 0; plan->jobs && i < plan->trace.queue_count; i++) {
        plan->jobs[i] = trace_list_jobs(&plan->trace, i);
        if (!plan->jobs[i])
            return fail_no_memory(why);
    }
    return plan->jobs ? 0 : fail_no_memory(why);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; plan->jobs && i < plan->trace.queue_count; i++)
        free(plan->jobs[i]);
    free(plan->jobs);
    plan->jobs = NULL;
    trace_free(&plan->trace);
}

size_t plan_max_waiting(const struct plan *plan)
{
    if (plan->trace.job_count <= plan->max_waiting)
        return SIZE_MAX;
    return MAX(plan->max_waiting / plan->trace.queue_count, 1);
}
