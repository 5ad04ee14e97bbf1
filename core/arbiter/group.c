/* Opens, amends and closes groups. budget.c and runqueue.c charge their members' use to them. */
#include "core/arbiter/internal.h"

struct contract arbiter_terms_in_group(const struct contract *contract)
{
    struct contract own = *contract;

    contract_copy_shared(&own, &(const struct contract){ 0 });
    return own;
}

/* The group's reservation and minimum must not be admitted during this call. */
static int try_terms(const struct arbiter *arbiter, struct arbiter_group *group,
                     const struct contract *contract, struct reason *why)
{
    int64_t old_budget_ns = group->contract.budget_ns;
    int r = contract_check(contract, why);

    if (r == 0)
        r = reservation_check(arbiter, &group->reservation, contract, "run", group->name, why);
    if (r == 0)
        r = minimum_check(arbiter, group->reservation.tenant, contract, "run", group->name, why);
    if (r < 0)
        return r;
    why->text[0] = '\0';
    group->contract = *contract;
    reservation_rescale(&group->reservation, old_budget_ns);
    return 0;
}

int arbiter_open_group(struct arbiter *arbiter, struct arbiter_group *group,
                       struct arbiter_tenant *tenant, const struct contract *contract,
                       struct reason *why)
{
    int r;

    reservation_init(&group->reservation, &group->contract, tenant, group);
    r = try_terms(arbiter, group, contract, why);
    if (r < 0)
        return r;
    group->arbiter = arbiter;
    group->tenant = tenant;
    list_init(&group->queues);
    list_init(&group->class_queues);
    runqueue_init_group(group);
    reservation_admit(arbiter, &group->reservation);
    minimum_admit(arbiter, &group->minimum, group->contract.min);
    list_append(&arbiter->groups, &group->in_arbiter);
    return 0;
}

static void follow_groups(struct arbiter_queue *queue)
{
    arbiter_note_change(queue);
    if (!queue->closed)
        reservation_choose(queue);
}

void arbiter_set_class_group(struct arbiter_queue *queue, struct arbiter_group *group)
{
    INVARIANT(!group || (group->arbiter == queue->arbiter && group->tenant == queue->tenant));
    list_remove(&queue->in_class_group);
    queue->class_group = group;
    if (group)
        list_append(&group->class_queues, &queue->in_class_group);
    follow_groups(queue);
    timeslices_invalidate(queue->arbiter);
}

int arbiter_amend_group(struct arbiter_group *group, const struct contract *contract,
                        struct reason *why)
{
    int r;

    reservation_withdraw(&group->reservation);
    minimum_admit(group->arbiter, &group->minimum, 0);
    r = try_terms(group->arbiter, group, contract, why);
    minimum_admit(group->arbiter, &group->minimum, group->contract.min);
    reservation_admit(group->arbiter, &group->reservation);
    list_for_each (queue, &group->queues, struct arbiter_queue, in_group)
        follow_groups(queue);
    list_for_each (queue, &group->class_queues, struct arbiter_queue, in_class_group)
        follow_groups(queue);
    timeslices_invalidate(group->arbiter);
    return r;
}

void arbiter_close_group(struct arbiter_group *group)
{
    INVARIANT(list_empty(&group->queues) && list_empty(&group->class_queues));
    reservation_withdraw(&group->reservation);
    minimum_admit(group->arbiter, &group->minimum, 0);
    list_remove(&group->in_arbiter);
    partition_release_group(group);
    group->arbiter->undecided = true;
    group->arbiter = NULL;
    group->tenant = NULL;
}
