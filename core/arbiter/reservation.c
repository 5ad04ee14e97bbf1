/*
 * Admits the budgets of queues and of groups.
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

    list_for_each (other, &arbiter->admitted, struct reservation, in_admitted) {
        int64_t its_window = contract_window(other->terms);

        taken += density_of(other->terms);
        room =
            MIN(room, its_window <= window ? own_room - taken
                                           : WHOLE - mul_div(blocking, WHOLE, its_window) - taken);
    }
    return room > 0 ? mul_div(window, room, WHOLE) : 0;
}

static int64_t rate_under(uint32_t cap)
{
    return cap ? WHOLE / 100 * cap : NEVER;
}

static int64_t rate_of(const struct reservation *reservation)
{
    return mul_div(reservation->terms->budget_ns, WHOLE, reservation->terms->period_ns);
}

static int64_t reserved_on_device(const struct arbiter *arbiter)
{
    int64_t rate = 0;

    list_for_each (reservation, &arbiter->admitted, struct reservation, in_admitted)
        rate += rate_of(reservation);
    return rate;
}

uint32_t reservation_total_percent(const struct arbiter *arbiter)
{
    return (uint32_t)((reserved_on_device(arbiter) + WHOLE / 100 - 1) / (WHOLE / 100));
}

/* A minimum has no window, so it needs only that the budgets leave it enough in the long run. */
static int64_t room_beside_minimums(const struct arbiter *arbiter, const struct contract *wanted)
{
    uint32_t minimums = minimum_total(arbiter) + wanted->min;

    if (!minimums)
        return NEVER;
    return mul_div(wanted->period_ns,
                   MAX(WHOLE - rate_under(minimums) - reserved_on_device(arbiter), 0), WHOLE);
}

static int64_t reserved_in_group(const struct arbiter *arbiter, const struct arbiter_group *group)
{
    int64_t rate = 0;

    list_for_each (other, &arbiter->admitted, struct reservation, in_admitted)
        rate += other->group == group ? rate_of(other) : 0;
    return rate;
}

static bool is_groups_own(const struct reservation *reservation)
{
    return reservation->group && reservation == &reservation->group->reservation;
}

static int64_t room_under_caps(const struct arbiter *arbiter, const struct reservation *reservation,
                               const struct contract *wanted)
{
    uint32_t shared_cap = is_groups_own(reservation) ? wanted->cap : group_cap(reservation->group);
    int64_t room = rate_under(reservation->tenant->cap);

    list_for_each (other, &arbiter->admitted, struct reservation, in_admitted)
        if (reservation->tenant->cap && other->tenant == reservation->tenant)
            room -= rate_of(other);
    if (shared_cap)
        room = MIN(room, rate_under(shared_cap) - reserved_in_group(arbiter, reservation->group));
    room = MIN(room, rate_under(wanted->cap));
    return room == NEVER ? NEVER : mul_div(wanted->period_ns, MAX(room, 0), WHOLE);
}

/* Rounds down to the three digits that are printed, so that a suggested budget really fits. */
static int64_t round_down_to_print(int64_t ns)
{
    int64_t unit = 1;

    while (ns / unit >= 1000)
        unit *= 10;
    return ns - ns % unit;
}

static int check_budget(const struct arbiter *arbiter, const struct reservation *reservation,
                        const struct contract *contract, const char *kind, const char *name,
                        struct reason *why)
{
    int64_t window = contract_window(contract), on_device = room_on_device(arbiter, window);
    int64_t beside_minimums = room_beside_minimums(arbiter, contract);
    int64_t under_caps = room_under_caps(arbiter, reservation, contract);
    int64_t room = MIN(on_device, MIN(beside_minimums, under_caps));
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
    else if (room == beside_minimums)
        reason_set(&limit, "beside the other reservations and the minimums");
    return fail(why, -EBUSY,
                "%s \"%s\" cannot reserve %s within %s: %s it is %s short; %s%s would fit", kind,
                name, format_duration(contract->budget_ns).text, format_duration(window).text,
                limit.text, format_duration(contract->budget_ns - room).text,
                any ? "a budget of " : "nothing",
                any ? format_duration(round_down_to_print(room)).text : "");
}

void reservation_init(struct reservation *reservation, const struct contract *terms,
                      const struct arbiter_tenant *tenant, const struct arbiter_group *group)
{
    reservation->terms = terms;
    reservation->tenant = tenant;
    reservation->group = group;
    list_init(&reservation->in_admitted);
}

int reservation_check(const struct arbiter *arbiter, const struct reservation *reservation,
                      const struct contract *wanted, const char *kind, const char *name,
                      struct reason *why)
{
    if (!arbiter->settings.policy->reserves_time)
        return 0;
    if (!wanted->budget_ns && is_groups_own(reservation) &&
        reserved_in_group(arbiter, reservation->group) > rate_under(wanted->cap))
        return fail(why, -EBUSY, "a cap of %u%% is less than the queues of %s \"%s\" have reserved",
                    wanted->cap, kind, name);
    return !wanted->budget_ns ? 0 : check_budget(arbiter, reservation, wanted, kind, name, why);
}

void reservation_admit(struct arbiter *arbiter, struct reservation *reservation)
{
    struct list *position = &arbiter->admitted;

    if (!reservation->terms->budget_ns || !arbiter->settings.policy->reserves_time)
        return;
    list_for_each (other, &arbiter->admitted, struct reservation, in_admitted) {
        if (contract_window(other->terms) > contract_window(reservation->terms)) {
            position = &other->in_admitted;
            break;
        }
    }
    list_insert_before(position, &reservation->in_admitted);
}

void reservation_withdraw(struct reservation *reservation)
{
    list_remove(&reservation->in_admitted);
}

void reservation_rescale(struct reservation *reservation, int64_t old_budget_ns)
{
    int64_t budget = reservation->terms->budget_ns, used = reservation->used_ns;
    int64_t excess = MAX(used - old_budget_ns, 0);

    if (budget && old_budget_ns) {
        reservation->used_ns = mul_div(used - excess, budget, old_budget_ns) + excess;
    } else {
        reservation->begun = false;
        reservation->used_ns = 0;
    }
}

static struct reservation *reservation_for(struct arbiter_queue *queue)
{
    if (queue->contract.budget_ns || queue->contract.overlap)
        return &queue->own_reservation;
    if (queue->group && queue->group->contract.budget_ns)
        return &queue->group->reservation;
    return queue->class_group ? &queue->class_group->reservation : &queue->own_reservation;
}

void reservation_choose(struct arbiter_queue *queue)
{
    queue->reservation = reservation_for(queue);
    list_remove(&queue->in_reservations);
    if (list_linked(&queue->reservation->in_admitted))
        list_append(&queue->arbiter->reservations, &queue->in_reservations);
    else
        queue->on_budget = false;
    queue->context->is_summarised = false;
    periodic_refile(queue);
}
