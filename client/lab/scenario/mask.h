/* Parses compute_unit_mask, and scales a set of masks to a device of another size. */
#pragma once

#include <cjson/cJSON.h>

#include "core/cu_set.h"

enum {
    MASK_BITS = 128,
};

struct written_mask {
    unsigned length;   /* how many CUs the mask mentions */
    struct cu_set off; /* the CUs that the mask turns off; all others are on */
};

/* A NULL item gives a mask that leaves every CU on. */
int mask_read(const cJSON *item, struct written_mask *mask, struct reason *why);

/* Returns the CUs that the mask leaves on, on a device with `cus` CUs. */
struct cu_set mask_on(const struct written_mask *mask, unsigned cus);

/*
 * Scales non-empty sets, in place, to a device that has to_cus CUs and grants them in groups of
 * `granule`. No set becomes empty. If the device has enough groups, each set keeps its share and
 * its position, disjoint sets stay disjoint, and overlapping sets still overlap.
 */
void masks_scale(struct cu_set *sets, size_t count, unsigned from_cus, unsigned to_cus,
                 unsigned granule);
