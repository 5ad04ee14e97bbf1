/* Admits minimums, and records how far ahead of its share or behind it each one is. */
#include "core/arbiter/internal.h"

/*
 * How much use beyond its share is remembered, as the time for which it covers that share. A
 * minimum that usually gets more than its share thus sits out a burst of higher work this long.
 */
#define LONGEST_LEAD_NS (200 * MSEC)

/* How far behind a minimum can get, and how far ahead a long launch in its turn can put it. */
#define LONGEST_MEMORY_NS (2 * SEC)

/* Admission */

uint32_t arbiter_room_for_minimum(const struct arbiter *arbiter)
{
    uint32_t taken = minimum_total(arbiter) + reservation_total_percent(arbiter);

    return 100 - MIN(taken, 100);
}

void arbiter_set_aside(struct arbiter *arbiter, uint32_t percent)
{
    arbiter->minimums.set_aside = percent;
}

static int refuse(uint32_t room, uint32_t percent, const char *kind, const char *name,
                  struct reason *why)
{
    struct reason fits = { "nothing" };

    if (room)
        reason_set(&fits, "%u%%", room);
    return fail(why, -EBUSY,
                "%s \"%s\" cannot have a minimum of %u%%: beside the other minimums and the "
                "reservations, %s would fit",
                kind, name, percent, fits.text);
}

int minimum_check(const struct arbiter *arbiter, const struct arbiter_tenant *tenant,
                  const struct contract *wanted, const char *kind, const char *name,
                  struct reason *why)
{
    uint32_t room = wanted->min ? arbiter_room_for_minimum(arbiter) : 0;

    if (tenant->cap && wanted->min > tenant->cap)
        return fail(why, -EBUSY,
                    "%s \"%s\" cannot have a minimum of %u%%: its tenant's cap is %u%%", kind, name,
                    wanted->min, tenant->cap);
    return wanted->min > room ? refuse(room, wanted->min, kind, name, why) : 0;
}

void minimum_admit(struct arbiter *arbiter, struct minimum *minimum, uint32_t percent)
{
    arbiter->minimums.admitted += percent - minimum->admitted;
    minimum->percent = minimum->admitted = percent;
}

static void note_change_in_tenant(struct arbiter_tenant *tenant)
{
    list_for_each (queue, &tenant->queues, struct arbiter_queue, in_tenant)
        if (queue->contending)
            arbiter_note_change(queue);
}

void minimum_admit_tenant(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                          struct reason *warning)
{
    if (tenant->minimum.percent == tenant->min)
        return;
    if (tenant->min_is_set_aside) {
        tenant->minimum.percent = tenant->min;
    } else if (tenant->min <= arbiter_room_for_minimum(arbiter)) {
        minimum_admit(arbiter, &tenant->minimum, tenant->min);
    } else {
        reason_set(warning,
                   "its tenant's minimum of %u%% is not in force: beside the other minimums and "
                   "the reservations, only %u%% is left",
                   tenant->min, arbiter_room_for_minimum(arbiter));
        return;
    }
    note_change_in_tenant(tenant);
}

void arbiter_set_tenant_minimum(struct arbiter_tenant *tenant, uint32_t percent, bool set_aside)
{
    struct arbiter_queue *any;
    struct reason unused;

    if (percent == tenant->min && set_aside == tenant->min_is_set_aside)
        return;
    tenant->min = percent;
    tenant->min_is_set_aside = set_aside;
    any = list_first(&tenant->queues, struct arbiter_queue, in_tenant);
    if (!any)
        return;
    minimum_admit(any->arbiter, &tenant->minimum, 0);
    minimum_admit_tenant(any->arbiter, tenant, &unused);
    note_change_in_tenant(tenant);
}

/* Members */

static bool is_further_behind(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct minimum, in_heap)->served_until_ns <
           container_of(b, struct minimum, in_heap)->served_until_ns;
}

void minimum_init(struct arbiter *arbiter)
{
    arbiter->minimums.with_work.before = is_further_behind;
}

/* Returns NULL unless this owner of the queue has a minimum that is in force. */
static struct minimum *minimum_of(struct arbiter_queue *queue, enum minimum_owner owner)
{
    struct minimum *const all[MINIMUM_OWNERS] = {
        [MINIMUM_OF_QUEUE] = &queue->own_minimum,
        [MINIMUM_OF_GROUP] = queue->group ? &queue->group->minimum : NULL,
        [MINIMUM_OF_CLASS] = queue->class_minimum,
        [MINIMUM_OF_TENANT] = &queue->tenant->minimum,
    };

