/* compute_unit_mask: how it is spelt, and how a set of masks carries over to another device. */
#pragma once

#include <cjson/cJSON.h>

#include "core/cu_set.h"

enum {
    MASK_BITS = 128,
};

struct written_mask {
    unsigned length;   /* how many CUs it spells out */
    struct cu_set off; /* those of them that it turns off; all others are on */
};

/* item may be NULL. */
int mask_read(const cJSON *item, struct written_mask *mask, struct reason *why);

/* What it leaves on, on a device of so many CUs. */
struct cu_set mask_on(const struct written_mask *mask, unsigned cus);

/*
 * Redraws non-empty sets, in place, for a device with another count of CUs, granted in groups.
 * None becomes empty. Where there are groups enough, each keeps its share and its order, disjoint
 * sets stay disjoint, and overlaps stay.
 */
void masks_scale(struct cu_set *sets, size_t count, unsigned from_cus, unsigned to_cus,
                 unsigned granule);
