#include "daemon/admin/policy.h"

#include "base/log.h"
#include "daemon/sched/membership.h"
#include "daemon/state/shares.h"

/* Makes what `status` shows agree with the arbiter, which may have dropped terms that do not fit.
 */
static void note_readmitted(struct queue *queue, const struct reason *warning)
{
    const struct arbiter_queue *scheduled = &queue->scheduled;
    const struct contract *budgeted =
        queue_stands_for_run(queue) ? &scheduled->group->contract : &scheduled->contract;
    struct contract *terms = &queue->terms.contract;

    queue->warning = *warning;
    notes_forget(&queue->notes);
    if (terms->budget_ns == budgeted->budget_ns &&
        terms->exclusive == scheduled->contract.exclusive)
        return;
    if (!*warning->text)
        reason_set(&queue->warning,
                   "the new policy has dropped its run's budget, which did not fit");
    log_warning("queue \"%s\": %s", queue->name, queue->warning.text);
    terms->budget_ns = budgeted->budget_ns;
    terms->exclusive = scheduled->contract.exclusive;
}

static void observe(struct arbiter_queue *queue, struct arbiter_group *group,
                    const struct reason *warning)
{
    if (group)
        log_warning("%s", warning->text);
    else
        note_readmitted(container_of(queue, struct queue, scheduled), warning);
}

void policy_apply_again(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    struct queue *queue;

    for (size_t i = 0; i < daemon->device_count; i++)
        arbiter_change_policy(&daemon->devices[i].arbiter, config->policy, observe);
    for (size_t cursor = 0; (queue = map_next(&daemon->queues, &cursor));) {
        if (!queue->runner || queue->closed)
            continue;
        queue_join_minimum(queue);
        queue_update_overlap(queue);
    }
}
