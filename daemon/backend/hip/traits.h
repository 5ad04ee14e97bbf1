/* What HIP does not say about itself or about the chip. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hip_abi.h"
#include "core/placement.h"

/* How releases differ. */
struct hip_traits {
    unsigned newest_code_object;
    bool honours_priority;
    bool masks_count_pairs; /* on RDNA, a bit of a mask stands for two CUs */
    bool exports_memory;
    bool imports_fd_by_value;   /* instead of through a pointer */
    bool unpins_on_null_stream; /* instead of waiting for every stream */
};

struct hip_traits hip_traits_of(int version);

struct hip_chip {
    struct cu_layout cus;
    unsigned queues; /* beyond these, the driver makes hardware queues take turns */
};

/*
 * Asks the kernel driver's topology, a folder of nodes. Where that does not list the device, gives
 * what is usual for its architecture.
 */
struct hip_chip hip_chip_of(const struct hip_properties *properties, const char *topology);

/* Writes a set of CUs as hipExtStreamCreateWithCUMask() wants it, and returns how many words. */
uint32_t hip_mask_words(const struct hip_traits *traits, const struct cu_layout *layout,
                        const struct cu_set *cus, uint32_t words[CU_MAX / 32]);
