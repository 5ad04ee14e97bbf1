/*
 * Changes the policy of an arbiter that has queues and jobs. Every queue and group gives its terms
 * back under the old policy, and takes them again under the new one. Jobs keep their grants until
 * the next decision, so only the jobs that the new policy holds notice anything.
 */
#include "core/arbiter/internal.h"

static void note_change_everywhere(struct arbiter *arbiter)
{
    struct arbiter_queue *queue;

    while ((queue = runqueue_first_by_rank(arbiter)))
        arbiter_note_change(queue);
    list_for_each (job, &arbiter->granted, struct arbiter_job, in_granted)
        arbiter_note_change(job->queue);
}

static void forget_shares(struct arbiter *arbiter)
{
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        runqueue_forget_share(queue);
}

/*
 * Moves the open queues to the list, which links them by their in_context. Exclusive queues come
 * first, because a reservation moves off a partition, while a partition may not take its CUs.
 */
static void take_queues_out(struct arbiter *arbiter, struct list *open)
{
    struct list others;

    list_init(&others);
    list_for_each (context, &arbiter->contexts, struct arbiter_context, in_arbiter) {
        list_for_each_safe (queue, &context->queues, struct arbiter_queue, in_context) {
            admission_give_terms_back(queue);
            list_append(queue->contract.exclusive ? open : &others, &queue->in_context);
        }
    }
    list_splice(open, &others);
}

static void drop_budget_unless_it_fits(const struct arbiter *arbiter, struct contract *contract,
                                       struct reservation *reservation, const char *kind,
                                       const char *name, struct reason *warning)
{
    int64_t budget_ns = contract->budget_ns;
    struct reason why;

    if (!budget_ns || reservation_check(arbiter, reservation, contract, kind, name, &why) == 0)
        return;
    contract->budget_ns = 0;
    reservation_rescale(reservation, budget_ns);
    reason_set(warning, "the new policy has dropped a budget: %s", why.text);
}

static void drop_exclusive_unless_it_fits(const struct arbiter *arbiter, const struct cu_set *cus,
                                          bool *exclusive, const char *name, struct reason *warning)
{
    struct reason why;

    if (!*exclusive || !enforces_ranks(arbiter) || partition_check(arbiter, name, cus, &why) == 0)
        return;
    *exclusive = false;
    reason_set(warning, "the new policy has dropped exclusive: %s", why.text);
}

/*
 * A budget is checked against all the minimums of the device, and a minimum is admitted under every
 * policy. So a minimum never has to be dropped.
 */
static void readmit_group(struct arbiter_group *group, policy_change_observer *observe)
{
    struct arbiter *arbiter = group->arbiter;
    struct reason warning = { "" };

    drop_budget_unless_it_fits(arbiter, &group->contract, &group->reservation, "run", group->name,
                               &warning);
    reservation_admit(arbiter, &group->reservation);
    drop_exclusive_unless_it_fits(arbiter, &group->cus, &group->exclusive, group->name, &warning);
    if (group->exclusive && enforces_ranks(arbiter))
        cu_set_join(&arbiter->partitioned, &group->cus);
    if (*warning.text)
        observe(NULL, group, &warning);
}

static void readmit_queue(struct arbiter_queue *queue, policy_change_observer *observe)
{
    const struct arbiter *arbiter = queue->arbiter;
    const struct policy *policy = arbiter->settings.policy;
    struct contract *contract = &queue->contract;
    const char *ignored = policy->warning ? policy->warning(contract) : NULL;
    struct reason warning;

    reason_set(&warning, "%s", ignored ? ignored : "");
    drop_budget_unless_it_fits(arbiter, contract, &queue->own_reservation, "queue", queue->name,
                               &warning);
    if (!partition_uses_kept_cus(queue))
        drop_exclusive_unless_it_fits(arbiter, &queue->cus, &contract->exclusive, queue->name,
                                      &warning);
    queue->expected = (struct expectation){ 0 };
    admission_take_terms(queue);
    deferred_apply_terms(queue);
    observe(queue, NULL, &warning);
}

void arbiter_change_policy(struct arbiter *arbiter, const struct policy *policy,
                           policy_change_observer *observe)
{
    struct arbiter_queue *queue;
    struct list open;

    if (policy == arbiter->settings.policy)
        return;
    list_init(&open);
    note_change_everywhere(arbiter);
    take_queues_out(arbiter, &open);
    forget_shares(arbiter);
    list_for_each (group, &arbiter->groups, struct arbiter_group, in_arbiter)
        reservation_withdraw(&group->reservation);
    arbiter->partitioned = (struct cu_set){ 0 };
    arbiter->cu_epoch++;

    arbiter->settings.policy = policy;
    list_for_each (member, &open, struct arbiter_queue, in_context)
        minimum_admit(arbiter, &member->own_minimum, member->contract.min);
    list_for_each (group, &arbiter->groups, struct arbiter_group, in_arbiter)
        readmit_group(group, observe);
    while ((queue = list_pop(&open, struct arbiter_queue, in_context)))
        readmit_queue(queue, observe);
    timeslices_invalidate(arbiter);
}
