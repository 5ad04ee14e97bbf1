/*
 * Exclusive CUs. An exclusive queue's set is a partition, which no other partition overlaps. Other
 * queues keep the sets that they were placed on, but each grant moves them off partitions. They
 * therefore return to their own CUs when a partition goes.
 */
#include "core/arbiter/internal.h"

static bool is_partition(const struct arbiter_queue *queue)
{
    return queue->contract.exclusive && !queue->closed && enforces_ranks(queue->arbiter);
}

/* The group has claimed such CUs once for all of its members. */
static bool are_kept_by(const struct arbiter_group *group, const struct cu_set *cus, bool exclusive)
{
    return group && cu_set_count(&group->cus) && cu_set_equal(cus, &group->cus) &&
           exclusive == group->exclusive;
}

bool partition_uses_kept_cus(const struct arbiter_queue *queue)
{
    return are_kept_by(queue->group, &queue->cus, queue->contract.exclusive);
}

void partition_claim_cus(struct arbiter_queue *queue)
{
    struct arbiter *arbiter = queue->arbiter;

    cu_demand_add(&arbiter->cu_demand, &queue->cus);
    if (is_partition(queue) && !partition_uses_kept_cus(queue)) {
        INVARIANT(!cu_set_intersects(&arbiter->partitioned, &queue->cus));
        cu_set_join(&arbiter->partitioned, &queue->cus);
        arbiter->cu_epoch++;
    }
}

void partition_release_cus(struct arbiter_queue *queue)
{
    struct arbiter *arbiter = queue->arbiter;

    cu_demand_remove(&arbiter->cu_demand, &queue->cus);
    if (is_partition(queue) && !partition_uses_kept_cus(queue)) {
        cu_set_subtract(&arbiter->partitioned, &queue->cus);
        arbiter->cu_epoch++;
    }
}

/* If the CUs are a partition, that passes from the queue to the group. */
void arbiter_keep_cus(struct arbiter_queue *queue)
{
    struct arbiter_group *group = queue->group;

    if (cu_set_count(&group->cus))
        return;
    group->cus = queue->cus;
    group->exclusive = queue->contract.exclusive;
    cu_demand_add(&queue->arbiter->cu_demand, &group->cus);
}

void partition_release_group(struct arbiter_group *group)
{
    struct arbiter *arbiter = group->arbiter;

    cu_demand_remove(&arbiter->cu_demand, &group->cus);
    if (group->exclusive && enforces_ranks(arbiter)) {
        cu_set_subtract(&arbiter->partitioned, &group->cus);
        arbiter->cu_epoch++;
    }
    group->cus = (struct cu_set){ 0 };
    group->exclusive = false;
}

/*
 * Replaces the CUs that lie in other queues' partitions with free CUs, as far as there are any. All
 * sets consist of whole groups, so the result does too.
 */
static struct cu_set moved_off_partitions(const struct arbiter_queue *queue, struct cu_set cus)
{
    const struct arbiter *arbiter = queue->arbiter;
    struct cu_set taken = arbiter->partitioned;
    unsigned missing;

    if (queue->own_context || !cu_set_intersects(&cus, &taken))
        return cus;
    missing = cu_set_count(&cus);
    if (is_partition(queue))
        cu_set_subtract(&taken, &queue->cus);
    cu_set_subtract(&cus, &taken);
    missing -= cu_set_count(&cus);
    for (unsigned cu = 0; missing && cu < arbiter->settings.cus.count; cu++) {
        if (!cu_set_has(&taken, cu) && !cu_set_has(&cus, cu)) {
            cu_set_add(&cus, cu);
            missing--;
        }
    }
    return cus;
}

struct cu_set arbiter_cus(const struct arbiter_queue *queue)
{
    return moved_off_partitions(queue, queue->cus);
}

void partition_fit_job(struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    if (job->fitted_epoch == queue->arbiter->cu_epoch)
        return;
    job->fitted_epoch = queue->arbiter->cu_epoch;
    job->fitted = moved_off_partitions(queue, job->has_cus ? job->cus : queue->cus);
    job->whole_device = cu_set_equal(&job->fitted, &queue->arbiter->all_cus);
}

bool partition_are_rivals(const struct arbiter_queue *a, const struct cu_set *a_cus,
                          const struct arbiter_queue *b, const struct cu_set *b_cus)
{
    if (a->context != b->context && !a->arbiter->settings.contexts_overlap)
        return true;
    return cu_set_intersects(a_cus, b_cus);
}

