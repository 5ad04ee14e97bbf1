#include "core/placement.h"

#include "core/invariant.h"

void cu_demand_add(struct cu_demand *usage, const struct cu_set *set)
{
    cu_set_for_each (cu, set)
        usage->queues[cu]++;
}

void cu_demand_remove(struct cu_demand *usage, const struct cu_set *set)
{
    cu_set_for_each (cu, set) {
        INVARIANT(usage->queues[cu] > 0);
        usage->queues[cu]--;
    }
}

static int check_has_masks(const struct cu_layout *layout, unsigned count, struct reason *why)
{
    if (!layout->granule && count != layout->count)
        return fail(why, -ENOTSUP, "this device's driver cannot confine work to some of its CUs");
    why->text[0] = '\0';
    return 0;
}

static unsigned granule_of(const struct cu_layout *layout)
{
    return MAX(layout->granule, 1);
}

static unsigned dies_of(const struct cu_layout *layout)
{
    return MAX(layout->dies, 1);
}

/*
 * How many evenly spread CUs would be as fast as this set. Returns 0 if the set leaves out a die.
 */
static unsigned effective_cus(const struct cu_layout *layout, const struct cu_set *set)
{
    unsigned in_engine[CU_MAX] = { 0 }, dies = dies_of(layout), slowest = CU_MAX;

    cu_set_for_each (cu, set)
        in_engine[cu / granule_of(layout) % layout->engines]++;
    for (unsigned die = 0; die < dies; die++) {
        unsigned used = 0, fewest = CU_MAX;

        for (unsigned engine = die; engine < layout->engines; engine += dies) {
            if (in_engine[engine]) {
                used++;
                fewest = MIN(fewest, in_engine[engine]);
            }
        }
        slowest = MIN(slowest, used * fewest);
    }
    return slowest * dies;
}

static bool is_lopsided(const struct cu_layout *layout, const struct cu_set *set)
{
    unsigned count = cu_set_count(set);

    return layout->engines && count < layout->count && 4 * effective_cus(layout, set) < 3 * count;
}

static void warn_lopsided(const struct cu_layout *layout, const struct cu_set *set,
                          struct reason *why)
{
    unsigned effective = effective_cus(layout, set);

    if (effective == 0)
        reason_set(why,
                   "the CU mask is lopsided: it has no CU on some of the device's %u dies, where "
                   "work may then hang or go unconfined; ask for a count instead",
                   layout->dies);
    else
        reason_set(why,
                   "the CU mask is lopsided: the shader engine with the fewest CUs sets the pace, "
                   "so its %u CUs are as fast as %u; ask for a count instead",
                   cu_set_count(set), effective);
}

static struct cu_set least_used_run(const struct cu_layout *layout, const struct cu_demand *usage,
                                    const struct cu_set *within, unsigned length)
{
    unsigned count = 0, best = 0, granule = granule_of(layout);
    uint64_t before[CU_MAX + 1] = { 0 };
    uint16_t cus[CU_MAX] = { 0 };
    struct cu_set run = { 0 };

    cu_set_for_each (cu, within) {
        before[count + 1] = before[count] + usage->queues[cu];
        cus[count++] = (uint16_t)cu;
    }
    for (unsigned at = granule; at + length <= count; at += granule)
        if (before[at + length] - before[at] < before[best + length] - before[best])
            best = at;
    for (unsigned i = best; i < best + length; i++)
        cu_set_add(&run, cus[i]);
    return run;
}

/*
 * Returns the first CU of the engine's least used group that is in `within` and not in `taken`, or
 * CU_MAX.
 */
static unsigned next_group(const struct cu_layout *layout, const struct cu_demand *usage,
                           const struct cu_set *within, const struct cu_set *taken, unsigned engine)
{
    unsigned granule = granule_of(layout), best = CU_MAX;

    for (unsigned cu = engine * granule; cu < layout->count; cu += layout->engines * granule)
        if (cu_set_has(within, cu) && !cu_set_has(taken, cu) &&
            (best == CU_MAX || usage->queues[cu] < usage->queues[best]))
            best = cu;
    return best;
}

