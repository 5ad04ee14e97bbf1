/*
 * Charges a queue's use to its reservation's budget, its caps and its shares.
 *
 * A reservation is a constant-bandwidth server. Whatever its queue does, it never outranks others
 * for more than its budget in each period: a period cannot begin until the previous period's use is
 * paid for at the rate of budget over period, and a queue that is over budget has only its plain
 * priority.
 */
#include "core/arbiter/internal.h"

/* How far ahead of its cap a queue may get. This lets a lightly loaded queue run without delay. */
#define CAP_BURST_NS (2 * QUANTUM_NS)

/*
 * The most use beyond a budget that is remembered. At the lowest rate, the time needed to pay for
 * much more would overflow.
 */
#define EXCESS_MAX_NS SEC

static int64_t paid_for_by(const struct reservation *reservation)
{
    const struct contract *terms = reservation->terms;

    return reservation->began_ns +
           mul_div(reservation->used_ns, terms->period_ns, terms->budget_ns);
}

static int64_t renews_at(const struct reservation *reservation)
{
    return MAX(paid_for_by(reservation), reservation->began_ns + reservation->terms->period_ns);
}

int64_t budget_left(const struct arbiter_queue *queue)
{
    return queue->reservation->terms->budget_ns - queue->reservation->used_ns;
}

/*
 * A queue that wakes in mid-period loses the budget for the part of its window that has passed.
 * Otherwise it could use the device at a higher density than was admitted.
 */
static void forfeit_what_no_longer_fits(struct reservation *reservation, int64_t now)
{
    int64_t window = contract_window(reservation->terms), budget = reservation->terms->budget_ns;
    int64_t gone = MIN(now - reservation->began_ns, window);

    reservation->used_ns = MAX(reservation->used_ns, mul_div(budget, gone, window));
}

static void begin_period(struct reservation *reservation, int64_t began_ns)
{
    reservation->begun = true;
    reservation->began_ns = began_ns;
    reservation->used_ns = 0;
}

static bool shares_reservation(const struct arbiter_queue *queue)
{
    return queue->reservation != &queue->own_reservation;
}

/* Returns another queue that has work for the same reservation, or NULL. */
static const struct arbiter_queue *fellow_contender(const struct arbiter_queue *queue)
{
    if (!shares_reservation(queue))
        return NULL;
    list_for_each (other, &queue->arbiter->reservations, struct arbiter_queue, in_reservations)
        if (other != queue && other->contending && other->reservation == queue->reservation)
            return other;
    return NULL;
}

/* Call this when queues that the group's budget or cap has let run may have to stop. */
static void note_change_in_group(const struct arbiter_group *group)
{
    list_for_each (queue, &group->class_queues, struct arbiter_queue, in_class_group)
        if (queue->contending)
            arbiter_note_change(queue);
    list_for_each (queue, &group->queues, struct arbiter_queue, in_group)
        if (queue->contending)
            arbiter_note_change(queue);
}

/* In each window, the member of a group that has gone longest without its budget goes first. */
static void take_turn(struct arbiter_queue *queue, bool woke)
{
    const struct reservation *reservation = queue->reservation;
    struct budget_turn turn = { .due_ns =
                                    reservation->began_ns + contract_window(reservation->terms) };

    if (shares_reservation(queue)) {
        turn.priority = best_job(queue)->rank.priority + best_job(queue)->rank.in_tenant;
        turn.served_ns =
            woke || turn.due_ns != queue->turn.due_ns ? queue->served_ns : queue->turn.served_ns;
    }
    queue->turn = turn;
}

