/* Puts the built-in kernels' stamps in the run's terms: times from its origin, and CUs as in masks.
 */
#pragma once

#include "client/lab/scenario/message.h"
#include "client/lab/scenario/run_context.h"

enum {
    HARDWARE_IDS = 1 << 12, /* what gpuarb_cu() can return on AMD */
};

/* One for the whole run, so that all instances' blocks line up. Starts zeroed. */
struct block_converter {
    struct gpu_clock clock;
    struct cu_set numbered;
    uint16_t number_of[HARDWARE_IDS]; /* plus 1; 0: not met yet */
};

void blocks_convert(struct block_converter *converter, const struct run_context *context,
                    const struct scenario_entry *entry, struct iteration *iteration);
