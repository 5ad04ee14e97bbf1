/* Turns a request for CUs into a set that the device can enforce. */
#pragma once

#include "core/cu_set.h"

/*
 * On AMD chips, consecutive groups of CUs go round the shader engines, and consecutive engines
 * round the dies. Blocks are dealt equally to every die, and there to every engine that has any CU
 * of the set, so the engine with the fewest sets the pace.
 */
struct cu_layout {
    unsigned count;
    unsigned granule; /* sets are made of aligned groups of this many; 0: the device has no masks */
    unsigned engines; /* of all dies together; 0: it does not matter where CUs lie */
    unsigned dies;    /* a divisor of engines; 0 counts as 1 */
};

/* How many open queues have asked for each CU. Starts zeroed. */
struct cu_demand {
    uint32_t queues[CU_MAX];
};

void cu_demand_add(struct cu_demand *usage, const struct cu_set *set);
void cu_demand_remove(struct cu_demand *usage, const struct cu_set *set);

/*
 * Each function returns 0, or refuses with the reason in *why. On 0, *why holds a warning or empty
 * text.
 *
 * A count is rounded up to what the device can do, and placed on the least used CUs within the
 * given set: on a run of CUs, or spread evenly where the device has engines. A mask gets a warning
 * if it is lopsided, which means that it leaves out a die, or runs at less than three quarters of
 * the speed of an even set of its size.
 */
int placement_by_count(const struct cu_layout *layout, const struct cu_demand *usage,
                       const struct cu_set *within, unsigned count, struct cu_set *placed,
                       struct reason *why);
int placement_check_mask(const struct cu_layout *layout, const struct cu_set *mask,
                         struct reason *why);