int64_t budget_update(struct arbiter_queue *queue, bool woke, int64_t now)
{
    struct reservation *reservation = queue->reservation;
    bool was_on_budget = queue->on_budget, was_idle;

    queue->on_budget = false;
    if (!queue->contending || !is_reserved(queue))
        return NEVER;

    was_idle = woke && !fellow_contender(queue);
    if (!reservation->begun || (was_idle && now >= paid_for_by(reservation)))
        begin_period(reservation, now);
    else if (was_idle)
        forfeit_what_no_longer_fits(reservation, now);
    else if (now >= renews_at(reservation)) /* start on the boundary, unless that is long past */
        begin_period(reservation,
                     MAX(renews_at(reservation), now - reservation->terms->period_ns / 8));
    INVARIANT(reservation->used_ns >= 0 && budget_left(queue) >= -EXCESS_MAX_NS);
    queue->on_budget = budget_left(queue) > 0;
    queue->overruns += was_on_budget && !queue->on_budget;
    take_turn(queue, woke);
    return renews_at(reservation);
}

bool budget_is_available(const struct arbiter_queue *queue, int64_t now)
{
    const struct arbiter_queue *contender;

    if (!is_reserved(queue))
        return false;
    contender = queue->contending ? queue : fellow_contender(queue);
    if (contender)
        return contender->on_budget;
    return !queue->reservation->begun || now >= paid_for_by(queue->reservation);
}

static bool blocks(const struct arbiter_job *held, const struct arbiter_queue *reserved)
{
    struct cu_set cus = arbiter_cus(reserved);

    return held->started && !held->drain_expired && held->queue != reserved &&
           partition_are_rivals(held->queue, &held->grant.cus, reserved, &cus);
}

static void note_drained(struct arbiter_job *held, const struct usage *usage)
{
    struct list *reservations = &held->queue->arbiter->reservations;

    list_remove(&held->in_draining);
    list_for_each (queue, reservations, struct arbiter_queue, in_reservations)
        if (queue->granted && usage->used_ns && blocks(held, queue))
            queue->unblocked_ns = MAX(queue->unblocked_ns, usage->until_ns);
}

/*
 * Returns how much of the reported use was spent waiting behind a held job's launch. Admission has
 * allowed for that time, so it is not charged to the budget.
 */
static int64_t time_blocked(const struct arbiter_queue *queue, const struct usage *usage)
{
    int64_t until = queue->unblocked_ns;

    list_for_each (held, &queue->arbiter->draining, struct arbiter_job, in_draining)
        if (blocks(held, queue))
            until = usage->until_ns;
    return CLAMP(until - usage->began_ns, 0, usage->used_ns);
}

/*
 * A launch that outlasts the budget is still charged to the reservation, unless its job has since
 * been granted on its plain priority.
 */
static bool runs_on_budget(const struct arbiter_job *job)
{
    return job->queue->on_budget || (!job->grant.go && job->grant.budget_ns != NEVER);
}

static void charge_reservation(struct arbiter_queue *queue, const struct usage *usage)
{
    struct reservation *reservation = queue->reservation;
    int64_t budget_ns = reservation->terms->budget_ns;
    int64_t this_period = MAX(usage->until_ns - reservation->began_ns, 0);

    reservation->used_ns += MIN(usage->used_ns - time_blocked(queue, usage), this_period);
    reservation->used_ns = MIN(reservation->used_ns, budget_ns + EXCESS_MAX_NS);
    if (usage->wanted_ns > budget_spendable(queue))
        reservation->used_ns = MAX(reservation->used_ns, budget_ns);
    if (usage->used_ns)
        queue->served_ns = usage->until_ns;
    if (shares_reservation(queue) && budget_left(queue) <= 0)
        note_change_in_group(reservation->group);
}

int64_t budget_spendable(const struct arbiter_queue *queue)
{
    int64_t one_launch = queue->arbiter->settings.max_blocking_ns;

    return queue->reservation->used_ns ? budget_left(queue) : MAX(budget_left(queue), one_launch);
}

/* When a cap changes, the remaining debt is paid at the new rate. Removing the cap clears it. */
static void reprice(struct debt *debt, uint32_t cap, int64_t now)
{
    if (debt->cap != cap && debt->paid_until_ns > now)
        debt->paid_until_ns = cap ? now + mul_div(debt->paid_until_ns - now, debt->cap, cap) : 0;
    debt->cap = cap;
}

