/* Turns a request for CUs into a set that the device can enforce. */
#pragma once

#include "core/cu_set.h"

struct cu_layout {
    unsigned count;
    unsigned granule; /* sets are made of aligned groups of this many; 0: the device has no masks */
};

/* How many open queues have asked for each CU. Starts zeroed. */
struct cu_usage {
    uint32_t queues[CU_MAX];
};

void cu_usage_add(struct cu_usage *usage, const struct cu_set *set);
void cu_usage_remove(struct cu_usage *usage, const struct cu_set *set);

/*
 * Each returns 0 or refuses with the reason in *why. On 0, *why holds a warning, or empty text.
 *
 * A count is rounded up to what the device can do, and placed on the least used run of CUs within
 * the given set.
 */
int place_count(const struct cu_layout *layout, const struct cu_usage *usage,
                const struct cu_set *within, unsigned count, struct cu_set *placed,
                struct reason *why);
int check_mask(const struct cu_layout *layout, const struct cu_set *mask, struct reason *why);