/*
 * Each group goes to the die with the fewest groups so far, and there to the engine with the
 * fewest. Ties go to the least used CUs, and then to the lowest.
 */
static struct cu_set even_spread(const struct cu_layout *layout, const struct cu_demand *usage,
                                 const struct cu_set *within, unsigned count)
{
    uint16_t in_die[CU_MAX] = { 0 }, in_engine[CU_MAX] = { 0 }, next[CU_MAX] = { 0 };
    unsigned granule = granule_of(layout), dies = dies_of(layout);
    struct cu_set set = { 0 };

    for (unsigned engine = 0; engine < layout->engines; engine++)
        next[engine] = (uint16_t)next_group(layout, usage, within, &set, engine);

    for (unsigned placed = 0; placed < count; placed += granule) {
        uint64_t least = UINT64_MAX;
        unsigned best = 0;

        for (unsigned engine = 0; engine < layout->engines; engine++) {
            uint64_t order;

            if (next[engine] == CU_MAX)
                continue;
            order = (uint64_t)in_die[engine % dies] * CU_MAX + in_engine[engine];
            order = (order << 32 | usage->queues[next[engine]]) * CU_MAX + next[engine];
            if (order < least) {
                least = order;
                best = engine;
            }
        }
        for (unsigned cu = next[best]; cu < MIN(next[best] + granule, layout->count); cu++)
            cu_set_add(&set, cu);
        in_die[best % dies]++;
        in_engine[best]++;
        next[best] = (uint16_t)next_group(layout, usage, within, &set, best);
    }
    return set;
}

/*
 * The count is rounded up to whole rows of engines only if it would otherwise be lopsided. Two
 * halves of a device therefore still fit on it together.
 */
static struct cu_set spread_over_engines(const struct cu_layout *layout,
                                         const struct cu_demand *usage, const struct cu_set *within,
                                         unsigned count)
{
    uint64_t row = (uint64_t)layout->engines * granule_of(layout);
    struct cu_set exact = even_spread(layout, usage, within, count), whole_rows;

    if (!is_lopsided(layout, &exact))
        return exact;
    whole_rows = even_spread(layout, usage, within,
                             MIN((unsigned)round_up(count, row), cu_set_count(within)));
    return is_lopsided(layout, &whole_rows) ? exact : whole_rows;
}

int placement_by_count(const struct cu_layout *layout, const struct cu_demand *usage,
                       const struct cu_set *within, unsigned count, struct cu_set *placed,
                       struct reason *why)
{
    unsigned available = cu_set_count(within), step = granule_of(layout) * dies_of(layout), rounded;
    int r;

    if (count == 0 || count > available)
        return fail(why, -ERANGE, "%u CUs were asked for, and the %s has %u", count,
                    available == layout->count ? "device" : "queue", available);
    r = check_has_masks(layout, count, why);
    if (r < 0)
        return r;

    rounded = MIN((unsigned)round_up(count, step), available);
    *placed = layout->engines ? spread_over_engines(layout, usage, within, rounded)
                              : least_used_run(layout, usage, within, rounded);
    INVARIANT(cu_set_count(placed) >= count && cu_set_count(placed) <= available);
    if (is_lopsided(layout, placed))
        warn_lopsided(layout, placed, why);
    else if (cu_set_count(placed) != rounded)
        reason_set(why, "%u CUs were rounded up to %u, to lie evenly on %u shader engines", count,
                   cu_set_count(placed), layout->engines);
    else if (rounded != count)
        reason_set(why, "%u CUs were rounded up to %u: this device grants them in groups of %u",
                   count, rounded, step);
    return 0;
}

int placement_check_mask(const struct cu_layout *layout, const struct cu_set *mask,
                         struct reason *why)
{
    unsigned beyond = cu_set_next(mask, layout->count), granule = granule_of(layout);
    int r;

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
    r = check_has_masks(layout, cu_set_count(mask), why);
    if (r == 0 && is_lopsided(layout, mask))
        warn_lopsided(layout, mask, why);
    return r;
}
