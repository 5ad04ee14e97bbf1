#include "core/placement.h"

void cu_usage_add(struct cu_usage *usage, const struct cu_set *set)
{
    cu_set_for_each (cu, set)
        usage->queues[cu]++;
}

void cu_usage_remove(struct cu_usage *usage, const struct cu_set *set)
{
    cu_set_for_each (cu, set)
        usage->queues[cu]--;
}

static int check_has_masks(const struct cu_layout *layout, unsigned count, struct reason *why)
{
    if (!layout->granule && count != layout->count)
        return fail(why, -ENOTSUP, "this device's driver cannot confine work to some of its CUs");
    why->text[0] = '\0';
    return 0;
}

/* Where in cus[] the least used run of this length starts. */
static unsigned least_used_run(const struct cu_usage *usage, const uint16_t *cus, unsigned count,
                               unsigned length, unsigned granule)
{
    uint64_t before[CU_MAX + 1] = { 0 };
    unsigned best = 0;

    for (unsigned i = 0; i < count; i++)
        before[i + 1] = before[i] + usage->queues[cus[i]];
    for (unsigned at = granule; at + length <= count; at += granule)
        if (before[at + length] - before[at] < before[best + length] - before[best])
            best = at;
    return best;
}

int place_count(const struct cu_layout *layout, const struct cu_usage *usage,
                const struct cu_set *within, unsigned count, struct cu_set *placed,
                struct reason *why)
{
    unsigned available = 0, granule = MAX(layout->granule, 1), rounded, first;
    uint16_t cus[CU_MAX] = { 0 };
    int r;

    cu_set_for_each (cu, within)
        cus[available++] = (uint16_t)cu;
    if (count == 0 || count > available)
        return fail(why, -ERANGE, "%u CUs were asked for, and the %s has %u", count,
                    available == layout->count ? "device" : "queue", available);
    r = check_has_masks(layout, count, why);
    if (r < 0)
        return r;

    rounded = MIN((unsigned)round_up(count, granule), available);
    if (rounded != count)
        reason_set(why, "%u CUs were rounded up to %u: this device grants them in groups of %u",
                   count, rounded, granule);
    first = least_used_run(usage, cus, available, rounded, granule);
    *placed = (struct cu_set){ 0 };
    for (unsigned i = first; i < first + rounded; i++)
        cu_set_add(placed, cus[i]);
    return 0;
}

int check_mask(const struct cu_layout *layout, const struct cu_set *mask, struct reason *why)
{
    unsigned beyond = cu_set_next(mask, layout->count), granule = MAX(layout->granule, 1);

    if (cu_set_count(mask) == 0)
        return fail(why, -EINVAL, "the CU mask is empty");
    if (beyond < CU_MAX)
        return fail(why, -ERANGE, "the CU mask names CU %u, and the device has CUs 0-%u", beyond,
                    layout->count - 1);
    for (unsigned cu = 0; cu < layout->count; cu++) {
        unsigned first = cu - cu % granule;

        if (cu_set_has(mask, cu) != cu_set_has(mask, first))
            return fail(why, -EINVAL,
                        "the CU mask has only part of CUs %u-%u: this device grants them together",
                        first, MIN(first + granule, layout->count) - 1);
    }
    return check_has_masks(layout, cu_set_count(mask), why);
}