/* A count is placed within the set that *cus holds on entry. A mask replaces that set. */
static int place(const struct arbiter *arbiter, uint32_t count, const struct cu_set *mask,
                 struct cu_set *cus, struct reason *why)
{
    const struct cu_layout *layout = &arbiter->settings.cus;
    const struct cu_set within = *cus;

    why->text[0] = '\0';
    if (count && mask)
        return fail(why, -EINVAL, "give a count of CUs or a CU mask, not both");
    if (count)
        return placement_by_count(layout, &arbiter->cu_demand, &within, count, cus, why);
    if (!mask)
        return 0;
    *cus = *mask;
    return placement_check_mask(layout, mask, why);
}

int arbiter_place_job(const struct arbiter_queue *queue, uint32_t count, const struct cu_set *mask,
                      struct cu_set *cus, struct reason *why)
{
    *cus = queue->cus;
    return place(queue->arbiter, count, mask, cus, why);
}

/* A partition may not take a reservation's CUs, since that would break its guarantee. */
static struct cu_set free_for_partition(const struct arbiter *arbiter)
{
    struct cu_set free = arbiter->all_cus;

    cu_set_subtract(&free, &arbiter->partitioned);
    list_for_each (reserved, &arbiter->reservations, struct arbiter_queue, in_reservations) {
        struct cu_set cus = arbiter_cus(reserved);

        cu_set_subtract(&free, &cus);
    }
    return free;
}

static int check_partition(const struct arbiter *arbiter, const char *name,
                           const struct cu_set *cus, unsigned wanted, struct reason *why)
{
    const struct cu_layout *layout = &arbiter->settings.cus;
    struct cu_set free = free_for_partition(arbiter), beyond = *cus;
    unsigned shared = layout->count - cu_set_count(&arbiter->partitioned);
    unsigned most = MIN(cu_set_count(&free), shared - MIN(shared, MAX(layout->granule, 1)));
    char text[64];

    if (wanted > most)
        return fail(
            why, -EBUSY,
            "queue \"%s\" cannot have %u exclusive CUs: %u would fit beside the partitions, "
            "the reservations' CUs and one group for everybody else",
            name, wanted, most);
    cu_set_subtract(&beyond, &free);
    if (cu_set_count(&beyond))
        return fail(why, -EBUSY,
                    "queue \"%s\" cannot have CUs %s to itself: a partition or a reservation has "
                    "them; a count of up to %u would fit",
                    name, cu_set_format(&beyond, text, sizeof(text)), most);
    return 0;
}

int partition_check(const struct arbiter *arbiter, const char *name, const struct cu_set *cus,
                    struct reason *why)
{
    return check_partition(arbiter, name, cus, cu_set_count(cus), why);
}

static int place_partition(const struct arbiter *arbiter, const char *name,
                           const struct contract *contract, struct cu_set *cus, struct reason *why)
{
    int r = check_partition(arbiter, name, &(struct cu_set){ 0 }, contract->cu_count, why);

    *cus = free_for_partition(arbiter);
    if (r == 0)
        r = place(arbiter, contract->cu_count, contract->has_mask ? &contract->mask : NULL, cus,
                  why);
    return r < 0 ? r : partition_check(arbiter, name, cus, why);
}

int partition_place_queue(const struct arbiter *arbiter, const struct arbiter_queue *queue,
                          const struct contract *contract, struct cu_set *cus, struct reason *why)
{
    struct cu_set shared = arbiter->all_cus;
    int r;

    if (contract->exclusive && !contract->cu_count && !contract->has_mask)
        return fail(why, -EINVAL, "exclusive needs a count of CUs or a CU mask");
    if (contract->has_mask && !contract->cu_count && contract->exclusive &&
        are_kept_by(queue->group, &contract->mask, true)) {
        *cus = contract->mask;
        return 0;
    }
    if (contract->exclusive && enforces_ranks(arbiter))
        return place_partition(arbiter, queue->name, contract, cus, why);

    *cus = shared;
    cu_set_subtract(&shared, &arbiter->partitioned);
    if (contract->cu_count && contract->cu_count <= cu_set_count(&shared))
        *cus = shared;
    r = place(arbiter, contract->cu_count, contract->has_mask ? &contract->mask : NULL, cus, why);
    if (r < 0 || !cu_set_intersects(cus, &arbiter->partitioned))
        return r;
    if (queue->own_context)
        reason_set(why, "some of its CUs are exclusive to another queue, and a program with its "
                        "own context cannot be moved off them; the two take turns by rank");
    else if (contract->cu_count || contract->has_mask)
        reason_set(why,
                   "some of those CUs are exclusive to another queue; while they are, this one "
                   "runs on others, or on fewer");
    return r;
}