void budget_update_caps(struct arbiter_queue *queue, int64_t now)
{
    reprice(&queue->debt, queue->contract.cap, now);
    if (queue->group)
        reprice(&queue->group->debt, group_cap(queue->group), now);
    if (queue->class_group)
        reprice(&queue->class_group->debt, group_cap(queue->class_group), now);
    reprice(&queue->tenant->debt, queue->tenant->cap, now);
}

void arbiter_amend_tenant(struct arbiter_tenant *tenant, uint32_t weight, uint32_t cap)
{
    if (cap != tenant->cap)
        list_for_each (queue, &tenant->queues, struct arbiter_queue, in_tenant)
            arbiter_note_change(queue);
    tenant->weight = weight;
    tenant->cap = cap;
}

void arbiter_share_cap(struct arbiter_tenant *tenant, struct arbiter_tenant *other)
{
    list_remove(&tenant->sharing_cap);
    if (other)
        list_append(&other->sharing_cap, &tenant->sharing_cap);
}

static void charge_cap(struct debt *debt, const struct usage *usage)
{
    if (debt->cap)
        debt->paid_until_ns =
            MAX(debt->paid_until_ns, usage->began_ns) + mul_div(usage->used_ns, 100, debt->cap);
}

/*
 * A reservation may spend its whole budget at once, so its burst must be at least that large.
 * Admission has checked that the cap pays for one budget in each period.
 */
static int64_t burst_under(const struct arbiter_queue *queue, uint32_t cap)
{
    if (!cap || !queue->arbiter->settings.policy->reserves_time)
        return CAP_BURST_NS;
    return MAX(CAP_BURST_NS, mul_div(queue->reservation->terms->budget_ns, 100, cap));
}

static int64_t capped_until(const struct arbiter_queue *queue, const struct debt *debt,
                            uint32_t cap, int64_t withheld_until_ns)
{
    if (!cap)
        return 0;
    return CLAMP(withheld_until_ns, debt->paid_until_ns - burst_under(queue, cap),
                 debt->paid_until_ns);
}

static int64_t capped_by_group(const struct arbiter_queue *queue, const struct arbiter_group *group,
                               int64_t withheld_until_ns)
{
    return group ? capped_until(queue, &group->debt, group_cap(group), withheld_until_ns) : 0;
}

static int64_t capped_by_any(const struct arbiter_queue *queue, int64_t withheld_until_ns)
{
    const struct arbiter_tenant *tenant = queue->tenant;
    int64_t until = MAX(capped_until(queue, &queue->debt, queue->contract.cap, withheld_until_ns),
                        capped_until(queue, &tenant->debt, tenant->cap, withheld_until_ns));

    until = MAX(until, capped_by_group(queue, queue->group, withheld_until_ns));
    return MAX(until, capped_by_group(queue, queue->class_group, withheld_until_ns));
}

int64_t arbiter_capped_until(const struct arbiter_queue *queue)
{
    return capped_by_any(queue, 0);
}

int64_t budget_capped_until(const struct arbiter_queue *queue)
{
    return capped_by_any(queue, queue->burst_withheld_until_ns);
}

/* A reservation's guarantee relies on its burst. */
void arbiter_withhold_burst(struct arbiter_queue *queue, int64_t until_ns)
{
    if (is_reserved(queue) || until_ns <= queue->burst_withheld_until_ns)
        return;
    queue->burst_withheld_until_ns = until_ns;
    arbiter_note_change(queue);
}

static void charge_group(struct arbiter_group *group, const struct usage *usage)
{
    if (!group)
        return;
    charge_cap(&group->debt, usage);
    if (group->debt.paid_until_ns - CAP_BURST_NS > usage->until_ns)
        note_change_in_group(group);
}

