/*
 * Admits, amends and closes queues.
 *
 * Reservations are served earliest deadline first. Each can be blocked by one launch of lower work,
 * or by the rest of a time slice where that work can be preempted. A reservation's density is its
 * budget divided by its window. All reservations can be kept if, in each one's window, the blocking
 * time fits together with the densities of all reservations whose windows are no longer.
 */
#include "base/units.h"
#include "core/arbiter/internal.h"

#define WHOLE INT64_C(1000000000000) /* a density of 100% of the device */
#define SMALLEST_BUDGET_NS USEC

static int64_t density_of(const struct contract *contract)
{
    return mul_div(contract->budget_ns, WHOLE, contract_window(contract));
}

/* A context that opens later may not be preemptible, so one launch is always allowed for. */
static int64_t longest_blocking(const struct arbiter *arbiter)
{
    bool preempts = arbiter->settings.has_time_slices && timeslices_enabled(arbiter);

    return MAX(arbiter->settings.max_blocking_ns, preempts ? PREEMPTION_NS : 0);
}

/*
 * Returns the largest budget that a new reservation with this window could have. The list of
 * reservations is sorted by window.
 */
static int64_t room_on_device(const struct arbiter *arbiter, int64_t window)
{
    int64_t blocking = longest_blocking(arbiter), taken = 0;
    int64_t room = WHOLE - mul_div(MIN(blocking, window), WHOLE, window), own_room = room;

    list_for_each (other, &arbiter->reservations, struct arbiter_queue, in_reservations) {
        int64_t its_window = contract_window(&other->contract);

        taken += density_of(&other->contract);
        room =
            MIN(room, its_window <= window ? own_room - taken
                                           : WHOLE - mul_div(blocking, WHOLE, its_window) - taken);
    }
    return room > 0 ? mul_div(window, room, WHOLE) : 0;
}

static int64_t room_under_caps(const struct arbiter *arbiter, const struct arbiter_tenant *tenant,
                               const struct contract *contract)
{
    int64_t room = tenant->cap ? WHOLE / 100 * tenant->cap : NEVER;

    list_for_each (other, &arbiter->reservations, struct arbiter_queue, in_reservations)
        if (other->tenant == tenant && tenant->cap)
            room -= mul_div(other->contract.budget_ns, WHOLE, other->contract.period_ns);
    if (contract->cap)
        room = MIN(room, WHOLE / 100 * contract->cap);
    return room == NEVER ? NEVER : mul_div(contract->period_ns, MAX(room, 0), WHOLE);
}

/* Rounds down to the three digits that are printed, so that a suggested budget really fits. */
static int64_t round_down_to_print(int64_t ns)
{
    int64_t unit = 1;

    while (ns / unit >= 1000)
        unit *= 10;
    return ns - ns % unit;
}

static int check_reservation(const struct arbiter *arbiter, const struct arbiter_queue *queue,
                             const struct contract *contract, struct reason *why)
{
    int64_t window = contract_window(contract), on_device = room_on_device(arbiter, window);
    int64_t room = MIN(on_device, room_under_caps(arbiter, queue->tenant, contract));
    bool any = room >= SMALLEST_BUDGET_NS;
    struct reason limit = { "under its cap and its tenant's" };

    if (contract->budget_ns <= room)
        return 0;
    if (room == on_device && longest_blocking(arbiter) > arbiter->settings.max_blocking_ns)
        reason_set(&limit, "beside the other reservations and one preemption of %s",
                   format_duration(PREEMPTION_NS).text);
    else if (room == on_device)
        reason_set(&limit, "beside the other reservations and one launch of %s (max_blocking)",
                   format_duration(arbiter->settings.max_blocking_ns).text);
    return fail(why, -EBUSY,
                "queue \"%s\" cannot reserve %s within %s: %s it is %s short; %s%s would fit",
                queue->name, format_duration(contract->budget_ns).text,
                format_duration(window).text, limit.text,
                format_duration(contract->budget_ns - room).text, any ? "a budget of " : "nothing",
                any ? format_duration(round_down_to_print(room)).text : "");
}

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

    if (r == 0 && contract->budget_ns && policy->reserves_time)
        r = check_reservation(arbiter, queue, contract, why);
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

static void insert_reservation(struct arbiter_queue *queue)
{
    struct list *reservations = &queue->arbiter->reservations, *position = reservations;

    list_for_each (other, reservations, struct arbiter_queue, in_reservations) {
        if (contract_window(&other->contract) > contract_window(&queue->contract)) {
            position = &other->in_reservations;
            break;
        }
    }
    list_insert_before(position, &queue->in_reservations);
}

