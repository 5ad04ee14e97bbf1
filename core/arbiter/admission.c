/* Admits, amends and closes queues. */
#include "core/arbiter/internal.h"

static bool same_cu_terms(const struct contract *a, const struct contract *b)
{
    return a->cu_count == b->cu_count && a->has_mask == b->has_mask &&
           a->exclusive == b->exclusive && (!a->has_mask || cu_set_equal(&a->mask, &b->mask));
}

/*
 * Checks a contract and places its CUs. If the queue is being amended, the caller must first have
 * given back its present terms, so that the queue does not compete with itself.
 */
static int admission_check(const struct arbiter *arbiter, const struct arbiter_queue *queue,
                           const struct contract *contract, bool keeps_cus, struct cu_set *cus,
                           struct reason *why)
{
    const struct policy *policy = arbiter->settings.policy;
    const char *ignored = policy->warning ? policy->warning(contract) : NULL;
    int r = contract_check(contract, why);

    if (r == 0)
        r = reservation_check(arbiter, &queue->own_reservation, contract, "queue", queue->name,
                              why);
    if (r == 0)
        r = minimum_check(arbiter, queue->tenant, contract, "queue", queue->name, why);
    if (r < 0)
        return r;
    why->text[0] = '\0';
    *cus = queue->cus;
    if (!keeps_cus)
        r = partition_place_queue(arbiter, queue, contract, cus, why);
    if (r == 0 && ignored)
        reason_set(why, "%s", ignored);
    return r;
}

void admission_take_terms(struct arbiter_queue *queue)
{
    struct arbiter *arbiter = queue->arbiter;

    queue->max_priority = queue->base_priority = ranking_base_priority(queue);
    grants_count_priority(arbiter, queue->max_priority, +1);
    arbiter->overlapping_at[queue->base_priority - PRIORITY_MIN] += queue->contract.overlap;
    list_append(&queue->context->queues, &queue->in_context);
    partition_claim_cus(queue);
    if (queue->contract.period_ns && arbiter->settings.policy->reserves_time)
        list_append(&arbiter->periodic, &queue->in_periodic);
    reservation_admit(arbiter, &queue->own_reservation);
    reservation_choose(queue);
    minimum_admit(arbiter, &queue->own_minimum, queue->contract.min);
}

void admission_give_terms_back(struct arbiter_queue *queue)
{
    INVARIANT(!queue->closed && list_linked(&queue->in_context));
    arbiter_note_change(queue);
    grants_count_priority(queue->arbiter, queue->max_priority, -1);
    queue->arbiter->overlapping_at[queue->base_priority - PRIORITY_MIN] -= queue->contract.overlap;
    partition_release_cus(queue);
    list_remove(&queue->in_context);
    queue->context->is_summarised = false;
    list_remove(&queue->in_periodic);
    periodic_refile(queue);
    list_remove(&queue->in_reservations);
    reservation_withdraw(&queue->own_reservation);
    minimum_admit(queue->arbiter, &queue->own_minimum, 0);
}

void admission_raise_max_priority(struct arbiter_queue *queue, int32_t priority)
{
    if (priority <= queue->max_priority)
        return;
    grants_count_priority(queue->arbiter, queue->max_priority, -1);
    queue->max_priority = priority;
    queue->context->is_summarised = false;
    grants_count_priority(queue->arbiter, queue->max_priority, +1);
}

int arbiter_open_queue(struct arbiter *arbiter, struct arbiter_queue *queue,
                       const struct contract *contract, struct reason *why)
{
    struct cu_set cus;
    int r;

    INVARIANT(!queue->group || (queue->group->arbiter && queue->group->tenant == queue->tenant));
    reservation_init(&queue->own_reservation, &queue->contract, queue->tenant, queue->group);
    r = admission_check(arbiter, queue, contract, false, &cus, why);
    if (r < 0)
        return r;
    queue->arbiter = arbiter;
    queue->contract = *contract;
    queue->cus = cus;
    list_init(&queue->jobs);
    list_init(&queue->in_changed);
    list_init(&queue->in_periodic);
    list_init(&queue->in_reservations);
    list_init(&queue->in_group);
    list_init(&queue->in_class_group);
    list_append(&queue->tenant->queues, &queue->in_tenant);
    if (queue->group)
        list_append(&queue->group->queues, &queue->in_group);
    ranking_init_queue(queue);
    deferred_init_queue(queue);
    admission_take_terms(queue);
    minimum_admit_tenant(arbiter, queue->tenant, why);
    return 0;
}

static void change_terms(struct arbiter_queue *queue, const struct contract *contract,
                         const struct cu_set *cus)
{
    const struct contract old = queue->contract;

    queue->contract = *contract;
    queue->cus = *cus;
    queue->arbiter->cu_epoch++;
    if (contract->period_ns != old.period_ns)
        queue->expected = (struct expectation){ 0 };
    reservation_rescale(&queue->own_reservation, old.budget_ns);
}

int arbiter_amend_queue(struct arbiter_queue *queue, const struct contract *contract,
                        struct reason *why)
{
    int32_t max_priority = queue->max_priority;
    struct cu_set cus;
    int r;

    if (contract->out_of_order != queue->contract.out_of_order)
        return fail(why, -EINVAL, "out_of_order is fixed when a queue opens");
    admission_give_terms_back(queue);
    r = admission_check(queue->arbiter, queue, contract, same_cu_terms(contract, &queue->contract),
                        &cus, why);
    if (r == 0)
        change_terms(queue, contract, &cus);
    admission_take_terms(queue);
    if (r < 0) {
        admission_raise_max_priority(queue, max_priority);
        return r;
    }
    minimum_admit_tenant(queue->arbiter, queue->tenant, why);
    deferred_apply_terms(queue);
    return 0;
}

void arbiter_close_queue(struct arbiter_queue *queue)
{
    arbiter_cancel_all(queue);
    admission_give_terms_back(queue);
    queue->closed = true;
}

void arbiter_remove_queue(struct arbiter_queue *queue)
{
    INVARIANT(queue->closed && list_empty(&queue->jobs) && !queue->granted);
    runqueue_dequeue(queue);
    runqueue_leave_share(queue);
    heap_remove(&queue->arbiter->alarms, &queue->in_alarms);
    list_remove(&queue->in_changed);
    list_remove(&queue->in_unsettled);
    list_remove(&queue->in_tenant);
    list_remove(&queue->in_group);
    minimum_remove_queue(queue);
    list_remove(&queue->in_class_group);
}

void arbiter_suspend(struct arbiter_queue *queue, bool suspended)
{
    arbiter_note_change(queue);
    queue->suspended = suspended;
    periodic_refile(queue);
}

void arbiter_pause(struct arbiter_queue *queue, bool paused)
{
    arbiter_note_change(queue);
    queue->paused = paused;
    periodic_refile(queue);
}

void arbiter_stall(struct arbiter_queue *queue, bool stalled)
{
    queue->arbiter->undecided |= queue->stalled != stalled;
    queue->stalled = stalled;
}