    return all[owner] && all[owner]->percent && queue->arbiter->settings.policy->reserves_time
               ? all[owner]
               : NULL;
}

/* A minimum that has had no work stays as far behind as it was, but its lead runs out. */
static void wake(struct arbiter *arbiter, struct minimum *minimum, int64_t now)
{
    if (minimum->served_until_ns < minimum->slept_ns)
        minimum->served_until_ns += now - minimum->slept_ns;
    else
        minimum->served_until_ns = MAX(minimum->served_until_ns, now);
    list_init(&minimum->members);
    heap_push(&arbiter->minimums.with_work, &minimum->in_heap);
}

static void join(struct arbiter_queue *queue, struct minimum_member *member,
                 struct minimum *minimum, int64_t now)
{
    struct minimums *minimums = &queue->arbiter->minimums;

    if (!heap_holds(&minimums->with_work, &minimum->in_heap))
        wake(queue->arbiter, minimum, now);
    *member = (struct minimum_member){ .minimum = minimum, .queue = queue };
    list_append(&minimum->members, &member->in_minimum);
    queue->minimum_count++;
}

static void leave(struct minimum_member *member, int64_t now)
{
    struct minimum *minimum = member->minimum;
    struct minimums *minimums;

    if (!minimum)
        return;
    minimums = &member->queue->arbiter->minimums;
    if (minimums->turn.queue == member->queue && minimums->turn.minimum == minimum)
        minimum_end_turn(member->queue->arbiter, now);
    member->minimum = NULL;
    member->queue->minimum_count--;
    list_remove(&member->in_minimum);
    if (!list_empty(&minimum->members))
        return;
    minimum->slept_ns = now;
    heap_remove(&minimums->with_work, &minimum->in_heap);
}

void minimum_update_queue(struct arbiter_queue *queue, int64_t now)
{
    if (!queue->minimum_count && !minimum_total(queue->arbiter))
        return;
    for (enum minimum_owner owner = 0; owner < MINIMUM_OWNERS; owner++) {
        struct minimum *wanted = queue->contending ? minimum_of(queue, owner) : NULL;

        if (wanted == queue->minimums[owner].minimum)
            continue;
        leave(&queue->minimums[owner], now);
        if (wanted)
            join(queue, &queue->minimums[owner], wanted, now);
    }
}

void minimum_remove_queue(struct arbiter_queue *queue)
{
    for (enum minimum_owner owner = 0; owner < MINIMUM_OWNERS; owner++)
        leave(&queue->minimums[owner], queue->arbiter->decided_ns);
    if (list_empty(&queue->tenant->queues))
        minimum_admit(queue->arbiter, &queue->tenant->minimum, 0);
}

void arbiter_set_class_minimum(struct arbiter_queue *queue, struct minimum *minimum)
{
    struct minimum_member *member = &queue->minimums[MINIMUM_OF_CLASS];

    if (member->minimum != minimum)
        leave(member, queue->arbiter->decided_ns);
    queue->class_minimum = minimum;
    if (queue->contending)
        arbiter_note_change(queue);
}

/* Use */

static void serve(struct arbiter *arbiter, struct minimum *minimum, int64_t used_ns,
                  int64_t limit_ns, int64_t now)
{
    struct heap *heap = &arbiter->minimums.with_work;
    bool has_work = heap_holds(heap, &minimum->in_heap);
    int64_t from_ns = minimum->served_until_ns;

    heap_remove(heap, &minimum->in_heap);
    from_ns = MAX(from_ns, (has_work ? now : minimum->slept_ns) - LONGEST_MEMORY_NS);
    minimum->served_until_ns =
        MAX(from_ns, MIN(from_ns + mul_div(used_ns, 100, minimum->percent), limit_ns));
    if (has_work)
        heap_push(heap, &minimum->in_heap);
    if (minimum == arbiter->minimums.turn.minimum)
        arbiter->minimums.turn.spent_ns += used_ns;
}

void minimum_serve(struct arbiter_queue *queue, int64_t used_ns, int64_t now)
{
    int64_t limit_ns = now + (queue->granted_in_turn ? LONGEST_MEMORY_NS : LONGEST_LEAD_NS);

    for (enum minimum_owner owner = 0; owner < MINIMUM_OWNERS; owner++) {
        struct minimum *minimum = minimum_of(queue, owner);

        if (minimum)
            serve(queue->arbiter, minimum, MIN(used_ns, LONGEST_MEMORY_NS), limit_ns, now);
    }
}