static void charge_tenant(struct arbiter_tenant *tenant, const struct usage *usage)
{
    reprice(&tenant->debt, tenant->cap, usage->until_ns);
    charge_cap(&tenant->debt, usage);
    if (tenant->debt.paid_until_ns - CAP_BURST_NS > usage->until_ns)
        list_for_each (queue, &tenant->queues, struct arbiter_queue, in_tenant)
            if (queue->contending)
                arbiter_note_change(queue);
}

static void charge_caps(struct arbiter_queue *queue, const struct usage *usage)
{
    if (!is_under_cap(queue) && list_empty(&queue->tenant->sharing_cap))
        return; /* the next decision clears the debts of caps that have been lifted */
    budget_update_caps(queue, usage->until_ns);
    charge_cap(&queue->debt, usage);
    charge_group(queue->group, usage);
    charge_group(queue->class_group, usage);
    charge_tenant(queue->tenant, usage);
    list_for_each (other, &queue->tenant->sharing_cap, struct arbiter_tenant, sharing_cap)
        charge_tenant(other, usage);
}

static void charge_use(struct arbiter_job *job, const struct usage *usage)
{
    struct arbiter_queue *queue = job->queue;
    struct arbiter *arbiter = queue->arbiter;

    arbiter_note_change(queue);
    queue->used_ns += usage->used_ns;
    queue->tenant->used_ns += usage->used_ns;
    if (queue->group)
        queue->group->used_ns += usage->used_ns;
    queue->longest_launch_ns = MAX(queue->longest_launch_ns, usage->longest_ns);
    job->used_ns += usage->used_ns;
    job->longest_ns = MAX(job->longest_ns, usage->longest_ns);
    job->awaits_grant |= usage->wanted_ns > 0;
    if (usage->used_ns)
        queue->served_in_gap = arbiter->gap_count;
    if (enforces_ranks(arbiter)) {
        charge_caps(queue, usage);
        minimum_charge(job, usage);
        if (runs_on_budget(job))
            charge_reservation(queue, usage);
        else
            runqueue_charge(job, usage->used_ns);
    }
    if (usage->drained && !job->grant.go)
        blocking_note_drained(job, usage->used_ns ? usage->until_ns : 0);
    if (usage->drained && list_linked(&job->in_draining))
        note_drained(job, usage);
}

void arbiter_used(struct arbiter_job *job, const struct usage *reported)
{
    struct usage usage = *reported;

    usage.used_ns = preemption_deduct(job->queue, reported);
    charge_use(job, &usage);
    timeouts_note_usage(job, reported);
    preemption_note_launches(job->queue, &usage);
    preemption_note_progress(job, usage.used_ns);
    preemption_note_drain(job->queue->context, usage.longest_ns, usage.until_ns);
    if (reported->used_ns)
        preemption_note_work(job->queue->context, usage.until_ns);
}

bool arbiter_occupies(const struct arbiter_queue *queue)
{
    const struct arbiter_job *oldest = list_first(&queue->jobs, struct arbiter_job, in_queue);

    return queue->granted || (oldest && list_linked(&oldest->in_draining));
}

void arbiter_idled(struct arbiter_job *job, int64_t idle_ns, int64_t now)
{
    const struct usage usage = { .began_ns = now - idle_ns, .until_ns = now, .used_ns = idle_ns };

    if (!enforces_ranks(job->queue->arbiter))
        return;
    arbiter_note_change(job->queue);
    if (runs_on_budget(job))
        charge_reservation(job->queue, &usage);
    else
        runqueue_charge(job, idle_ns);
}

enum stop arbiter_stop(const struct arbiter_queue *queue, int64_t now)
{
    if (queue->paused)
        return STOP_PAUSED;
    if (queue->suspended)
        return STOP_SUSPENDED;
    return enforces_ranks(queue->arbiter) && budget_capped_until(queue) > now ? STOP_CAPPED
                                                                              : STOP_NONE;
}