static void take_terms(struct arbiter_queue *queue)
{
    struct arbiter *arbiter = queue->arbiter;

    queue->max_priority = queue->base_priority = ranking_base_priority(queue);
    list_for_each (job, &queue->jobs, struct arbiter_job, in_queue)
        queue->max_priority = MAX(queue->max_priority, job->base_rank.priority);
    grants_count_priority(arbiter, queue->max_priority, +1);
    arbiter->overlapping_at[queue->base_priority - PRIORITY_MIN] += queue->contract.overlap;
    list_append(&queue->context->queues, &queue->in_context);
    partition_claim_cus(queue);
    if (queue->contract.period_ns && arbiter->settings.policy->reserves_time)
        list_append(&arbiter->periodic, &queue->in_periodic);
    if (queue->contract.budget_ns && arbiter->settings.policy->reserves_time)
        insert_reservation(queue);
}

static void give_terms_back(struct arbiter_queue *queue)
{
    INVARIANT(!queue->closed && list_linked(&queue->in_context));
    arbiter_note_change(queue);
    grants_count_priority(queue->arbiter, queue->max_priority, -1);
    queue->arbiter->overlapping_at[queue->base_priority - PRIORITY_MIN] -= queue->contract.overlap;
    partition_release_cus(queue);
    list_remove(&queue->in_context);
    list_remove(&queue->in_periodic);
    list_remove(&queue->in_reservations);
}

void admission_raise_max_priority(struct arbiter_queue *queue, int32_t priority)
{
    if (priority <= queue->max_priority)
        return;
    grants_count_priority(queue->arbiter, queue->max_priority, -1);
    queue->max_priority = priority;
    grants_count_priority(queue->arbiter, queue->max_priority, +1);
}

int arbiter_open_queue(struct arbiter *arbiter, struct arbiter_queue *queue,
                       const struct contract *contract, struct reason *why)
{
    struct cu_set cus;
    int r = admission_check(arbiter, queue, contract, false, &cus, why);

    if (r < 0)
        return r;
    queue->arbiter = arbiter;
    queue->contract = *contract;
    queue->cus = cus;
    list_init(&queue->jobs);
    list_init(&queue->in_changed);
    list_init(&queue->in_periodic);
    list_init(&queue->in_reservations);
    list_append(&queue->tenant->queues, &queue->in_tenant);
    ranking_init_queue(queue);
    take_terms(queue);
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
    if (contract->budget_ns && old.budget_ns)
        budget_rescale(queue, old.budget_ns);
    else
        queue->reservation = (struct reservation){ 0 };
    list_for_each (job, &queue->jobs, struct arbiter_job, in_queue)
        arbiter_watch_deadline(job);
    ranking_update_queue(queue);
}

int arbiter_amend_queue(struct arbiter_queue *queue, const struct contract *contract,
                        struct reason *why)
{
    int32_t max_priority = queue->max_priority;
    struct cu_set cus;
    int r;

    if (contract->out_of_order != queue->contract.out_of_order)
        return fail(why, -EINVAL, "out_of_order is fixed when a queue opens");
    give_terms_back(queue);
    r = admission_check(queue->arbiter, queue, contract, same_cu_terms(contract, &queue->contract),
                        &cus, why);
    if (r == 0)
        change_terms(queue, contract, &cus);
    take_terms(queue);
    if (r < 0)
        admission_raise_max_priority(queue, max_priority);
    return r;
}

void arbiter_close_queue(struct arbiter_queue *queue)
{
    list_for_each_safe (job, &queue->jobs, struct arbiter_job, in_queue)
        arbiter_cancel(job);
    give_terms_back(queue);
    queue->closed = true;
}

void arbiter_remove_queue(struct arbiter_queue *queue)
{
    INVARIANT(queue->closed && list_empty(&queue->jobs) && !queue->granted);
    runqueue_dequeue(queue);
    runqueue_leave_share(queue);
    heap_remove(&queue->arbiter->alarms, &queue->in_alarms);
    list_remove(&queue->in_changed);
    list_remove(&queue->in_tenant);
}

void arbiter_suspend(struct arbiter_queue *queue, bool suspended)
{
    arbiter_note_change(queue);
    queue->suspended = suspended;
}

void arbiter_pause(struct arbiter_queue *queue, bool paused)
{
    arbiter_note_change(queue);
    queue->paused = paused;
}

void arbiter_stall(struct arbiter_queue *queue, bool stalled)
{
    queue->arbiter->undecided |= queue->stalled != stalled;
    queue->stalled = stalled;
}
