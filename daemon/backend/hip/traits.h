/* Facts about a release of HIP, and about a chip, that HIP's API does not report. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hip_abi.h"
#include "base/kfd_topology.h"
#include "core/placement.h"

/* How the releases of HIP differ. */
struct hip_traits {
    unsigned newest_code_object;
    bool loads_generic_code;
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
 * Looks the device up in the kernel driver's topology. If the topology does not list the device,
 * returns the usual figures for the device's architecture.
 */
struct hip_chip hip_chip_of(const struct hip_properties *properties);

/* The figures of a GPU that HIP has not described. */
struct hip_chip hip_chip_in_topology(const struct kfd_gpu *gpu);

/* Writes a set of CUs as hipExtStreamCreateWithCUMask() wants it, and returns how many words. */
uint32_t hip_mask_words(const struct hip_traits *traits, const struct cu_layout *layout,
                        const struct cu_set *cus, uint32_t words[CU_MAX / 32]);
